"""The charts of a report, as SVG. Each stands alone, so that a narrow page can stack them."""

import io
import math
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from icrl.core.errors import InputError
from icrl.core.figures import SVG_STYLE
from icrl.core.model_files import damage_in
from icrl.core.types import Array
from icrl.reports.formats import shown
from icrl.reports.gathering import Gathered, ResultRow
from icrl.reports.statistics import margin, spread
from icrl.runs import folder

BINS = 25
MAX_LINES = 6  # in a chart, past which their intervals hide each other
FEW_SEEDS = 5  # up to which a band shows their range, since their t interval is wider and would hide every line
MAX_PANELS = 30
MAX_LABEL = 52
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#555555")
CURVES = ("reward", "feasible_reward", "violation_rate")
SCALE = "shift.reward_scale"

Item = TypeVar("Item")


class Line(NamedTuple):
    """One line of a chart, with the values of each seed."""

    name: str
    x: Array
    seeds: Array  # a row for each


class Panel(NamedTuple):
    """The charts of one task."""

    title: str
    charts: dict[str, bytes]  # by what each shows


def curves(gathered: Gathered) -> tuple[list[Panel], int]:
    """The learning curves of each task, and the number of panels that are left out."""
    groups, panels = _in_groups(gathered.panels), []
    for title, rows in groups[:MAX_PANELS]:
        lines: dict[str, list[Line]] = defaultdict(list)
        for row in rows:
            for key, line in _curves_of(row):
                lines[key.replace("_", " ")].append(line)
        if "feasible reward" in lines:
            del lines["reward"]
        panels.append(Panel(title, {name: _chart(title, "steps", name, drawn) for name, drawn in lines.items()}))
    return [panel for panel in panels if panel.charts], max(0, len(groups) - MAX_PANELS)


def scale_curves(gathered: Gathered) -> list[Panel]:
    """The violation rate against the reward's scale. The scales may differ in their seeds, so only means are drawn."""
    series: dict[tuple[str, str], dict[float, float]] = defaultdict(dict)
    for row in gathered.rows:
        settings, rate = row.results[0].trial.settings, spread(run.violation_rate for run in row.summaries).mean
        if row.label.shift and rate is not None:
            others = [
                f"{key.removeprefix('shift.')}={value}" for key, value in settings.items() if _is_shift(key, value, row)
            ]
            series[row.label.task, ", ".join([row.name, *sorted(others)])][settings.get(SCALE, 1.0)] = rate
    by_task = defaultdict(list)
    for (task, name), rates in series.items():
        if len(rates) > 1:
            scales, means = np.transpose(sorted(rates.items()))
            by_task[f"{task}, under a larger reward"].append(Line(name, scales, means[None]))
    return [
        Panel(title, {"violation rate": _chart(title, "reward scale", "violation rate", lines)})
        for title, lines in _in_groups(by_task)[:MAX_PANELS]
    ]


def _in_groups(by_title: Mapping[str, list[Item]]) -> list[tuple[str, list[Item]]]:
    return [
        (title, items[first : first + MAX_LINES])
        for title, items in by_title.items()
        for first in range(0, len(items), MAX_LINES)
    ]


def _is_shift(key: str, value: object, row: ResultRow) -> bool:
    """Whether a setting shifts the task in another way than by the reward's scale."""
    if key == "task":
        return value != row.label.task
    return (key.startswith("shift.") or key == "noise") and key != SCALE and value is not None


def _curves_of(row: ResultRow) -> Iterator[tuple[str, Line]]:
    of_finished_runs = (_points(result.path) for result in row.results if result.summary)
    records = [points for points in of_finished_runs if len(points)]
    if not records:
        return
    edges = np.linspace(0, max(points[-1, 0] for points in records), BINS + 1)
    centres = (edges[1:] + edges[:-1]) / 2
    for column, key in enumerate(CURVES, 1):
        seeds = []
        for points in records:
            steps, values = points[np.isfinite(points[:, column])][:, [0, column]].T
            counts = np.histogram(steps, edges)[0]
            if len(steps):
                means = np.histogram(steps, edges, weights=values)[0][counts > 0] / counts[counts > 0]
                seeds.append(np.interp(centres, centres[counts > 0], means))
        if seeds:
            yield key, Line(row.name, centres, np.array(seeds))


def _points(run: Path) -> Array:
    """Rows of the step count and the `CURVES`. A damaged record gives none, and its run stays in the tables."""
    try:
        with damage_in(run / folder.METRICS):
            rows = [row for row in folder.read_metrics(run) if row["kind"] == "update" and row["reward"] is not None]
            return np.array([[row[key] for key in ("env_steps", *CURVES)] for row in rows], float)
    except InputError:
        return np.zeros(0)


def _chart(title: str, x_label: str, y_label: str, lines: Sequence[Line]) -> bytes:
    with matplotlib.rc_context(SVG_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, with its own fonts
        # Fixed margins, since a layout engine would take most of the time.
        names = [_short(line.name) for line in lines]
        columns = 2 if max(map(len, names)) <= MAX_LABEL // 2 - 4 else 1
        legend_height = 0.1 + 0.22 * math.ceil(len(lines) / columns)
        height = 3.1 + legend_height
        figure = Figure(figsize=(4.8, height))
        axes = figure.add_axes((0.17, (legend_height + 0.5) / height, 0.8, 2.3 / height))
        for line, colour in zip(lines, COLOURS, strict=False):
            mean = line.seeds.mean(axis=0)
            axes.plot(line.x, mean, color=colour, marker="o" if x_label == "reward scale" else None)
            if len(line.seeds) > 1:
                axes.fill_between(line.x, *_band(line.seeds), color=colour, alpha=0.13, lw=0)
        values = np.concatenate([line.seeds.ravel() for line in lines])
        low, high = (0, 1) if y_label == "violation rate" else (min(0, values.min()), values.max())
        room = 0.04 * (high - low) or 1
        axes.set(xlabel=x_label, ylabel=y_label, ylim=(low - room, high + room))
        axes.set_title(_short(title), fontsize="medium", loc="left")
        axes.ticklabel_format(axis="y", scilimits=(-3, 5))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        if x_label == "reward scale":
            axes.set_xscale("log")
            scales = sorted({scale for line in lines for scale in line.x.tolist()})
            axes.set_xticks(scales, [f"{scale:g}" for scale in scales])
            axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(
            axes.lines, names, loc="lower center", ncols=columns, frameon=False, borderaxespad=0.1, fontsize=9.5
        )
        picture = io.BytesIO()
        figure.savefig(picture, format="svg", metadata={"Date": None, "Creator": None})
    return picture.getvalue()


def _band(seeds: Array) -> tuple[Array, Array]:
    if len(seeds) <= FEW_SEEDS:
        return seeds.min(axis=0), seeds.max(axis=0)
    return seeds.mean(axis=0) - margin(seeds), seeds.mean(axis=0) + margin(seeds)


def _short(name: str) -> str:
    text = "".join(filter(str.isprintable, shown(name)))
    return text if len(text) <= MAX_LABEL else f"{text[: MAX_LABEL // 2]}…{text[1 - MAX_LABEL // 2 :]}"
