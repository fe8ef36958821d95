"""What a monitor finds in one recording, gathered over its pieces. An episode may go on from the recording before."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from icrl.core.errors import InputError
from icrl.core.types import Array, Metrics
from icrl.demos.log_settings import MonitoredLogSettings
from icrl.demos.pieces import BoundaryRow, Continuation, Piece, PieceBoundaries, continuation
from icrl.guards.breaches import HOVER, JudgedTerm, has_ended
from icrl.guards.events import Carried, CheckedRows
from icrl.guards.target import Target

MOST_POINTS = 2_000  # of a chart
UNKNOWN = -1  # in the place of a term's number
WORST = ("value", "bound", "excess", "worst_at")


class MonitorJob(NamedTuple):
    target: Target
    expected: MonitoredLogSettings
    dt: float | None
    charts: int  # how many of the worst episodes to keep an excerpt of


class EpisodeId(NamedTuple):
    recording: int
    number: int  # in its recording
    label: Any


class Excerpt(NamedTuple):
    """The steps around an event's worst."""

    times: Array
    across: str  # what those are
    term: JudgedTerm


@dataclass(eq=False)
class Stretch:
    episode: EpisodeId
    term: int
    about: Metrics
    begun: float  # on the log's clock
    margin: float = 0.0  # the worst
    was_clear: bool = False  # of the bound, since its last step
    excerpt: Excerpt | None = None

    @property
    def severity(self) -> float:
        return -self.margin / (abs(self.about["bound"] or 0) or 1)

    def extend(self, later: "Stretch") -> None:
        about, duration = later.about, later.begun + later.about["duration"] - self.begun
        self.about |= {"end": about["end"], "last_step": about["last_step"], "duration": duration}
        self.was_clear = later.was_clear
        if self.term != UNKNOWN:
            self.about["steps_broken"] += about["steps_broken"]
        if later.margin < self.margin:
            self.margin, self.excerpt = later.margin, later.excerpt
            self.about |= {key: about[key] for key in WORST}


class Tail(NamedTuple):
    """The end of an episode that may go on."""

    edge: BoundaryRow
    seam: PieceBoundaries
    episode: EpisodeId
    carried: Carried
    latest: dict[int, Stretch]  # of each term
    spans_files: bool  # which shows that the files are one log


@dataclass
class Range:
    """Of an input's values, and where they leave the rule's range."""

    low: float = np.inf
    high: float = -np.inf
    steps: int = 0
    first: EpisodeId | None = None

    def add(self, other: "Range") -> None:
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        self.steps, self.first = self.steps + other.steps, self.first or other.first


