"""Judge a piece of a log: the stretches in which a rule is broken, and those that it cannot judge."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from icrl.core.errors import InputError
from icrl.core.lazy import pandas as pd
from icrl.core.spaces import symbol
from icrl.core.types import Array, Metrics
from icrl.demos import clocks
from icrl.demos.data import Demos, step_numbers
from icrl.demos.pieces import Piece
from icrl.demos.units import SECONDS_IN, STEPS
from icrl.guards.monitored import MonitoredRule
from icrl.guards.violations import JudgedTerm, has_ended, judged_term, longest_tick, unknown_reason
from icrl.language import tree
from icrl.language.judging import FORBIDDEN, UNKNOWN, judge_rows
from icrl.language.past import Pieces
from icrl.language.specification import Specification

FEW_TICKS = 10  # a tick is the time from row to row, and fewer than these do not show a piece's usual one
MISSING = "rows are missing before this, so the rule's memory has a gap"
RESUMED = "the log pauses or goes back before this, and may go on or begin anew. Say which with --max-gap or --episode"


class Events(list[Metrics]):
    """The violations in a log, in its order. The log is safe only if there is none, and `unjudged` is empty too."""

    rule: str
    status: str | None
    episodes: int
    steps: int
    unjudged: list[Metrics]  # the stretches that the rule cannot vouch for, and the files that could not be read
    outside: list[Metrics]  # the inputs that leave the rule's ranges there


class Carried(NamedTuple):
    """What an episode takes from one piece into the next."""

    steps: int  # so far
    clock: float  # of its last row
    tick: float  # a long time between that piece's rows, in seconds or else in steps
    cells: Mapping[Hashable, list[Array]]  # of the terms' memories, for all that piece's episodes
    place: int  # the index of this episode among those


class CheckedRows:
    """The rows of one piece of a log, with the rule's verdict on each."""

    def __init__(
        self, monitored: MonitoredRule, piece: Piece, dt: float | None, carried: Mapping[int, Carried], resumed: Array
    ) -> None:
        """`dt` is the time of a row, for a log without a clock. `carried` is by the index of each episode that goes on.

        `resumed` marks the rows of which it is in doubt whether they begin an episode.
        """
        self.log = log = piece.log
        self._stamps, self._carried = piece.stamps, carried
        lengths = log.episode_lengths
        self.ends = np.cumsum(lengths)  # of each episode, as a row
        self.starts = self.ends - lengths
        self.owners = np.repeat(np.arange(len(lengths)), lengths)  # the episode of each row
        self.steps = log.steps
        for episode, earlier in carried.items():
            self.steps[self.starts[episode] : self.ends[episode]] += earlier.steps
        self.clock = self.steps if log.times is None else log.times

        observation_names, action_names = log.names
        names = map(symbol, (*observation_names, *action_names))
        columns = dict(zip(names, [*log.observations.T, *log.actions.T], strict=True))
        self.rule = monitored.rule_on(columns, "the log")
        self._columns = dict(monitored.completed(columns))
        durations = self._durations(dt)
        pauses = self._pauses(durations) if self.rule.memories else np.zeros(0, int)
        self._judge(lengths, durations, pauses)

        self._gaps = dict.fromkeys(pauses.tolist(), MISSING)  # the rows that follow a gap in time, each with a reason
        if self.rule.memories:
            self._gaps |= dict.fromkeys(np.flatnonzero(resumed).tolist(), RESUMED)
        if self.rule.is_clocked:
            self._gaps |= dict.fromkeys(np.flatnonzero(piece.lacks_time).tolist(), "the time has no value")
        self.unknown = self._unknown(piece)
        gaps = list(self._gaps)
        self.unknown[gaps] = self._judgement.verdict[self._places[gaps]] != FORBIDDEN

    def _durations(self, dt: float | None) -> Array:
        """The time that each row stands for. A rule without a memory needs none."""
        log, self._tick = self.log, np.nan
        step = _time_step(self.rule, log, dt)
        if not self.rule.memories:
            return np.ones(1)
        durations = log.durations()
        if log.has_clock or log.time_unit == STEPS:
            for episode, earlier in self._carried.items():
                row = self.starts[episode]
                durations[row] = (self.clock[row] - earlier.clock) * SECONDS_IN.get(log.time_unit, 1.0)
        return step * durations

    def _pauses(self, durations: Array) -> Array:
        """The rows before which more time has passed than the rule's memory can spare."""
        inner = np.flatnonzero(self.steps > 0)
        ticks = durations[inner]
        earlier = [carried.tick for carried in self._carried.values() if np.isfinite(carried.tick)]
        self._tick = earlier[0] if earlier and len(ticks) < FEW_TICKS else clocks.long_tick(ticks)
        is_pause = ticks > longest_tick(self.rule) * self._tick
        if is_pause.any() and self.log.has_clock:
            is_pause &= ~clocks.is_jitter(ticks, self._tick) | (ticks > clocks.LONG_PAUSE * self._tick)
        return inner[is_pause]

    def _judge(self, lengths: Array, durations: Array, pauses: Array) -> None:
        """Judge the rows. A row of blanks is put in for each pause, since no memory knows what happened in it."""
        self._places = np.arange(len(self.steps))  # of the log's own rows, among those and the blanks
        if len(pauses):
            self._places += np.searchsorted(pauses, self._places, side="right")
            tick = min(float(np.nanmedian(durations)), self._tick)
            durations = np.insert(durations, pauses, durations[pauses] - tick)
            durations[self._places[pauses]] = tick
            self._columns = {name: np.insert(values, pauses, np.nan) for name, values in self._columns.items()}
            lengths = lengths + np.bincount(self.owners[pauses], minlength=len(lengths))
        self._past = Pieces(step_numbers(lengths), durations, list(self._carried), _cells(list(self._carried.values())))
        self._judgement = judgement = judge_rows(self.rule, self._columns, self._past)
        with_margins = zip(self.rule.terms, judgement.margins, strict=True)
        self.terms = [judged_term(term, margins, judgement) for term, margins in with_margins]
        if len(pauses):
            self.terms = [term.only(self._places) for term in self.terms]

    def carried(self, episode: int) -> Carried:
        row = self.ends[episode] - 1
        return Carried(self.steps.item(row) + 1, self.clock.item(row), self._tick, self._past.following, episode)

    def _unknown(self, piece: Piece) -> Array:
        """Which rows are unknown. If each episode ends with a row without an action, no term on one applies there."""
        unknown, log = self._judgement.verdict[self._places] == UNKNOWN, self.log
        last = self.ends[:-1] - 1 if piece.file_goes_on else self.ends - 1
        end_without_action = log.actions.size and np.isnan(log.actions[last]).all() and self.steps[last].all()
        if end_without_action and self.terms:
            actions = set(map(symbol, log.names[1]))
            doubts = [beyond[self._places[last]] for beyond in self._judgement.outside.values()]
            for term, judged in zip(self.rule.terms, self.terms, strict=True):
                if actions.isdisjoint(tree.inputs(term, self.rule.definitions)):
                    doubts.append(np.isnan(judged.margins[last]))
            unknown[last] &= np.any(doubts, axis=0)
        return unknown

    def broken(self, term: JudgedTerm) -> Iterator[tuple[Array, int, Metrics]]:
        """Each event of this term, with the rows that break it and the worst of them."""
        rows = np.flatnonzero(term.margins < 0)
        if not len(rows):
            return
        steps_between = np.diff(rows) - 1
        was_clear = np.logical_or.reduceat(term.is_clear, rows)[:-1]  # between each broken row and the next
        apart = has_ended(steps_between, was_clear) | (np.diff(self.owners[rows]) > 0)
        for broken in np.split(rows, np.flatnonzero(apart) + 1):
            worst = int(broken[term.margins[broken].argmin()])
            about = term.at(worst) | {"worst_at": self.time(worst)}
            yield broken, worst, self._stretch(broken, about) | {"steps_broken": len(broken)}

    def unjudged(self) -> Iterator[tuple[Array, Metrics]]:
        """Each stretch of unknown steps, with its rows."""
        rows = np.flatnonzero(self.unknown)
        if not len(rows):
            return
        apart = (np.diff(rows) > 1) | (np.diff(self.owners[rows]) > 0)
        for stretch in np.split(rows, np.flatnonzero(apart) + 1):
            reason = self._gaps.get(stretch[0]) or self._reason(self._places[stretch[0]])
            yield stretch, self._stretch(stretch, {"reason": reason})

    def _reason(self, place: int) -> str:
        margins = [one.item(place) for one in self._judgement.margins]
        return unknown_reason(self.rule, margins, {name: values.item(place) for name, values in self._columns.items()})

    def outside(self) -> Iterator[tuple[str, Array, Array]]:
        """Each input that has a range, its finite values, and the rows in which it is beyond that.

        Steps that the rule forbids are not counted, since they have a verdict.
        """
        for name, is_beyond in self._judgement.outside.items():
            values = self._columns[name]
            yield name, values[np.isfinite(values)], np.flatnonzero(is_beyond[self._places] & self.unknown)

    def time(self, row: int) -> Any:
        """The time of a row. A date is given as the log writes it."""
        if self._stamps is None:
            return self.clock.item(row)
        stamp = self._stamps[row]
        return stamp if isinstance(stamp, str) else str(pd.Timestamp(stamp))

    @property
    def is_dated(self) -> bool:
        return self._stamps is not None

    def _stretch(self, rows: Array, about: Metrics) -> Metrics:
        first, last = rows[0], rows[-1]
        return {
            "start": self.time(first),
            "end": self.time(last),
            "duration": self._until(last) - self.clock.item(first),
            **about,
            "first_step": self.steps.item(first),
            "last_step": self.steps.item(last),
        }

    def _until(self, row: int) -> float:
        """When a step ends, which is when the next begins. An episode's last step lasts as long as the one before."""
        episode, now = self.owners.item(row), self.clock.item(row)
        if row + 1 < self.ends[episode]:
            return self.clock.item(row + 1)
        if row > self.starts[episode]:
            return 2 * now - self.clock.item(row - 1)
        return 2 * now - self._carried[episode].clock if episode in self._carried else now + 1


