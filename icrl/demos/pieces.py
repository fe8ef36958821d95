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
from icrl.demos.folders import RecordingPaths, is_table
from icrl.demos.log_settings import BY_FILE, MonitoredLogSettings
from icrl.demos.resampling import on_one_clock
from icrl.demos.signals import Signals, columns_for_rule, signals_of
from icrl.demos.streams import clock_column, qualities_of, tags_of
from icrl.demos.table import Table

PIECE_CELLS = 2**22  # about so many are in memory at a time
DISORDERED = 0.25  # a file with this share of its rows out of order is read whole


class BoundaryRow(NamedTuple):
    """The first or the last row of an episode in a piece."""

    episode: int  # the episode's index in the piece
    label: str | None
    time: float  # NaN where there is none
    step: float  # NaN where there is none
    span: float  # the time that the episode takes in this piece


class Continuation(Enum):
    """Return whether the first episode of a piece goes on with the last one of the piece before."""

    GOES_ON = auto()
    BEGINS = auto()
    DOUBTFUL = auto()  # it is taken to begin, but may go on


class PieceBoundaries(NamedTuple):
    """What decides whether two pieces join."""

    heads: dict[Hashable, BoundaryRow]  # by the log's own label: the episodes that may go on with an earlier one
    tails: dict[Hashable, BoundaryRow]  # and those that may go on later
    keys: frozenset[Hashable]  # all such labels
    tick: float  # a long tick of the time, or else of the step
    kind: tuple[Any, ...]  # the inputs, their units and the time's
    is_marked: bool  # whether the log or the user says where episodes end


class Piece(NamedTuple):
    """A stretch of a recording that fits in memory."""

    log: Demos  # with the inputs that the rule needs, under its names for them
    stamps: Array | None  # the rows' dates, as the log has them
    lacks_time: Array  # whether a row had no time
    resumed: Array  # whether a row follows a pause, which is all that ended the episode before
    is_labelled: bool
    boundaries: PieceBoundaries
    settings: MonitoredLogSettings  # how the file's later pieces are to be read
    warnings: list[str]
    file_goes_on: bool


def pieces_of(source: RecordingPaths | Demos, given: MonitoredLogSettings) -> Iterator[Piece]:
    """Yield a recording in pieces, or whole if its format or its layout needs that."""
    if isinstance(source, Demos):
        yield _piece(arrays.as_table(source), given)
        return
    if len(source) == 1 and is_table(source[0]):
        tables = pairwise(chain(tables_in(source[0], given, PIECE_CELLS), [None]))
        table, following = next(tables)
        assert table is not None
        if following is not None and _has_ambiguous_dates(table, given):
            ahead = tables_in(source[0], given, PIECE_CELLS)
            orders = (one.date_order for one in ahead if not _has_ambiguous_dates(one, given))
            given = given.model_copy(update={"date_order": next(filter(None, orders), None)})
        if following is None or not _must_be_whole(table, given):
            opening = _piece(_table({"": table}, given), given, following is not None)
            yield opening
            yield from (_piece(table, opening.settings, following is not None) for table, following in tables if table)
            return
    yield _piece(_table(content_of(source, given), given), given)


def continuation(
    tail: BoundaryRow,
    head: BoundaryRow,
    tick: float,
    boundaries: PieceBoundaries,
    settings: MonitoredLogSettings,
    is_one_log: bool,
) -> Continuation:
    """Decide whether the episode that ends with `tail` goes on at `head`, in the piece that has these `boundaries`.

    Within one log, episodes are cut as within a piece. Between files, one goes on only if its clock runs on.
    """
    if head.label != tail.label or (BY_FILE in settings.split and not is_one_log):
        return Continuation.BEGINS
    last, following = (tail.step, head.step) if np.isnan(head.time) else (tail.time, head.time)
    passed = following - last
    longest = settings.max_gap or clocks.LONG_PAUSE * np.fmin(tick, boundaries.tick)

    if passed < 0 or head.step <= tail.step:
        if settings.max_gap and head.label is None:
            return Continuation.BEGINS  # the user has said how episodes are cut
        # The rows may only be out of order, which cannot be mended across pieces.
        if is_one_log:
            may_be_unsorted = head.label is not None or clocks.is_set_back(last, following)
        else:
            may_be_unsorted = 0 < -passed < tail.span / 2
        passes_midnight = 0 < passed + dates.DAY <= longest
        return Continuation.DOUBTFUL if may_be_unsorted or passes_midnight else Continuation.BEGINS
    if not is_one_log:
        return Continuation.GOES_ON if passed <= longest and head.time != 0 else Continuation.BEGINS
    if passed > longest and settings.max_gap:
        return Continuation.BEGINS
    if passed > longest and not boundaries.is_marked:
        return Continuation.DOUBTFUL
    return Continuation.GOES_ON


