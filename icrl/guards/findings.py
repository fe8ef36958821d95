"""What a monitor finds in one recording, gathered over its pieces. An episode may go on from the recording before."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from icrl.core.errors import InputError
from icrl.core.types import Array, Metrics
from icrl.demos.log_settings import MonitoredLogSettings
from icrl.demos.pieces import BoundaryRow, Continuation, Piece, PieceBoundaries, continuation
from icrl.guards.events import Carried, CheckedRows
from icrl.guards.monitored import MonitoredRule
from icrl.guards.violations import DEBOUNCE_NEAR, JudgedTerm, has_ended

MOST_POINTS = 2_000  # of a chart
UNKNOWN = -1  # stands for the term's index, in a stretch of unknown steps
WORST = ("value", "bound", "excess", "worst_at")  # the keys of an event that describe its worst step


class MonitorJob(NamedTuple):
    """All that a worker needs to judge a recording."""

    monitored: MonitoredRule
    settings: MonitoredLogSettings
    dt: float | None
    charts: int  # how many of the worst episodes to keep an excerpt of


class EpisodeId(NamedTuple):
    """Identifies an episode among all the recordings of a log."""

    recording: int
    number: int  # in its recording
    label: Any


class Excerpt(NamedTuple):
    """The steps around an event's worst."""

    times: Array
    across: str  # the title of the time axis
    term: JudgedTerm


@dataclass(eq=False)
class Stretch:
    """Steps in a row that break one term, which make an event, or that are unknown."""

    episode: EpisodeId
    term: int  # its index, or UNKNOWN
    about: Metrics  # what the user is told
    begun: float  # on the log's clock
    margin: float = 0.0  # at its worst step
    was_clear: bool = False  # whether a step since its last has been clear of the bound
    excerpt: Excerpt | None = None

    @property
    def severity(self) -> float:
        """The worst excess, as a share of the bound."""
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


class OpenEpisode(NamedTuple):
    """The end of an episode that may go on."""

    edge: BoundaryRow
    boundaries: PieceBoundaries
    episode: EpisodeId
    carried: Carried
    latest: dict[int, Stretch]  # the latest stretch of each term
    spans_files: bool  # which shows that the files are one log


@dataclass
class InputRange:
    """The range of an input's values in a log, and how often and where first they leave the rule's range."""

    low: float = np.inf
    high: float = -np.inf
    steps: int = 0
    first: EpisodeId | None = None

    def add(self, other: "InputRange") -> None:
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        self.steps, self.first = self.steps + other.steps, self.first or other.first


@dataclass
class Findings:
    """What has been found in one recording so far."""

    recording: int
    open_episodes: dict[Hashable, OpenEpisode] = field(default_factory=dict)  # at first those of the recording before
    stretches: list[Stretch] = field(default_factory=list)
    ranges: dict[str, InputRange] = field(default_factory=dict)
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
        """Judge the pieces in turn. If one has a fault, what was found before it is kept."""
        try:
            for piece in pieces:
                self._add(job, piece)
        except InputError as error:
            self.error, self.open_episodes = error.with_traceback(None), {}
        return self

    def continuations(
        self, boundaries: PieceBoundaries, settings: MonitoredLogSettings, in_one_file: bool
    ) -> dict[Hashable, Continuation]:
        """For each open episode that a piece with these boundaries may go on with, whether it does."""
        found = {}
        for key, head in boundaries.heads.items():
            tail = self.open_episodes.get(key)
            if tail and (in_one_file or tail.boundaries.kind == boundaries.kind):
                is_one_log = in_one_file or tail.spans_files
                found[key] = continuation(tail.edge, head, tail.boundaries.tick, boundaries, settings, is_one_log)
        return found

    def _add(self, job: MonitorJob, piece: Piece) -> None:
        log, heads, is_first = piece.log, piece.boundaries.heads, self.opening is None
        continuations = self.continuations(piece.boundaries, piece.settings, not is_first)
        going_on = {
            heads[key].episode: self.open_episodes[key]
            for key, how in continuations.items()
            if how is Continuation.GOES_ON
        }
        doubtful = [heads[key].episode for key, how in continuations.items() if how is Continuation.DOUBTFUL]
        first_rows = np.cumsum(log.episode_lengths) - log.episode_lengths
        resumed = piece.resumed.copy()
        resumed[first_rows[doubtful]] = True
        carried = {index: tail.carried for index, tail in going_on.items()}
        checked = CheckedRows(job.monitored, piece, job.dt, carried, resumed)
        if is_first:
            self.opening, self.goes_on, self.open_episodes = piece.boundaries, bool(going_on), {}
            self.rule, self.units = str(checked.rule), dict(log.units)
        episodes = self._episodes(piece, going_on, is_first)
        latest = self._add_stretches(job, checked, episodes, going_on)
        for name, values, rows in checked.outside():
            first = episodes[checked.owners[rows[0]]] if len(rows) else None
            own = InputRange(float(values.min(initial=np.inf)), float(values.max(initial=-np.inf)), len(rows), first)
            self.ranges.setdefault(name, InputRange()).add(own)
        self.open_episodes = {key: tail for key, tail in self.open_episodes.items() if key not in piece.boundaries.keys}
        bare = piece.boundaries._replace(heads={}, tails={}, keys=frozenset())
        for key, edge in piece.boundaries.tails.items():
            index = edge.episode
            spans_files = episodes[index].recording < self.recording
            self.open_episodes[key] = OpenEpisode(
                edge, bare, episodes[index], checked.carried(index), latest.get(index, {}), spans_files
            )
        self.steps += len(checked.steps)
        self.warnings += [warning for warning in piece.warnings if warning not in self.warnings]
        if checked.rule.is_clocked and not log.has_clock and job.dt is None:
            self.warnings.append(
                "The log has no clock, so the rule's times count steps. --time names a clock, and --dt gives one."
            )

    def _episodes(self, piece: Piece, going_on: dict[int, OpenEpisode], is_first: bool) -> list[EpisodeId]:
        """Identify and count the piece's episodes. Without labels, they are numbered through the recording."""
        episodes = []
        for index, label in enumerate(piece.log.labels.tolist()):
            if index in going_on:
                episodes.append(going_on[index].episode)
                if is_first:  # it began in the recording before, and counts in this one too
                    self.episodes += 1
            else:
                episodes.append(EpisodeId(self.recording, self.episodes, label if piece.is_labelled else self.episodes))
                self.labels.add(episodes[-1].label)
                self.episodes += 1
        return episodes

    def _add_stretches(
        self, job: MonitorJob, checked: CheckedRows, episodes: list[EpisodeId], going_on: dict[int, OpenEpisode]
    ) -> dict[int, dict[int, Stretch]]:
        """Add the piece's stretches, or join them to earlier ones. Return each episode's latest one of each term."""
        latest = {index: tail.latest for index, tail in going_on.items()}
        found = _stretches(job, checked, episodes)
        firsts = {(checked.owners.item(row), stretch.term): row for row, stretch in reversed(found)}
        for index, tail in going_on.items():
            start = checked.starts.item(index)
            for term, stretch in tail.latest.items():
                if stretch.about["last_step"] == tail.carried.steps - 1:  # it lasts until this piece's first row
                    stretch.about["duration"] = checked.clock.item(start) - stretch.begun
                if term != UNKNOWN:
                    stretch.was_clear |= _is_clear(
                        checked.terms[term], start, firsts.get((index, term), checked.ends[index])
                    )
        for row, stretch in found:
            index = checked.owners.item(row)
            earlier = latest.setdefault(index, {}).get(stretch.term)
            if earlier and row == firsts[index, stretch.term] and _are_one(earlier, stretch):
                earlier.extend(stretch)
            else:
                latest[index][stretch.term] = stretch
                self.stretches.append(stretch)
        return latest


