"""Read from a table the signals that a rule needs, by name and with every row. A blank stays a blank."""

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np
import pandas as pd

from icrl.core.errors import InputError, unknown
from icrl.core.spaces import NO_ACTION, Spaces, input_name, numbered_names, part_names, symbol
from icrl.core.types import Array
from icrl.demos import cells, names
from icrl.demos.columns import NONE, PREFIXES, Roles, asked_roles, find_episodes, without_prefix
from icrl.demos.data import Demos, Reading, is_numbered, plain_labels
from icrl.demos.episodes import Ordered, in_order, is_shifted, step_times, time_unit
from icrl.demos.expected import RESUMED, TIMELESS, Expected
from icrl.demos.table import Table
from icrl.demos.units import check_units
from icrl.language.specification import CONSTANTS


class Signal(NamedTuple):
    column: str
    place: int  # in a column of lists


def signals_of(table: Table, expected: Expected) -> tuple[Demos, Reading]:
    """The inputs have the names that the rule knows them by."""
    named = expected.for_table(table)
    roles = asked_roles(table, named)
    found = _chosen(_spellings(table, roles, expected), table, expected)
    actions = [name for name, one in found.items() if _is_action(name, one.column, table, roles, expected.spaces)]
    used = {name: one.column for name, one in found.items()}
    # A rule may use the clock itself, unless it was learned with an input of that name.
    clocks = {
        column
        for name, column in used.items()
        if symbol(name) not in expected.rule.declared and _is_clock(table, column)
    }
    roles.action = list(dict.fromkeys([*roles.action, *(used[name] for name in actions)]))
    roles.observation = [column for column in dict.fromkeys(used.values()) if column not in (*clocks, *roles.action)]
    find_episodes(table, named, roles)
    numbers = {
        column: cells.numbers(table, column).reshape(len(table), -1) for column in {*used.values(), *roles.action}
    }
    cells.check_commas(table, list(numbers))
    idle = np.all([np.isnan(numbers[column]).all(1) for column in roles.action] or [np.zeros(len(table), bool)], axis=0)
    timeless = _fill_times(table, roles, named)
    rows = in_order(table, roles, named, idle, cuts_labelled=False, needs_clock=expected.needs_clock)

    values = {name: numbers[one.column][rows.order, one.place].astype(float) for name, one in found.items()}
    if is_shifted(table, rows, idle):
        values |= {name: np.where(rows.last, np.nan, np.roll(values[name], -1)) for name in actions}
    units = {name: unit for name, column in used.items() if (unit := table.unit(column))}
    check_units({symbol(name): unit for name, unit in units.items()}, expected.rule.units, "the rule")
    marks = {TIMELESS: timeless[rows.order], RESUMED: np.roll(rows.guessed, 1)}
    demos = _as_demos(table, roles, rows, values, actions, found, units, marks)
    return demos, Reading({"episodes by": rows.how or ["file"]}, table.warnings)


def _fill_times(table: Table, roles: Roles, named: Expected) -> Array:
    """A row without a time takes that of its neighbour in the episode, which keeps its place. Gives those rows."""
    for name in [] if named.time == NONE else roles.time or roles.free(table, names.TIME)[:1]:
        times = pd.Series(table.columns[name].reshape(len(table), -1)[:, 0]).replace("", None)
        if 0 < (blank := times.isna().to_numpy()).mean() < 0.5 and table.width(name) == 1:
            keys = [table.columns[label] for label in roles.episode] or [np.zeros(len(table))]
            table.columns[name] = times.groupby(keys).ffill().groupby(keys).bfill().to_numpy(table.columns[name].dtype)
            return blank
    return np.zeros(len(table), bool)


def _is_clock(table: Table, column: str) -> bool:
    return any(pattern.fullmatch(table.bare(column)) for pattern in (names.TIME, names.STEP))


def _is_action(name: str, column: str, table: Table, roles: Roles, spaces: Spaces | None) -> bool:
    if spaces is not None:
        return name in spaces.action_names
    return column in roles.action or column in table.known.get("action", ()) or bool(names.ACTION.fullmatch(column))


def _stems(table: Table, column: str) -> Iterator[str]:
    """The names that a column may go by, the plainest first."""
    yield from (own[column] or role for role, own in table.known.items() if column in own)
    yield table.bare(column)
    yield column
    for role, prefix in PREFIXES.items():
        if prefix.fullmatch(column):
            yield from (without_prefix(table, name, role) or role for name in (table.bare(column), column))
    if unit := table.unit(column):
        yield input_name(f"{table.bare(column)} {unit}")


