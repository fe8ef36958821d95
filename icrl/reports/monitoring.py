"""Check a log against a rule, and write what was found."""

import base64
import io
import json
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files as package_files
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from icrl.agents.devices import one_math_thread
from icrl.api.recordings import named_columns
from icrl.core.arguments import PathLike, as_path, check_dt, new_file
from icrl.core.colours import AGENT, FORBIDDEN, NEUTRAL
from icrl.core.errors import InputWarning
from icrl.core.files import write_whole
from icrl.core.types import Metrics
from icrl.demos import files
from icrl.demos.data import Demos
from icrl.demos.expected import Expected
from icrl.guards.breaches import Judged
from icrl.guards.events import Checked, Events
from icrl.guards.target import Target
from icrl.reports.charts import STYLE
from icrl.reports.formats import Table, as_csv

COLUMNS = (
    *("episode", "start", "end", "duration", "term", "value", "bound", "excess", "worst_at"),
    *("first_step", "last_step", "steps_broken", "verdict", "reason"),
)
MOST_CHARTS, MOST_ROWS, MOST_POINTS = 6, 500, 2_000  # on the page


def monitor(
    run: PathLike,
    log: PathLike | Demos,
    *,
    out: PathLike | Sequence[PathLike] = (),
    dt: float | None = None,
    trust: bool = False,
    columns: Mapping[str, Any] | None = None,
) -> Events:
    """Find the stretches of a log in which a rule is broken, and those that it cannot judge.

    Each event is a dict with the `episode`, the times of its `start` and `end`, the `term`, and its worst `value` and
    `excess`. Times are the log's own, or else steps from 0. The result's `unjudged` has the stretches that the rule
    cannot vouch for. The command exits with 3 if there is an event, and otherwise with 4 if there is such a stretch.

    Args:
        run: A run's folder, or a `.rule` file.
        log: A file or folder that has the rule's inputs.
        out: A new .csv, .json or .html file.
        dt: The seconds from row to row, for a log without a clock.
        columns: The roles in the recordings, as for `load_demos`. They default to the run's own.
    """
    target, names = Target.read(as_path(run), trust), [out] if isinstance(out, str | os.PathLike) else out
    destinations = [new_file(name, (".csv", ".json", ".html")) for name in names]
    expected = Expected(
        **named_columns(columns or {}).model_dump(),
        usual=files.GUESSED if isinstance(log, Demos) else target.usual,
        spaces=target.spaces,
        needed=tuple(target.needed),
        rule=target.rule,
        needs_clock=target.rule.is_clocked and check_dt(dt) is None,
    )
    title = "the log" if isinstance(log, Demos) else str(log)
    signals = files.load(log if isinstance(log, Demos) else as_path(log), None, expected)
    with one_math_thread():
        checked = Checked(target, signals, check_dt(dt))
    found = checked.events()
    events = Events(event for *_, event in found)
    events.rule, events.status = str(checked.rule if target.spaces else target.rule), target.status
    events.episodes, events.steps = len(set(signals.labels.tolist())), len(checked.steps)
    events.unjudged, events.outside = checked.unjudged(), list(checked.outside())
    notes = list(cautions(events))
    if checked.rule.is_clocked and not signals.has_clock and dt is None:
        notes.append("The log has no clock, so the rule's times count steps. --time names a clock, and --dt gives one.")
    for note in notes:
        warnings.warn(note, InputWarning, stacklevel=2)
    for file in destinations:
        write_whole(file, _text(file.suffix.lower(), title, events, checked, found).encode(errors="replace"))
    return events


def as_result(events: Events) -> Metrics:
    counts = {"episodes_with_events": len({event["episode"] for event in events}), "steps_unjudged": _unjudged(events)}
    return vars(events) | counts | {"events": list(events)}


def _unjudged(events: Events) -> int:
    return sum(one["last_step"] - one["first_step"] + 1 for one in events.unjudged)


def cautions(events: Events) -> Iterator[str]:
    for first in events.unjudged[:1]:
        yield (
            f"{_unjudged(events):,} of {events.steps:,} steps could not be judged, and are not known to be safe. "
            f"The first is in episode {first['episode']!r}, where {first['reason']}."
        )


def _text(suffix: str, title: str, events: Events, checked: Checked, found: list[tuple[Judged, int, Metrics]]) -> str:
    if suffix == ".csv":
        stretches = {"forbidden": events, "unknown": events.unjudged}
        rows = [dict.fromkeys(COLUMNS) | one | {"verdict": kind} for kind, some in stretches.items() for one in some]
        return as_csv(Table(list(COLUMNS), rows))
    if suffix == ".json":
        return json.dumps(as_result(events), indent=2) + "\n"
    worst: dict[int, tuple[Judged, int, Metrics]] = {}
    for one in sorted(found, key=lambda one: one[0].margins[one[1]] / (abs(one[0].bounds[one[1]]) or 1)):
        worst.setdefault(checked.owners[one[1]], one)
    charts = [(event, _chart(checked, term, row)) for term, row, event in list(worst.values())[:MOST_CHARTS]]
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["cell"] = lambda value: f"{value:.10g}" if isinstance(value, float) else value
    page = environment.from_string((package_files("icrl.reports") / "events.html").read_text("utf-8"))
    about = {"title": Path(title).name, "cautions": list(cautions(events)), "charts": charts, "most_rows": MOST_ROWS}
    return page.render(**as_result(events), **about)


def _chart(checked: Checked, term: Judged, row: int) -> str:
    """Of the steps around this row, in its episode."""
    rows = np.arange(max(0, row - MOST_POINTS // 2), min(len(checked.steps), row + MOST_POINTS // 2))
    rows, dated = rows[checked.owners[rows] == checked.owners[row]], checked.times is not checked.clock
    times, values = checked.clock[rows] - dated * checked.clock[rows[0]], term.values[rows]
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):  # type: ignore[arg-type]
        figure = Figure(figsize=(5.2, 3), layout="constrained")
        axes = figure.subplots()
        axes.plot(times, values, color=AGENT)
        axes.plot(times, term.bounds[rows], color=NEUTRAL, ls="--")
        axes.fill_between(
            times,
            0,
            1,
            where=term.margins[rows] < 0,
            color=FORBIDDEN,
            transform=axes.get_xaxis_transform(),
            step="mid",
            lw=0,
        )
        across = f"seconds from {checked.times[rows[0]]}" if dated else "step" if checked.log.times is None else "time"
        axes.set(xlabel=across, ylabel=term.quantity[:40])
        axes.spines[["top", "right"]].set_visible(False)
        figure.savefig(picture := io.BytesIO(), format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}"
