"""Part a log into the signals that were sampled together: by their tags, by a table's blanks, or by topic."""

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
from icrl.demos.columns import NONE, Roles, columns_like, is_grouped, listed, matching
from icrl.demos.data import group_numbers
from icrl.demos.episodes import owners_of
from icrl.demos.log_settings import ClockedLogSettings
from icrl.demos.quality import blank_untrusted
from icrl.demos.table import Table
from icrl.settings.columns import ColumnSettings


@dataclass(eq=False)
class Stream:
    table: Table  # with its keys
    clock: str
    episode: list[str]
    times: Array
    runs: Array  # for each row, how often the clock has restarted
    events: Array | None = None  # Of what is no signal and has every row: the rows with a flag or a mark.
    lags: Array | None = None  # for each row of a sparse table, how many later ones have its time

    @property
    def keys(self) -> list[str]:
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


def clock_column(table: Table, named: ColumnSettings) -> str | None:
    roles = Roles(time=_asked(table, named.time), ignore=_asked(table, named.ignore))
    others = [name for name in roles.free(table) if table.title(name).split(" ")[0] == "t"]
    steps = _asked(table, named.step) if named.step else roles.free(table, names.STEP)
    return next(iter([*clocks.time_columns(table, roles, named), *others * (not named.time), *steps]), None)


def as_stream(table: Table, named: ColumnSettings, tags: list[str]) -> Stream:
    if (clock := clock_column(table, named)) is None:
        raise InputError("has no time by which to bring its signals together. Name its column with --time.")
    times = clocks.times_in(table, clock, named)
    if times is None or not np.isfinite(times).all():
        place = table.place(0 if times is None else np.isfinite(times).argmin())
        raise InputError(f"{place}: '{table.title(clock)}' holds no time, so its sample has no place. Correct it.")
    episode = _asked(table, named.episode) if named.episode else Roles(ignore=tags).free(table, names.EPISODE)
    if tags and not (named.episode or episode):
        episode = Roles(ignore=tags).free(table, names.GROUP)[:1]
        episode = [name for name in episode if is_grouped(table.columns[name])]
    return Stream(table, clock, episode, times, group_numbers(clocks.restarts(times)) * (not episode))


def streams_of(table: Table, named: ColumnSettings) -> list[Stream]:
    """None where all its signals share its rows."""
    if not table.is_log or table.episodes is not None:
        return []
    tags = tags_of(table, named)
    for name in qualities_of(table, named, tags):
        blank_untrusted(table, _values(table, named)[0], name)
    if tags:
        return list(_by_tag(as_stream(table, named, tags), tags, named))
    return _by_blanks(table, named)


def _values(table: Table, named: ColumnSettings) -> list[str]:
    return matching(table, "value", named.value) if named.value else Roles().free(table, names.VALUE)


def qualities_of(table: Table, named: ColumnSettings, tags: list[str]) -> list[str]:
    """The columns that say whether a row's value can be trusted. Beside other signals, a quality is one of them."""
    if len(values := _values(table, named)) != 1:
        return []
    taken = Roles(ignore=[*values, *_asked(table, (*named.ignore, *named.extra)), *_flags(table, named)])
    others = set(taken.free(table)) - {clock_column(table, named)}
    return taken.free(table, names.QUALITY) if tags or all(cells.is_text(table.columns[one]) for one in others) else []


def tags_of(table: Table, named: ColumnSettings) -> list[str]:
    """The columns that say which signal a row's value is of."""
    if named.tag or not (values := _values(table, named)) or (clock := clock_column(table, named)) is None:
        return matching(table, "tag", named.tag)
    taken = Roles(ignore=[clock, *values, *_asked(table, (*named.ignore, *named.episode, *named.split, *named.extra))])
    labels = [name for name in table.columns if names.is_label(table.title(name))] + _asked(table, named.episode)
    free = [name for name in taken.free(table) if name not in labels]
    repeating = [name for name in free if is_grouped(table.columns[name])]
    keys = pd.DataFrame({name: table.columns[name] for name in (clock, *labels) if table.width(name) == 1})
    numbers = [name for name in free if not cells.is_text(table.columns[name]) and not names.QUALITY.fullmatch(name)]
    likely = [name for name in repeating if names.TAG.fullmatch(table.bare(name))]
    if found := [name for name in likely if _is_tag(table, name, keys, set(numbers) - set(likely))]:
        return found
    # Under any other name, a tag is text without which times would repeat, in a table that has no other signal.
    return [] if numbers else [name for name in repeating if _tells_apart(keys, table.columns[name])][:1]


def _is_tag(table: Table, name: str, keys: pd.DataFrame, signals: set[str]) -> bool:
    """A `signal` of numbers may be one itself, and one `sensor` beside other signals only says where they are from."""
    values = table.columns[name]
    is_name = cells.is_text(values) or bool(re.search("(id|name)$", name))
    return (is_name and (cells.distinct_count(values) > 1 or not signals)) or _tells_apart(keys, values)


def _tells_apart(keys: pd.DataFrame, values: Array) -> bool:
    """Whether rows often share these keys, and none shares these values too."""
    return keys.duplicated().mean() > 0.25 and not pd.concat([keys, pd.Series(values)], axis=1).duplicated().any()


