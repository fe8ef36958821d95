"""Give each column of a table its role: as the user names it, as the task does, or else by its own name."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

import numpy as np

from icrl.core.errors import InputError, unknown
from icrl.core.spaces import NO_ACTION, Spaces, numbered_names, part_names
from icrl.core.types import Array
from icrl.demos import cells, messages, names
from icrl.demos.table import NotARecordingError, Table
from icrl.settings.columns import ColumnSettings

NONE = ("none",)  # as a flag's value, it says that no column has the role
PREFIXES = {"observation": names.OBSERVATION, "action": names.ACTION}
SINGLE = ("step", "time", "reward")  # roles that only one column can have
MOSTLY_ONE_WAY = 0.9  # the share of the rows in which a counter or a stamp must not turn back
REPEATED = 0.6  # the share of the rows in which a mode repeats its value


@dataclass
class Roles:
    """The columns that have each role."""

    observation: list[str] = field(default_factory=list)
    action: list[str] = field(default_factory=list)
    episode: list[str] = field(default_factory=list)
    step: list[str] = field(default_factory=list)
    time: list[str] = field(default_factory=list)
    reward: list[str] = field(default_factory=list)
    done: list[str] = field(default_factory=list)
    ignore: list[str] = field(default_factory=list)
    extra: list[str] = field(default_factory=list)

    def unassigned(self, table: Table, pattern: re.Pattern[str] | None = None) -> list[str]:
        """Return the columns that have no role yet, and whose names match the pattern if there is one."""
        taken = {name for columns in vars(self).values() for name in columns}
        left = [name for name in table.columns if name not in taken]
        return [name for name in left if pattern is None or pattern.fullmatch(table.bare_name(name))]


def quoted_titles(table: Table, columns: Sequence[str]) -> str:
    """List the columns' titles for a message."""
    return messages.short_list([f"'{table.title(name)}'" for name in columns], 12)


def asked_roles(table: Table, settings: ColumnSettings) -> Roles:
    """Return the roles that the user gives."""
    roles = Roles(**{role: matching(table, role, getattr(settings, role)) for role in vars(Roles())})
    for role in SINGLE:
        if len(getattr(roles, role)) > 1:
            raise InputError(f"--{role} names {quoted_titles(table, getattr(roles, role))}. Name one column.")
    for name in table.columns:
        # A clock or a label may be an input as well.
        given = [role for role in (*PREFIXES, "reward", "ignore") if name in getattr(roles, role)]
        if given[1:] == ["ignore"]:
            getattr(roles, given[0]).remove(name)
        elif len(given) > 1:
            raise InputError(f"'{table.title(name)}' is named by both --{given[0]} and --{given[1]}. Keep one.")
    return roles


def named_roles(table: Table, settings: ColumnSettings, spaces: Spaces | None) -> Roles:
    """Return the roles that the user, the format or the task gives, and those that a column's name settles."""
    roles = asked_roles(table, settings)
    # A column that is kept beside the data may still be the episode's label.
    extra, roles.extra = roles.extra, [name for name in roles.extra if not names.is_label(table.title(name))]
    if settings.action == NONE and not roles.action:
        roles.action = [table.add(NO_ACTION, np.zeros(len(table)))]
    for role in PREFIXES:
        free = [name for name in roles.unassigned(table) if name not in extra]
        known = [name for name in table.fixed_roles.get(role, ()) if name in free]
        setattr(roles, role, getattr(roles, role) or known or _named_as_in_task(table, free, role, spaces))
    find_episodes(table, settings, roles)
    if not settings.reward:
        roles.reward = _at_most_one(table, roles.unassigned(table, names.REWARD), "reward") or _likely_reward(
            table, roles
        )
    roles.extra = list(dict.fromkeys([*extra, *(one for name in settings.split for one in columns_like(table, name))]))
    roles.action = roles.action or _actions(table, roles, spaces)
    return roles


