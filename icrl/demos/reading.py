"""Make demonstrations of a table, with a report of how it was read."""

from typing import NamedTuple

import numpy as np

from icrl.core.errors import InputError
from icrl.core.spaces import MAX_WIDTH, Spaces
from icrl.core.types import Array
from icrl.demos import cells, clocks, dates, names
from icrl.demos.columns import NONE, Roles, asked_roles, guess_observations, input_names, named_roles, quoted_titles
from icrl.demos.data import Demos, ReadingReport, checked_demos, is_numbered
from icrl.demos.episodes import OrderedRows, in_order, is_shifted, step_times
from icrl.demos.log_settings import ClockedLogSettings
from icrl.demos.table import Table
from icrl.settings.columns import ColumnSettings

HEADINGS = {"ignore": "left out"}  # what the report calls a role
MOST_BLANK = 0.5  # a table is refused if more than this share of its steps has a blank input


class StepRows(NamedTuple):
    """The rows of a table that make up each step."""

    observation_rows: Array
    action_rows: Array  # which also hold the rewards
    episodes: Array  # the number of each step's episode
    begins: Array  # whether a step begins an episode, or follows steps that were left out

    @property
    def lengths(self) -> Array:
        return np.diff(np.flatnonzero(self.begins), append=len(self.begins))


def possible_inputs(table: Table, settings: ColumnSettings) -> list[str]:
    """Return the columns that may become inputs."""
    roles = asked_roles(table, settings)
    free = [name for name in roles.unassigned(table) if table.columns[name].dtype.kind in "biuf"]
    actions = roles.action or [
        name for name in free if names.ACTION.fullmatch(name) or name in table.fixed_roles.get("action", ())
    ]
    prefixed = [name for name in free if names.OBSERVATION.fullmatch(name) and not name.startswith("state")]
    observations = roles.observation or prefixed or free
    return observations if settings.action == NONE else observations + actions


def demos_of(table: Table, settings: ColumnSettings, spaces: Spaces | None) -> tuple[Demos, ReadingReport]:
    """Give the columns their roles, cut the rows into episodes, and leave out the steps that lack a value."""
    roles = named_roles(table, settings, spaces)
    is_labelled = roles.episode or table.episodes is not None
    lacks_time = np.zeros(len(table), bool)
    if table.is_log and not is_labelled:
        lacks_time = clocks.fill_times(table, roles, settings)
    lacks_action = np.all([np.isnan(cells.numbers(table, name)).all(1) for name in roles.action], axis=0)
    rows = in_order(table, roles, settings, lacks_action)
    all_steps = _steps(table, rows, lacks_action)

    if not roles.observation:
        roles.observation = guess_observations(table, roles, all_steps.observation_rows, ~all_steps.begins[1:])
    observation_names = input_names(table, roles.observation, "observation", spaces)
    action_names = input_names(table, roles.action, "action", spaces)
    if (width := max(len(observation_names), len(action_names))) > MAX_WIDTH:
        raise InputError(f"has {width:,} inputs, over the limit of {MAX_WIDTH:,}. Use fewer columns.")
    tolerates_lost_rows = isinstance(settings, ClockedLogSettings) and rows.clocks.times is not None
    steps = _complete_steps(table, roles, all_steps, lacks_time, tolerates_lost_rows) if table.is_log else all_steps
    cells.check_commas(table, roles.observation + roles.action + roles.reward + roles.step)

    others = roles.extra + roles.unassigned(table)
    roles.extra = []
    units = [table.unit(name) for name in roles.observation + roles.action for _ in range(table.width(name))]
    times, time_unit = step_times(rows, steps.observation_rows, steps.lengths)
    labels = None  # the pieces of an episode that was cut share its label
    if rows.labels is not None:
        labels = rows.labels[rows.episode_ids[steps.observation_rows[steps.begins]]]
    elif len(steps.episodes) < len(all_steps.episodes):
        labels = steps.episodes[steps.begins]
    demos = checked_demos(
        _rows(table, roles.observation, steps.observation_rows),
        _rows(table, roles.action, steps.action_rows),
        steps.lengths,
        _rows(table, roles.reward, steps.action_rows) if roles.reward else None,
        None if table.lines is None and is_numbered(observation_names) else observation_names,
        None if table.lines is None and is_numbered(action_names) else action_names,
        episode_labels=labels,
        times=times,
        units={name: unit for name, unit in zip(observation_names + action_names, units, strict=True) if unit},
        time_unit=time_unit,
        extras=_extras(table, roles, others, settings, rows, steps),
    )
    return demos, _report(table, roles, others, rows, len(table) - len(all_steps.episodes))


def _report(table: Table, roles: Roles, others: list[str], rows: OrderedRows, final_rows: int) -> ReadingReport:
    by_role = {HEADINGS.get(role, role): columns for role, columns in vars(roles).items()} | {"kept beside": others}
    titles = {role: [table.title(name) for name in columns] for role, columns in by_role.items() if columns}
    titles["episodes by"] = rows.how or ["file"]
    if final_rows:
        titles.setdefault("left out", []).append(f"{final_rows:,} last observations, which no action follows")
    return ReadingReport(titles, table.warnings)


