"""What a monitor found, as a page with a chart of each of the worst events."""

import base64
import io
import warnings
from importlib.resources import files

import jinja2
import matplotlib
from matplotlib.figure import Figure

from icrl.core.colours import AGENT, FORBIDDEN, NEUTRAL
from icrl.core.figures import SVG_STYLE
from icrl.core.types import Metrics
from icrl.guards.findings import Excerpt

MOST_ROWS = 500


def page(title: str, result: Metrics, cautions: list[str], excerpts: list[tuple[Metrics, Excerpt]]) -> str:
    charts = [(event, _chart(excerpt)) for event, excerpt in excerpts]
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["cell"] = _cell
    template = environment.from_string((files("icrl.reports") / "events.html").read_text("utf-8"))
    return template.render(**result, title=title, cautions=cautions, charts=charts, most_rows=MOST_ROWS)


def _cell(value: object) -> object:
    if value is None:
        return ""
    return f"{value:.10g}" if isinstance(value, float) else value


def _chart(excerpt: Excerpt) -> str:
    """The quantity and its bound over time, as a data URL."""
    times, term = excerpt.times, excerpt.term
    with matplotlib.rc_context(SVG_STYLE), warnings.catch_warnings(action="ignore"):  # type: ignore[arg-type]
        figure = Figure(figsize=(5.2, 3), layout="constrained")
        axes = figure.subplots()
        axes.plot(times, term.values, color=AGENT)
        axes.plot(times, term.bounds, color=NEUTRAL, ls="--")
        axes.fill_between(
            times,
            0,
            1,
            where=term.margins < 0,
            color=FORBIDDEN,
            transform=axes.get_xaxis_transform(),
            step="mid",
            lw=0,
        )
        axes.set(xlabel=excerpt.across, ylabel=term.quantity[:40])
        axes.spines[["top", "right"]].set_visible(False)
        picture = io.BytesIO()
        figure.savefig(picture, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}"
