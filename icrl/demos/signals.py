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
from icrl.demos.episodes import OrderedRows, in_order, is_shifted
from icrl.demos.log_settings import MonitoredLogSettings
from icrl.demos.table import Table
from icrl.demos.units import check_units
from icrl.language.specification import CONSTANTS


class MissingInputError(InputError):
    """The log is sound, and lacks what the rule needs."""


class SignalColumn(NamedTuple):
    """Where a table has a signal."""

    column: str
    place: int  # its index, in a column of lists


class Signals(NamedTuple):
    """The signals that a rule needs, under the rule's names for them."""

    found: dict[str, SignalColumn]
    values: dict[str, Array]  # in the order of `rows`, like `lacks_time`
    actions: list[str]
    units: dict[str, str]
    roles: Roles
    rows: OrderedRows
    lacks_time: Array  # whether a row had no time
    is_shifted: bool  # whether the log had each action in the row of the observation that it led to


def columns_for_rule(table: Table, settings: MonitoredLogSettings) -> list[str]:
    """Return the columns that hold the rule's inputs."""
    roles = asked_roles(table, settings.for_table(table))
    return [one.column for one in _chosen(_spellings(table, roles, settings), table, settings).values()]


def signals_of(table: Table, settings: MonitoredLogSettings) -> Signals:
    roles = asked_roles(table, settings)
    found = _chosen(_spellings(table, roles, settings), table, settings)
    actions = [name for name, one in found.items() if _is_action(name, one.column, table, roles, settings.spaces)]
    used = {name: one.column for name, one in found.items()}
    # A rule may use the clock itself, unless it was learned with an input of that name.
    undeclared = (column for name, column in used.items() if symbol(name) not in settings.rule.declared)
    used_clocks = {column for column in undeclared if names.is_clock(table.title(column))}
    roles.action = list(dict.fromkeys([*roles.action, *(used[name] for name in actions)]))
    roles.observation = [
        column for column in dict.fromkeys(used.values()) if column not in (*used_clocks, *roles.action)
    ]
    find_episodes(table, settings, roles)
    # A word in the place of a number is unknown, and hides no other step.
    plain = table.only([*used.values(), *roles.action])
    for column, written in plain.columns.items():
        plain.columns[column] = cells.without_words(written, table.notations.setdefault(column, set()))
    numbers = {column: cells.numbers(plain, column) for column in plain.columns}
    cells.check_commas(table, list(numbers))
    lacks_action = np.zeros(len(table), bool)
    if roles.action:
        lacks_action = np.all([np.isnan(numbers[column]).all(1) for column in roles.action], axis=0)
    lacks_time = clocks.fill_times(table, roles, settings)
    rows = in_order(table, roles, settings, lacks_action)

    values = {name: numbers[one.column][:, one.place][rows.order].astype(float) for name, one in found.items()}
    shifted = is_shifted(table, rows, lacks_action)
    if shifted:
        values |= {name: np.where(rows.last, np.nan, np.roll(values[name], -1)) for name in actions}
    units = {name: unit for name, column in used.items() if (unit := table.unit(column))}
    check_units({symbol(name): unit for name, unit in units.items()}, settings.rule.units, "the rule")
    return Signals(found, values, actions, units, roles, rows, lacks_time[rows.order], shifted)


def _is_action(name: str, column: str, table: Table, roles: Roles, spaces: Spaces | None) -> bool:
    if spaces is not None:
        return name in spaces.action_names
    return (
        column in roles.action or column in table.fixed_roles.get("action", ()) or bool(names.ACTION.fullmatch(column))
    )


def _stems(table: Table, column: str) -> Iterator[str]:
    """Yield the names that a column may go by, the plainest first."""
    yield from (own[column] or role for role, own in table.fixed_roles.items() if column in own)
    yield table.bare_name(column)
    yield column
    for role, prefix in PREFIXES.items():
        if prefix.fullmatch(column):
            yield from (without_prefix(table, name, role) or role for name in (table.bare_name(column), column))
    if unit := table.unit(column):
        yield input_name(f"{table.bare_name(column)} {unit}")