def _steps(table: Table, rows: OrderedRows, lacks_action: Array) -> StepRows:
    """Pair each observation with its action. An episode of T actions may have T + 1 rows."""
    order, first = rows.order, rows.first
    if is_shifted(table, rows, lacks_action):
        has_observation, has_action = ~rows.last, ~first
    else:
        has_observation = has_action = ~(rows.last & lacks_action[order])
    episodes = np.cumsum(first)[has_observation] - 1
    lengths = np.bincount(episodes, minlength=first.sum())
    if not lengths.all():
        place = table.place(order[first][lengths.argmin()])
        if not lengths.any():
            raise InputError(f"{place}: the action is empty, as in every episode. Fill it in.")
        table.warnings.append(f"{np.sum(lengths == 0)} episode(s) have no action and are left out, first in {place}.")
    return StepRows(order[has_observation], order[has_action], episodes, np.diff(episodes, prepend=-1) > 0)


def _complete_steps(
    table: Table, roles: Roles, steps: StepRows, lacks_time: Array, tolerates_lost_rows: bool
) -> StepRows:
    """Keep the steps whose inputs are all finite. A gap cuts its episode, unless it is short and tolerated."""
    lacking, is_blank = (
        dict.fromkeys(roles.time, lacks_time[steps.observation_rows]),
        lacks_time[steps.observation_rows],
    )
    for name in roles.observation + roles.action + roles.reward:
        values, rows = (
            cells.numbers(table, name),
            steps.observation_rows if name in roles.observation else steps.action_rows,
        )
        if not np.isfinite(values).all():
            lacking[name] = np.count_nonzero(~np.isfinite(values[rows]), axis=1) > 0
            is_blank = is_blank | np.isnan(values[rows]).any(1)
    columns = sorted((name for name in lacking if lacking[name].any()), key=lambda name: -lacking[name].sum())
    if not columns:
        return steps
    kept = np.flatnonzero(~np.any(list(lacking.values()), axis=0))
    place, lost = (
        table.place(steps.observation_rows[lacking[columns[0]].argmax()]),
        len(steps.observation_rows) - len(kept),
    )
    total = len(steps.observation_rows)
    fault = f"{place}: {quoted_titles(table, columns)} is empty, stale or not finite, in {lost:,} of {total:,} steps"
    if not len(kept) or is_blank.mean() > MOST_BLANK:
        raise InputError(
            f"{fault}. Fill that in, hold a value for longer with --max-age, or leave out the column with "
            f"--ignore {columns[0]}."
        )
    table.warnings.append(f"{fault}. Those steps are left out.")
    skipped, episodes = np.diff(kept, prepend=kept[0]) - 1, steps.episodes[kept]
    most_skipped = clocks.LONG_PAUSE if tolerates_lost_rows else 0
    begins = (np.diff(episodes, prepend=-1) > 0) | (skipped > most_skipped)
    return StepRows(steps.observation_rows[kept], steps.action_rows[kept], episodes, begins)


def _rows(table: Table, columns: list[str], rows: Array) -> Array:
    """Return these rows of these columns, side by side."""
    parts = [cells.numbers(table, name) for name in columns]
    kind = np.float32 if all(part.dtype == np.float32 for part in parts) else np.float64
    if len(rows) == len(table) and (np.diff(rows) == 1).all():
        return np.require(parts[0], requirements="W") if len(parts) == 1 else np.concatenate(parts, axis=1, dtype=kind)
    return np.concatenate([part[rows] for part in parts], axis=1, dtype=kind)


def _extras(
    table: Table, roles: Roles, others: list[str], settings: ColumnSettings, rows: OrderedRows, steps: StepRows
) -> dict[str, Array]:
    """Return the columns that are kept beside the inputs: the `others`, and those that `Demos` cannot hold as is."""
    kept = others + [name for name in roles.time if dates.is_dated(table.columns[name])]
    if roles.time:
        kept += roles.step
    if len(roles.episode) > 1:
        kept += roles.episode
    extras = {name: table.columns[name][steps.observation_rows] for name in kept}
    extras |= {name: cells.as_text(values) for name, values in extras.items() if values.dtype.kind == "M"}
    if isinstance(settings, ClockedLogSettings) and settings.mark in extras:
        extras[settings.mark] = _step_marks(cells.marked(table.columns[settings.mark], settings.mark), rows, steps)
    return extras


def _step_marks(marks: Array, rows: OrderedRows, steps: StepRows) -> Array:
    """Move the rows' marks to the steps. A row that is no step marks the one before in its episode, or the next."""
    places = np.argsort(rows.order)[steps.observation_rows]
    marked = np.flatnonzero(marks[rows.order])
    episodes = np.cumsum(rows.first)[marked] - 1
    found = np.zeros(len(places), bool)
    before = (np.searchsorted(places, marked, side="right") - 1).clip(0)
    nearest = (before + (steps.episodes[before] < episodes)).clip(max=len(places) - 1)
    found[nearest[steps.episodes[nearest] == episodes]] = True
    return found