def _are_one(earlier: Stretch, later: Stretch) -> bool:
    steps_between = later.about["first_step"] - earlier.about["last_step"] - 1
    if later.term == UNKNOWN:
        return steps_between == 0
    return not has_ended(steps_between, earlier.was_clear)


def _is_clear(term: JudgedTerm, start: int, end: int) -> bool:
    """Whether the term is clear of its bound in any of these rows. Those past `DEBOUNCE_NEAR` make no difference."""
    return bool(term.only(slice(start, min(end, start + DEBOUNCE_NEAR + 1))).is_clear.any())


def _stretches(job: MonitorJob, checked: CheckedRows, episodes: list[EpisodeId]) -> list[tuple[int, Stretch]]:
    """The events and the unknown stretches of a piece, each with its first row."""
    found, worst_rows = [], {}
    for number, term in enumerate(checked.terms):
        for rows, worst, about in checked.broken(term):
            index, begun = checked.owners.item(worst), checked.clock.item(rows[0])
            stretch = Stretch(episodes[index], number, about, begun, term.margins.item(worst))
            may_go_on = rows[-1] + DEBOUNCE_NEAR >= checked.ends[index] - 1  # in the next piece
            stretch.was_clear = may_go_on and _is_clear(term, rows[-1], checked.ends[index])
            found.append((rows.item(0), stretch))
            worst_rows[stretch] = worst
    for stretch in worst_of(worst_rows, job.charts):
        stretch.excerpt = _excerpt(checked, checked.terms[stretch.term], worst_rows[stretch])
    for rows, about in checked.unjudged():
        first = rows.item(0)
        found.append((first, Stretch(episodes[checked.owners[first]], UNKNOWN, about, checked.clock.item(first))))
    return found


def worst_of(events: Iterable[Stretch], count: int) -> list[Stretch]:
    """The worst event of each of the worst episodes."""
    if not count:
        return []
    worst: dict[EpisodeId, Stretch] = {}
    for stretch in sorted(events, key=lambda stretch: -stretch.severity):
        worst.setdefault(stretch.episode, stretch)
    return list(worst.values())[:count]


def _excerpt(checked: CheckedRows, term: JudgedTerm, row: int) -> Excerpt:
    index = checked.owners[row]
    rows = np.arange(
        max(checked.starts[index], row - MOST_POINTS // 2), min(checked.ends[index], row + MOST_POINTS // 2)
    )
    if checked.is_dated:
        return Excerpt(
            checked.clock[rows] - checked.clock[rows[0]], f"seconds from {checked.time(rows[0])}", term.only(rows)
        )
    return Excerpt(checked.clock[rows], "step" if checked.log.times is None else "time", term.only(rows))
