"""The picture at the end of a run: learning curves, and the learned constraint beside the true one."""

from collections.abc import Callable, Sequence
from pathlib import Path
from textwrap import shorten

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from icrl.constraints.constraint import Constraint
from icrl.core.colours import AGENT, EXPERT, FORBIDDEN, NEUTRAL, SHADES
from icrl.core.figures import save
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Episode, Metrics, Task
from icrl.runs.folder import LEARNED_MAP, PICTURE, TRUE_MAP, read_metrics

GRID = 161  # points along a continuous axis of a map
DISCRETE_TICKS = 56  # and about so many along a discrete one
PROBES = 6  # real steps whose other inputs fill in each point of a map
PATHS = 8  # episodes that are drawn, of the expert and of the agent
ALIKE = 5  # the largest ratio of two inputs' ranges at which they are drawn to one scale
CURVE_POINTS = 120


def draw(
    folder: Path,
    summary: Metrics,
    task: Task,
    constraint: Constraint | None,
    expert: Sequence[Episode],
    agent: Sequence[Episode],
) -> None:
    rows = read_metrics(folder)
    figure = Figure(figsize=(12, 7.2 if agent else 4.4), layout="constrained")
    top, bottom = halves(figure) if agent else (None, figure.add_subfigure(figure.add_gridspec()[0]))
    figure.suptitle(_title(summary), fontweight="bold", parse_math=False)
    if top is not None:
        _curves(top.subplots(1, 3, sharex=True), rows, expert)
    panels = bottom.subplots(1, 1 if task.opaque else 2, sharex=True, sharey=True, squeeze=False)[0]
    if constraint is not None and constraint.terms_with_memory:
        _margins(panels[0], constraint, expert, agent)
        for axes in panels[1:]:
            axes.remove()
    else:
        _maps(list(panels), task, constraint, expert, agent)
    drawn = (("expert", EXPERT, expert), ("final agent", AGENT, agent))
    lines = [Line2D([], [], color=colour, label=name) for name, colour, episodes in drawn if episodes]
    legend = [Patch(color=FORBIDDEN, label="forbidden"), *lines]
    bottom.legend(handles=legend, loc="outside lower center", ncols=3, frameon=False)
    save(figure, folder / PICTURE)


def _title(summary: Metrics) -> str:
    rate = summary["violation_rate"]
    kind, reward = ("reward", summary["reward"]) if rate is None else ("feasible reward", summary["feasible_reward"])
    if reward is None:
        result = shorten(summary["rule"], 100)
    else:
        decimals = 1 if abs(reward) >= 10 else 2
        result = f"{kind} {reward:,.{decimals}f}"
    title = f"{summary['method']} on {summary['task']}, seed {summary['seed']}: {result}"
    return title if rate is None else f"{title}, violation rate {rate:.2f}"


def draw_maps(folder: Path, task: Task, constraint: Constraint, expert: Sequence[Episode]) -> None:
    """The learned constraint and the true one, each in a file, so that a narrow page can stack them."""
    names = [LEARNED_MAP] if task.opaque else [LEARNED_MAP, TRUE_MAP]
    figures = {name: Figure(figsize=(4.8, 3.4)) for name in names}
    _maps([figure.add_axes((0.15, 0.15, 0.8, 0.75)) for figure in figures.values()], task, constraint, expert, [])
    for name, figure in figures.items():
        save(figure, folder / name)


def halves(figure: Figure) -> tuple[SubFigure, SubFigure]:
    rows = figure.add_gridspec(2, 1, height_ratios=(1, 1.35))
    return figure.add_subfigure(rows[0]), figure.add_subfigure(rows[1])


def _curves(panels: Sequence[Axes], rows: list[Metrics], expert: Sequence[Episode]) -> None:
    def curve(axes: Axes, key: str, label: str, colour: str) -> None:
        points = np.array([(row["env_steps"] / 1e6, np.sum(row[key])) for row in rows if row.get(key) is not None])
        if len(points):
            means = [part.mean(axis=0) for part in np.array_split(points, min(CURVE_POINTS, len(points)))]
            axes.plot(*np.transpose(means), color=colour, label=label)

    rewards, violations, multipliers = panels
    curve(rewards, "reward", "reward", NEUTRAL)
    curve(rewards, "feasible_reward", "feasible reward", AGENT)
    if expert and not np.isnan(expert[0].rewards[0]):
        rewards.axhline(
            np.mean([episode.rewards.sum() for episode in expert]), color=EXPERT, ls="--", lw=1, label="expert"
        )
    curve(violations, "violation_rate", "true violation rate", AGENT)
    curve(violations, "cost", "cost paid a step", NEUTRAL)
    curve(multipliers, "multiplier", "multiplier", AGENT)
    if not multipliers.lines:
        multipliers.text(0.5, 0.5, "this agent has none", color=NEUTRAL, ha="center", transform=multipliers.transAxes)
    for axes, title in zip(panels, ("Training episodes", "Safety", "Lagrange multiplier"), strict=True):
        for row in rows:
            if row.get("restarted"):
                axes.axvline(
                    row["env_steps"] / 1e6, color=NEUTRAL, ls=":", label="new agent" if axes is rewards else None
                )
        axes.set(title=title, xlabel="million steps")
        axes.spines[["top", "right"]].set_visible(False)
        if len(axes.get_legend_handles_labels()[0]) > 1:
            axes.legend(frameon=False, fontsize="small")