def find_episodes(table: Table, settings: ColumnSettings, roles: Roles) -> None:
    """Add to `roles` the labels or the flags that tell episodes apart."""
    split = {name for pattern in settings.split for name in columns_like(table, pattern)}
    if not settings.episode and table.episodes is None:
        labels = [name for name in roles.unassigned(table, names.EPISODE) if name not in split]
        labels = [name for name in labels if not _is_measured(table.columns[name])]
        roles.episode = _at_most_one(table, labels, "episode")
    if not settings.done:
        flags = roles.unassigned(table, names.ENDS) + roles.unassigned(table, names.STARTS)
        roles.done = [name for name in flags if _is_flag(table, name)]
        if flags and not (roles.done or roles.episode or table.episodes is not None):
            raise InputError(
                f"{quoted_titles(table, flags)} holds more than 0 and 1, or true and false, so it cannot end the "
                "episodes. Remove rows that are no steps, such as a total, or give --done none."
            )
    if not (settings.episode or roles.episode or roles.done or table.episodes is not None):
        groups = [
            name
            for name in roles.unassigned(table, names.GROUP)
            if name not in split and is_grouped(table.columns[name])
        ]
        roles.episode = _at_most_one(table, groups, "episode")


def guess_observations(table: Table, roles: Roles, rows: Array, inner: Array) -> list[str]:
    """Choose the observations once all other roles are given: the prefixed columns, or else all numbers that are left.

    `rows` are the steps in their order. `inner` marks each pair of neighbouring steps that lies within one episode.
    """
    left = [name for name in roles.unassigned(table) if not _is_bookkeeping(table, name, rows, inner)]
    empty = [
        name for name in left if table.columns[name].dtype.kind == "f" and not np.isfinite(table.columns[name]).any()
    ]
    prefixed = [name for name in _prefixed(table, roles.unassigned(table), "observation") if name in left]
    others = [name for name in left if name not in prefixed and name not in empty]
    # `state_of_charge` is one observation among others, whereas `state_0` belongs to a complete set.
    are_ordinary_words = all(re.fullmatch(r"state(_\D.*)?", name) and table.width(name) == 1 for name in prefixed)
    if prefixed and not (are_ordinary_words and len(prefixed) <= len(others)):
        if others:
            table.warnings.append(
                f"Only columns that begin like '{table.title(prefixed[0])}' are observations, which leaves out "
                f"{quoted_titles(table, others)}. Change that with --observation, or confirm it with --ignore."
            )
        return prefixed
    found = [name for name in left if name not in empty] or left
    if not found:
        raise InputError("has no columns of numbers left for the observation. Name them with --observation.")
    if prefixed:
        table.warnings.append(
            f"{quoted_titles(table, others)} count as observations beside {quoted_titles(table, prefixed)}. "
            "Change or confirm that with --observation."
        )
    if empty and found is not left:
        table.warnings.append(
            f"Every cell of {quoted_titles(table, empty)} is empty or infinite, so that is no observation."
        )
    if "r" in found and not roles.reward:
        table.warnings.append("'r' is taken as an observation. If it is the reward, give --reward r.")
    return found


def _is_bookkeeping(table: Table, name: str, rows: Array, inner: Array) -> bool:
    """Return whether a column describes the log, the policy or the reward, and so is no input.

    Its name only suggests that, and its values decide.
    """
    bare, values = table.bare_name(name), table.columns[name]
    if cells.is_text(values) or names.ABOUT_THE_STEP.fullmatch(bare):
        return True
    if names.ENDS.fullmatch(bare):
        return _is_flag(table, name)
    if names.is_label(bare) or names.WORKER.fullmatch(bare):
        return is_grouped(values)
    if found := names.NEXT.fullmatch(bare):
        return _is_next_row(table, name, "".join(filter(None, found.groups())), rows, inner)
    is_counter = names.COUNTER.fullmatch(bare) or names.STEP.fullmatch(bare)
    if not (is_counter or names.STAMP.fullmatch(bare)) or values.ndim > 1:
        return False
    if values.dtype == object or not inner.any():
        return True
    ticks = np.diff(values[rows].astype(float))[inner]
    is_monotonic = bool(max(np.mean(~(ticks < 0)), np.mean(~(ticks > 0))) >= MOSTLY_ONE_WAY)
    if not is_counter:
        return is_monotonic
    is_whole = not (np.modf(values.astype(float))[0] > 0).any()
    return is_whole and not is_mode(values[rows]) and (is_monotonic or len(np.unique(values)) == len(values))


