"""From a table to demonstrations, with an account of how it was read."""

from typing import NamedTuple

import numpy as np

from icrl.core.errors import InputError
from icrl.core.spaces import MAX_WIDTH, Spaces
from icrl.core.types import Array
from icrl.demos import cells, clocks, dates, names
from icrl.demos.columns import NONE, Roles, asked_roles, guess_observations, input_names, listed, named_roles
from icrl.demos.data import Demos, ReadingReport, checked, is_numbered
from icrl.demos.episodes import Ordered, in_order, is_shifted, step_times
from icrl.demos.log_settings import ClockedLogSettings
from icrl.demos.table import Table
from icrl.settings.columns import ColumnSettings

HEADINGS = {"ignore": "left out"}
MOST_BLANK = 0.5  # of the steps


class StepRows(NamedTuple):
    seen: Array  # the row of each step's observation
    acted: Array  # and of its action and reward
    episodes: Array  # the number of its episode
    begins: Array  # whether it begins one, or follows steps that were left out

    @property
    def lengths(self) -> Array:
        return np.diff(np.flatnonzero(self.begins), append=len(self.begins))


def needed_columns(table: Table, named: ColumnSettings) -> list[str]:
    """Those that may become inputs."""
    roles = asked_roles(table, named)
    free = [name for name in roles.free(table) if table.columns[name].dtype.kind in "biuf"]
    actions = roles.action or [
        name for name in free if names.ACTION.fullmatch(name) or name in table.known.get("action", ())
    ]
    prefixed = [name for name in free if names.OBSERVATION.fullmatch(name) and not name.startswith("state")]
    return (roles.observation or prefixed or free) + actions * (named.action != NONE)


def demos_of(table: Table, named: ColumnSettings, spaces: Spaces | None) -> tuple[Demos, ReadingReport]:
    roles = named_roles(table, named, spaces)
    is_labelled = roles.episode or table.episodes is not None
    timeless = (
        clocks.fill_times(table, roles, named) if table.is_log and not is_labelled else np.zeros(len(table), bool)
    )
    idle = np.all([np.isnan(cells.numbers(table, name)).all(1) for name in roles.action], axis=0)
    rows = in_order(table, roles, named, idle)
    every = _steps(table, rows, idle)
    roles.observation = roles.observation or guess_observations(table, roles, every.seen, ~every.begins[1:])
    inputs = [input_names(table, getattr(roles, role), role, spaces) for role in ("observation", "action")]
    if max(map(len, inputs)) > MAX_WIDTH:
        raise InputError(f"has {max(map(len, inputs)):,} inputs, over the limit of {MAX_WIDTH:,}. Use fewer columns.")
    bridges = isinstance(named, ClockedLogSettings) and rows.clocks.times is not None
    steps = _known(table, roles, every, timeless, bridges) if table.is_log else every
    cells.check_commas(table, roles.observation + roles.action + roles.reward + roles.step)
    others, roles.extra = roles.extra + roles.free(table), []
    units = [table.unit(name) for name in roles.observation + roles.action for _ in range(table.width(name))]
    times, time_unit = step_times(rows, steps.seen, steps.lengths)
    # The pieces of an episode share its label.
    labels = None if len(steps.seen) == len(every.seen) else steps.episodes[steps.begins]
    demos = checked(
        _rows(table, roles.observation, steps.seen),
        _rows(table, roles.action, steps.acted),
        steps.lengths,
        _rows(table, roles.reward, steps.acted) if roles.reward else None,
        *(None if table.lines is None and is_numbered(some) else some for some in inputs),
        episode_labels=labels if rows.labels is None else rows.labels[rows.owners[steps.seen[steps.begins]]],
        times=times,
        units={name: unit for name, unit in zip(inputs[0] + inputs[1], units, strict=True) if unit},
        time_unit=time_unit,
        extras=_extras(table, roles, others, named, rows, steps),
    )
    by_role = {HEADINGS.get(role, role): columns for role, columns in vars(roles).items()} | {"kept beside": others}
    account = {role: [table.title(name) for name in columns] for role, columns in by_role.items() if columns}
    account["episodes by"] = rows.how or ["file"]
    if closing := len(table) - len(every.seen):
        account["left out"] = [*account.get("left out", []), f"{closing:,} last observations, which no action follows"]
    return demos, ReadingReport(account, table.warnings)


