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

NONE = ("none",)
PREFIXES = {"observation": names.OBSERVATION, "action": names.ACTION}
SINGLE = ("step", "time", "reward")
MOSTLY_ONE_WAY, REPEATED = 0.9, 0.6  # shares of the rows


@dataclass
class Roles:
    """Each is a list of columns."""

    observation: list[str] = field(default_factory=list)
    action: list[str] = field(default_factory=list)
    episode: list[str] = field(default_factory=list)
    step: list[str] = field(default_factory=list)
    time: list[str] = field(default_factory=list)
    reward: list[str] = field(default_factory=list)
    done: list[str] = field(default_factory=list)
    ignore: list[str] = field(default_factory=list)
    extra: list[str] = field(default_factory=list)

    def free(self, table: Table, pattern: re.Pattern[str] | None = None) -> list[str]:
        """The columns that have no role yet."""
        taken = {name for columns in vars(self).values() for name in columns}
        left = [name for name in table.columns if name not in taken]
        return [name for name in left if pattern is None or pattern.fullmatch(table.bare(name))]


def listed(table: Table, columns: Sequence[str]) -> str:
    return messages.some([f"'{table.title(name)}'" for name in columns], 12)


def asked_roles(table: Table, named: ColumnSettings) -> Roles:
    """The roles that the user gives."""
    roles = Roles(**{role: matching(table, role, getattr(named, role)) for role in vars(Roles())})
    for role in SINGLE:
        if len(getattr(roles, role)) > 1:
            raise InputError(f"--{role} names {listed(table, getattr(roles, role))}. Name one column.")
    for name in table.columns:
        # A clock or a label may be an input as well.
        given = [role for role in (*PREFIXES, "reward", "ignore") if name in getattr(roles, role)]
        if given[1:] == ["ignore"]:
            getattr(roles, given[0]).remove(name)
        elif len(given) > 1:
            raise InputError(f"'{table.title(name)}' is named by both --{given[0]} and --{given[1]}. Keep one.")
    return roles


def named_roles(table: Table, named: ColumnSettings, spaces: Spaces | None) -> Roles:
    """The roles that the user, the format or the task gives, and those that only one name can mean."""
    roles = asked_roles(table, named)
    # A column that is kept beside the data may still be the episode's label.
    extra, roles.extra = roles.extra, [name for name in roles.extra if not names.is_label(table.title(name))]
    if named.action == NONE and not roles.action:
        roles.action = [table.add(NO_ACTION, np.zeros(len(table)))]
    for role in PREFIXES:
        free = [name for name in roles.free(table) if name not in extra]
        known = [name for name in table.known.get(role, ()) if name in free]
        setattr(roles, role, getattr(roles, role) or known or _as_the_task(table, free, role, spaces))
    find_episodes(table, named, roles)
    if not named.reward:
        roles.reward = _only(table, roles.free(table, names.REWARD), "reward") or _likely_reward(table, roles)
    roles.extra = list(dict.fromkeys([*extra, *(one for name in named.split for one in columns_like(table, name))]))
    roles.action = roles.action or _actions(table, roles, spaces)
    return roles


def find_episodes(table: Table, named: ColumnSettings, roles: Roles) -> None:
    """Add to `roles` the labels or the flags that tell episodes apart."""
    split = {name for pattern in named.split for name in columns_like(table, pattern)}
    if not named.episode and table.episodes is None:
        labels = [name for name in roles.free(table, names.EPISODE) if name not in split]
        labels = [name for name in labels if not _is_measured(table.columns[name])]
        roles.episode = _only(table, labels, "episode")
    if not named.done:
        flags = roles.free(table, names.ENDS) + roles.free(table, names.STARTS)
        roles.done = [name for name in flags if _is_flag(table, name)]
        if flags and not (roles.done or roles.episode or table.episodes is not None):
            raise InputError(
                f"{listed(table, flags)} holds more than 0 and 1, or true and false, so it cannot end the episodes. "
                "Remove rows that are no steps, such as a total, or give --done none."
            )
    if not (named.episode or roles.episode or roles.done or table.episodes is not None):
        groups = [
            name for name in roles.free(table, names.GROUP) if name not in split and is_grouped(table.columns[name])
        ]
        roles.episode = _only(table, groups, "episode")


