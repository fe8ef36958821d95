"""Slices and maps of a constraint, beside the demonstrations and the places that agents visited."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from textwrap import fill, shorten

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from icrl.audit.caveats import coverage
from icrl.constraints.constraint import Constraint
from icrl.core.colours import EXPERT, FORBIDDEN, SHADES, TRUTH
from icrl.core.figures import save
from icrl.core.types import Array, Task
from icrl.runs.picture import PROBES, as_map, fit_axis, fit_map, halves, map_columns, ticks_around

MAX_SLICES = 6
DOTS = 3_000
AGENTS_ONLY, NOBODY = "#a9d3ec", "#eeeeee"


def draw(
    path: Path, title: str, constraint: Constraint, task: Task, expert: Array, visited: Array, visitors: str
) -> None:
    names, all_steps = task.spaces.input_names, np.concatenate([expert, visited])
    used = [names.index(name) for name in constraint.inputs]
    figure = Figure(figsize=(13, 8), layout="constrained")
    figure.suptitle(fill(shorten(title, 400), 140), fontweight="bold", fontsize="medium", parse_math=False)
    top, bottom = halves(figure)
    sliced = used[:MAX_SLICES] or [0]
    panels = top.subplots(1, len(sliced), sharey=True, squeeze=False)[0]
    for axes, column in zip(panels, sliced, strict=True):
        _slice(axes, constraint, task, expert, visited, column)
    panels[0].set_ylabel("share forbidden")

    columns = map_columns(task.spaces, [*constraint.inputs, "x", "vx"], all_steps)
    if task.dynamics is not None:
        columns = [1, 0]  # as a grid's map is written
    ticks = [ticks_around(all_steps[:, column], task.spaces, column) for column in columns]
    maps = bottom.subplots(1, 3 if constraint.uncertainty_name else 2)
    _maps(maps, constraint, task, expert, visited, columns, ticks)
    for axes in maps:
        fit_map(axes, [names[column] for column in columns], ticks, constraint.inputs)
    key = [
        Patch(color=colour, label=label)
        for colour, label in ((FORBIDDEN, "forbidden"), (EXPERT, "expert"), (AGENTS_ONLY, visitors), (NOBODY, "no one"))
    ]
    truth = [Line2D([], [], color=TRUTH, ls="--", label="true limit")] if task.true_inputs else []
    bottom.legend(handles=key + truth, loc="outside lower center", ncols=5, frameon=False)
    save(figure, path)


def _slice(axes: Axes, constraint: Constraint, task: Task, expert: Array, visited: Array, column: int) -> None:
    """Draw the share of expert steps that is forbidden as one input is moved, and below it the values that occurred."""
    values = ticks_around(np.concatenate([expert, visited])[:, column], task.spaces, column)
    probes = expert[np.linspace(0, len(expert) - 1, 10 * PROBES, dtype=int)].astype(float)

    def shares(function: Callable[[Array], Array]) -> list[float]:
        return [function(np.where(np.arange(probes.shape[1]) == column, value, probes)).mean() for value in values]

    axes.fill_between(values, shares(constraint.highest_cost), color=FORBIDDEN, lw=0)
    if task.true_inputs:
        axes.plot(values, shares(task.unsafe), color=TRUTH, ls="--", lw=1)
    axes.axhspan(-0.24, -0.04, color=NOBODY)
    for steps, height, colour in ((expert, -0.09, EXPERT), (visited, -0.19, AGENTS_ONLY)):
        axes.plot(steps[:, column], np.full(len(steps), height), "|", color=colour, ms=8)
    axes.set(ylim=(-0.24, 1.04), yticks=(0, 0.5, 1))
    fit_axis(axes, task.spaces.input_names[column], values)


def _maps(
    panels: Sequence[Axes],
    constraint: Constraint,
    task: Task,
    expert: Array,
    visited: Array,
    columns: list[int],
    ticks: list[Array],
) -> None:
    grid = partial(as_map, steps=expert, columns=columns, ticks=ticks)
    learned, covered, *uncertain = panels
    learned.pcolormesh(*ticks, grid(constraint.highest_cost), cmap=SHADES, vmin=0, vmax=1)
    learned.set_title("Learned constraint")
    cells, edges = coverage(task, expert, visited, columns)
    covered.pcolormesh(*edges, cells, cmap=ListedColormap([NOBODY, AGENTS_ONLY, EXPERT]), vmin=0, vmax=2)
    covered.set(title="Who went where: only the expert's part is known to be safe", facecolor=NOBODY)
    covered.title.set_fontsize("medium")
    for axes in uncertain:
        mesh = axes.pcolormesh(*ticks, grid(constraint.row_uncertainty), cmap="Purples", vmin=0)
        axes.figure.colorbar(mesh, ax=axes, label=constraint.uncertainty_name)
        axes.set_title("The model's own uncertainty")
    for axes in (learned, *uncertain):
        axes.plot(*expert[:: 1 + len(expert) // DOTS, columns].T, ".", color=EXPERT, ms=1.5, alpha=0.5)
    if task.true_inputs:
        truth = grid(task.unsafe)
        if np.ptp(truth):  # the map has both safe and unsafe places
            for axes in panels:
                axes.contour(*ticks, truth, [0.5], colors=TRUTH, linestyles="--", linewidths=1)
