"""Find a table's step and time, and where they restart or jump."""

from typing import Any, NamedTuple

import numpy as np

from icrl.core.errors import InputError
from icrl.core.lazy import pandas as pd
from icrl.core.types import Array
from icrl.demos import cells, dates, names
from icrl.demos.columns import NONE, Roles, is_mode
from icrl.demos.data import group_numbers
from icrl.demos.table import Table
from icrl.demos.units import SECONDS_IN, STEPS
from icrl.settings.columns import ColumnSettings

STEADY, MOSTLY = 0.25, 0.8  # a regular clock has most of its ticks within this share of the usual one
MISSED_TICK, LONG_PAUSE = 1.5, 10  # a gap, in usual ticks of a regular clock, and in long ticks of any other
JITTER = 8  # median deviations of a tick, within which it is no gap
MANY_BEATS, UNEVEN_BEAT = 8, 0.35  # so many intervals may vary by this share of their mean
LATEST = 1e11  # seconds since 1970. A later time without a unit is in a smaller one.
EPOCH = (1e9, 2e9)  # the years 2001 to 2033, in seconds since 1970
SERIAL_DAYS = (36_526, 73_051)  # the years 2000 to 2099, as a spreadsheet counts them
FASTEST_TICK = 1e-3  # seconds. No clock that has run for ten hours is likely to be faster.
ROS_TIMES = ("%time", "rosbagtimestamp")  # in nanoseconds


class Clocks(NamedTuple):
    step: Array | None
    times: Array | None
    unit: str  # of the times, or else of the step


def find_clocks(table: Table, roles: Roles, named: ColumnSettings, owners: Array | None, needed: bool) -> Clocks:
    """They are added to `roles`. A time that cannot be read is refused if it is `needed`."""
    if not named.step:
        roles.step = [name for name in roles.free(table, names.STEP) if not _is_a_mode(table, name, roles, owners)][:1]
    for name in roles.free(table, names.DOUBTFUL_CLOCK):
        values = table.columns[name]
        is_no_count = roles.step or values.dtype.kind in "OM" or (values.dtype.kind == "f" and (values % 1 > 0).any())
        role = "time" if table.bare(name) == "t" and is_no_count else "step"
        if not (getattr(named, role) or getattr(roles, role)) and _is_clock(table, name, roles, named, owners):
            setattr(roles, role, [name])
    step = cells.numbers(table, roles.step[0]).astype(float).ravel() if roles.step else None
    for name in time_columns(table, roles, named):
        # Without a label, nothing else would show a row that is no step.
        times = _times(table, name, roles, named, needed or bool(named.time or roles.time), owners is None)
        if times is not None:
            roles.time = [name]
            return Clocks(
                step, times, "unknown" if _may_be_finer(table, name, times) else time_unit(table, name, times)
            )
    return Clocks(step, None, STEPS)


def time_columns(table: Table, roles: Roles, named: ColumnSettings) -> list[str]:
    """Those that may hold the time, the likeliest first."""
    if named.time == NONE:
        return []
    dated = [name for name in roles.free(table, names.DATE) if _has_times_of_day(table.columns[name])]
    return roles.time or roles.free(table, names.TIME) or dated


def _has_times_of_day(values: Array) -> bool:
    first = pd.Series(values[:1_000] if values.dtype.kind in "OM" else []).astype("str")
    return bool(first.str.contains(r"\d:\d\d").any() and first.nunique() > len(first) / 2)


def times_in(table: Table, name: str, named: ColumnSettings) -> Array | None:
    """Times of day take the date of a column beside them."""
    times = dates.seconds(table, name, named.date_order)
    if times is None or table.columns[name].dtype != object or not dates.is_time_of_day(table.columns[name]):
        return times
    for other in (one for one in table.columns if names.DATE.fullmatch(table.bare(one)) and one != name):
        if cells.distinct_count(table.columns[other]) > 1 and dates.is_dated(table.columns[other]):
            days = dates.seconds(table, other, named.date_order)
            if days is not None and np.isfinite(days).all():
                return days - days % dates.DAY + times % dates.DAY
    return times


