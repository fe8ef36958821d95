"""The stretches of a log in which a rule is broken, and those that it cannot judge."""

from collections.abc import Iterator

import numpy as np

from icrl.core.errors import InputError
from icrl.core.spaces import symbol
from icrl.core.types import Array, Metrics
from icrl.demos.data import Demos, counted
from icrl.demos.episodes import MOSTLY
from icrl.demos.expected import RESUMED, TIMELESS
from icrl.demos.units import STEPS
from icrl.guards.breaches import Judged, has_ended, judged, longest_tick, reason
from icrl.guards.target import Target
from icrl.language import tree
from icrl.language.judging import FORBIDDEN, UNKNOWN, judge_episodes
from icrl.language.specification import Specification


class Events(list[Metrics]):
    """The violations in a log, in its order. The log is safe only if there is none, and `unjudged` is empty too."""

    rule: str
    status: str | None
    episodes: int
    steps: int
    unjudged: list[Metrics]  # the stretches that the rule cannot vouch for
    outside: list[Metrics]  # the inputs that leave the rule's ranges there


class Checked:
    """A log whose inputs have the rule's names. `dt` is the time of its rows, if it has no clock."""

    def __init__(self, target: Target, log: Demos, dt: float | None = None) -> None:
        self.log, lengths, self.steps = log, log.episode_lengths, log.steps
        self.owners, self.clock = (
            np.repeat(np.arange(len(lengths)), lengths),
            log.steps if log.times is None else log.times,
        )
        self.times = log.extras.get("time", self.clock)  # dates are given as the log writes them
        given = dict(zip(map(symbol, sum(log.names, ())), [*log.observations.T, *log.actions.T], strict=True))
        self.rule = target.on(given, "the log")
        columns, durations = dict(target.completed(given)), _durations(self.rule, log, dt)
        # What happened during a pause is missing from each memory, as if a row of blanks stood for it.
        pauses = _pauses(log, longest_tick(self.rule)) if self.rule.memories else np.zeros(0, int)
        self._places = np.arange(len(self.steps)) + np.searchsorted(pauses, np.arange(len(self.steps)), side="right")
        if len(pauses):
            tick, durations = np.nanmedian(durations), np.insert(durations, pauses, durations[pauses])
            durations[self._places[pauses]] = tick
            durations[self._places[pauses] - 1] -= tick
            columns = {name: np.insert(values, pauses, np.nan) for name, values in columns.items()}
            lengths = lengths + np.bincount(self.owners[pauses], minlength=len(lengths))
        self._columns, self._judgement = columns, judge_episodes(self.rule, columns, counted(lengths), durations)
        every = (judged(*one, self._judgement) for one in zip(self.rule.terms, self._judgement.margins, strict=True))
        self.terms = [Judged(*one[:2], *(values[self._places] for values in one[2:])) for one in every]
        self._gaps = dict.fromkeys(pauses.tolist(), "rows are missing before this, so the rule's memory has a gap")
        if self.rule.memories:
            why = "the log pauses before this, and may go on or begin anew. Say which with --max-gap or --episode"
            self._gaps |= dict.fromkeys(np.flatnonzero(log.extras[RESUMED]).tolist(), why)
        if self.rule.is_clocked:
            self._gaps |= dict.fromkeys(np.flatnonzero(log.extras[TIMELESS]).tolist(), "the time has no value")
        self.unknown, gaps = self._unknown(), list(self._gaps)
        self.unknown[gaps] = self._judgement.verdict[self._places[gaps]] != FORBIDDEN

    def _unknown(self) -> Array:
        """Where every episode ends with an observation that no action follows, no term on an action applies to that."""
        verdicts, log = self._judgement.verdict[self._places], self.log
        last = np.cumsum(log.episode_lengths) - 1
        unknown = verdicts == UNKNOWN
        if log.actions.size and np.isnan(log.actions[last]).all() and self.steps[last].all() and self.terms:
            actions = set(map(symbol, log.names[1]))
            doubts = [beyond[self._places[last]] for beyond in self._judgement.outside.values()]
            for term, one in zip(self.rule.terms, self.terms, strict=True):
                if actions.isdisjoint(tree.inputs(term, self.rule.definitions)):
                    doubts.append(np.isnan(one.margins[last]))
            unknown[last] &= np.any(doubts, axis=0)
        return unknown

    def events(self) -> list[tuple[Judged, int, Metrics]]:
        """Each with its term and its worst row."""
        found = [(term, *event) for term in self.terms for event in self._of(term)]
        return sorted(found, key=lambda one: (self.owners[one[1]], one[2]["first_step"]))

    def _of(self, term: Judged) -> Iterator[tuple[int, Metrics]]:
        rows = np.flatnonzero(term.margins < 0)
        if not len(rows):
            return
        between, was_clear = np.diff(rows) - 1, np.logical_or.reduceat(term.is_clear, rows)[:-1]
        apart = has_ended(between, was_clear) | (np.diff(self.owners[rows]) > 0)
        for broken in np.split(rows, np.flatnonzero(apart) + 1):
            worst = int(broken[term.margins[broken].argmin()])
            about = term.at(worst) | {"worst_at": self.times.item(worst)}
            yield worst, self._stretch(broken, about) | {"steps_broken": len(broken)}

    def unjudged(self) -> list[Metrics]:
        rows = np.flatnonzero(self.unknown)
        apart = (np.diff(rows) > 1) | (np.diff(self.owners[rows]) > 0)
        stretches = np.split(rows, np.flatnonzero(apart) + 1) if len(rows) else []
        return [self._stretch(some, {"reason": self._reason(some[0])}) for some in stretches]

    def _reason(self, row: int) -> str:
        return self._gaps.get(row) or reason(self.rule, self._judgement, self._columns, self._places[row])

    def outside(self) -> Iterator[Metrics]:
        """Steps that the rule forbids are not counted: it has spoken there."""
        for name, is_beyond in self._judgement.outside.items():
            if (beyond := is_beyond[self._places] & self.unknown).any():
                values = self._columns[name][np.isfinite(self._columns[name])]
                yield {
                    "input": name,
                    "learned_on": list(self.rule.declared[name].range or ()),
                    "log": [float(values.min()), float(values.max())] if len(values) else None,
                    "steps": int(beyond.sum()),
                    "first_episode": self.log.labels.item(self.owners[beyond.argmax()]),
                }

    def _stretch(self, rows: Array, about: Metrics) -> Metrics:
        first, last = rows[0], rows[-1]
        return {
            "episode": self.log.labels.item(self.owners[first]),
            "start": self.times.item(first),
            "end": self.times.item(last),
            "duration": self._until(last) - self.clock.item(first),
            **about,
            "first_step": self.steps.item(first),
            "last_step": self.steps.item(last),
        }

    def _until(self, row: int) -> float:
        """A step lasts until the next, and an episode's last as long as the one before."""
        if row + 1 < len(self.steps) and self.steps[row + 1]:
            return self.clock.item(row + 1)
        return 2 * self.clock.item(row) - self.clock.item(row - 1) if self.steps[row] else self.clock.item(row) + 1


def _durations(rule: Specification, log: Demos, dt: float | None) -> Array:
    """A rule in seconds is not judged on a log whose seconds are unknown."""
    if dt is not None:
        if log.has_clock:
            raise InputError("the log has a clock of its own. Leave out --dt, or give --time none.")
        return rule.time_step(dt, "the log") * log.durations()
    rule.time_step(log.dt, "the log")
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
    return log.durations()


def _pauses(log: Demos, most_ticks: float) -> Array:
    """The rows before which more time has passed."""
    durations, inner = log.durations(), log.steps > 0
    ticks = durations[inner & (durations > 0)]
    longest = most_ticks * np.quantile(ticks, MOSTLY, method="lower") if len(ticks) else np.inf
    return np.flatnonzero(inner & (durations > longest))