def _margins(axes: Axes, constraint: Constraint, expert: Sequence[Episode], agent: Sequence[Episode]) -> None:
    """A term with a memory is no place on a map, so the margin of the first such term is drawn along the episodes."""
    index, term = next(iter(constraint.terms_with_memory.items()))
    for episodes, colour in ((expert, EXPERT), (agent, AGENT)):
        for episode in episodes[:PATHS]:
            margins = constraint.margin_of_episode(episode.observations, episode.actions)
            axes.plot(margins[:, index], color=colour, lw=0.7, alpha=0.6)
    axes.axhspan(-0.1 * axes.get_ylim()[1], 0, color=FORBIDDEN)
    axes.set(title=shorten(f"Room left under {term}", 100), xlabel="step")


def _maps(
    panels: Sequence[Axes],
    task: Task,
    constraint: Constraint | None,
    expert: Sequence[Episode],
    agent: Sequence[Episode],
) -> None:
    names = task.spaces.input_names
    learned_inputs = [] if constraint is None else constraint.inputs
    steps = np.concatenate(
        [episode.inputs[:: 1 + len(episode.rewards) // 200] for episode in (expert or agent)[: 8 * PATHS]]
    )
    played = [(episode, colour) for some, colour in ((expert, EXPERT), (agent, AGENT)) for episode in some[:PATHS]]
    ends = np.concatenate([[episode.inputs.min(0), episode.inputs.max(0)] for episode, _ in played])
    columns = map_columns(task.spaces, [*task.true_inputs[:2], *learned_inputs[:2], "vx"], ends)
    ticks = [ticks_around(ends[:, column], task.spaces, column) for column in columns]

    title = f"Learned constraint, on {_listed(learned_inputs)}" if constraint is not None else "No learned constraint"
    costs: list[tuple[str, Callable[[Array], Array]]] = [
        (title, (lambda rows: np.zeros(len(rows))) if constraint is None else constraint.highest_cost),
        (f"True constraint, on {_listed(task.true_inputs)}", task.unsafe),
    ]
    # The true constraint of a user's environment is not known as a map, so that has no panel.
    for axes, (title, cost) in zip(panels, costs, strict=False):
        axes.pcolormesh(*ticks, as_map(cost, steps, columns, ticks), cmap=SHADES, vmin=0, vmax=1)
        for episode, colour in played:
            axes.plot(*episode.inputs[:, columns].T, color=colour, lw=0.7, alpha=0.6)
        axes.set_title(title)
        fit_map(axes, [names[column] for column in columns], ticks, [*task.true_inputs, *learned_inputs])


def map_columns(spaces: Spaces, wanted: Sequence[str], steps: Array) -> list[int]:
    """Two inputs that vary, if there are such. A constraint on one is drawn against a second, which it ignores."""
    names, sizes = spaces.input_names, np.ptp(steps, axis=0)
    columns = dict.fromkeys(names.index(name) for name in (*wanted, *names) if name in names)
    return sorted(columns, key=lambda column: sizes[column] == 0)[:2]


def as_map(function: Callable[[Array], Array], steps: Array, columns: Sequence[int], ticks: Sequence[Array]) -> Array:
    """The function's mean over real steps that are moved to each point of a map.

    It works on one line of the map at a time, since steps may be wide.
    """
    probes = np.tile(steps[np.linspace(0, len(steps) - 1, PROBES, dtype=int)].astype(float), (len(ticks[0]), 1, 1))
    probes[..., columns[0]] = ticks[0][:, None]
    lines = []
    for tick in ticks[1]:
        probes[..., columns[1]] = tick
        lines.append(function(probes.reshape(-1, steps.shape[1])).reshape(-1, PROBES).mean(1))
    return np.array(lines)


def fit_map(axes: Axes, names: Sequence[str], ticks: Sequence[Array], used: Sequence[str]) -> None:
    """Label a map's axes. Two inputs of the constraint with like ranges get one scale, so that a disc is round."""
    fit_axis(axes, names[0], ticks[0])
    axes.set(ylabel=names[1], ylim=ticks[1][[0, -1]])
    if (
        set(names) <= set(used)
        and axes.get_xscale() == "linear"
        and 1 / ALIKE < np.ptp(ticks[0]) / np.ptp(ticks[1]) < ALIKE
    ):
        axes.set_aspect("equal")


def fit_axis(axes: Axes, name: str, ticks: Array) -> None:
    """Lay an input along the bottom of a panel."""
    if _is_wide(ticks) and np.ptp(np.diff(ticks)) > 1e-6 * np.ptp(ticks):
        axes.set_xscale("symlog", linthresh=1, linscale=0.5)
        axes.xaxis.set_major_formatter("{x:g}")
        name += " (logarithmic beyond ±1)"
    axes.set(xlabel=name, xlim=ticks[[0, -1]])


def _listed(names: Sequence[str]) -> str:
    if len(names) > 4:
        return f"{len(names)} inputs"
    return ", ".join(names) or "no input: nothing is forbidden"


def _is_wide(values: Array) -> bool:
    return bool(np.abs(values).max() > 30)


def ticks_around(values: Array, spaces: Spaces, column: int) -> Array:
    """Points over the visited range and some way beyond it. A robot's wide range is spaced logarithmically."""
    if levels := spaces.input_levels[column]:
        parts = max(1, DISCRETE_TICKS // levels)
        return spaces.input_firsts[column] + (np.arange(parts * levels) + 0.5) / parts - 0.5
    values = values.astype(float)
    if _is_wide(values) and not spaces.parts:
        low, high = np.arcsinh([values.min(), values.max()])
        return np.sinh(np.linspace(min(low, -0.6 * high) - 0.3, max(high, -0.6 * low) + 0.3, GRID))
    room = 0.25 * np.ptp(values) or 1.0
    return np.linspace(values.min() - room, values.max() + room, GRID)