def _cells(carried: list[Carried]) -> dict[Hashable, list[Array]]:
    """Each cell of each memory, with a value for each episode that goes on."""
    if not carried:
        return {}
    return {
        key: [np.array([episode.cells[key][cell][episode.place] for episode in carried]) for cell in range(len(cells))]
        for key, cells in carried[0].cells.items()
    }


def _time_step(rule: Specification, log: Demos, dt: float | None) -> float:
    """What the log's durations are multiplied by. A rule in seconds is not judged where those are unknown."""
    if dt is not None:
        if log.has_clock:
            raise InputError("the log has a clock of its own. Leave out --dt, or give --time none.")
        return rule.time_step(dt, "the log")
    if rule.step and rule.row_counts:
        rule.time_step(log.dt, "the log")  # which refuses a log at another rate
    if rule.is_clocked and log.times is not None and not (log.has_clock or log.time_unit == STEPS):
        raise InputError(
            f"the rule runs on the clock, and the unit of the log's time is {log.time_unit}. "
            "Give it in the column's title, as in 'time (ms)'."
        )
    if rule.is_clocked and rule.step is not None and not log.has_clock:
        raise InputError(
            "the rule runs in seconds, and the log has no clock. "
            f"Name its column with --time, or give the seconds from row to row, as in --dt {rule.step:g}."
        )
    return 1.0