def _steps(table: Table, rows: Ordered, idle: Array) -> StepRows:
    """An episode of T actions may have T + 1 rows."""
    order, first = rows.order, rows.first
    if is_shifted(table, rows, idle):
        seen, acted = ~rows.last, ~first
    else:
        seen = acted = ~(rows.last & idle[order])
    episodes = np.cumsum(first)[seen] - 1
    lengths = np.bincount(episodes, minlength=first.sum())
    if not lengths.all():
        place = table.place(order[first][lengths.argmin()])
        if not lengths.any():
            raise InputError(f"{place}: the action is empty, as in every episode. Fill it in.")
        table.warnings.append(f"{np.sum(lengths == 0)} episode(s) have no action and are left out, first in {place}.")
    return StepRows(order[seen], order[acted], episodes, np.diff(episodes, prepend=-1) > 0)


def _known(table: Table, roles: Roles, steps: StepRows, timeless: Array, bridges: bool) -> StepRows:
    """The steps whose inputs all have a finite value. Where a rule `bridges` lost rows, a few cut no episode."""
    lacking, is_blank = dict.fromkeys(roles.time, timeless[steps.seen]), timeless[steps.seen]
    for name in roles.observation + roles.action + roles.reward:
        values, rows = cells.numbers(table, name), steps.seen if name in roles.observation else steps.acted
        if not np.isfinite(values).all():
            lacking[name] = np.count_nonzero(~np.isfinite(values[rows]), axis=1) > 0
            is_blank = is_blank | np.isnan(values[rows]).any(1)
    columns = sorted((name for name in lacking if lacking[name].any()), key=lambda name: -lacking[name].sum())
    if not columns:
        return steps
    kept = np.flatnonzero(~np.any(list(lacking.values()), axis=0))
    place, lost = table.place(steps.seen[lacking[columns[0]].argmax()]), len(steps.seen) - len(kept)
    fault = f"{place}: {listed(table, columns)} is empty, stale or not finite, in {lost:,} of {len(steps.seen):,} steps"
    if not len(kept) or is_blank.mean() > MOST_BLANK:
        raise InputError(
            f"{fault}. Fill that in, hold a value for longer with --max-age, or leave out the column with "
            f"--ignore {columns[0]}."
        )
    table.warnings.append(f"{fault}. Those steps are left out.")
    skipped, episodes = np.diff(kept, prepend=kept[0]) - 1, steps.episodes[kept]
    begins = (np.diff(episodes, prepend=-1) > 0) | (skipped > (clocks.LONG_PAUSE if bridges else 0))
    return StepRows(steps.seen[kept], steps.acted[kept], episodes, begins)


def _rows(table: Table, columns: list[str], rows: Array) -> Array:
    """These rows of these columns, side by side."""
    parts = [cells.numbers(table, name) for name in columns]
    kind = np.float32 if all(part.dtype == np.float32 for part in parts) else np.float64
    if len(rows) == len(table) and (np.diff(rows) == 1).all():
        return np.require(parts[0], requirements="W") if len(parts) == 1 else np.concatenate(parts, axis=1, dtype=kind)
    return np.concatenate([part[rows] for part in parts], axis=1, dtype=kind)


def _extras(
    table: Table, roles: Roles, others: list[str], named: ColumnSettings, rows: Ordered, steps: StepRows
) -> dict[str, Array]:
    kept = others + [name for name in roles.time if dates.is_dated(table.columns[name])]
    kept += roles.step * bool(roles.time) + roles.episode * (len(roles.episode) > 1)
    extras = {name: table.columns[name][steps.seen] for name in kept}
    extras |= {name: cells.as_text(values) for name, values in extras.items() if values.dtype.kind == "M"}
    if isinstance(named, ClockedLogSettings) and named.mark in extras:
        extras[named.mark] = _marks(cells.marked(table.columns[named.mark], named.mark), rows, steps)
    return extras


def _marks(marks: Array, rows: Ordered, steps: StepRows) -> Array:
    """The mark of a row that is no step goes to the step before it in its episode, or else to the one after."""
    places = np.argsort(rows.order)[steps.seen]
    marked = np.flatnonzero(marks[rows.order])
    episodes = np.cumsum(rows.first)[marked] - 1
    found = np.zeros(len(places), bool)
    before = (np.searchsorted(places, marked, side="right") - 1).clip(0)
    nearest = (before + (steps.episodes[before] < episodes)).clip(max=len(places) - 1)
    found[nearest[steps.episodes[nearest] == episodes]] = True
    return found
