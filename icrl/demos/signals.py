"""Read from a table the signals that a rule needs, by name and with every row. A blank stays a blank."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from icrl.core.errors import InputError, unknown
from icrl.core.spaces import NO_ACTION, Spaces, input_name, numbered_names, part_names, symbol
from icrl.core.types import Array
from icrl.demos import cells, clocks, names
from icrl.demos.columns import PREFIXES, Roles, asked_roles, find_episodes, without_prefix
from icrl.demos.data import is_numbered
from icrl.demos.episodes import Ordered, in_order, is_shifted
from icrl.demos.log_settings import MonitoredLogSettings
from icrl.demos.table import Table
from icrl.demos.units import check_units
from icrl.language.specification import CONSTANTS


class MissingInputError(InputError):
    """The log is sound, and lacks what the rule needs."""


class SignalColumn(NamedTuple):
    column: str
    place: int  # in a column of lists


class Signals(NamedTuple):
    """Each by the name that the rule knows it by."""

    found: dict[str, SignalColumn]
    values: dict[str, Array]  # in the order of `rows`, like `lacks_time`
    actions: list[str]
    units: dict[str, str]
    roles: Roles
    rows: Ordered
    lacks_time: Array  # whether a row had no time
    is_shifted: bool


def needed_columns(table: Table, expected: MonitoredLogSettings) -> list[str]:
    roles = asked_roles(table, expected.for_table(table))
    return [one.column for one in _chosen(_spellings(table, roles, expected), table, expected).values()]


def signals_of(table: Table, named: MonitoredLogSettings) -> Signals:
    roles = asked_roles(table, named)
    found = _chosen(_spellings(table, roles, named), table, named)
    actions = [name for name, one in found.items() if _is_action(name, one.column, table, roles, named.spaces)]
    used = {name: one.column for name, one in found.items()}
    # A rule may use the clock itself, unless it was learned with an input of that name.
    undeclared = (column for name, column in used.items() if symbol(name) not in named.rule.declared)
    own = {column for column in undeclared if names.is_clock(table.title(column))}
    roles.action = list(dict.fromkeys([*roles.action, *(used[name] for name in actions)]))
    roles.observation = [column for column in dict.fromkeys(used.values()) if column not in (*own, *roles.action)]
    find_episodes(table, named, roles)
    # A word in the place of a number is unknown, and hides no other step.
    plain = table.only([*used.values(), *roles.action])
    for column, written in plain.columns.items():
        plain.columns[column] = cells.without_words(written, table.marks.setdefault(column, set()))
    numbers = {column: cells.numbers(plain, column) for column in plain.columns}
    cells.check_commas(table, list(numbers))
    idle = np.all([np.isnan(numbers[column]).all(1) for column in roles.action] or [np.zeros(len(table), bool)], axis=0)
    timeless = clocks.fill_times(table, roles, named)
    rows = in_order(table, roles, named, idle)

    values = {name: numbers[one.column][:, one.place][rows.order].astype(float) for name, one in found.items()}
    if shifted := is_shifted(table, rows, idle):
        values |= {name: np.where(rows.last, np.nan, np.roll(values[name], -1)) for name in actions}
    units = {name: unit for name, column in used.items() if (unit := table.unit(column))}
    check_units({symbol(name): unit for name, unit in units.items()}, named.rule.units, "the rule")
    return Signals(found, values, actions, units, roles, rows, timeless[rows.order], shifted)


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


def _spellings(table: Table, roles: Roles, expected: MonitoredLogSettings) -> dict[SignalColumn, list[str]]:
    spellings: dict[SignalColumn, list[str]] = {}
    for column in (column for column in table.columns if column not in roles.ignore):
        width, stems = table.width(column), list(_stems(table, column))
        for place in range(width):
            numbered = [f"{stem}_{place}" for stem in stems if width > 1 or stem in PREFIXES]
            spellings[SignalColumn(column, place)] = stems + numbered if width == 1 else numbered
    for role in PREFIXES:
        # A flag of the user's gives the order of inputs that the rule only numbers.
        listed = [one for column in getattr(roles, role) for one in spellings if one.column == column]
        for one, name in zip(listed, numbered_names(role, len(listed)), strict=True):
            if getattr(expected, role):
                spellings[one].append(name)
        if expected.spaces is not None:
            _add_the_runs_names(spellings, role, expected.spaces)
    return spellings


def _add_the_runs_names(spellings: dict[SignalColumn, list[str]], role: str, spaces: Spaces) -> None:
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


def _chosen(
    spellings: dict[SignalColumn, list[str]], table: Table, expected: MonitoredLogSettings
) -> dict[str, SignalColumn]:
    """Those that the rule needs or declares. Of two for one name, that which has it as its own."""
    groups, known = [name for name in expected.needed if "*" in name], {*expected.needed, *expected.rule.declared}
    rivals: dict[str, list[SignalColumn]] = {}
    for one, some in spellings.items():
        own = [name for name in dict.fromkeys(some) if symbol(name) in known and name != NO_ACTION]
        members = [name for name in some if any(fnmatchcase(symbol(name), group) for group in groups)]
        is_needed = members or any(symbol(name) in expected.needed for name in own)
        if is_needed or table.columns[one.column].dtype.kind not in "OM":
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
            lack = f"the log lacks the input {name}, which the rule needs: {nearest}{fix}"
            raise MissingInputError(str(expected.rule.fault(name, lack)))
    return chosen
