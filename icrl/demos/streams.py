"""Split a log into streams, which are signals that were sampled together.

A long table, with one value in each row, is split by its tags, which name the signals. A wide one is split by where its
columns have blanks.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from icrl.core.errors import InputError
from icrl.core.lazy import pandas as pd
from icrl.core.spaces import MAX_WIDTH
from icrl.core.types import Array
from icrl.demos import cells, clocks, names
from icrl.demos.columns import NONE, Roles, columns_like, is_grouped, matching, quoted_titles
from icrl.demos.data import group_numbers
from icrl.demos.episodes import label_numbers
from icrl.demos.log_settings import ClockedLogSettings
from icrl.demos.quality import blank_untrusted
from icrl.demos.table import Table
from icrl.settings.columns import ColumnSettings


@dataclass(eq=False)
class Stream:
    """Signals that share a clock."""

    table: Table  # with the clock's and the episodes' columns
    clock: str
    episode: list[str]  # the columns that label episodes
    times: Array
    runs: Array  # for each row, how often the clock has restarted
    events: Array | None = None  # only for the stream of labels, flags and marks: the rows with a flag or a mark
    lags: Array | None = None  # for each row of a sparse table, how many later ones have its time

    @property
    def keys(self) -> list[str]:
        """The columns that say where a row belongs."""
        return [self.clock, *self.episode]

    @property
    def signals(self) -> list[str]:
        return [name for name in self.table.columns if name not in self.keys]

    def only(self, columns: list[str], rows: Array | slice = slice(None)) -> Stream:
        table = self.table.only(self.keys + columns, rows)
        lags = None if self.lags is None else self.lags[rows]
        return replace(self, table=table, times=self.times[rows], runs=self.runs[rows], lags=lags)


def _asked(table: Table, patterns: tuple[str, ...]) -> list[str]:
    return [name for pattern in patterns for name in columns_like(table, pattern)]


def clock_column(table: Table, settings: ColumnSettings) -> str | None:
    """Return the column that most likely holds the time, or else the step."""
    roles = Roles(time=_asked(table, settings.time), ignore=_asked(table, settings.ignore))
    candidates = list(clocks.time_columns(table, roles, settings))
    if not settings.time:
        candidates += [name for name in roles.unassigned(table) if table.title(name).split(" ")[0] == "t"]
    candidates += _asked(table, settings.step) if settings.step else roles.unassigned(table, names.STEP)
    return candidates[0] if candidates else None


def as_stream(table: Table, settings: ColumnSettings, tags: list[str]) -> Stream:
    if (clock := clock_column(table, settings)) is None:
        raise InputError("has no time by which to bring its signals together. Name its column with --time.")
    times = clocks.times_in(table, clock, settings)
    if times is None or not np.isfinite(times).all():
        place = table.place(0 if times is None else np.isfinite(times).argmin())
        raise InputError(f"{place}: '{table.title(clock)}' holds no time, so its sample has no place. Correct it.")
    episode = (
        _asked(table, settings.episode) if settings.episode else Roles(ignore=tags).unassigned(table, names.EPISODE)
    )
    if tags and not (settings.episode or episode):
        episode = Roles(ignore=tags).unassigned(table, names.GROUP)[:1]
        episode = [name for name in episode if is_grouped(table.columns[name])]
    runs = group_numbers(clocks.restarts(times))
    return Stream(table, clock, episode, times, np.zeros_like(runs) if episode else runs)


def streams_of(table: Table, settings: ColumnSettings) -> list[Stream]:
    """Split a table into streams. The list is empty if all its signals share its rows."""
    if not table.is_log or table.episodes is not None:
        return []
    tags = tags_of(table, settings)
    for name in qualities_of(table, settings, tags):
        blank_untrusted(table, _values(table, settings)[0], name)
    if tags:
        return list(_by_tag(as_stream(table, settings, tags), tags, settings))
    return _by_blanks(table, settings)


def _values(table: Table, settings: ColumnSettings) -> list[str]:
    return matching(table, "value", settings.value) if settings.value else Roles().unassigned(table, names.VALUE)


def qualities_of(table: Table, settings: ColumnSettings, tags: list[str]) -> list[str]:
    """Return the columns that say whether a row's value can be trusted. In a wide table, they are only signals."""
    if len(values := _values(table, settings)) != 1:
        return []
    taken = Roles(ignore=[*values, *_asked(table, (*settings.ignore, *settings.extra)), *_flags(table, settings)])
    others = set(taken.unassigned(table)) - {clock_column(table, settings)}
    return (
        taken.unassigned(table, names.QUALITY)
        if tags or all(cells.is_text(table.columns[one]) for one in others)
        else []
    )