def _is_next_row(table: Table, name: str, stem: str, rows: Array, inner: Array) -> bool:
    """Return whether a column repeats what the column `stem` has a row later, as `next_speed` may."""
    if names.OBSERVATION.fullmatch(stem) and not names.WORDED.fullmatch(stem):
        return True
    values = table.columns[name]
    for other, other_values in table.columns.items():
        if table.bare_name(other) != stem or other_values.shape != values.shape:
            continue
        if not inner.any() or np.mean((values[rows[:-1]] == other_values[rows[1:]])[inner]) > 0.5:
            return True
    return False


def is_mode(values: Array) -> bool:
    """Return whether most rows repeat the one before."""
    return len(values) > 1 and bool(np.mean(values[1:] == values[:-1]) > REPEATED)


def input_names(table: Table, columns: Sequence[str], role: str, spaces: Spaces | None) -> list[str]:
    """Name each number in these columns. A prefix that all of them have is dropped, unless the task's names have it."""
    wanted = () if spaces is None else getattr(spaces, f"{role}_names")
    found: list[str] = []
    prefixed = all(PREFIXES[role].fullmatch(name) for name in columns)
    for name in columns:
        spellings = [
            name,
            table.bare_name(name),
            without_prefix(table, name, role),
            without_prefix(table, table.bare_name(name), role),
        ]
        stem = next((one for one in spellings if one in wanted), spellings[2] if prefixed else name)
        stem, width = table.fixed_roles.get(role, {}).get(name, stem), table.width(name)
        found += [stem] if width == 1 and stem else numbered_names(stem or role, width)
    if len(set(found)) < len(found):
        twice = next(name for name in found if found.count(name) > 1)
        raise InputError(f"has two columns for '{twice}'. Leave one out with --ignore.")
    return found


def without_prefix(table: Table, name: str, role: str) -> str:
    """Turn `obs_x` into `x`, and `obs3` into `observation_3`. A list that is only called `obs` gets an empty name."""
    match = PREFIXES[role].fullmatch(table.bare_name(name))
    if match is None:
        return name
    rest = match[1] or match[2]
    if rest.isdecimal():
        return f"{role}_{rest}"
    with_unit = PREFIXES[role].fullmatch(name)
    if with_unit is None:
        return ""
    return with_unit[1] or with_unit[2]


def columns_like(table: Table, pattern: str) -> list[str]:
    """Return the columns that a name or a pattern stands for. A name may also take a group, such as all of `obs/`."""
    exact = [pattern] if pattern in table.columns else [one for one in table.columns if table.bare_name(one) == pattern]
    return exact or [one for one in table.columns if fnmatchcase(one, pattern) or one.startswith(f"{pattern}_")]


def matching(table: Table, role: str, asked: Sequence[str]) -> list[str]:
    """Return the columns that the flag `--role` names. A name that matches nothing is refused, for most roles."""
    if asked == NONE and "none" not in table.columns:
        return []
    found: list[str] = []
    for pattern in asked:
        matches = columns_like(table, pattern)
        if not matches and role not in ("ignore", "extra"):
            raise InputError(f"--{role}: {unknown('column', pattern, list(table.columns)[:200])}")
        if not matches and role == "ignore":
            table.warnings.append(f"--ignore names '{pattern}', and there is no such column.")
        found += matches
    return list(dict.fromkeys(found))


