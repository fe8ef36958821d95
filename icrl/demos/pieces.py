"""Read a recording for a monitor, a piece at a time, and say where a piece goes on with an earlier one's episode."""

from collections.abc import Hashable, Iterator
from enum import Enum, auto
from functools import partial
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from icrl.core.types import Array
from icrl.demos import arrays, cells, clocks, dates, names
from icrl.demos.columns import NONE
from icrl.demos.contents import Content, content_of, tables_in
from icrl.demos.data import Demos, plain_labels
from icrl.demos.episodes import is_marked, step_times
from icrl.demos.folders import Recording, is_table
from icrl.demos.log_settings import BY_FILE, MonitoredLogSettings
from icrl.demos.resampling import on_one_clock
from icrl.demos.signals import Signals, needed_columns, signals_of
from icrl.demos.streams import clock_column, qualities_of, tags_of
from icrl.demos.table import Table

PIECE_CELLS = 2**22
DISORDERED = 0.25  # of the rows


class BoundaryRow(NamedTuple):
    """The first or the last row of an episode in a piece."""

    episode: int  # its place in the piece
    label: str | None
    time: float  # NaN where there is none, like the next
    step: float
    span: float  # of the episode in its piece, in time


class Continuation(Enum):
    GOES_ON = auto()
    BEGINS = auto()
    DOUBTFUL = auto()  # it is taken to begin, but may go on


class PieceBoundaries(NamedTuple):
    """What decides whether two pieces join."""

    heads: dict[Hashable, BoundaryRow]  # by the log's own label: the episodes that may go on with an earlier one
    tails: dict[Hashable, BoundaryRow]  # and those that may go on later
    keys: frozenset[Hashable]  # all such labels
    tick: float  # a long one, of the time or else of the step
    kind: tuple[Any, ...]  # the inputs, their units and the time's
    is_marked: bool


class Piece(NamedTuple):
    log: Demos  # with the inputs that the rule needs, under its names for them
    stamps: Array | None  # the rows' dates, as the log has them
    lacks_time: Array  # whether a row had no time
    resumed: Array  # whether it follows a pause that alone ended an episode
    is_labelled: bool
    boundaries: PieceBoundaries
    settings: MonitoredLogSettings  # how the file's later pieces are to be read
    warnings: list[str]
    file_goes_on: bool  # whether the file goes on


def pieces_of(source: Recording | Demos, expected: MonitoredLogSettings) -> Iterator[Piece]:
    if isinstance(source, Demos):
        yield _piece(arrays.as_table(source), expected)
        return
    if len(source) == 1 and is_table(source[0]):
        tables = pairwise(chain(tables_in(source[0], expected, PIECE_CELLS), [None]))
        table, following = next(tables)
        assert table is not None
        if following is not None and _has_ambiguous_dates(table, expected):
            ahead = tables_in(source[0], expected, PIECE_CELLS)
            orders = (one.date_order for one in ahead if not _has_ambiguous_dates(one, expected))
            expected = expected.model_copy(update={"date_order": next(filter(None, orders), None)})
        if following is None or not _must_be_whole(table, expected):
            yield (opening := _piece(_table({"": table}, expected), expected, following is not None))
            yield from (_piece(table, opening.settings, following is not None) for table, following in tables if table)
            return
    yield _piece(_table(content_of(source, expected), expected), expected)


def continuation(
    tail: BoundaryRow,
    head: BoundaryRow,
    tick: float,
    seam: PieceBoundaries,
    named: MonitoredLogSettings,
    is_one_log: bool,
) -> Continuation:
    """Within one log, it is as within a piece. Between files, only a clock that runs on shows that an episode does."""
    last, following = (tail.step, head.step) if np.isnan(head.time) else (tail.time, head.time)
    passed, longest = following - last, named.max_gap or clocks.LONG_PAUSE * np.fmin(tick, seam.tick)
    goes_back = passed < 0 or head.step <= tail.step
    if head.label != tail.label or (BY_FILE in named.split and not is_one_log):
        return Continuation.BEGINS
    if goes_back:
        # Rows that are out of order cannot be sorted across pieces. A time of day begins anew at midnight.
        is_doubtful = head.label is not None or clocks.is_set_back(last, following)
        is_doubtful = is_doubtful if is_one_log else 0 < -passed < tail.span / 2
        is_asked = named.max_gap and head.label is None
        return (
            Continuation.DOUBTFUL
            if (is_doubtful or 0 < passed + dates.DAY <= longest) and not is_asked
            else Continuation.BEGINS
        )
    if not is_one_log:
        return Continuation.GOES_ON if passed <= longest and head.time != 0 else Continuation.BEGINS
    if passed > longest and (named.max_gap or not seam.is_marked):
        return Continuation.BEGINS if named.max_gap else Continuation.DOUBTFUL
    return Continuation.GOES_ON


def _has_ambiguous_dates(table: Table, expected: MonitoredLogSettings) -> bool:
    """Dates that have one meaning leave their order in the table."""
    try:
        if clock := clock_column(table, expected.for_table(table)):
            clocks.times_in(table, clock, expected)
    except dates.AmbiguousDatesError:
        return True
    return False


def _must_be_whole(table: Table, expected: MonitoredLogSettings) -> bool:
    """Whether a file's first piece shows that a row may depend on rows far from it, or on the next one."""
    named = expected.for_table(table)
    if tags_of(table, named) or qualities_of(table, named, []) or _table({"": table}, expected) is not table:
        return True
    signals = signals_of(table.only(table.columns), named)
    for name in signals.roles.time:
        if dates.is_time_of_day(table.columns[name]) and not any(map(names.DATE.fullmatch, table.columns)):
            return True  # only the rows before show its day
    order, ends = signals.rows.order, signals.rows.last[:-1]
    has_closing_rows = signals.actions and ends.any() and np.isnan(signals.values[signals.actions[0]][:-1][ends]).all()
    return bool(
        signals.is_shifted or has_closing_rows or np.sum((np.diff(order) < 0) & ~ends) > DISORDERED * len(order)
    )