def _by_tag(whole: Stream, tags: list[str], named: ColumnSettings) -> Iterator[Stream]:
    table = whole.table
    if len(values := _values(table, named)) != 1:
        raise InputError(
            f"has its signals' names in {listed(table, tags)}. Name the one column of their values with --value."
        )
    codes, titles = owners_of(table, tags, "signal")
    assert codes is not None and titles is not None
    if len(titles) > MAX_WIDTH:
        raise InputError(
            f"{listed(table, tags)} names over the limit of {MAX_WIDTH:,} signals. Keep fewer, or give --tag none."
        )
    taken = Roles(ignore=[*whole.keys, *tags, *values])
    units, qualities = taken.free(table, names.UNIT), qualities_of(table, named, tags)
    rest = [name for name in taken.free(table) if name not in units + qualities]
    _check_told_apart(whole, codes, rest)
    runs = np.zeros(len(table), int)
    for code, rows in pd.Series(codes).groupby(codes).indices.items():
        own = replace(table.only(whole.keys, rows), titles=dict(table.titles), marks={}, units=dict(table.units))
        marks = set(table.marks.get(values[0], ()))
        name = own.add(titles[code], cells.without_words(table.columns[values[0]][rows], marks))
        own.marks[name] = marks
        stated = sorted({unit for column in units for unit in cells.coded(table.columns[column][rows])[1]} - {"", "-"})
        if len(stated) > 1:
            raise InputError(f"has '{titles[code]}' in both {stated[0]!r} and {stated[1]!r}. Convert it to one unit.")
        own.units |= {name: stated[0]} if stated else {}
        runs[rows] = group_numbers(clocks.restarts(whole.times[rows])) * (not whole.episode)
        yield replace(whole, table=own, times=whole.times[rows], runs=runs[rows])
    yield _rest(replace(whole, runs=runs), rest, named)


def _check_told_apart(whole: Stream, codes: Array, rest: list[str]) -> None:
    table = whole.table
    keys = pd.DataFrame({name: table.columns[name] for name in whole.keys} | {"": codes})
    for name in rest:
        if is_grouped(table.columns[name]) and _tells_apart(keys, table.columns[name]):
            raise InputError(
                f"has each signal once for each '{table.title(name)}'. Add that column to --episode, or to --tag."
            )


def _rest(whole: Stream, columns: list[str], named: ColumnSettings) -> Stream:
    table, events = whole.table, np.zeros(len(whole.table), bool)
    for name in set(_flags(table, named)) & set(columns):
        events |= cells.marked(table.columns[name], name)
    return replace(whole.only(columns), events=events)


def _flags(table: Table, named: ColumnSettings) -> list[str]:
    """Their blanks are no missing samples, but mean no."""
    mark = (named.mark,) if isinstance(named, ClockedLogSettings) and named.mark else ()
    found = [] if named.done == NONE else Roles().free(table, names.ENDS) + Roles().free(table, names.STARTS)
    return found + _asked(table, (*named.done, *mark))


def _by_blanks(table: Table, named: ColumnSettings) -> list[Stream]:
    """A slow signal has blanks between most of its samples. One that only drops out now and then does not."""
    numbers = [name for name, values in table.columns.items() if values.dtype.kind in "biuf"]
    if not any(np.isnan(table.columns[name]).any() for name in numbers):
        return []
    try:
        whole = as_stream(table, named, [])
    except InputError:
        return []  # without a sound clock, a blank is only a blank
    aside = {*whole.keys, *_flags(table, named), *_asked(table, named.extra), *Roles().free(table, names.STEP)}
    filled = {name: cells.filled(table.columns[name]) for name in numbers if name not in aside}
    owners = owners_of(table, whole.episode)[0] if whole.episode else whole.runs
    assert owners is not None
    order = np.argsort(owners, kind="stable")
    slow = [
        name
        for name, rows in filled.items()
        if not rows.all() and (named.max_age or _is_slow(rows[order], owners[order]))
    ]
    if not slow or (len(filled) == 1 and not named.max_age):  # no other signal accounts for a lone one's blanks
        return []
    # In a row that no slow signal accounts for, the blank of a fast one is a sample that was lost.
    unexplained = ~np.any([filled[name] for name in slow], axis=0)
    stamps = pd.DataFrame({"episode": owners, "time": whole.times})
    if any(stamps[rows].duplicated().any() for rows in filled.values()):  # the clock is too coarse to order the rows
        whole.lags = stamps.groupby(["episode", "time"]).cumcount(ascending=False).to_numpy()
    groups: dict[bytes, list[str]] = {}
    for name, rows in filled.items():
        is_fast = name not in slow and rows.mean() > 0.5
        filled[name] = rows | unexplained if is_fast else rows
        groups.setdefault(filled[name].tobytes(), []).append(name)
    found = [whole.only(columns, filled[columns[0]]) for columns in groups.values() if filled[columns[0]].any()]
    rest = [name for name in whole.signals if name not in filled or not filled[name].any()]
    return [*found, _rest(whole, rest, named)]


def _is_slow(is_filled: Array, owners: Array) -> bool:
    rows = np.flatnonzero(is_filled)
    apart = (np.diff(rows) > 1)[np.diff(owners[rows]) == 0]
    return bool(apart.sum() >= 2 and apart.mean() >= 0.5)
