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
from icrl.demos.columns import Roles, matching, quoted_titles
from icrl.demos.data import group_numbers, step_numbers
from icrl.demos.log_settings import BY_FILE, ClockedLogSettings, MonitoredLogSettings
from icrl.demos.table import Table
from icrl.demos.units import SECONDS_IN
from icrl.settings.columns import SPAN, ColumnSettings


class OrderedRows(NamedTuple):
    """A table's rows, sorted by episode and time, and cut into episodes."""

    order: Array  # the table's rows, sorted
    # These three are in the sorted order.
    last: Array  # whether a row ends an episode
    guessed: Array  # whether only a gap or a clock that was set back ends it, and the user did not ask for that
    flagged: Array  # whether a done flag ends it
    # These are in the table's order.
    episode_ids: Array  # each row's index in `labels`
    labels: Array | None
    clocks: Clocks
    how: list[str]  # what cut the episodes, in words

    @property
    def first(self) -> Array:
        return np.append(True, self.last[:-1])


def step_times(rows: OrderedRows, kept: Array, lengths: Array) -> tuple[Array | None, str]:
    """Return the times of the kept rows, and their unit. Steps serve as times if they say more than the order does."""
    step, times, unit = rows.clocks
    if times is not None:
        return times[kept], unit
    if step is None or np.array_equal(step[kept], step_numbers(lengths)):
        return None, "s"
    return step[kept], unit


def in_order(table: Table, roles: Roles, settings: ColumnSettings, lacks_action: Array) -> OrderedRows:
    """Sort the rows and cut them into episodes. The clocks that are found on the way are added to `roles`.

    `lacks_action` marks the rows that have no action.
    """
    episode_ids, labels = label_numbers(table, roles.episode)
    is_labelled, is_monitored = episode_ids is not None, isinstance(settings, MonitoredLogSettings)
    needs_clock = isinstance(settings, MonitoredLogSettings) and settings.needs_clock
    found = clocks.find_clocks(table, roles, settings, episode_ids, needs_clock)
    clock, clock_columns = (found.times, roles.time) if found.step is None else (found.step, roles.step)
    clock_title = quoted_titles(table, clock_columns)
    if clock is not None and (bad := ~np.isfinite(clock)).any():
        raise InputError(f"{table.place(bad.argmax())}: {clock_title} is empty or not finite. Fill it in.")

    how = []
    ends = _flagged(table, roles, lacks_action, lacks_action[0] and not table.first_row)
    set_back = np.zeros(len(table), bool)
    if episode_ids is not None:
        how.append(table.cut_by or f"the label {quoted_titles(table, roles.episode)}")
    else:
        restarts = clocks.restarts(clock)
        if (restarts & ~ends).any():
            how.append(f"restarts of {clock_title}")
        episode_ids = group_numbers(ends | restarts)
        if clock is not None and settings.max_gap is None:
            set_back = restarts & ~ends & clocks.is_set_back(clock, np.roll(clock, -1))

    order = _sorted_rows(table, episode_ids, clock, clock_title, found.step is not None)
    last, flagged = np.append(np.diff(episode_ids[order]) != 0, True), ends[order]
    if settings.done or not is_labelled:
        last = last | flagged
        if ends.any():
            how.append(f"the flags {quoted_titles(table, roles.done)}")
    else:
        inside = flagged[:-1] & ~flagged[1:] & ~last[:-1] & ~lacks_action[order][1:]
        if inside.any():
            table.warnings.append(
                f"{quoted_titles(table, roles.done)} marks an end inside an episode, as in "
                f"{table.place(order[inside.argmax()])}. The label decides. To cut there too, name it with --done."
            )
        flagged = np.zeros_like(flagged)

    guessed = last & np.isin(episode_ids[order], episode_ids[set_back])
    rows = _cut_as_asked(
        table, roles, settings, OrderedRows(order, last, guessed, flagged, episode_ids, labels, found, how)
    )
    if is_monitored and settings.max_gap is None and is_marked(table, roles, settings):
        return rows  # a monitor does not cut an episode that the log itself marks
    return _cut_at_gaps(table, roles, settings, rows)