def _has_ambiguous_dates(table: Table, given: MonitoredLogSettings) -> bool:
    """Return whether the table's dates can be read in two ways. If not, their order is noted in the table."""
    try:
        if clock := clock_column(table, given.for_table(table)):
            clocks.times_in(table, clock, given)
    except dates.AmbiguousDatesError:
        return True
    return False


def _must_be_whole(table: Table, given: MonitoredLogSettings) -> bool:
    """Return whether a file's first piece shows that a row may depend on rows far from it, or on the next one."""
    settings = given.for_table(table)
    if tags_of(table, settings) or qualities_of(table, settings, []) or _table({"": table}, given) is not table:
        return True
    signals = signals_of(table.only(table.columns), settings)
    for name in signals.roles.time:
        if dates.is_time_of_day(table.columns[name]) and not any(map(names.DATE.fullmatch, table.columns)):
            return True  # only the rows before show its day
    order, ends = signals.rows.order, signals.rows.last[:-1]
    if signals.actions and ends.any() and np.isnan(signals.values[signals.actions[0]][:-1][ends]).all():
        return True  # each episode ends with an observation that no action follows
    is_disordered = np.sum((np.diff(order) < 0) & ~ends) > DISORDERED * len(order)
    return bool(signals.is_shifted or is_disordered)


def _table(content: Content, given: MonitoredLogSettings) -> Table:
    if isinstance(content, Demos):
        return arrays.as_table(content)
    settings = given.for_table(next(iter(content.values())))
    return on_one_clock(content, settings, partial(columns_for_rule, settings=given))


def _piece(table: Table, given: MonitoredLogSettings, file_goes_on: bool = False) -> Piece:
    settings = given.for_table(table)
    signals = signals_of(table, settings)
    rows, roles, values = signals.rows, signals.roles, signals.values
    last, clock = rows.last.copy(), rows.clocks.step if rows.clocks.times is None else rows.clocks.times
    if table.labels is not None and rows.labels is table.labels and clock is not None:
        # Stored demonstrations were cut at each lost row, and the pieces of an episode share its label.
        labels = table.labels[rows.episode_ids[rows.order]]
        last[:-1] &= (labels[1:] != labels[:-1]) | (np.diff(clock[rows.order]) <= 0)
    ends = np.flatnonzero(last) + 1
    lengths = np.diff(ends, prepend=0)
    times, unit = step_times(rows, rows.order, lengths)
    stamps = next((table.columns[name][rows.order] for name in roles.time if dates.is_dated(table.columns[name])), None)
    lacks_time, resumed = signals.lacks_time, np.roll(rows.guessed, 1)
    boundaries = _boundaries(table, signals, settings, ends)
    if table.final_observations:
        values = _with_final_observations(table, signals, ends)
        if times is not None:  # a tick after the last action
            times = np.insert(times, ends, 2 * times[ends - 1] - times[ends - np.minimum(lengths, 2)])
        lengths, stamps = lengths + 1, None
        lacks_time, resumed = np.insert(lacks_time, ends, False), np.insert(resumed, ends, False)

    def matrix(columns: tuple[str, ...]) -> Array:
        return np.array([values[name] for name in columns]).reshape(len(columns), lengths.sum()).T

    observation_names = tuple(name for name in values if name not in signals.actions)
    action_names = tuple(name for name in values if name in signals.actions)
    is_labelled = rows.labels is not None
    episode_labels = (
        None if rows.labels is None else plain_labels(rows.labels[rows.episode_ids[rows.order[ends - 1]]].tolist())
    )
    log = Demos(
        matrix(observation_names),
        matrix(action_names),
        lengths,
        observation_names=observation_names,
        action_names=action_names,
        episode_labels=episode_labels,
        times=times,
        units=signals.units,
        time_unit=unit,
    )
    # Later pieces must not guess other columns than this one did.
    settled: dict[str, Any] = {role: tuple(getattr(roles, role)) or NONE for role in ("episode", "step", "time")}
    settled |= {"date_order": settings.date_order or table.date_order}
    later = settings.model_copy(update=settled)
    return Piece(log, stamps, lacks_time, resumed, is_labelled, boundaries, later, table.warnings, file_goes_on)


