"""Bring signals onto one clock. Each keeps its last value until that is stale, and none is read ahead."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from icrl.core.errors import InputError
from icrl.core.types import Array
from icrl.demos import cells, clocks, names
from icrl.demos.columns import columns_like
from icrl.demos.data import check_count
from icrl.demos.episodes import owners_of
from icrl.demos.expected import Expected
from icrl.demos.streams import Stream, as_stream, clock_column, streams_of
from icrl.demos.table import Table
from icrl.demos.units import SECONDS_IN
from icrl.settings.schema import ColumnSettings

STALE = 3  # of a signal's own long ticks
AS_FAST = 0.9  # of the fastest signal's samples, with which the action sets the clock

Needs = Callable[[Table], Sequence[str]]  # the columns that are used, of a table that has them all


def on_one_clock(tables: dict[str, Table], named: ColumnSettings, needs: Needs) -> Table:
    """`tables` are by their topics. One in which all that is used shares its rows comes back as it is."""
    first, *others = tables.values()
    streams, said = _topics(tables, named) if others else (streams_of(first, named), first.warnings)
    if not streams:
        return first
    every = _side_by_side(streams, [np.zeros(1, int)] * len(streams))
    every.columns |= streams[0].table.only(streams[0].keys, slice(1)).columns
    needed, signals = set(needs(every)), [one for one in streams if one.events is None]
    used = [one for one in signals if needed & set(one.signals)]
    if (
        not others
        and every.columns.keys() == first.columns.keys()
        and all(len(one.times) == len(first) for one in used)
    ):
        return first
    kept = streams
    if used and (named.observation or isinstance(named, Expected)):  # a bag may have thousands of other signals
        needed |= {name for pattern in named.names for name in columns_like(every, pattern)}
        needed |= set(filter(names.has_role, every.columns))
        kept = [one for one in streams if one.events is not None or needed & set(one.signals)]
    found = _Moments(streams, named).table(kept, used or signals)
    found.warnings = said + found.warnings
    return found


def _is_among(stream: Stream, streams: Sequence[Stream]) -> bool:
    return any(stream is one for one in streams)


def _topics(tables: dict[str, Table], named: ColumnSettings) -> tuple[list[Stream], list[str]]:
    """A name that several topics have gets its topic's before it."""
    found, said = list[tuple[str, Stream]](), [warning for table in tables.values() for warning in table.warnings]
    for topic, table in tables.items():
        if clock_column(table, named) is None:
            said.append(f"Left out, as they have no time: {', '.join(map(table.title, list(table.columns)[:8]))}.")
        else:
            found += [(topic, one) for one in streams_of(table, named) or [as_stream(table, named, [])]]
    if not found:
        raise InputError("has no time by which to bring its signals together. Name its column with --time.")
    shared = set.intersection(*(set(one.episode) for _, one in found))
    found = [(topic, one._replace(episode=[name for name in one.episode if name in shared])) for topic, one in found]
    uses, streams = Counter(name for _, one in found for name in one.signals), []
    for topic, one in found:
        table = replace(one.table.only(one.keys), titles=dict(one.table.titles), units={}, marks={})
        for name in (name for name in one.signals if uses[name] == 1 or not names.ABOUT_THE_SAMPLE.fullmatch(name)):
            is_shared = uses[name] > 1 or names.VALUE.fullmatch(name)
            title = topic if names.VALUE.fullmatch(name) and len(one.signals) == 1 else f"{topic}.{table.title(name)}"
            new = table.add(title if is_shared and topic else table.title(name), one.table.columns[name])
            table.marks[new] = one.table.marks.get(name, set())
            table.units |= {new: one.table.units[name]} if name in one.table.units else {}
        table.units |= {name: unit for name, unit in one.table.units.items() if name in one.keys}
        streams.append(one._replace(table=table))
    return streams, said


def _side_by_side(streams: Sequence[Stream], rows: Sequence[Array]) -> Table:
    """These rows of each stream's signals. Row -1 is blank."""
    table = Table({}, titles={name: streams[0].table.title(name) for name in streams[0].keys})
    for stream, own in zip(streams, rows, strict=True):
        for name in stream.signals:
            values = stream.table.columns[name][own]
            if (own < 0).any():
                values = values.astype(float) if values.dtype.kind in "biu" else values
                values[own < 0] = {"O": "", "M": None}.get(values.dtype.kind, np.nan)
            table.add(stream.table.title(name), values)
        table.units |= stream.table.units
        table.marks |= stream.table.marks
        table.known |= {role: table.known.get(role, {}) | known for role, known in stream.table.known.items()}
    return table


