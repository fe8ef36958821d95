"""Find a table's step and time columns, and where they restart or jump.

A clock is either of those columns. A tick is the amount by which it advances from one row to the next.
"""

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

MOSTLY = 0.8  # the share of the ticks that counts as most of them
STEADY = 0.25  # a regular clock has most of its ticks within this share of the usual one
MISSED_TICK = 1.5  # usual ticks, beyond which a regular clock has a gap
LONG_PAUSE = 10  # long ticks, beyond which any clock has a gap
JITTER = 8  # median deviations of the ticks, within which a long one is no gap
MANY_INTERVALS = 8  # from so many on, intervals count as periodic even if they vary a little
PERIOD_VARIATION = 0.35  # the standard deviation that they may then have, as a share of their mean
LATEST = 1e11  # seconds since 1970. A later time without a unit is in a smaller one.
EPOCH = (1e9, 2e9)  # the years 2001 to 2033, in seconds since 1970
SERIAL_DAYS = (36_526, 73_051)  # the years 2000 to 2099, as a spreadsheet counts them
FASTEST_TICK = 1e-3  # seconds. No clock that has run for ten hours is likely to be faster.
ROS_TIMES = ("%time", "rosbagtimestamp")  # in nanoseconds


class Clocks(NamedTuple):
    """A table's step and time columns as numbers, where it has them."""

    step: Array | None
    times: Array | None
    unit: str  # of the times, or else of the step


def find_clocks(
    table: Table, roles: Roles, settings: ColumnSettings, episode_ids: Array | None, needed: bool
) -> Clocks:
    """Find the step and the time, and add their columns to `roles`. An unreadable time is refused if it is `needed`."""
    if not settings.step:
        roles.step = [
            name for name in roles.unassigned(table, names.STEP) if not _is_a_mode(table, name, roles, episode_ids)
        ][:1]
    for name in roles.unassigned(table, names.DOUBTFUL_CLOCK):
        values = table.columns[name]
        has_fractions = values.dtype.kind == "f" and (values % 1 > 0).any()
        cannot_be_the_step = roles.step or values.dtype.kind in "OM" or has_fractions
        role = "time" if table.bare_name(name) == "t" and cannot_be_the_step else "step"
        is_taken = getattr(settings, role) or getattr(roles, role)
        if not is_taken and _is_clock(table, name, roles, settings, episode_ids):
            setattr(roles, role, [name])
    step = cells.numbers(table, roles.step[0]).astype(float).ravel() if roles.step else None
    for name in time_columns(table, roles, settings):
        times = _times(table, name, roles, settings, needed or bool(settings.time or roles.time), episode_ids is None)
        if times is not None:
            roles.time = [name]
            unit = "unknown" if _may_be_microseconds(table, name, times) else time_unit(table, name, times)
            return Clocks(step, times, unit)
    return Clocks(step, None, STEPS)


def time_columns(table: Table, roles: Roles, settings: ColumnSettings) -> list[str]:
    """Return the columns that may hold the time, the likeliest first."""
    if settings.time == NONE:
        return []
    dated = [name for name in roles.unassigned(table, names.DATE) if _has_times_of_day(table.columns[name])]
    return roles.time or roles.unassigned(table, names.TIME) or dated


def _has_times_of_day(values: Array) -> bool:
    first = pd.Series(values[:1_000] if values.dtype.kind in "OM" else []).astype("str")
    return bool(first.str.contains(r"\d:\d\d").any() and first.nunique() > len(first) / 2)


def times_in(table: Table, name: str, settings: ColumnSettings) -> Array | None:
    """Read a column as times. Times of day get their date from another column, if one has it."""
    times = dates.seconds(table, name, settings.date_order)
    if times is None or table.columns[name].dtype != object or not dates.is_time_of_day(table.columns[name]):
        return times
    for other in (one for one in table.columns if names.DATE.fullmatch(table.bare_name(one)) and one != name):
        if cells.distinct_count(table.columns[other]) > 1 and dates.is_dated(table.columns[other]):
            days = dates.seconds(table, other, settings.date_order)
            if days is not None and np.isfinite(days).all():
                return days - days % dates.DAY + times % dates.DAY
    return times


