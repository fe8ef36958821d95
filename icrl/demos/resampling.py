"""Bring signals onto one clock. Each keeps its last value until that is stale, and none is read ahead."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from icrl.core.errors import InputError
from icrl.core.types import Array
from icrl.demos import clocks, dates, names
from icrl.demos.columns import columns_like
from icrl.demos.data import check_count
from icrl.demos.log_settings import MonitoredLogSettings
from icrl.demos.streams import Stream, as_stream, clock_column, streams_of
from icrl.demos.table import Table
from icrl.demos.timeline import Moments
from icrl.demos.units import SECONDS_IN
from icrl.settings.columns import ColumnSettings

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
    if used and (
        named.observation or isinstance(named, MonitoredLogSettings)
    ):  # a bag may have thousands of other signals
        needed |= {name for pattern in named.names for name in columns_like(every, pattern)}
        needed |= set(filter(names.has_role, every.columns))
        kept = [one for one in streams if one.events is not None or needed & set(one.signals)]
    return _held(streams, kept, used or signals, named, said)


def _held(
    streams: list[Stream], kept: list[Stream], used: list[Stream], named: ColumnSettings, said: list[str]
) -> Table:
    """A row for each sample of the fastest stream that is used, and for each sample or mark that those would miss."""
    moments, most = Moments(streams, named.max_age), max(len(one.times) for one in used)
    acting = [one for one in used if len(one.times) >= AS_FAST * most and _has_action(one, named)]
    fastest = max(acting or used, key=lambda one: len(one.times))
    ticks = np.unique(moments.of[fastest])
    for stream in sorted(kept, key=lambda one: -len(one.times)):
        if stream.events is not None:
            ticks = np.union1d(ticks, moments.of[stream][stream.events])
        elif stream in used:
            ticks = np.union1d(ticks, moments.missed(stream, ticks))
    if isinstance(named, MonitoredLogSettings):  # a monitor must not pass over a signal that has stopped
        ticks = np.union1d(ticks, moments.without(fastest))
    check_count(len(ticks) * sum(one.table.width(name) for one in kept for name in one.signals))
    table = _side_by_side(kept, [moments.latest(one, ticks) for one in kept])
    for at, name in enumerate(kept[0].keys):
        table.columns[name] = np.concatenate([one.table.columns[one.keys[at]] for one in streams])[
            moments.sources[ticks]
        ]
    table.warnings = list(said)
    if len(used) > 1:
        title = fastest.table.title(fastest.signals[0])
        table.warnings.append(
            f"The signals have their own clocks, and are brought onto that of '{title}'. Each holds its last "
            "value until that is stale, and --max-age sets when."
        )
    return table


def _has_action(stream: Stream, named: ColumnSettings) -> bool:
    is_asked = any(columns_like(stream.table, pattern) for pattern in named.action)
    return is_asked or bool(stream.table.known.get("action")) or any(map(names.ACTION.fullmatch, stream.signals))


def _topics(tables: dict[str, Table], named: ColumnSettings) -> tuple[list[Stream], list[str]]:
    """Their streams, and warnings."""
    found, said = list[tuple[str, Stream]](), [warning for table in tables.values() for warning in table.warnings]
    for topic, table in tables.items():
        if clock_column(table, named) is None:
            said.append(f"Left out, as they have no time: {', '.join(map(table.title, list(table.columns)[:8]))}.")
        else:
            found += [(topic, one) for one in streams_of(table, named) or [as_stream(table, named, [])]]
    if not found:
        raise InputError("has no time by which to bring its signals together. Name its column with --time.")
    labels = set.intersection(*(set(one.episode) for _, one in found))
    found = [(topic, replace(one, episode=sorted(labels))) for topic, one in found]
    uses = Counter(name for _, one in found for name in one.signals)
    return _in_one_unit([_renamed(one, topic, uses) for topic, one in found]), said


def _renamed(stream: Stream, topic: str, uses: Counter[str]) -> Stream:
    """A name that several topics have gets its topic's before it. Their own stamps and counters are left out."""
    old = stream.table
    new = replace(old.only(stream.keys), titles=dict(old.titles), marks={})
    new.units = {name: old.units[name] for name in stream.keys if name in old.units}
    for name in stream.signals:
        title = old.title(name)
        if uses[name] > 1 and names.ABOUT_THE_SAMPLE.fullmatch(name):
            continue
        if uses[name] > 1:
            title = topic if names.VALUE.fullmatch(name) else f"{topic}.{title}"
        own = new.add(title, old.columns[name])
        new.marks[own] = old.marks.get(name, set())
        if unit := old.unit(name):
            new.units[own] = unit
    return replace(stream, table=new)


def _in_one_unit(streams: list[Stream]) -> list[Stream]:
    """Where their clocks are written in different ways, all become seconds."""
    units = [clocks.time_unit(one.table, one.clock, one.times) for one in streams]
    if len(set(units)) == 1 and len({dates.is_dated(one.table.columns[one.clock]) for one in streams}) == 1:
        return streams
    if not set(units) <= set(SECONDS_IN):
        raise InputError("has clocks in several units, not all known. State each in its title, as in 'time (ms)'.")
    for stream, unit in zip(streams, units, strict=True):
        stream.times = stream.table.columns[stream.clock] = stream.times * SECONDS_IN[unit]
        stream.table.units[stream.clock] = "s"
    return streams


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