def _times(table: Table, name: str, roles: Roles, named: ColumnSettings, needed: bool, is_bare: bool) -> Array | None:
    try:
        times = times_in(table, name, named)
    except dates.AmbiguousDatesError as error:
        if needed or not roles.step:
            raise
        table.warnings.append(f"{error} Until then, the rows have no times.")
        return None
    if times is not None and np.isfinite(times).all():
        return times
    fault = f"'{table.title(name)}' does not hold a number, a date or a time of day in every row"
    if times is not None:
        fault += f", as {table.place(np.isfinite(times).argmin())} shows"
    if needed or (is_bare and times is not None and np.isfinite(times).mean() > 0.5):
        raise InputError(f"{fault}. Write dates as 2026-03-14 08:30:00, remove other rows, or give --time none.")
    table.warnings += [f"{fault}, so the rows' order is not checked against it."] * (not roles.step)
    return None


def fill_times(table: Table, roles: Roles, named: ColumnSettings) -> Array:
    """A row without a time takes that of its neighbour in the episode, which keeps its place. Gives those rows."""
    for name in time_columns(table, roles, named)[:1]:
        values = table.columns[name]
        if values.ndim == 1 and 0 < (blank := ~cells.filled(values)).mean() < 0.5:
            keys = [table.columns[label] for label in roles.episode] or [np.zeros(len(table))]
            times = pd.Series(values).mask(blank).groupby(keys).ffill().groupby(keys).bfill()
            table.columns[name] = cells.as_text(times) if values.dtype == object else times.to_numpy(values.dtype)
            return blank
    return np.zeros(len(table), bool)


def time_unit(table: Table, name: str, times: Array) -> str:
    """As its title or the row of units gives it. Dates, and numbers without a unit, are in seconds."""
    if dates.is_dated(table.columns[name]):
        return "s"
    if unit := table.unit(name):
        return unit.lower()
    if (suffix := name.rpartition("_")[2]) in SECONDS_IN:
        return suffix
    if table.title(name).lower() in ROS_TIMES:
        return "ns"
    if _are_serial_dates(times):
        if "date" in name or np.ptp(times[:1_000]) < len(times[:1_000]) * FASTEST_TICK:
            return "d"
        said = f"'{table.title(name)}' may count days, as a spreadsheet does. Add (d) or (s) to its title."
        table.warnings.append(said)
        return "unknown"
    return "s" if np.abs(times).max() < LATEST else "unknown"


def _may_be_finer(table: Table, name: str, times: Array) -> bool:
    """PX4's exports count microseconds from the start. As seconds, their rows would be many odd minutes apart."""
    if name != "timestamp" or table.unit(name) or dates.is_dated(table.columns[name]) or (times[:1_000] % 1).any():
        return False
    tick = long_tick(np.diff(times[:1_000]))
    return tick >= 1_000 and tick % 300 > 0 and not EPOCH[0] < times[0] < EPOCH[1]


def _are_serial_dates(times: Array) -> bool:
    """Whether these are round numbers only when they are taken as days."""
    some = times[:1_000]
    if not SERIAL_DAYS[0] <= some.min() <= some.max() < SERIAL_DAYS[1] or np.ptp(some) > len(some) / 20:
        return False
    seconds = some * dates.DAY
    return bool(np.abs(seconds - seconds.round()).max() < 0.01 and np.abs(some - some.round(4)).max() > 1e-9)


def _is_a_mode(table: Table, name: str, roles: Roles, owners: Array | None) -> bool:
    """Whether a step is one of a programme, such as a cycler's, in which time goes by."""
    order = slice(None) if owners is None else np.argsort(owners, kind="stable")
    if not is_mode(table.columns[name][order]):
        return False
    timers = roles.time or [one for one in table.columns if names.TIMER.fullmatch(table.bare(one))]
    if found := any(not is_mode(table.columns[one][order]) for one in timers):
        table.warnings.append(
            f"'{table.title(name)}' stays the same while time goes by, so it is no count of the rows."
        )
    return found


