"""Put a table's rows in order, and cut them into episodes: by label, done flag, restart, gap, span and change."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np

from icrl.core.errors import InputError
from icrl.core.lazy import pandas as pd
from icrl.core.types import Array
from icrl.demos import cells, clocks, dates, names
from icrl.demos.clocks import Clocks
from icrl.demos.columns import Roles, listed, matching
from icrl.demos.data import group_numbers, step_numbers
from icrl.demos.log_settings import BY_FILE, ClockedLogSettings, MonitoredLogSettings
from icrl.demos.table import Table
from icrl.demos.units import SECONDS_IN
from icrl.settings.columns import SPAN, ColumnSettings


class Ordered(NamedTuple):
    order: Array  # of the table's rows
    last: Array  # in that order, whether each ends an episode
    guessed: Array  # and whether only a gap or a setback that the user did not ask about does so
    flagged: Array  # or a flag
    owners: Array  # in the table's order, each row's place in `labels`
    labels: Array | None
    clocks: Clocks  # in the table's order
    how: list[str]

    @property
    def first(self) -> Array:
        return np.append(True, self.last[:-1])


def step_times(rows: Ordered, kept: Array, lengths: Array) -> tuple[Array | None, str]:
    """The times of the rows that are kept, or else their steps, if those say more than their order does. Their unit."""
    step, times, unit = rows.clocks
    if times is not None:
        return times[kept], unit
    return (None, "s") if step is None or np.array_equal(step[kept], step_numbers(lengths)) else (step[kept], unit)


def in_order(table: Table, roles: Roles, named: ColumnSettings, idle: Array) -> Ordered:
    """`idle` marks the rows that have no action. The clocks that are found here are added to `roles`."""
    owners, labels = owners_of(table, roles.episode)
    is_labelled = owners is not None
    found = clocks.find_clocks(
        table, roles, named, owners, isinstance(named, MonitoredLogSettings) and named.needs_clock
    )
    clock, name = (found.times, roles.time) if found.step is None else (found.step, roles.step)
    if clock is not None and (bad := ~np.isfinite(clock)).any():
        raise InputError(f"{table.place(bad.argmax())}: {listed(table, name)} is empty or not finite. Fill it in.")
    how = [table.cut_by or f"the label {listed(table, roles.episode)}"] * is_labelled
    ends = _flagged(table, roles, idle, idle[0] and not table.first_row)
    set_back = np.zeros(len(table), bool)
    if owners is None:
        restarts = clocks.restarts(clock)
        how += [f"restarts of {listed(table, name)}"] * bool((restarts & ~ends).any())
        owners = group_numbers(ends | restarts)
        if clock is not None and named.max_gap is None:
            set_back = restarts & ~ends & clocks.is_set_back(clock, np.roll(clock, -1))
    order = _ordered(table, owners, clock, name, found.step is not None)
    last, flagged = np.append(np.diff(owners[order]) != 0, True), ends[order]
    if named.done or not is_labelled:
        last, how = last | flagged, how + [f"the flags {listed(table, roles.done)}"] * bool(ends.any())
    elif (inside := flagged[:-1] & ~flagged[1:] & ~last[:-1] & ~idle[order][1:]).any():
        table.warnings.append(
            f"{listed(table, roles.done)} marks an end inside an episode, as in {table.place(order[inside.argmax()])}"
            ". The label decides. To cut there too, name it with --done."
        )
    flagged &= bool(named.done) or not is_labelled
    rows = Ordered(order, last, last & np.isin(owners[order], owners[set_back]), flagged, owners, labels, found, how)
    rows = _cut_as_asked(table, roles, named, rows)
    # A monitor keeps an episode whole that the log itself marks.
    if named.max_gap is None and isinstance(named, MonitoredLogSettings) and is_marked(table, roles, named):
        return rows
    return _cut_at_gaps(table, roles, named, rows)


def is_marked(table: Table, roles: Roles, named: ColumnSettings) -> bool:
    return bool(roles.episode or roles.done or named.span or set(named.split) - {BY_FILE}) or table.episodes is not None


def owners_of(table: Table, columns: list[str], kind: str = "episode") -> tuple[Array | None, Array | None]:
    """The number of each row's episode, in the order in which they first come, and their labels."""
    if not columns:
        return table.episodes, table.labels
    found = [cells.coded(table.columns[name].reshape(len(table), -1)[:, 0]) for name in columns]
    for name, (codes, texts) in zip(columns, found, strict=True):
        if (empty := texts == "").any():
            raise InputError(
                f"{table.place(empty[codes].argmax())} has no {kind} in '{table.title(name)}'. Fill it in."
            )
    owners, labels = found[0]
    for codes, texts in found[1:]:
        owners, pairs = pd.factorize(owners * len(texts) + codes)
        labels = labels[pairs // len(texts)] + "/" + texts[pairs % len(texts)]
    spellings = Counter(map(str.lower, labels))
    if alike := [label for label in labels if spellings[label.lower()] > 1]:
        table.warnings.append(
            f"Labels such as {alike[0]!r} also come in another letter case. Each spelling is its own {kind}."
        )
    return owners, labels


def _flagged(table: Table, roles: Roles, idle: Array, is_shifted: bool) -> Array:
    """The last row of each episode, in the file's order."""
    ends = np.zeros(len(table), bool)
    for name in roles.done:
        flags = cells.marked(cells.numbers(table, name), name)
        ends |= np.append(flags[1:], False) if names.STARTS.fullmatch(table.bare(name)) else flags
    if not is_shifted:  # the observation after the last action may follow the flag
        closing = np.append(False, ends[:-1] & ~idle[:-1]) & idle
        ends = ends & ~np.append(closing[1:], False) | closing
    return ends


def _cut_at_gaps(table: Table, roles: Roles, named: ColumnSettings, rows: Ordered) -> Ordered:
    step, times, _ = rows.clocks
    by_time = step is None or (times is not None and named.max_gap is not None)
    clock, name = (times, roles.time) if by_time else (step, roles.step)
    if clock is None:
        return rows
    inner, gaps = np.flatnonzero(~rows.last), np.zeros(len(table), bool)
    ticks = np.diff(clock[rows.order])[inner]
    gaps[inner] = (
        ticks > named.max_gap
        if named.max_gap
        else clocks.gaps(ticks, not by_time, isinstance(named, ClockedLogSettings))
    )
    if not gaps.any():
        return rows
    if named.max_gap is None:
        table.warnings.append(
            f"{listed(table, name)} jumps in {gaps.sum():,} place(s), first before "
            f"{table.place(rows.order[gaps.argmax() + 1])}. A new episode starts at each. --max-gap sets how long a "
            "gap must be."
        )
    how = [*rows.how, f"gaps in {listed(table, name)}"]
    return rows._replace(last=rows.last | gaps, guessed=rows.guessed | gaps & (named.max_gap is None), how=how)


def _cut_as_asked(table: Table, roles: Roles, named: ColumnSettings, rows: Ordered) -> Ordered:
    """By --span and --split. A piece's label has its span's start, its values, and for those also its first row."""
    columns = matching(table, "split", [name for name in named.split if name != BY_FILE or name in table.columns])
    # A label that is logged now and then holds until the next.
    keys = [pd.Series(cells.as_text(table.columns[name])[rows.order]).replace("", None).ffill() for name in columns]
    keys = ([_spans(table, roles, named.span, rows)] if named.span else []) + keys
    if not keys:
        return rows
    last = rows.last.copy()
    for key in keys:
        last[:-1] |= np.diff(pd.factorize(key)[0]) != 0
    firsts = np.flatnonzero(np.append(True, last[:-1]))
    parts = [cells.as_text(key.iloc[firsts]) for key in keys]
    parts[:0] = [] if rows.labels is None else [cells.as_text(rows.labels[rows.owners[rows.order[firsts]]])]
    parts += [cells.as_text(table.first_row + rows.order[firsts])] if columns else []
    owners = np.empty(len(table), int)
    owners[rows.order] = group_numbers(last)
    how = (
        rows.how
        + [f"spans of {named.span}"] * bool(named.span)
        + [f"changes of {listed(table, columns)}"] * bool(columns)
    )
    labels = np.array(list(map("/".join, zip(*parts, strict=True))), object)
    return rows._replace(last=last, owners=owners, labels=labels, how=how)


def _spans(table: Table, roles: Roles, span: str, rows: Ordered) -> pd.Series:
    """In order, when each row's span begins."""
    (step, times, unit), (count, own_unit) = rows.clocks, SPAN.findall(span)[0]
    if own_unit and (times is None or unit not in SECONDS_IN):
        raise InputError(
            f"--span {span} needs a time whose unit is known. Name one with --time, or give a bare number."
        )
    length = float(count or 1) * (SECONDS_IN[own_unit] / SECONDS_IN[unit] if own_unit else 1)
    clock = times if times is not None else step if step is not None else table.first_row + np.arange(len(table))
    starts = np.floor(clock[rows.order] / length + 1e-9) * length
    if roles.time and dates.is_dated(table.columns[roles.time[0]]) and starts.min() > 365 * dates.DAY:
        return pd.Series(pd.to_datetime(starts, unit="s"))
    return pd.Series(starts.round(9) if length % 1 else starts.astype(int))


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


def is_shifted(table: Table, rows: Ordered, idle: Array) -> bool:
    """Whether each row holds the action that led to its observation. The table's warnings then say so."""
    first, idle = rows.first, idle[rows.order]
    # A file of that layout is read whole, so a later piece of a file never has it.
    if shifted := bool(not table.first_row and idle[first].all() and not idle[~first].any() and not first.all()):
        table.warnings.append(
            "Each episode's first row has no action, so each action is paired with the observation in the row before."
        )
    return shifted
