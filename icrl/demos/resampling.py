"""Bring signals onto one clock by a zero-order hold: each keeps its last value until that is stale."""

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
from icrl.demos.timeline import Timeline
from icrl.demos.units import SECONDS_IN
from icrl.settings.columns import ColumnSettings

AS_FAST = 0.9  # the action sets the clock if it has this share of the fastest signal's samples

Needs = Callable[[Table], Sequence[str]]  # picks the columns that are used from a table that has them all


def on_one_clock(tables: dict[str, Table], settings: ColumnSettings, needs: Needs) -> Table:
    """Merge the tables of a recording's topics into one. A table whose used signals share its rows passes as is."""
    first, *others = tables.values()
    streams, warnings = (
        _streams_of_topics(tables, settings) if others else (streams_of(first, settings), first.warnings)
    )
    if not streams:
        return first
    overview = _side_by_side(streams, [np.zeros(1, int)] * len(streams))
    overview.columns |= streams[0].table.only(streams[0].keys, slice(1)).columns
    needed, signals = set(needs(overview)), [one for one in streams if one.events is None]
    used = [one for one in signals if needed & set(one.signals)]
    has_all_columns = not others and overview.columns.keys() == first.columns.keys()
    if has_all_columns and all(len(one.times) == len(first) for one in used):
        return first
    kept = streams
    if used and (
        settings.observation or isinstance(settings, MonitoredLogSettings)
    ):  # a bag may have thousands of other signals
        needed |= {name for pattern in settings.names for name in columns_like(overview, pattern)}
        needed |= set(filter(names.has_role, overview.columns))
        kept = [one for one in streams if one.events is not None or needed & set(one.signals)]
    return _resampled(streams, kept, used or signals, settings, warnings)


def _resampled(
    streams: list[Stream], kept: list[Stream], used: list[Stream], settings: ColumnSettings, warnings: list[str]
) -> Table:
    """Make a row for each sample of the fastest stream that is used, and for each sample or mark that those miss."""
    timeline, most = Timeline(streams, settings.max_age), max(len(one.times) for one in used)
    acting = [one for one in used if len(one.times) >= AS_FAST * most and _has_action(one, settings)]
    fastest = max(acting or used, key=lambda one: len(one.times))
    moments = np.unique(timeline.moments_of[fastest])
    for stream in sorted(kept, key=lambda one: -len(one.times)):
        if stream.events is not None:
            moments = np.union1d(moments, timeline.moments_of[stream][stream.events])
        elif stream in used:
            moments = np.union1d(moments, timeline.missed(stream, moments))
    if isinstance(settings, MonitoredLogSettings):  # a monitor must not pass over a signal that has stopped
        moments = np.union1d(moments, timeline.while_stale(fastest))
    check_count(len(moments) * sum(one.table.width(name) for one in kept for name in one.signals))
    table = _side_by_side(kept, [timeline.latest(one, moments) for one in kept])
    for at, name in enumerate(kept[0].keys):
        of_all_samples = np.concatenate([one.table.columns[one.keys[at]] for one in streams])
        table.columns[name] = of_all_samples[timeline.sources[moments]]
    table.warnings = list(warnings)
    if len(used) > 1:
        title = fastest.table.title(fastest.signals[0])
        table.warnings.append(
            f"The signals have their own clocks, and are brought onto that of '{title}'. Each holds its last "
            "value until that is stale, and --max-age sets when."
        )
    return table


def _has_action(stream: Stream, settings: ColumnSettings) -> bool:
    is_asked = any(columns_like(stream.table, pattern) for pattern in settings.action)
    return is_asked or bool(stream.table.fixed_roles.get("action")) or any(map(names.ACTION.fullmatch, stream.signals))


def _streams_of_topics(tables: dict[str, Table], settings: ColumnSettings) -> tuple[list[Stream], list[str]]:
    """Return the streams of all topics, with distinct names and one unit of time, and any warnings."""
    found, warnings = list[tuple[str, Stream]](), [warning for table in tables.values() for warning in table.warnings]
    for topic, table in tables.items():
        if clock_column(table, settings) is None:
            warnings.append(f"Left out, as they have no time: {', '.join(map(table.title, list(table.columns)[:8]))}.")
        else:
            found += [(topic, one) for one in streams_of(table, settings) or [as_stream(table, settings, [])]]
    if not found:
        raise InputError("has no time by which to bring its signals together. Name its column with --time.")
    labels = set.intersection(*(set(one.episode) for _, one in found))
    found = [(topic, replace(one, episode=sorted(labels))) for topic, one in found]
    uses = Counter(name for _, one in found for name in one.signals)
    return _in_one_unit([_renamed(one, topic, uses) for topic, one in found]), warnings


def _renamed(stream: Stream, topic: str, uses: Counter[str]) -> Stream:
    """Put the topic's name before each name that several topics have. Their stamps and counters are left out."""
    old = stream.table
    new = replace(old.only(stream.keys), titles=dict(old.titles), notations={})
    new.units = {name: old.units[name] for name in stream.keys if name in old.units}
    for name in stream.signals:
        title = old.title(name)
        if uses[name] > 1 and names.ABOUT_THE_SAMPLE.fullmatch(name):
            continue
        if uses[name] > 1:
            title = topic if names.VALUE.fullmatch(name) else f"{topic}.{title}"
        new_name = new.add(title, old.columns[name])
        new.notations[new_name] = old.notations.get(name, set())
        if unit := old.unit(name):
            new.units[new_name] = unit
    return replace(stream, table=new)


def _in_one_unit(streams: list[Stream]) -> list[Stream]:
    """Convert all clocks to seconds, if they are written in different ways."""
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
    """Make one table of these rows of each stream's signals. Row -1 stands for a blank."""
    table = Table({}, titles={name: streams[0].table.title(name) for name in streams[0].keys})
    for stream, own_rows in zip(streams, rows, strict=True):
        for name in stream.signals:
            values = stream.table.columns[name][own_rows]
            if (own_rows < 0).any():
                values = values.astype(float) if values.dtype.kind in "biu" else values
                values[own_rows < 0] = {"O": "", "M": None}.get(values.dtype.kind, np.nan)
            table.add(stream.table.title(name), values)
        table.units |= stream.table.units
        table.notations |= stream.table.notations
        table.fixed_roles |= {
            role: table.fixed_roles.get(role, {}) | known for role, known in stream.table.fixed_roles.items()
        }
    return table