@dataclass
class Findings:
    recording: int
    tails: dict[Hashable, Tail] = field(default_factory=dict)  # at first those of the recording before
    stretches: list[Stretch] = field(default_factory=list)
    ranges: dict[str, Range] = field(default_factory=dict)
    labels: set[Any] = field(default_factory=set)  # of the episodes that begin here
    episodes: int = 0
    steps: int = 0
    opening: PieceBoundaries | None = None  # of its first piece
    goes_on: bool = False  # with an episode of the recording before
    rule: str = ""  # with its groups written out
    units: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    error: InputError | None = None  # that ended the reading

    def read(self, job: MonitorJob, pieces: Iterable[Piece]) -> "Findings":
        """What was found before a fault is kept."""
        try:
            for piece in pieces:
                self._add(job, piece)
        except InputError as error:
            self.error, self.tails = error.with_traceback(None), {}
        return self

    def joints(
        self, seam: PieceBoundaries, named: MonitoredLogSettings, in_one_file: bool
    ) -> dict[Hashable, Continuation]:
        return {
            key: continuation(tail.edge, head, tail.seam.tick, seam, named, in_one_file or tail.spans_files)
            for key, head in seam.heads.items()
            if (tail := self.tails.get(key)) and (in_one_file or tail.seam.kind == seam.kind)
        }

    def _add(self, job: MonitorJob, piece: Piece) -> None:
        log, heads, is_first = piece.log, piece.boundaries.heads, self.opening is None
        joints = self.joints(piece.boundaries, piece.settings, not is_first)
        going_on = {heads[key].episode: self.tails[key] for key, how in joints.items() if how is Continuation.GOES_ON}
        resumed, starts = piece.resumed.copy(), np.cumsum(log.episode_lengths) - log.episode_lengths
        resumed[starts[[heads[key].episode for key, how in joints.items() if how is Continuation.DOUBTFUL]]] = True
        checked = CheckedRows(job.target, piece, job.dt, {at: tail.carried for at, tail in going_on.items()}, resumed)
        if is_first:
            self.opening, self.goes_on, self.tails = piece.boundaries, bool(going_on), {}
            self.rule, self.units = str(checked.rule), dict(log.units)
        episodes = self._episodes(piece, going_on, is_first)
        latest = self._add_stretches(job, checked, episodes, going_on)
        for name, values, rows in checked.outside():
            first = episodes[checked.owners[rows[0]]] if len(rows) else None
            own = Range(float(values.min(initial=np.inf)), float(values.max(initial=-np.inf)), len(rows), first)
            self.ranges.setdefault(name, Range()).add(own)
        self.tails = {key: tail for key, tail in self.tails.items() if key not in piece.boundaries.keys}
        bare = piece.boundaries._replace(heads={}, tails={}, keys=frozenset())
        for key, edge in piece.boundaries.tails.items():
            at = edge.episode
            spans_files = episodes[at].recording < self.recording
            self.tails[key] = Tail(edge, bare, episodes[at], checked.carried(at), latest.get(at, {}), spans_files)
        self.steps += len(checked.steps)
        self.warnings += [said for said in piece.warnings if said not in self.warnings]
        if checked.rule.is_clocked and not log.has_clock and job.dt is None:
            self.warnings.append(
                "The log has no clock, so the rule's times count steps. --time names a clock, and --dt gives one."
            )

    def _episodes(self, piece: Piece, going_on: dict[int, Tail], is_first: bool) -> list[EpisodeId]:
        """Without labels they are numbered through the recording."""
        episodes = []
        for at, label in enumerate(piece.log.labels.tolist()):
            if at in going_on:
                episodes.append(going_on[at].episode)
                self.episodes += is_first
            else:
                episodes.append(EpisodeId(self.recording, self.episodes, label if piece.is_labelled else self.episodes))
                self.labels.add(episodes[-1].label)
                self.episodes += 1
        return episodes

    def _add_stretches(
        self, job: MonitorJob, checked: CheckedRows, episodes: list[EpisodeId], going_on: dict[int, Tail]
    ) -> dict[int, dict[int, Stretch]]:
        """Gives each episode's latest of each term."""
        latest = {at: tail.latest for at, tail in going_on.items()}
        found = _stretches(job, checked, episodes)
        firsts = {(checked.owners.item(row), one.term): row for row, one in reversed(found)}
        for at, tail in going_on.items():
            start = checked.starts.item(at)
            for term, one in tail.latest.items():
                if one.about["last_step"] == tail.carried.steps - 1:  # it lasts until this piece's first row
                    one.about["duration"] = checked.clock.item(start) - one.begun
                if term != UNKNOWN:
                    one.was_clear |= _is_clear(checked.terms[term], start, firsts.get((at, term), checked.ends[at]))
        for row, one in found:
            at = checked.owners.item(row)
            earlier = latest.setdefault(at, {}).get(one.term)
            if earlier and row == firsts[at, one.term] and _are_one(earlier, one):
                earlier.extend(one)
            else:
                latest[at][one.term] = one
                self.stretches.append(one)
        return latest


def _are_one(earlier: Stretch, later: Stretch) -> bool:
    between = later.about["first_step"] - earlier.about["last_step"] - 1
    return not (between if later.term == UNKNOWN else has_ended(between, earlier.was_clear))


def _is_clear(term: JudgedTerm, start: int, end: int) -> bool:
    """Whether it is clear of its bound in any of these rows. Past the longest flicker, that makes no difference."""
    return bool(term.only(slice(start, min(end, start + HOVER + 1))).is_clear.any())


def _stretches(job: MonitorJob, checked: CheckedRows, episodes: list[EpisodeId]) -> list[tuple[int, Stretch]]:
    """Each with its first row."""
    found, worst_rows = [], {}
    for number, term in enumerate(checked.terms):
        for rows, worst, about in checked.broken(term):
            at, begun = checked.owners.item(worst), checked.clock.item(rows[0])
            one = Stretch(episodes[at], number, about, begun, term.margins.item(worst))
            one.was_clear = rows[-1] + HOVER >= checked.ends[at] - 1 and _is_clear(term, rows[-1], checked.ends[at])
            found.append((rows.item(0), one))
            worst_rows[one] = worst
    for one in worst_of(worst_rows, job.charts):
        one.excerpt = _excerpt(checked, checked.terms[one.term], worst_rows[one])
    for rows, about in checked.unjudged():
        first = rows.item(0)
        found.append((first, Stretch(episodes[checked.owners[first]], UNKNOWN, about, checked.clock.item(first))))
    return found


def worst_of(events: Iterable[Stretch], count: int) -> list[Stretch]:
    """The worst event of each of the worst episodes."""
    worst: dict[EpisodeId, Stretch] = {}
    for one in sorted(events, key=lambda one: -one.severity) if count else ():
        worst.setdefault(one.episode, one)
    return list(worst.values())[:count]


def _excerpt(checked: CheckedRows, term: JudgedTerm, row: int) -> Excerpt:
    at = checked.owners[row]
    rows = np.arange(max(checked.starts[at], row - MOST_POINTS // 2), min(checked.ends[at], row + MOST_POINTS // 2))
    if checked.is_dated:
        return Excerpt(
            checked.clock[rows] - checked.clock[rows[0]], f"seconds from {checked.time(rows[0])}", term.only(rows)
        )
    return Excerpt(checked.clock[rows], "step" if checked.log.times is None else "time", term.only(rows))