def tags_of(table: Table, settings: ColumnSettings) -> list[str]:
    """Return the columns that say which signal a row's value belongs to."""
    if settings.tag:
        return matching(table, "tag", settings.tag)
    values = _values(table, settings)
    clock = clock_column(table, settings) if values else None
    if clock is None:
        return []
    taken = Roles(
        ignore=[clock, *values, *_asked(table, (*settings.ignore, *settings.episode, *settings.split, *settings.extra))]
    )
    labels = [name for name in table.columns if names.is_label(table.title(name))] + _asked(table, settings.episode)
    free = [name for name in taken.unassigned(table) if name not in labels]
    repeating = [name for name in free if is_grouped(table.columns[name])]
    keys = pd.DataFrame({name: table.columns[name] for name in (clock, *labels) if table.width(name) == 1})
    numbers = [name for name in free if not cells.is_text(table.columns[name]) and not names.QUALITY.fullmatch(name)]
    likely = [name for name in repeating if names.TAG.fullmatch(table.bare_name(name))]
    if found := [name for name in likely if _is_tag(table, name, keys, set(numbers) - set(likely))]:
        return found
    # Under any other name, a tag is text without which times would repeat, in a table that has no other signal.
    return [] if numbers else [name for name in repeating if _tells_apart(keys, table.columns[name])][:1]


def _is_tag(table: Table, name: str, keys: pd.DataFrame, signals: set[str]) -> bool:
    """Return whether a column with a name such as `signal` or `sensor` really names the rows' signals.

    One of numbers may be a signal itself. One with a single value, beside other signals, only says where they are from.
    """
    values = table.columns[name]
    is_name = cells.is_text(values) or bool(re.search("(id|name)$", name))
    return (is_name and (cells.distinct_count(values) > 1 or not signals)) or _tells_apart(keys, values)


def _tells_apart(keys: pd.DataFrame, values: Array) -> bool:
    """Return whether rows often share these keys, and no two share these values as well."""
    return keys.duplicated().mean() > 0.25 and not pd.concat([keys, pd.Series(values)], axis=1).duplicated().any()


def _by_tag(whole: Stream, tags: list[str], settings: ColumnSettings) -> Iterator[Stream]:
    """Yield a stream for each signal of a long table, and then one of its other columns."""
    table = whole.table
    if len(values := _values(table, settings)) != 1:
        raise InputError(
            f"has its signals' names in {quoted_titles(table, tags)}. Name the one column of their values with --value."
        )
    codes, titles = label_numbers(table, tags, "signal")
    assert codes is not None and titles is not None
    if len(titles) > MAX_WIDTH:
        raise InputError(
            f"{quoted_titles(table, tags)} names over the limit of {MAX_WIDTH:,} signals. "
            "Keep fewer, or give --tag none."
        )
    taken = Roles(ignore=[*whole.keys, *tags, *values])
    units, qualities = taken.unassigned(table, names.UNIT), qualities_of(table, settings, tags)
    rest = [name for name in taken.unassigned(table) if name not in units + qualities]
    _check_told_apart(whole, codes, rest)
    runs = np.zeros(len(table), int)
    for code, rows in pd.Series(codes).groupby(codes).indices.items():
        own = replace(table.only(whole.keys, rows), titles=dict(table.titles), notations={}, units=dict(table.units))
        notations = set(table.notations.get(values[0], ()))
        name = own.add(titles[code], cells.without_words(table.columns[values[0]][rows], notations))
        own.notations[name] = notations
        stated = sorted(
            {unit for column in units for unit in cells.factorised(table.columns[column][rows])[1]} - {"", "-"}
        )
        if len(stated) > 1:
            raise InputError(f"has '{titles[code]}' in both {stated[0]!r} and {stated[1]!r}. Convert it to one unit.")
        if stated:
            own.units[name] = stated[0]
        if not whole.episode:
            runs[rows] = group_numbers(clocks.restarts(whole.times[rows]))
        yield replace(whole, table=own, times=whole.times[rows], runs=runs[rows])
    yield _event_stream(replace(whole, runs=runs), rest, settings)