def _times(
    table: Table, name: str, roles: Roles, settings: ColumnSettings, needed: bool, is_unlabelled: bool
) -> Array | None:
    """Read a column as the time. If a row has none, refuse the table or else return None."""
    try:
        times = times_in(table, name, settings)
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
    is_mostly_times = times is not None and np.isfinite(times).mean() > 0.5
    # Without episode labels, nothing else would reveal a row that is not a step, such as a total.
    if needed or (is_unlabelled and is_mostly_times):
        raise InputError(f"{fault}. Write dates as 2026-03-14 08:30:00, remove other rows, or give --time none.")
    if not roles.step:
        table.warnings.append(f"{fault}, so the rows' order is not checked against it.")
    return None


def fill_times(table: Table, roles: Roles, settings: ColumnSettings) -> Array:
    """Give each row without a time that of its neighbour, so that it keeps its place. Return a mask of those rows."""
    candidates = time_columns(table, roles, settings)
    if candidates and table.columns[candidates[0]].ndim == 1:
        name = candidates[0]
        values = table.columns[name]
        blank = ~cells.filled(values)
        if 0 < blank.mean() < 0.5:
            episodes = [table.columns[label] for label in roles.episode] or [np.zeros(len(table))]
            times = pd.Series(values).mask(blank).groupby(episodes).ffill().groupby(episodes).bfill()
            table.columns[name] = cells.as_text(times) if values.dtype == object else times.to_numpy(values.dtype)
            return blank
    return np.zeros(len(table), bool)


def time_unit(table: Table, name: str, times: Array) -> str:
    """Return a time's unit, as its title or the row of units gives it. Dates and plain numbers are in seconds."""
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
        warning = f"'{table.title(name)}' may count days, as a spreadsheet does. Add (d) or (s) to its title."
        table.warnings.append(warning)
        return "unknown"
    return "s" if np.abs(times).max() < LATEST else "unknown"


def _may_be_microseconds(table: Table, name: str, times: Array) -> bool:
    """Recognise PX4's exports, which count microseconds. As seconds, their rows would be many odd minutes apart."""
    if name != "timestamp" or table.unit(name) or dates.is_dated(table.columns[name]) or (times[:1_000] % 1).any():
        return False
    tick = long_tick(np.diff(times[:1_000]))
    return tick >= 1_000 and tick % 300 > 0 and not EPOCH[0] < times[0] < EPOCH[1]


def _are_serial_dates(times: Array) -> bool:
    """Return whether these are a spreadsheet's dates: numbers that are round only when they are taken as days."""
    first = times[:1_000]
    if not SERIAL_DAYS[0] <= first.min() <= first.max() < SERIAL_DAYS[1] or np.ptp(first) > len(first) / 20:
        return False
    seconds = first * dates.DAY
    return bool(np.abs(seconds - seconds.round()).max() < 0.01 and np.abs(first - first.round(4)).max() > 1e-9)


def _is_a_mode(table: Table, name: str, roles: Roles, episode_ids: Array | None) -> bool:
    """Return whether a column called step names the stage of a programme, such as a battery cycler's."""
    order = slice(None) if episode_ids is None else np.argsort(episode_ids, kind="stable")
    if not is_mode(table.columns[name][order]):
        return False
    timers = roles.time or [one for one in table.columns if names.TIMER.fullmatch(table.bare_name(one))]
    time_goes_by = any(not is_mode(table.columns[one][order]) for one in timers)
    if time_goes_by:
        table.warnings.append(
            f"'{table.title(name)}' stays the same while time goes by, so it is no count of the rows."
        )
    return time_goes_by