def _named_as_in_task(table: Table, free: list[str], role: str, spaces: Spaces | None) -> list[str]:
    """Return the columns that have the task's names for this role, in the task's order, if all of them are there."""
    if spaces is None:
        return []
    numbers = [name for name in free if table.width(name) == 1]
    column_of = {table.bare_name(name): name for name in numbers} | {name: name for name in numbers}
    for name in (name for name in numbers if PREFIXES[role].fullmatch(name)):
        column_of |= {
            without_prefix(table, table.bare_name(name), role): name,
            without_prefix(table, name, role) or f"{role}_0": name,
        }
    parts = spaces.parts if role == "observation" else spaces.action_parts
    for wanted in (part_names(parts, role), getattr(spaces, f"{role}_names")):
        if wanted and column_of.keys() >= set(wanted):
            return [column_of[name] for name in wanted]
    return []


def _prefixed(table: Table, free: Iterable[str], role: str) -> list[str]:
    """Return the columns that begin with the role's prefix, in the order of their numbers if they have any."""
    found = [name for name in free if PREFIXES[role].fullmatch(name)]
    numeric = [name for name in found if not cells.is_text(table.columns[name])]
    if numeric or role != "action":  # actions of text are kept, so that the error can point at them
        found = numeric
    numbers = [without_prefix(table, name, role).removeprefix(f"{role}_") for name in found]
    if all(number.isdecimal() for number in numbers):
        return [name for _, name in sorted(zip(map(int, numbers), found, strict=True))]
    return found


def _actions(table: Table, roles: Roles, spaces: Spaces | None) -> list[str]:
    found = _prefixed(table, roles.unassigned(table), "action")
    found = [name for name in found if not names.ABOUT_THE_ACTION.fullmatch(name)] or found
    if not found:
        theirs = f", or call them {', '.join(spaces.action_names[:12])}" if spaces else ""
        raise NotARecordingError(
            f"has no columns for the action among {quoted_titles(table, roles.unassigned(table))}. "
            f"Name them with --action{theirs}."
        )
    rests = [without_prefix(table, name, "action") for name in found]
    if "" in rests and any(rest and not rest.startswith("action_") for rest in rests):
        raise InputError(
            f"has {quoted_titles(table, found)}, which may or may not all be actions. Name them with --action."
        )
    return found


def _likely_reward(table: Table, roles: Roles) -> list[str]:
    """Find a reward under a name such as `step_reward`. A running total does not count."""
    like = [name for name in roles.unassigned(table, names.REWARD_LIKE) if not names.OBSERVATION.fullmatch(name)]
    found = [name for name in like if not names.SUMMED.fullmatch(name) and not cells.is_text(table.columns[name])]
    if like and len(found) != 1:
        table.warnings.append(
            f"No column is plainly the reward. If one of {quoted_titles(table, like)} is, give --reward."
        )
    return found if len(found) == 1 else []


def _at_most_one(table: Table, found: list[str], role: str) -> list[str]:
    if len(found) > 1:
        raise InputError(f"has {quoted_titles(table, found)}, and each may be the {role}. Choose with --{role}.")
    return found


def _is_flag(table: Table, name: str) -> bool:
    values = table.columns[name]
    if values.dtype.kind not in "biuf" or table.width(name) != 1:
        return False
    return bool(np.isin(values[~np.isnan(values)], (0, 1)).all())


def _is_measured(values: Array) -> bool:
    """Return whether nearly every row has another fraction. A potential energy `Ep` does, and an episode's does not."""
    first = values[:1_000]
    if cells.distinct_count(first) <= 0.9 * len(first):
        return False
    numbers = cells.parsed(first, set()) if first.dtype == object else first
    if numbers is None or numbers.dtype.kind != "f" or len(numbers) < 10:
        return False
    return bool(np.mean(np.modf(numbers)[0] != 0) > 0.5 and len(np.unique(numbers)) > 0.9 * len(numbers))


def is_grouped(values: Array) -> bool:
    """Return whether many rows share each value, as they do in a column of labels."""
    first = values[:100_000]
    is_whole = values.dtype.kind != "f" or not (np.modf(first)[0] > 0).any()
    return values.ndim == 1 and is_whole and cells.distinct_count(first) <= len(first) / 2