def _spellings(table: Table, roles: Roles, expected: Expected) -> dict[Signal, list[str]]:
    spellings: dict[Signal, list[str]] = {}
    for column in (column for column in table.columns if column not in roles.ignore):
        width, stems = table.width(column), list(_stems(table, column))
        for place in range(width):
            numbered = [f"{stem}_{place}" for stem in stems if width > 1 or stem in PREFIXES]
            spellings[Signal(column, place)] = stems + numbered if width == 1 else numbered
    for role in PREFIXES:
        # A flag of the user's gives the order of inputs that the rule only numbers.
        listed = [one for column in getattr(roles, role) for one in spellings if one.column == column]
        for one, name in zip(listed, numbered_names(role, len(listed)), strict=True):
            if getattr(expected, role):
                spellings[one].append(name)
        if expected.spaces is not None:
            _add_the_runs_names(spellings, role, expected.spaces)
    return spellings


def _add_the_runs_names(spellings: dict[Signal, list[str]], role: str, spaces: Spaces) -> None:
    """To a log that only numbers the inputs, or that has them under the keys of the environment's Dict."""
    own, places = getattr(spaces, f"{role}_names"), {name: one for one, some in spellings.items() for name in some}
    keyed = part_names(spaces.parts if role == "observation" else spaces.action_parts, role)
    if is_numbered(own) or not places.keys().isdisjoint(set(own) - set(keyed)):
        return
    for order in (keyed, numbered_names(role, len(own))):
        if len(order) == len(own) and places.keys() >= set(order) and f"{role}_{len(own)}" not in places:
            for theirs, ours in zip(order, own, strict=True):
                spellings[places[theirs]].append(ours)
            return


def _chosen(spellings: dict[Signal, list[str]], table: Table, expected: Expected) -> dict[str, Signal]:
    """Those that the rule needs or declares. Of two for one name, that which has it as its own."""
    groups, known = [name for name in expected.needed if "*" in name], {*expected.needed, *expected.rule.declared}
    rivals: dict[str, list[Signal]] = {}
    for one, some in spellings.items():
        own = [name for name in dict.fromkeys(some) if symbol(name) in known and name != NO_ACTION]
        members = [name for name in some if any(fnmatchcase(symbol(name), group) for group in groups)]
        is_needed = members or any(symbol(name) in expected.needed for name in own)
        if is_needed or table.columns[one.column].dtype != object:
            for name in own or members[:1]:
                rivals.setdefault(name, []).append(one)
    chosen = {}
    for name, ones in rivals.items():
        first, *others = [one for one in ones if one.column == name] or ones
        if others:
            titles = " and ".join(f"'{table.title(one.column)}'" for one in (first, others[0]))
            raise InputError(f"has two columns for '{name}': {titles}. Leave one out with --ignore.")
        chosen[name] = first
    for name in (name for name in expected.needed if name not in CONSTANTS):
        if not any(fnmatchcase(symbol(one), name) for one in chosen):
            nearest = unknown("column", name, [symbol(some[0]) for some in spellings.values()][:200])
            fix = " Or give the columns' order with --observation and --action." * is_numbered([name])
            raise expected.rule.fault(name, f"the log lacks the input {name}, which the rule needs: {nearest}{fix}")
    return chosen


def _as_demos(
    table: Table,
    roles: Roles,
    rows: Ordered,
    values: dict[str, Array],
    actions: list[str],
    found: Mapping[str, Signal],
    units: Mapping[str, str],
    marks: dict[str, Array],
) -> Demos:
    last = rows.last.copy()
    labels = None if rows.labels is None else rows.labels[rows.owners[rows.order]]
    times = rows.times if rows.times is not None else rows.step
    if table.labels is not None and not roles.episode and labels is not None and times is not None:
        # Stored demonstrations were cut at each lost row, and the pieces of an episode share its label.
        last[:-1] &= (labels[1:] != labels[:-1]) | (np.diff(times[rows.order]) <= 0)
    ends = np.flatnonzero(last) + 1
    lengths, times = np.diff(ends, prepend=0), step_times(rows, rows.order, np.diff(ends, prepend=0))
    is_dated = roles.time and table.columns[roles.time[0]].dtype == object
    dates = {"time": table.columns[roles.time[0]][rows.order]} if is_dated else {}
    if table.closing:
        episodes = rows.owners[rows.order[last]]
        for name, one in found.items():
            closing = table.closing.get(one.column)
            added = np.nan if closing is None else closing.reshape(len(closing), -1)[episodes, one.place]
            values[name] = np.insert(values[name], ends, added)
        if times is not None:  # a tick after the last action
            times = np.insert(times, ends, 2 * times[ends - 1] - times[ends - np.minimum(lengths, 2)])
        lengths, dates = lengths + 1, {}
        marks = {name: np.insert(rows, ends, False) for name, rows in marks.items()}
    sides = [[name for name in values if (name in actions) == side] for side in (False, True)]
    observations, acted = (
        np.array([values[name] for name in side]).reshape(len(side), lengths.sum()).T for side in sides
    )
    labels = None if labels is None else plain_labels(labels[last].tolist())
    unit = time_unit(table, roles, times)
    return Demos(
        observations, acted, lengths, None, tuple(sides[0]), tuple(sides[1]), labels, times, dates | marks, units, unit
    )
