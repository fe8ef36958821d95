"""Put a table's rows in order, and cut them into episodes: by label, done flag, restart and gap."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from icrl.core.errors import InputError
from icrl.core.types import Array
from icrl.demos import cells, names
from icrl.demos.columns import NONE, Roles, listed
from icrl.demos.data import counted
from icrl.demos.expected import Bridging
from icrl.demos.table import Table
from icrl.demos.units import SECONDS_IN, STEPS
from icrl.settings.schema import ColumnSettings

STEADY, MOSTLY = 0.25, 0.8  # a regular clock has most of its ticks within this share of the usual one
MISSED_TICK, LONG_PAUSE = 1.5, 10  # a gap, in usual ticks of a regular clock, and in long ticks of any other
LATEST = 1e11  # seconds since 1970. A later time without a unit is in a smaller one.


class Cut(NamedTuple):
    seen: Array  # the row of each step's observation
    acted: Array  # and of its action and reward
    lengths: Array
    labels: Array | None
    times: Array | None  # of each step
    how: list[str]
    ends: Array  # the last row of each episode


class Ordered(NamedTuple):
    order: Array  # of the table's rows
    last: Array  # in that order, whether each ends an episode
    owners: Array  # in the table's order, each row's place in `labels`
    labels: Array | None
    times: Array | None  # in the table's order, like the next
    step: Array | None
    guessed: Array  # in that order, whether only a gap that the user did not ask about ends an episode there
    how: list[str]


def cut(table: Table, roles: Roles, named: ColumnSettings, idle: Array) -> Cut:
    """`idle` marks the rows that have no action. The clocks that are found here are added to `roles`."""
    rows = in_order(table, roles, named, idle)
    seen, acted, lengths, firsts, ends = _steps(table, rows, idle)
    labels = None if rows.labels is None else rows.labels[rows.owners[firsts]]
    return Cut(seen, acted, lengths, labels, step_times(rows, seen, lengths), rows.how, ends)


def step_times(rows: Ordered, kept: Array, lengths: Array) -> Array | None:
    """The times of the rows that are kept, or else their steps, if those say more than their order does."""
    if rows.times is not None:
        return rows.times[kept]
    return None if rows.step is None or np.array_equal(rows.step[kept], counted(lengths)) else rows.step[kept]


def time_unit(table: Table, roles: Roles, times: Array | None) -> str:
    """As its title or the row of units gives it. Dates, and numbers without a unit, are in seconds."""
    if times is None or not roles.time:
        return "s" if times is None else STEPS
    [name] = roles.time
    if table.columns[name].dtype == object and cells.parsed(table.columns[name][:1], set()) is None:
        return "s"
    if unit := table.unit(name):
        return unit.lower()
    suffix = name.rpartition("_")[2]
    return suffix if suffix in SECONDS_IN else "s" if np.abs(times).max() < LATEST else "unknown"


def in_order(
    table: Table,
    roles: Roles,
    named: ColumnSettings,
    idle: Array,
    cuts_labelled: bool = True,
    needs_clock: bool = False,
) -> Ordered:
    """Without `cuts_labelled`, no gap cuts an episode that a label or a flag marks, unless the user says so."""
    owners, labels = _owners(table, roles)
    is_marked = owners is not None or bool(roles.done)
    _find_clocks(table, roles, named, owners, needs_clock)
    step = cells.numbers(table, roles.step[0]).astype(float).ravel() if roles.step else None
    times = cells.seconds(table.columns[roles.time[0]]) if roles.time else None
    clock, name = (times, roles.time) if step is None else (step, roles.step)
    if clock is not None and (bad := ~np.isfinite(clock)).any():
        raise InputError(f"{table.place(bad.argmax())}: {listed(table, name)} is empty or not finite. Fill it in.")
    how = [table.cut_by or f"the label {listed(table, roles.episode)}"] if owners is not None else []
    ends = _flagged(table, roles, idle)
    if owners is None:
        restarts = _restarts(clock)
        how += [f"restarts of {listed(table, name)}"] * bool((restarts & ~ends).any())
        owners = np.cumsum(np.append(False, (ends | restarts)[:-1]))
    order = _ordered(table, owners, clock, name, step is not None)
    last = np.append(np.diff(owners[order]) != 0, True)
    flagged = ends[order]
    if named.done or not (roles.episode or table.episodes is not None):
        last, how = last | flagged, how + [f"the flags {listed(table, roles.done)}"] * bool(ends.any())
    elif (inside := flagged[:-1] & ~flagged[1:] & ~last[:-1] & ~idle[order][1:]).any():
        table.warnings.append(
            f"{listed(table, roles.done)} marks an end inside an episode, as in {table.place(order[inside.argmax()])}"
            ". The label decides. To cut there too, name it with --done."
        )
    guessed = np.zeros(len(order), bool)
    if clock is not None and (cuts_labelled or not is_marked or named.max_gap is not None):
        longest = named.max_gap if step is None or times is None else None
        gaps = _gaps(np.diff(clock[order]), last[:-1], longest, isinstance(named, Bridging))
        if named.max_gap is not None and step is not None and times is not None:
            gaps, name = _gaps(np.diff(times[order]), last[:-1], named.max_gap), roles.time
        if gaps.any():
            last[:-1] |= gaps
            guessed[:-1] = gaps & (named.max_gap is None)
            how.append(f"gaps in {listed(table, name)}")
            table.warnings += [
                f"{listed(table, name)} jumps in {gaps.sum():,} place(s), first before "
                f"{table.place(order[gaps.argmax() + 1])}. A new episode starts at each. --max-gap sets how long a "
                "gap must be."
            ] * (named.max_gap is None)
    return Ordered(order, last, owners, labels, times, step, guessed, how)


def _owners(table: Table, roles: Roles) -> tuple[Array | None, Array | None]:
    """The number of each row's episode, in the order in which they first come, and their labels."""
    if not roles.episode:
        return table.episodes, table.labels
    texts = [cells.as_text(table.columns[name].reshape(len(table), -1)[:, 0]) for name in roles.episode]
    for name, text in zip(roles.episode, texts, strict=True):
        if (empty := text == "").any():
            raise InputError(f"{table.place(empty.argmax())} has no episode in '{table.title(name)}'. Fill it in.")
    owners, labels = pd.factorize(pd.Series(texts[0]).str.cat(texts[1:], sep="/") if texts[1:] else texts[0])
    labels = np.asarray(labels, object)
    if (alike := pd.Series(labels).str.lower().duplicated(keep=False).to_numpy()).any():
        table.warnings.append(
            f"Labels such as {labels[alike][0]!r} also come in another letter case. Each spelling is its own episode."
        )
    return owners, labels