def _with_final_observations(table: Table, signals: Signals, ends: Array) -> dict[str, Array]:
    """Return the signals with a row added for the observation after each episode's last action."""
    episodes, values = signals.rows.episode_ids[signals.rows.order[ends - 1]], {}
    for name, one in signals.found.items():
        final = table.final_observations.get(one.column)
        added = np.nan if final is None else final.reshape(len(final), -1)[episodes, one.place]
        values[name] = np.insert(signals.values[name], ends, added)
    return values


def _boundaries(table: Table, signals: Signals, settings: MonitoredLogSettings, ends: Array) -> PieceBoundaries:
    """Describe the first and the last episode of each label. `ends` has the row after each episode's last."""
    rows, roles, starts = signals.rows, signals.roles, np.append(0, ends[:-1])
    step, times, unit = rows.clocks
    clock = step if times is None else times
    tick = np.nan if clock is None else clocks.long_tick(np.diff(clock[rows.order[:10_000]])[~rows.last[:10_000][:-1]])
    kind = sorted(signals.values), signals.units, unit
    boundaries = PieceBoundaries({}, {}, frozenset(), tick, kind, is_marked(table, roles, settings))
    if table.episodes is not None:
        return boundaries  # a file of episodes holds them whole

    count, first_rows, last_rows = len(starts), rows.order[starts], rows.order[ends - 1]
    key_columns = [cells.as_text(table.columns[name][first_rows].reshape(count, -1)[:, 0]) for name in roles.episode]
    keys = list(zip(*key_columns, strict=True)) or [()] * count
    labels = [None] * count if rows.labels is None else rows.labels[rows.episode_ids[first_rows]].tolist()
    if set(settings.split) - {BY_FILE}:  # each label then ends with its first row's number
        labels = [str(label).rpartition("/")[0] for label in labels]
    spans = np.zeros(count) if times is None else times[last_rows] - times[first_rows]

    def boundary_rows(table_rows: Array) -> list[tuple[Hashable, BoundaryRow]]:
        own_times = [np.nan] * count if times is None else times[table_rows].tolist()
        own_steps = [np.nan] * count if step is None else step[table_rows].tolist()
        found = map(BoundaryRow, range(count), labels, own_times, own_steps, spans.tolist())
        return list(zip(keys, found, strict=True))

    has_start_flag = np.zeros(count, bool)
    for name in roles.done:
        if names.STARTS.fullmatch(table.bare_name(name)):
            has_start_flag |= cells.marked(cells.numbers(table, name)[first_rows], name)
    # A dict keeps the last entry for each key.
    earliest, latest = dict(reversed(boundary_rows(first_rows))), dict(boundary_rows(last_rows))
    heads = {key: row for key, row in earliest.items() if not has_start_flag[row.episode]}
    tails = {key: row for key, row in latest.items() if not rows.flagged[ends[row.episode] - 1]}
    return boundaries._replace(heads=heads, tails=tails, keys=frozenset(keys))