def _table(content: Content, expected: MonitoredLogSettings) -> Table:
    if isinstance(content, Demos):
        return arrays.as_table(content)
    named = expected.for_table(next(iter(content.values())))
    return on_one_clock(content, named, partial(needed_columns, expected=expected))


def _piece(table: Table, expected: MonitoredLogSettings, is_cut_short: bool = False) -> Piece:
    named = expected.for_table(table)
    signals = signals_of(table, named)
    rows, roles, values = signals.rows, signals.roles, signals.values
    last, clock = rows.last.copy(), rows.clocks.step if rows.clocks.times is None else rows.clocks.times
    if table.labels is not None and rows.labels is table.labels and clock is not None:
        # Stored demonstrations were cut at each lost row, and the pieces of an episode share its label.
        labels = table.labels[rows.owners[rows.order]]
        last[:-1] &= (labels[1:] != labels[:-1]) | (np.diff(clock[rows.order]) <= 0)
    ends = np.flatnonzero(last) + 1
    lengths = np.diff(ends, prepend=0)
    times, unit = step_times(rows, rows.order, lengths)
    stamps = next((table.columns[name][rows.order] for name in roles.time if dates.is_dated(table.columns[name])), None)
    timeless, resumed = signals.lacks_time, np.roll(rows.guessed, 1)
    seam = _seam(table, signals, named, ends)
    if table.closing:
        values = _with_closing_rows(table, signals, ends)
        if times is not None:  # a tick after the last action
            times = np.insert(times, ends, 2 * times[ends - 1] - times[ends - np.minimum(lengths, 2)])
        lengths, stamps = lengths + 1, None
        timeless, resumed = np.insert(timeless, ends, False), np.insert(resumed, ends, False)
    seen, done = (tuple(name for name in values if (name in signals.actions) == side) for side in (False, True))
    inputs = (np.array([values[name] for name in side]).reshape(len(side), lengths.sum()).T for side in (seen, done))
    own = None if rows.labels is None else plain_labels(rows.labels[rows.owners[rows.order[ends - 1]]].tolist())
    log = Demos(next(inputs), next(inputs), lengths, None, seen, done, own, times, {}, signals.units, unit)
    settled: dict[str, Any] = {role: tuple(getattr(roles, role)) or NONE for role in ("episode", "step", "time")}
    settled |= {"date_order": named.date_order or table.date_order}
    later = named.model_copy(update=settled)
    return Piece(log, stamps, timeless, resumed, rows.labels is not None, seam, later, table.warnings, is_cut_short)


def _with_closing_rows(table: Table, signals: Signals, ends: Array) -> dict[str, Array]:
    """With the observation after each episode's last action."""
    episodes, values = signals.rows.owners[signals.rows.order[ends - 1]], {}
    for name, one in signals.found.items():
        closing = table.closing.get(one.column)
        added = np.nan if closing is None else closing.reshape(len(closing), -1)[episodes, one.place]
        values[name] = np.insert(signals.values[name], ends, added)
    return values


def _seam(table: Table, signals: Signals, named: MonitoredLogSettings, ends: Array) -> PieceBoundaries:
    rows, roles, starts = signals.rows, signals.roles, np.append(0, ends[:-1])
    step, times, unit = rows.clocks
    clock = step if times is None else times
    tick = np.nan if clock is None else clocks.long_tick(np.diff(clock[rows.order[:10_000]])[~rows.last[:10_000][:-1]])
    seam = PieceBoundaries(
        {}, {}, frozenset(), tick, (sorted(signals.values), signals.units, unit), is_marked(table, roles, named)
    )
    if table.episodes is not None:
        return seam  # a file of episodes holds them whole
    own = [
        cells.as_text(table.columns[name][rows.order[starts]].reshape(len(starts), -1)[:, 0]) for name in roles.episode
    ]
    keys = list(zip(*own, strict=True)) or [()] * len(starts)
    labels = [None] * len(starts) if rows.labels is None else rows.labels[rows.owners[rows.order[starts]]].tolist()
    if set(named.split) - {BY_FILE}:  # each ends with its first row's number
        labels = [str(label).rpartition("/")[0] for label in labels]

    spans = np.zeros(len(starts)) if times is None else times[rows.order[ends - 1]] - times[rows.order[starts]]

    def edges(places: Array) -> list[tuple[Hashable, BoundaryRow]]:
        both = [np.full(len(places), np.nan) if one is None else one[rows.order[places]] for one in (times, step)]
        numbers = (one.tolist() for one in (*both, spans))
        return list(zip(keys, map(BoundaryRow, range(len(places)), labels, *numbers), strict=True))

    is_begun = np.zeros(len(starts), bool)
    for name in (name for name in roles.done if names.STARTS.fullmatch(table.bare(name))):
        is_begun |= cells.marked(cells.numbers(table, name)[rows.order[starts]], name)
    heads = {key: edge for key, edge in dict(reversed(edges(starts))).items() if not is_begun[edge.episode]}
    tails = {key: edge for key, edge in dict(edges(ends - 1)).items() if not rows.flagged[ends[edge.episode] - 1]}
    return seam._replace(heads=heads, tails=tails, keys=frozenset(keys))