def _is_clock(table: Table, name: str, roles: Roles, settings: ColumnSettings, episode_ids: Array | None) -> bool:
    """Return whether a column that might be something else runs as a clock does."""
    values, title = dates.seconds(table, name, settings.date_order), table.title(name)
    if values is None or not np.isfinite(values).all():
        return False
    groups = group_numbers(restarts(values)) if episode_ids is None else episode_ids
    by_group, by_value = np.argsort(groups, kind="stable"), np.lexsort((values, groups))
    within = np.diff(groups[by_group]) == 0
    is_even = _is_regular(np.diff(values[by_value])[within])
    if table.bare_name(name) != "t":
        return is_even and not (values % 1).any()
    if is_even:
        return True
    is_titled_as_time = title[0] != "T"  # a capital may stand for a temperature
    other_clocks = roles.step + roles.time + roles.unassigned(table, names.TIME)
    if (np.diff(values[by_group])[within] >= 0).all() and (is_titled_as_time or not other_clocks):
        if not is_titled_as_time:
            table.warnings.append(
                f"'{title}' rises unevenly, and is taken as the time. If it is an input, name it with --observation."
            )
        return True
    if is_titled_as_time and not roles.step and (np.diff(groups) < 0).any():
        return True  # episodes whose rows are mixed need it
    if is_titled_as_time and not other_clocks:
        raise InputError(f"'{title}' neither rises nor counts evenly. Say what it is: --time {name}, or --time none.")
    table.warnings.append(
        f"'{title}' does not run as a clock, so it is not taken as one. If it is, give --time {name}."
    )
    return False


def _is_regular(ticks: Array) -> bool:
    usual = np.median(ticks) if len(ticks) else 1
    return bool(usual > 0 and np.sum(np.abs(ticks - usual) <= STEADY * usual) >= MOSTLY * len(ticks))


def restarts(clock: Array | None) -> Array:
    """Mark the rows after which a clock that mostly rises goes back to where it has been."""
    if clock is None or len(clock) < 2:
        return np.zeros(1, bool)
    ticks = np.diff(clock)
    falls = np.append(ticks < 0, False)
    if not falls.any():
        return falls
    # Rows that only changed places go back by a tick or two, and repeat nothing.
    returns_to_start = np.append(clock[1:], np.inf) <= clock[0] + np.abs(np.median(ticks)) / 2
    is_repeat = np.ones(len(clock), bool)
    is_repeat[np.unique(clock, return_index=True)[1]] = False
    repeats = np.append(is_repeat[1:], False)
    return falls & (returns_to_start | repeats) & ((ticks > 0).sum() > (ticks < 0).sum())


def is_set_back(last: Any, following: Any) -> Any:
    """Return whether a clock goes back, but not to its start, as when summer time ends or rows are sent again."""
    return (following < last) & (following > last / 2)


def long_tick(ticks: Array) -> float:
    """Return the length that most ticks do not exceed, or NaN if time never passes."""
    rising = ticks[ticks > 0]
    return float(np.quantile(rising, MOSTLY, method="lower")) if len(rising) else np.nan


def gaps(ticks: Array, is_counter: bool, pauses_only: bool) -> Array:
    """Mark the ticks in which rows were lost. A counter has no jitter. `pauses_only` leaves out short gaps."""
    is_short_and_steady = 0 < len(ticks) < 10 and ticks.min() == np.median(ticks) > 0
    if pauses_only or not len(ticks) or not (_is_regular(ticks) or is_short_and_steady):
        return ticks > LONG_PAUSE * long_tick(ticks)
    usual = np.median(ticks)
    is_long = ticks > MISSED_TICK * usual
    return is_long if is_counter else is_long & ~is_jitter(ticks, usual)


def is_jitter(ticks: Array, usual: float) -> Array:
    """Mark the ticks that may be long only because their clock jitters or is rounded."""
    jitter = ticks <= usual + JITTER * np.median(np.abs(ticks - usual))
    # After a late stamp, the next tick is short.
    neighbours = np.minimum(np.append(ticks[1:], np.inf), np.append(np.inf, ticks[:-1]))
    is_compensated = ticks + neighbours < (1 + MISSED_TICK) * usual
    # Samples 1.05 s apart that are stamped in whole seconds skip one at even intervals. Lost rows are not periodic.
    doubled = np.abs(ticks - 2 * usual) < 1e-3 * usual
    return jitter | is_compensated | (doubled & _are_periodic(doubled))


def _are_periodic(marked: Array) -> bool:
    """Return whether the marked rows come at even intervals throughout. A few must be exactly even to show that."""
    intervals = np.diff(np.flatnonzero(marked))
    if len(intervals) < 2 or len(marked) > (len(intervals) + 3) * intervals.mean():
        return False
    return bool(
        np.ptp(intervals) <= 1
        or (len(intervals) >= MANY_INTERVALS and intervals.std() <= PERIOD_VARIATION * intervals.mean())
    )