def guess_observations(table: Table, roles: Roles, rows: Array, inner: Array) -> list[str]:
    """Once all other roles are given: the columns with a prefix, or else all numbers that are left.

    `rows` are the steps in their order, and `inner` marks each but the first whose episode has begun before it.
    """
    left = [name for name in roles.free(table) if not _is_bookkeeping(table, name, rows, inner)]
    empty = [
        name for name in left if table.columns[name].dtype.kind == "f" and not np.isfinite(table.columns[name]).any()
    ]
    prefixed = [name for name in _prefixed(table, roles.free(table), "observation") if name in left]
    others = [name for name in left if name not in prefixed and name not in empty]
    # `state_of_charge` is one observation among others, and `state_0` one of a set that is whole.
    worded = all(re.fullmatch(r"state(_\D.*)?", name) and table.width(name) == 1 for name in prefixed)
    if prefixed and not (worded and len(prefixed) <= len(others)):
        if others:
            table.warnings.append(
                f"Only columns that begin like '{table.title(prefixed[0])}' are observations, which leaves out "
                f"{listed(table, others)}. Change that with --observation, or confirm it with --ignore."
            )
        return prefixed
    found = [name for name in left if name not in empty] or left
    if not found:
        raise InputError("has no columns of numbers left for the observation. Name them with --observation.")
    if prefixed:
        table.warnings.append(
            f"{listed(table, others)} count as observations beside {listed(table, prefixed)}. "
            "Change or confirm that with --observation."
        )
    if empty and found is not left:
        table.warnings.append(f"Every cell of {listed(table, empty)} is empty or infinite, so that is no observation.")
    if "r" in found and not roles.reward:
        table.warnings.append("'r' is taken as an observation. If it is the reward, give --reward r.")
    return found


def _is_bookkeeping(table: Table, name: str, rows: Array, inner: Array) -> bool:
    """A name only suggests it, and the values decide. What says how the policy or the reward came about is no input."""
    bare, values = table.bare(name), table.columns[name]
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
    runs_on = bool(max(np.mean(~(ticks < 0)), np.mean(~(ticks > 0))) >= MOSTLY_ONE_WAY)
    if not is_counter:
        return runs_on
    is_whole = not (np.modf(values.astype(float))[0] > 0).any()
    return is_whole and not is_mode(values[rows]) and (runs_on or len(np.unique(values)) == len(values))


def _is_next_row(table: Table, name: str, stem: str, rows: Array, inner: Array) -> bool:
    """Whether it repeats what another column has a row later, as `next_speed` may."""
    if names.OBSERVATION.fullmatch(stem) and not names.WORDED.fullmatch(stem):
        return True
    later = table.columns[name]
    for other in (table.columns[one] for one in table.columns if table.bare(one) == stem):
        if other.shape == later.shape and (
            not inner.any() or np.mean((later[rows[:-1]] == other[rows[1:]])[inner]) > 0.5
        ):
            return True
    return False


def is_mode(values: Array) -> bool:
    """Whether most rows repeat the one before."""
    return len(values) > 1 and bool(np.mean(values[1:] == values[:-1]) > REPEATED)


def input_names(table: Table, columns: Sequence[str], role: str, spaces: Spaces | None) -> list[str]:
    """A name for each number. A prefix that all of them have is dropped, unless the task's names have it."""
    wanted = () if spaces is None else getattr(spaces, f"{role}_names")
    found: list[str] = []
    prefixed = all(PREFIXES[role].fullmatch(name) for name in columns)
    for name in columns:
        spellings = [
            name,
            table.bare(name),
            without_prefix(table, name, role),
            without_prefix(table, table.bare(name), role),
        ]
        stem = next((one for one in spellings if one in wanted), spellings[2] if prefixed else name)
        stem, width = table.known.get(role, {}).get(name, stem), table.width(name)
        found += [stem] if width == 1 and stem else numbered_names(stem or role, width)
    if len(set(found)) < len(found):
        twice = next(name for name in found if found.count(name) > 1)
        raise InputError(f"has two columns for '{twice}'. Leave one out with --ignore.")
    return found


def without_prefix(table: Table, name: str, role: str) -> str:
    """`obs_x` is `x`, and `obs3` is `observation_3`. A list that is only called `obs` has no name of its own."""
    match = PREFIXES[role].fullmatch(table.bare(name))
    if match is None:
        return name
    rest = match[1] or match[2]
    if rest.isdecimal():
        return f"{role}_{rest}"
    whole = PREFIXES[role].fullmatch(name)
    return (whole and (whole[1] or whole[2])) or ""


def columns_like(table: Table, pattern: str) -> list[str]:
    """A name alone also takes a group, such as all of `obs/`."""
    exact = [pattern] if pattern in table.columns else [one for one in table.columns if table.bare(one) == pattern]
    return exact or [one for one in table.columns if fnmatchcase(one, pattern) or one.startswith(f"{pattern}_")]