class _Moments:
    """Every moment at which a stream has a sample, numbered by episode and time."""

    def __init__(self, streams: Sequence[Stream], named: ColumnSettings) -> None:
        self._streams, self._named = streams, named
        units = [clocks.time_unit(one.table, one.clock, one.times) for one in streams]
        if len(set(units)) > 1 and not set(units) <= set(SECONDS_IN):
            raise InputError("has clocks in several units, not all known. State each in its title, as in 'time (ms)'.")
        if len({one.runs.max() for one in streams}) > 1:
            raise InputError(
                "has signals whose clocks restart unequally often. Label the episodes, and give --episode."
            )
        self._is_converted = (
            len({(unit, one.table.columns[one.clock].dtype.kind) for unit, one in zip(units, streams, strict=True)}) > 1
        )
        self._unit = "s" if len(set(units)) > 1 else units[0]
        scales = [SECONDS_IN[unit] if len(set(units)) > 1 else 1 for unit in units]
        keys = pd.concat(
            [self._keys(one, scale) for one, scale in zip(streams, scales, strict=True)], ignore_index=True
        )
        keys["episode"] = pd.factorize(keys["episode"])[0]
        numbers = keys.groupby(["episode", "time", "repeat"]).ngroup().to_numpy()
        self._sources = np.unique(numbers, return_index=True)[1]  # a sample of each moment, among all streams'
        self._episodes, self._times = (keys[name].to_numpy()[self._sources] for name in ("episode", "time"))
        starts = np.cumsum([len(one.times) for one in streams])[:-1]
        self._own = dict(zip(map(id, streams), np.split(numbers, starts), strict=True))

    @staticmethod
    def _keys(stream: Stream, scale: float) -> pd.DataFrame:
        """A coarse clock gives several samples one time, and they stay apart."""
        owners, labels = owners_of(stream.table, stream.episode)
        keys = pd.DataFrame(
            {"episode": stream.runs if labels is None else labels[owners], "time": stream.times * scale}
        )
        return keys.assign(repeat=0 if stream.events is not None else keys.groupby(["episode", "time"]).cumcount())

    def _longest_age(self, stream: Stream) -> float:
        """A single sample shows no rate, and holds for its own moment alone."""
        own = np.sort(self._own[id(stream)])
        ticks = np.diff(self._times[own])[np.diff(self._episodes[own]) == 0]
        return self._named.max_age or np.nan_to_num(STALE * clocks.long_tick(ticks))

    def _latest(self, stream: Stream, moments: Array) -> Array:
        """The stream's row that holds at each moment, or -1."""
        own = self._own[id(stream)]
        order = np.argsort(own, kind="stable")
        if stream.events is not None:  # of one moment's rows, that with a mark
            order = np.lexsort((stream.events, own))
        places = np.searchsorted(own[order], moments, side="right") - 1
        rows, ages = order[places], self._times[moments] - self._times[own[order[places]]]
        is_text = all(cells.is_text(stream.table.columns[name]) for name in stream.signals)
        is_fresh = (ages <= self._longest_age(stream) * (1 + 1e-9)) | is_text  # a label holds until the next
        return np.where((places >= 0) & (self._episodes[own[rows]] == self._episodes[moments]) & is_fresh, rows, -1)

    def _ticks(self, used: Sequence[Stream]) -> tuple[Stream, Array]:
        """The moments of the fastest stream, and those of each sample that none of them would show."""
        most = max(len(one.times) for one in used)
        acting = [one for one in used if len(one.times) >= AS_FAST * most and self._has_action(one)]
        fastest = max(acting or used, key=lambda one: len(one.times))
        ticks = np.unique(self._own[id(fastest)])
        for stream in sorted(self._streams, key=lambda one: -len(one.times)):
            own = self._own[id(stream)]
            if stream.events is not None:
                ticks = np.union1d(ticks, own[stream.events])
            elif _is_among(stream, used):
                ticks = np.union1d(ticks, own[~np.isin(np.arange(len(own)), self._latest(stream, ticks))])
        if isinstance(self._named, Expected):
            ticks = np.union1d(ticks, self._silent(fastest))
        return fastest, ticks

    def _silent(self, stream: Stream) -> Array:
        """The moments at which the log goes on without it, which a monitor must not pass over."""
        every, own = np.arange(len(self._times)), np.sort(self._own[id(stream)])
        following = own[np.searchsorted(own, every).clip(max=len(own) - 1)]
        wait = np.where(self._episodes[following] == self._episodes, self._times[following] - self._times, np.inf)
        is_first = (following == own[0]) | (self._episodes[own[np.searchsorted(own, following) - 1]] != self._episodes)
        is_about_to_begin = is_first & (wait >= 0) & (wait <= self._longest_age(stream))
        return every[(self._latest(stream, every) < 0) & ~is_about_to_begin]

    def _has_action(self, stream: Stream) -> bool:
        asked = any(columns_like(stream.table, pattern) for pattern in self._named.action)
        return asked or bool(stream.table.known.get("action")) or any(map(names.ACTION.fullmatch, stream.signals))

    def table(self, kept: Sequence[Stream], used: Sequence[Stream]) -> Table:
        fastest, ticks = self._ticks(used)
        check_count(len(ticks) * sum(one.table.width(name) for one in kept for name in one.signals))
        table, first = _side_by_side(kept, [self._latest(one, ticks) for one in kept]), self._streams[0]
        keys = {
            name: np.concatenate([one.table.columns[one.keys[at]] for one in self._streams])[self._sources[ticks]]
            for at, name in enumerate(first.keys)
            if at or not self._is_converted
        }
        table.columns = {first.clock: self._times[ticks]} | keys | table.columns
        table.titles |= {name: first.table.title(name) for name in first.keys}
        table.units |= {first.clock: self._unit} if self._is_converted and self._unit in SECONDS_IN else {}
        if len(used) > 1:
            title = fastest.table.title(fastest.signals[0])
            table.warnings.append(
                f"The signals have their own clocks, and are brought onto that of '{title}'. Each holds its last "
                "value until that is stale, and --max-age sets when."
            )
        return table