def _find_clocks(table: Table, roles: Roles, named: ColumnSettings, owners: Array | None, needed: bool) -> None:
    if not named.step:
        roles.step = roles.free(table, names.STEP)[:1]
    for name in roles.free(table, names.DOUBTFUL_CLOCK):
        values = table.columns[name]
        role = "time" if table.bare(name) == "t" and (roles.step or values.dtype == object) else "step"
        if table.bare(name) == "t" and values.dtype.kind == "f" and (values % 1 > 0).any():
            role = "time"
        if not (getattr(named, role) or getattr(roles, role)) and _is_clock(table, name, roles, owners):
            setattr(roles, role, [name])
    for name in [] if named.time == NONE else roles.time or roles.free(table, names.TIME):
        times = cells.seconds(table.columns[name])
        if times is not None and np.isfinite(times).all():
            roles.time = [name]
            return
        fault = f"'{table.title(name)}' does not hold a number, an ISO date or a time of day in every row"
        if times is not None:
            fault += f", as {table.place(np.isfinite(times).argmin())} shows"
        # Without a label, nothing else would show a row that is no step, such as a total.
        if needed or named.time or roles.time or (owners is None and _is_mostly_time(table.columns[name])):
            raise InputError(f"{fault}. Write dates as 2026-03-14 08:30:00, remove other rows, or give --time none.")
        table.warnings += [f"{fault}, so the rows' order is not checked against it."] * (not roles.step)


def _is_mostly_time(values: Array) -> bool:
    times = cells.seconds(values[:-1]) if len(values) > 1 else None
    return times is not None and np.isfinite(times).mean() > 0.5


def _is_clock(table: Table, name: str, roles: Roles, owners: Array | None) -> bool:
    """Whether a column that might be something else runs as a clock does."""
    values, title = cells.seconds(table.columns[name]), table.title(name)
    if values is None or not np.isfinite(values).all():
        return False
    groups = np.cumsum(np.append(False, _restarts(values)[:-1])) if owners is None else owners
    by_group, by_value = np.argsort(groups, kind="stable"), np.lexsort((values, groups))
    within = np.diff(groups[by_group]) == 0
    is_regular = _is_regular(np.diff(values[by_value])[within])
    if table.bare(name) != "t":
        return is_regular and not (values % 1).any()
    if is_regular:
        return True
    is_time = title[0] != "T"
    others = roles.step + roles.time + roles.free(table, names.TIME)
    if (np.diff(values[by_group])[within] >= 0).all() and (is_time or not others):
        said = f"'{title}' rises unevenly, and is taken as the time. If it is an input, name it with --observation."
        table.warnings += [said] * (not is_time)
        return True
    if is_time and not roles.step and (np.diff(groups) < 0).any():
        return True  # episodes whose rows are mixed need it
    if is_time and not others:
        raise InputError(f"'{title}' neither rises nor counts evenly. Say what it is: --time {name}, or --time none.")
    table.warnings.append(
        f"'{title}' does not run as a clock, so it is not taken as one. If it is, give --time {name}."
    )
    return False


def _is_regular(ticks: Array) -> bool:
    usual = np.median(ticks) if len(ticks) else 1
    return bool(usual > 0 and np.sum(np.abs(ticks - usual) <= STEADY * usual) >= MOSTLY * len(ticks))