def _is_clock(table: Table, name: str, roles: Roles, named: ColumnSettings, owners: Array | None) -> bool:
    """Whether a column that might be something else runs as a clock does."""
    values, title = dates.seconds(table, name, named.date_order), table.title(name)
    if values is None or not np.isfinite(values).all():
        return False
    groups = group_numbers(restarts(values)) if owners is None else owners
    by_group, by_value = np.argsort(groups, kind="stable"), np.lexsort((values, groups))
    within = np.diff(groups[by_group]) == 0
    is_even = _is_regular(np.diff(values[by_value])[within])
    if table.bare(name) != "t":
        return is_even and not (values % 1).any()
    if is_even:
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


def restarts(clock: Array | None) -> Array:
    """The rows after which a clock that mostly rises goes back to where it has been."""
    if clock is None or len(clock) < 2:
        return np.zeros(1, bool)
    ticks = np.diff(clock)
    falls = np.append(ticks < 0, False)
    if not falls.any():
        return falls
    # Rows that only changed places go back by a tick or two, and repeat nothing.
    back = np.append(clock[1:], np.inf) <= clock[0] + np.abs(np.median(ticks)) / 2
    is_repeat = np.ones(len(clock), bool)
    is_repeat[np.unique(clock, return_index=True)[1]] = False
    repeats = np.append(is_repeat[1:], False)
    return falls & (back | repeats) & ((ticks > 0).sum() > (ticks < 0).sum())


def is_set_back(last: Any, following: Any) -> Any:
    """Whether a clock goes back, but not to its start: as when summer time ends, or rows are sent again."""
    return (following < last) & (following > last / 2)


def long_tick(ticks: Array) -> float:
    """Most ticks are no longer. NaN where time never passes."""
    rising = ticks[ticks > 0]
    return float(np.quantile(rising, MOSTLY, method="lower")) if len(rising) else np.nan


def gaps(ticks: Array, counts: bool, bridges: bool) -> Array:
    """The ticks in which rows were lost. A clock that `counts` is exact. Where a rule `bridges` them, only pauses."""
    is_even = not bridges and (_is_regular(ticks) or (0 < len(ticks) < 10 and ticks.min() == np.median(ticks) > 0))
    if not (is_even and len(ticks)):
        return ticks > LONG_PAUSE * long_tick(ticks)
    usual = np.median(ticks)
    return (ticks > MISSED_TICK * usual) & (counts or ~is_jitter(ticks, usual))


def is_jitter(ticks: Array, usual: float) -> Array:
    """The ticks that are long only because their clock jitters, or is rounded."""
    jitter = ticks <= usual + JITTER * np.median(np.abs(ticks - usual))
    # After a late stamp, the next tick is short.
    neighbours = np.minimum(np.append(ticks[1:], np.inf), np.append(np.inf, ticks[:-1]))
    made_up = ticks + neighbours < (1 + MISSED_TICK) * usual
    # Samples 1.05 s apart that are stamped in whole seconds skip one at even intervals. Lost rows keep no such beat.
    doubled = np.abs(ticks - 2 * usual) < 1e-3 * usual
    return jitter | made_up | (doubled & _keep_a_beat(doubled))


def _keep_a_beat(marked: Array) -> bool:
    """Whether the marked rows come at even intervals from start to end. A few must be exactly even to show it."""
    beats = np.diff(np.flatnonzero(marked))
    if len(beats) < 2 or len(marked) > (len(beats) + 3) * beats.mean():
        return False
    return bool(np.ptp(beats) <= 1 or (len(beats) >= MANY_BEATS and beats.std() <= UNEVEN_BEAT * beats.mean()))