def _check_told_apart(whole: Stream, codes: Array, rest: list[str]) -> None:
    """Refuse a long table in which another column, such as a machine's name, repeats every signal."""
    table = whole.table
    keys = pd.DataFrame({name: table.columns[name] for name in whole.keys} | {"": codes})
    for name in rest:
        if is_grouped(table.columns[name]) and _tells_apart(keys, table.columns[name]):
            raise InputError(
                f"has each signal once for each '{table.title(name)}'. Add that column to --episode, or to --tag."
            )


def _event_stream(whole: Stream, columns: list[str], settings: ColumnSettings) -> Stream:
    """Make the stream of the columns that are not sampled signals, such as labels, flags and marks."""
    table, events = whole.table, np.zeros(len(whole.table), bool)
    for name in set(_flags(table, settings)) & set(columns):
        events |= cells.marked(table.columns[name], name)
    return replace(whole.only(columns), events=events)


def _flags(table: Table, settings: ColumnSettings) -> list[str]:
    """Return the columns of done flags and marks. A blank in them means no, and is not a missing sample."""
    mark = (settings.mark,) if isinstance(settings, ClockedLogSettings) and settings.mark else ()
    found = (
        [] if settings.done == NONE else Roles().unassigned(table, names.ENDS) + Roles().unassigned(table, names.STARTS)
    )
    return found + _asked(table, (*settings.done, *mark))


def _by_blanks(table: Table, settings: ColumnSettings) -> list[Stream]:
    """Split a wide table whose slow signals have blanks between most samples. Occasional dropouts do not count."""
    numbers = [name for name, values in table.columns.items() if values.dtype.kind in "biuf"]
    if not any(np.isnan(table.columns[name]).any() for name in numbers):
        return []
    try:
        whole = as_stream(table, settings, [])
    except InputError:
        return []  # without a sound clock, a blank is only a blank
    not_signals = {
        *whole.keys,
        *_flags(table, settings),
        *_asked(table, settings.extra),
        *Roles().unassigned(table, names.STEP),
    }
    filled = {name: cells.filled(table.columns[name]) for name in numbers if name not in not_signals}
    episode_ids = label_numbers(table, whole.episode)[0] if whole.episode else whole.runs
    assert episode_ids is not None
    order = np.argsort(episode_ids, kind="stable")
    slow = [
        name
        for name, rows in filled.items()
        if not rows.all() and (settings.max_age or _is_slow(rows[order], episode_ids[order]))
    ]
    if not slow or (len(filled) == 1 and not settings.max_age):  # no other signal accounts for a lone one's blanks
        return []
    # In a row that no slow signal accounts for, the blank of a fast one is a sample that was lost.
    unexplained = ~np.any([filled[name] for name in slow], axis=0)
    stamps = pd.DataFrame({"episode": episode_ids, "time": whole.times})
    if any(stamps[rows].duplicated().any() for rows in filled.values()):  # the clock is too coarse to order the rows
        whole.lags = stamps.groupby(["episode", "time"]).cumcount(ascending=False).to_numpy()
    groups: dict[bytes, list[str]] = {}
    for name, rows in filled.items():
        is_fast = name not in slow and rows.mean() > 0.5
        filled[name] = rows | unexplained if is_fast else rows
        groups.setdefault(filled[name].tobytes(), []).append(name)
    found = [whole.only(columns, filled[columns[0]]) for columns in groups.values() if filled[columns[0]].any()]
    rest = [name for name in whole.signals if name not in filled or not filled[name].any()]
    return [*found, _event_stream(whole, rest, settings)]


def _is_slow(is_filled: Array, episode_ids: Array) -> bool:
    rows = np.flatnonzero(is_filled)
    apart = (np.diff(rows) > 1)[np.diff(episode_ids[rows]) == 0]
    return bool(apart.sum() >= 2 and apart.mean() >= 0.5)