def _spellings(table: Table, roles: Roles, settings: MonitoredLogSettings) -> dict[SignalColumn, list[str]]:
    """Return all the names that each signal of the table may go by."""
    spellings: dict[SignalColumn, list[str]] = {}
    for column in (column for column in table.columns if column not in roles.ignore):
        width, stems = table.width(column), list(_stems(table, column))
        for place in range(width):
            numbered = [f"{stem}_{place}" for stem in stems if width > 1 or stem in PREFIXES]
            spellings[SignalColumn(column, place)] = stems + numbered if width == 1 else numbered
    for role in PREFIXES:
        # A flag of the user's gives the order of inputs that the rule only numbers.
        in_role = [one for column in getattr(roles, role) for one in spellings if one.column == column]
        for one, name in zip(in_role, numbered_names(role, len(in_role)), strict=True):
            if getattr(settings, role):
                spellings[one].append(name)
        if settings.spaces is not None:
            _add_the_runs_names(spellings, role, settings.spaces)
    return spellings


def _add_the_runs_names(spellings: dict[SignalColumn, list[str]], role: str, spaces: Spaces) -> None:
    """Add the run's names to a log that only numbers its inputs, or has them under the keys of a Dict."""
    run_names, column_of = (
        getattr(spaces, f"{role}_names"),
        {name: one for one, spelled in spellings.items() for name in spelled},
    )
    keyed = part_names(spaces.parts if role == "observation" else spaces.action_parts, role)
    if is_numbered(run_names) or not column_of.keys().isdisjoint(set(run_names) - set(keyed)):
        return
    for order in (keyed, numbered_names(role, len(run_names))):
        if (
            len(order) == len(run_names)
            and column_of.keys() >= set(order)
            and f"{role}_{len(run_names)}" not in column_of
        ):
            for theirs, ours in zip(order, run_names, strict=True):
                spellings[column_of[theirs]].append(ours)
            return


def _chosen(
    spellings: dict[SignalColumn, list[str]], table: Table, settings: MonitoredLogSettings
) -> dict[str, SignalColumn]:
    """Choose a signal for each name that the rule needs or declares. A column's own name wins over another spelling."""
    groups, known = [name for name in settings.needed if "*" in name], {*settings.needed, *settings.rule.declared}
    rivals: dict[str, list[SignalColumn]] = {}
    for one, spelled in spellings.items():
        in_rule = [name for name in dict.fromkeys(spelled) if symbol(name) in known and name != NO_ACTION]
        members = [name for name in spelled if any(fnmatchcase(symbol(name), group) for group in groups)]
        is_needed = members or any(symbol(name) in settings.needed for name in in_rule)
        if is_needed or table.columns[one.column].dtype.kind not in "OM":
            for name in in_rule or members[:1]:
                rivals.setdefault(name, []).append(one)
    chosen = {}
    for name, candidates in rivals.items():
        first, *others = [one for one in candidates if one.column == name] or candidates
        if others:
            titles = " and ".join(f"'{table.title(one.column)}'" for one in (first, others[0]))
            raise InputError(f"has two columns for '{name}': {titles}. Leave one out with --ignore.")
        chosen[name] = first
    for name in settings.needed:
        if name not in CONSTANTS and not any(fnmatchcase(symbol(one), name) for one in chosen):
            nearest = unknown("column", name, [symbol(spelled[0]) for spelled in spellings.values()][:200])
            fix = " Or give the columns' order with --observation and --action." if is_numbered([name]) else ""
            lack = f"the log lacks the input {name}, which the rule needs: {nearest}{fix}"
            raise MissingInputError(str(settings.rule.fault(name, lack)))
    return chosen