def is_marked(table: Table, roles: Roles, settings: ColumnSettings) -> bool:
    """Return whether the log or the user says where episodes end."""
    return (
        bool(roles.episode or roles.done or settings.span or set(settings.split) - {BY_FILE})
        or table.episodes is not None
    )


def label_numbers(table: Table, columns: list[str], kind: str = "episode") -> tuple[Array | None, Array | None]:
    """Number the distinct labels in these columns by first appearance. Return each row's number, and the labels."""
    if not columns:
        return table.episodes, table.labels
    found = [cells.factorised(table.columns[name].reshape(len(table), -1)[:, 0]) for name in columns]
    for name, (codes, texts) in zip(columns, found, strict=True):
        if (empty := texts == "").any():
            raise InputError(
                f"{table.place(empty[codes].argmax())} has no {kind} in '{table.title(name)}'. Fill it in."
            )
    episode_ids, labels = found[0]
    for codes, texts in found[1:]:
        episode_ids, pairs = pd.factorize(episode_ids * len(texts) + codes)
        labels = labels[pairs // len(texts)] + "/" + texts[pairs % len(texts)]
    spellings = Counter(map(str.lower, labels))
    if alike := [label for label in labels if spellings[label.lower()] > 1]:
        table.warnings.append(
            f"Labels such as {alike[0]!r} also come in another letter case. Each spelling is its own {kind}."
        )
    return episode_ids, labels


def _flagged(table: Table, roles: Roles, lacks_action: Array, is_shifted: bool) -> Array:
    """Mark the rows in which a done flag ends an episode, in the file's order."""
    ends = np.zeros(len(table), bool)
    for name in roles.done:
        flags = cells.marked(cells.numbers(table, name), name)
        ends |= np.append(flags[1:], False) if names.STARTS.fullmatch(table.bare_name(name)) else flags
    if not is_shifted:  # the observation after the last action may follow the flag
        is_final = np.append(False, ends[:-1] & ~lacks_action[:-1]) & lacks_action
        ends = (ends & ~np.append(is_final[1:], False)) | is_final
    return ends


def _cut_at_gaps(table: Table, roles: Roles, settings: ColumnSettings, rows: OrderedRows) -> OrderedRows:
    step, times, _ = rows.clocks
    by_time = step is None or (times is not None and settings.max_gap is not None)
    clock, name = (times, roles.time) if by_time else (step, roles.step)
    if clock is None:
        return rows
    inner, gaps = np.flatnonzero(~rows.last), np.zeros(len(table), bool)
    ticks = np.diff(clock[rows.order])[inner]
    if settings.max_gap:
        gaps[inner] = ticks > settings.max_gap
    else:
        gaps[inner] = clocks.gaps(ticks, is_counter=not by_time, pauses_only=isinstance(settings, ClockedLogSettings))
    if not gaps.any():
        return rows
    if settings.max_gap is None:
        table.warnings.append(
            f"{quoted_titles(table, name)} jumps in {gaps.sum():,} place(s), first before "
            f"{table.place(rows.order[gaps.argmax() + 1])}. A new episode starts at each. --max-gap sets how long a "
            "gap must be."
        )
    how = [*rows.how, f"gaps in {quoted_titles(table, name)}"]
    guessed = rows.guessed | gaps if settings.max_gap is None else rows.guessed
    return rows._replace(last=rows.last | gaps, guessed=guessed, how=how)


def _cut_as_asked(table: Table, roles: Roles, settings: ColumnSettings, rows: OrderedRows) -> OrderedRows:
    """Cut by --span and --split.

    A new label joins the old one, the span's start, the values of the split columns, and with those the first row.
    """
    columns = matching(table, "split", [name for name in settings.split if name != BY_FILE or name in table.columns])
    keys, how = [], list(rows.how)
    if settings.span:
        keys.append(_spans(table, roles, settings.span, rows))
        how.append(f"spans of {settings.span}")
    if columns:
        # A label that is logged now and then holds until the next.
        keys += [pd.Series(cells.as_text(table.columns[one])[rows.order]).replace("", None).ffill() for one in columns]
        how.append(f"changes of {quoted_titles(table, columns)}")
    if not keys:
        return rows

    last = rows.last.copy()
    for key in keys:
        last[:-1] |= np.diff(pd.factorize(key)[0]) != 0
    firsts = np.flatnonzero(np.append(True, last[:-1]))
    label_parts = [cells.as_text(key.iloc[firsts]) for key in keys]
    if rows.labels is not None:
        label_parts.insert(0, cells.as_text(rows.labels[rows.episode_ids[rows.order[firsts]]]))
    if columns:
        label_parts.append(cells.as_text(table.first_row + rows.order[firsts]))
    labels = np.array(["/".join(parts) for parts in zip(*label_parts, strict=True)], object)
    episode_ids = np.empty(len(table), int)
    episode_ids[rows.order] = group_numbers(last)
    return rows._replace(last=last, episode_ids=episode_ids, labels=labels, how=how)


def _spans(table: Table, roles: Roles, span: str, rows: OrderedRows) -> pd.Series:
    """Return when each row's span begins, in the sorted order."""
    step, times, unit = rows.clocks
    count, own_unit = SPAN.findall(span)[0]
    if own_unit and (times is None or unit not in SECONDS_IN):
        raise InputError(
            f"--span {span} needs a time whose unit is known. Name one with --time, or give a bare number."
        )
    length = float(count or 1) * (SECONDS_IN[own_unit] / SECONDS_IN[unit] if own_unit else 1)
    clock = step if times is None else times
    if clock is None:
        clock = table.first_row + np.arange(len(table))
    starts = np.floor(clock[rows.order] / length + 1e-9) * length
    if roles.time and dates.is_dated(table.columns[roles.time[0]]) and starts.min() > 365 * dates.DAY:
        return pd.Series(pd.to_datetime(starts, unit="s"))
    return pd.Series(starts.round(9) if length % 1 else starts.astype(int))


def _sorted_rows(table: Table, episode_ids: Array, clock: Array | None, clock_title: str, is_counter: bool) -> Array:
    """Sort the rows by episode and clock. A step that comes twice is refused."""
    episode_changes, order = np.diff(episode_ids), np.arange(len(episode_ids))
    if clock is None:
        if (goes_back := episode_changes < 0).any():
            raise InputError(
                f"{table.place(goes_back.argmax() + 1)} goes back to an earlier episode. Name a column that orders the "
                "rows with --step or --time, or all the columns that tell episodes apart with --episode."
            )
        return order
    ticks = np.diff(clock)
    if ((episode_changes > 0) | ((episode_changes == 0) & (ticks > 0))).all():
        return order

    is_newest_first = (ticks < 0).sum() > (ticks > 0).sum()
    order = np.lexsort((-order if is_newest_first else order, clock, episode_ids))
    within = np.diff(episode_ids[order]) == 0
    were_unsorted = bool((np.diff(order)[within] < 0).any())
    repeated = within & (np.diff(clock[order]) == 0)
    if not is_counter:  # a coarse clock may show one time in neighbouring rows
        repeated &= (np.abs(np.diff(order)) > 1) & were_unsorted
    if repeated.any():
        first = repeated.argmax()
        raise InputError(
            f"{table.place(max(order[first], order[first + 1]))} repeats a step of its episode, in {clock_title}. "
            "Remove it, name all the columns that tell episodes apart with --episode, or give "
            f"--{'step' if is_counter else 'time'} none."
        )
    if were_unsorted:
        table.warnings.append(f"The rows were not in the order of {clock_title}, and are sorted by it.")
    elif (np.diff(order) < 0).any():
        table.warnings.append("The rows of several episodes were mixed, and are sorted by episode.")
    return order


def is_shifted(table: Table, rows: OrderedRows, lacks_action: Array) -> bool:
    """Return whether each row holds the action that led to its observation, and warn if so."""
    first, lacks_action = rows.first, lacks_action[rows.order]
    # A file of that layout is read whole, so a later piece of a file never has it.
    shifted = bool(
        not table.first_row and lacks_action[first].all() and not lacks_action[~first].any() and not first.all()
    )
    if shifted:
        table.warnings.append(
            "Each episode's first row has no action, so each action is paired with the observation in the row before."
        )
    return shifted