def matching(table: Table, role: str, asked: Sequence[str]) -> list[str]:
    found: list[str] = []
    for pattern in () if asked == NONE and "none" not in table.columns else asked:
        some = columns_like(table, pattern)
        if not some and role not in ("ignore", "extra"):
            raise InputError(f"--{role}: {unknown('column', pattern, list(table.columns)[:200])}")
        if not some and role == "ignore":
            table.warnings.append(f"--ignore names '{pattern}', and there is no such column.")
        found += some
    return list(dict.fromkeys(found))


def _as_the_task(table: Table, free: list[str], role: str, spaces: Spaces | None) -> list[str]:
    if spaces is None:
        return []
    numbers = [name for name in free if table.width(name) == 1]
    places = {table.bare(name): name for name in numbers} | {name: name for name in numbers}
    for name in (name for name in numbers if PREFIXES[role].fullmatch(name)):
        places |= {
            without_prefix(table, table.bare(name), role): name,
            without_prefix(table, name, role) or f"{role}_0": name,
        }
    parts = spaces.parts if role == "observation" else spaces.action_parts
    for wanted in (part_names(parts, role), getattr(spaces, f"{role}_names")):
        if wanted and places.keys() >= set(wanted):
            return [places[name] for name in wanted]
    return []


def _prefixed(table: Table, free: Iterable[str], role: str) -> list[str]:
    found = [name for name in free if PREFIXES[role].fullmatch(name)]
    found = [name for name in found if not cells.is_text(table.columns[name])] or found * (role == "action")
    numbers = [without_prefix(table, name, role).removeprefix(f"{role}_") for name in found]
    if all(number.isdecimal() for number in numbers):
        return [name for _, name in sorted(zip(map(int, numbers), found, strict=True))]
    return found


def _actions(table: Table, roles: Roles, spaces: Spaces | None) -> list[str]:
    found = _prefixed(table, roles.free(table), "action")
    found = [name for name in found if not names.ABOUT_THE_ACTION.fullmatch(name)] or found
    if not found:
        theirs = f", or call them {', '.join(spaces.action_names[:12])}" if spaces else ""
        raise NotARecordingError(
            f"has no columns for the action among {listed(table, roles.free(table))}. Name them with --action{theirs}."
        )
    rests = [without_prefix(table, name, "action") for name in found]
    if "" in rests and any(rest and not rest.startswith("action_") for rest in rests):
        raise InputError(f"has {listed(table, found)}, which may or may not all be actions. Name them with --action.")
    return found


def _likely_reward(table: Table, roles: Roles) -> list[str]:
    """Such as `step_reward`. A running total is not the step's reward."""
    like = [name for name in roles.free(table, names.REWARD_LIKE) if not names.OBSERVATION.fullmatch(name)]
    found = [name for name in like if not names.SUMMED.fullmatch(name) and not cells.is_text(table.columns[name])]
    if like and len(found) != 1:
        table.warnings.append(f"No column is plainly the reward. If one of {listed(table, like)} is, give --reward.")
    return found if len(found) == 1 else []


def _only(table: Table, found: list[str], role: str) -> list[str]:
    if len(found) > 1:
        raise InputError(f"has {listed(table, found)}, and each may be the {role}. Choose with --{role}.")
    return found


def _is_flag(table: Table, name: str) -> bool:
    values = table.columns[name]
    return (
        values.dtype.kind in "biuf" and table.width(name) == 1 and bool(np.isin(values[values == values], (0, 1)).all())
    )


def _is_measured(values: Array) -> bool:
    """Whether it has another fraction in nearly every row, as a potential energy `Ep` does."""
    some = values[:1_000]
    if cells.distinct_count(some) <= 0.9 * len(some):
        return False
    numbers = cells.parsed(some, set()) if some.dtype == object else some
    if numbers is None or numbers.dtype.kind != "f" or len(numbers) < 10:
        return False
    return bool(np.mean(np.modf(numbers)[0] != 0) > 0.5 and len(np.unique(numbers)) > 0.9 * len(numbers))


def is_grouped(values: Array) -> bool:
    """Whether rows share its values, as they do a label's."""
    some = values[:100_000]
    is_whole = values.dtype.kind != "f" or not (np.modf(some)[0] > 0).any()
    return values.ndim == 1 and is_whole and cells.distinct_count(some) <= len(some) / 2