def _flagged(table: Table, roles: Roles, idle: Array) -> Array:
    """The last row of each episode, in the file's order."""
    ends = np.zeros(len(table), bool)
    for name in roles.done:
        flags = np.any(np.nan_to_num(cells.numbers(table, name).reshape(len(table), -1)), axis=1)
        ends |= np.append(flags[1:], False) if names.STARTS.fullmatch(table.bare(name)) else flags
    if not idle[0]:  # the observation after the last action may follow the flag
        closing = np.append(False, ends[:-1] & ~idle[:-1]) & idle
        ends = ends & ~np.append(closing[1:], False) | closing
    return ends


def _restarts(clock: Array | None) -> Array:
    """The rows after which a clock that mostly rises goes back to where it has been."""
    if clock is None or len(clock) < 2:
        return np.zeros(1, bool)
    ticks = np.diff(clock)
    falls = np.append(ticks < 0, False)
    # Rows that only changed places go back by a tick or two, and repeat nothing.
    back = np.append(clock[1:], np.inf) <= clock[0] + np.abs(np.median(ticks)) / 2
    return falls & (back | _repeats(clock, falls)) & ((ticks > 0).sum() > (ticks < 0).sum())


def _repeats(clock: Array, falls: Array) -> Array:
    return falls & np.append(pd.Series(clock).duplicated().to_numpy()[1:], False) if falls.any() else falls


def _ordered(table: Table, owners: Array, clock: Array | None, name: list[str], counts: bool) -> Array:
    if clock is None and (back := np.diff(owners) < 0).any():
        raise InputError(
            f"{table.place(back.argmax() + 1)} goes back to an earlier episode. Name a column that orders the rows "
            "with --step or --time, or all the columns that tell episodes apart with --episode."
        )
    order = np.arange(len(owners))
    if clock is None or ((np.diff(owners) > 0) | ((np.diff(owners) == 0) & (np.diff(clock) > 0))).all():
        return order
    falling = (np.diff(clock) < 0).sum() > (np.diff(clock) > 0).sum()
    order = np.lexsort((-order if falling else order, clock, owners))
    within = np.diff(owners[order]) == 0
    repeated = within & (np.diff(clock[order]) == 0)
    # A coarse clock shows one time in neighbouring rows.
    if (repeated := repeated if counts else repeated & (np.abs(np.diff(order)) > 1) & _moved(order, within)).any():
        raise InputError(
            f"{table.place(max(order[repeated.argmax() :][:2]))} repeats a step of its episode, in "
            f"{listed(table, name)}. Remove it, name all the columns that tell episodes apart with --episode, or give "
            f"--{'step' if counts else 'time'} none."
        )
    if _moved(order, within):
        table.warnings.append(f"The rows were not in the order of {listed(table, name)}, and are sorted by it.")
    elif (np.diff(order) < 0).any():
        table.warnings.append("The rows of several episodes were mixed, and are sorted by episode.")
    return order


def _moved(order: Array, within: Array) -> bool:
    return bool((np.diff(order)[within] < 0).any())


def _gaps(ticks: Array, between: Array, longest: float | None, bridges: bool = False) -> Array:
    usual = ticks[~between]
    if longest is None:
        if not (usual > 0).any():
            return np.zeros(len(ticks), bool)
        is_even = _is_regular(usual) or (len(usual) < 10 and usual.min() == np.median(usual) > 0)
        if is_even and not bridges:
            longest = MISSED_TICK * np.median(usual)
        else:
            longest = LONG_PAUSE * np.quantile(usual[usual > 0], MOSTLY, method="lower")
    return (ticks > longest) & ~between


def is_shifted(table: Table, rows: Ordered, idle: Array) -> bool:
    """Whether each row holds the action that led to its observation. The table's warnings then say so."""
    first, idle = np.append(True, rows.last[:-1]), idle[rows.order]
    if shifted := bool(idle[first].all() and not idle[~first].any() and not first.all()):
        table.warnings.append(
            "Each episode's first row has no action, so each action is paired with the observation in the row before."
        )
    return shifted


def _steps(table: Table, rows: Ordered, idle: Array) -> tuple[Array, ...]:
    """An episode of T actions may have T + 1 rows. Also gives each episode's length, and its first and last row."""
    order, last, first = rows.order, rows.last, np.append(True, rows.last[:-1])
    if is_shifted(table, rows, idle):
        seen, acted = ~last, ~first
    else:
        seen = acted = ~(last & idle[order])
    lengths = np.bincount(np.cumsum(first)[seen] - 1, minlength=first.sum())
    if not lengths.all():
        place = table.place(order[first][lengths.argmin()])
        if not lengths.any():
            raise InputError(f"{place}: the action is empty, as in every episode. Fill it in.")
        table.warnings.append(f"{np.sum(lengths == 0)} episode(s) have no action and are left out, first in {place}.")
    return order[seen], order[acted], lengths[lengths > 0], order[first][lengths > 0], order[last][lengths > 0]
