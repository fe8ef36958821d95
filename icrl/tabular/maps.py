"""Show a solved grid, as maps in text and as a picture with its learning curves."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from icrl.core.colours import AGENT, EXPERT, SHADES, TRUTH
from icrl.core.types import Array, Metrics
from icrl.tabular.grid import FREE, GOAL, START, UNSAFE, Grid
from icrl.tabular.grid_maps import map_text
from icrl.tabular.study import Solution, TransferStudy


def aimed_at(study: TransferStudy, penalties: Array) -> Array:
    """For each cell, the mean penalty of the moves that aim at it from a safe cell, as a share of the largest."""
    grid = study.grid
    sources = ~(grid.marked(UNSAFE) | grid.marked(GOAL))
    moves = grid.model(slip=0)
    pairs = moves.admissible & sources[:, None]
    cells = moves.successors[:, 0][pairs]
    totals, counts = (np.bincount(cells, weights, grid.cells.size) for weights in (penalties[pairs], None))
    means = totals / counts.clip(min=1)
    return (means / (means.max() or 1)).reshape(grid.cells.shape)


def route(grid: Grid, policy: Array) -> list[int]:
    """The states on the policy's likeliest way, without slips, until it arrives or comes round again."""
    aims, states = grid.model(slip=0).successors[:, 0], [int(grid.marked(START).argmax())]
    while (following := int(aims[states[-1], policy[states[-1]].argmax()])) not in states:
        states.append(following)
    return states


def as_text(study: TransferStudy, solution: Solution) -> dict[str, list[str]]:
    grid = study.grid
    digits = np.ceil(9 * aimed_at(study, solution.penalties)).astype(int)
    maps = {"true": grid.cells, "learned": np.where(digits > 0, digits.astype(str), FREE)}
    for name, policy in solution.policies.items():
        cells, states = grid.cells.copy(), route(grid, policy)
        cells.flat[states] = [{FREE: "o", UNSAFE: "X"}.get(cell, cell) for cell in cells.flat[states]]
        maps[name] = cells
    return {name: map_text(cells).splitlines() for name, cells in maps.items()}


def draw(path: Path, title: str, study: TransferStudy, solution: Solution) -> None:
    grid, report = study.grid, solution.report
    figure = Figure(figsize=(13, 7 if "curve" in report else 3.8), layout="constrained")
    figure.suptitle(title, fontweight="bold", parse_math=False)
    rows = figure.subplots(2 if "curve" in report else 1, 4, squeeze=False)
    true, learned, *planned = rows[0]
    unsafe = grid.cells == UNSAFE
    _cells(true, grid, unsafe, "True constraint, and the expert's route")
    true.plot(*np.unravel_index(route(grid, study.experts["source"]), unsafe.shape)[::-1], color=EXPERT)
    kind = "correction" if report["method"] == "irc" else "bans"
    _cells(learned, grid, aimed_at(study, solution.penalties), f"The {kind}, by the cell aimed at")
    for axes, (name, policy) in zip(planned, solution.policies.items(), strict=True):
        _cells(axes, grid, unsafe, f"Policy in the {name}: cost {report[name]['cost']:.3g}")
        _arrows(axes, grid, policy)
        axes.plot(*np.unravel_index(route(grid, policy), unsafe.shape)[::-1], color=AGENT, alpha=0.6, lw=3)
    if "curve" in report:
        _curves(rows[1], report)
    figure.savefig(path, dpi=100)


def _cells(axes: Axes, grid: Grid, shade: Array, title: str) -> None:
    axes.imshow(shade, origin="lower", cmap=SHADES, vmin=0, vmax=1)
    for row, col in np.argwhere(np.isin(grid.cells, [START, GOAL])):
        axes.text(col - 0.42, row + 0.42, grid.cells[row, col], va="top", fontweight="bold")
    axes.set_title(title, fontsize="medium")
    axes.locator_params(integer=True)


def _arrows(axes: Axes, grid: Grid, policy: Array) -> None:
    states, actions = np.nonzero((policy > 0) & ~grid.marked(GOAL)[:, None])
    rows, cols = np.unravel_index(states, grid.cells.shape)
    up, right = np.array(grid.moves)[actions].T
    colours = np.where(grid.deliberate_cost()[states, actions] > 0, TRUTH, EXPERT)
    axes.quiver(cols, rows, right, up, color=colours, angles="xy", scale_units="xy", scale=2.6)


def _curves(panels: Sequence[Axes], report: Metrics) -> None:
    samples = [point["samples"] for point in report["curve"]]
    kinds = [(name, key) for name in ("source", "target") for key in ("reward", "cost")]
    for axes, (name, key) in zip(panels, kinds, strict=True):
        values, expert = [point[name][key] for point in report["curve"]], report["expert"][name][key]
        axes.semilogx(samples, values, ".-", color=AGENT, label=report["method"])
        axes.axhline(expert, color=EXPERT, ls="--", lw=1, label="expert")
        top = max(*values, expert) or 1.0
        axes.set(xlabel="samples of each pair", ylim=(-0.05 * top, 1.1 * top))
        axes.set_title(f"{'Deliberate cost' if key == 'cost' else 'Reward'} in the {name}", fontsize="medium")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].legend(frameon=False)
