"""What a rule is inferred from, and samples of its rows on which many formulas are worked out at once."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import NamedTuple

import numpy as np

from icrl.constraints.rules.knowledge import Knowledge
from icrl.constraints.rules.steps import Steps
from icrl.core.arrays import needs_double
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Episode, step_count, windows
from icrl.language import tree
from icrl.language.evaluation import evaluate, on_arrays
from icrl.language.operators import OPERATORS
from icrl.language.past import WholeEpisodes
from icrl.language.tree import Call, Name, Node, Number

SEARCHED_STEPS = 60_000  # of the good episodes, and as many of the bad. The bounds are then set on all.
FEWEST_EPISODES = 3  # good ones, and as many bad ones
# The share of a good episode's steps that a coverage may leave out while formulas are ranked. With more, any brief
# start-up would seem a violation.
MOST_LEFT_OUT = 0.05
CACHE_BYTES = 2**26  # for the signals that have been worked out


class LabelledEpisodes(NamedTuple):
    """Episodes that keep the rule, and episodes that break it."""

    good: Sequence[Episode]
    bad: Sequence[Episode] = ()  # each of which breaks the rule somewhere
    marks: Sequence[Array] = ()  # for each bad episode, the rows that do, if that is known

    def fewer(self, most_good: int, most_bad: int, most_rows: float = np.inf) -> "LabelledEpisodes":
        """At most so many episodes of each sort, taken evenly. Of long ones it takes fewer, to keep to the rows."""

        def taken(episodes: Sequence[Episode], most: int) -> Array:
            fitting = most_rows * most / (most_good + most_bad) * len(episodes) / max(1, step_count(episodes))
            return _evenly(np.arange(len(episodes)), min(most, max(5, int(fitting))))

        good, bad = taken(self.good, most_good), taken(self.bad, most_bad)
        marks = [self.marks[at] for at in bad] if self.marks else ()
        return LabelledEpisodes([self.good[at] for at in good], [self.bad[at] for at in bad], marks)


def searched_part(episodes: Sequence[Episode]) -> tuple[list[Episode], Array]:
    """The episodes that a search looks at, and the number of each among all. Few or very long ones are cut up."""
    total, longest = step_count(episodes), max(len(episode.rewards) for episode in episodes)
    needs_cutting = len(episodes) < FEWEST_EPISODES or longest > SEARCHED_STEPS // 20
    piece_length = max(25, min(total, SEARCHED_STEPS) // 40) if needs_cutting else longest
    pieces, owners = windows(episodes, piece_length)
    stride = 1 + total // SEARCHED_STEPS
    return pieces[::stride], owners[::stride]


def _evenly(items: Array, most: int) -> Array:
    return items[np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


class _QuickPast(WholeEpisodes):
    """Works out running sums by a parallel prefix scan. That is faster than a monitor's loop, and rounds otherwise."""

    def sums(self, keep: Array, add: Array) -> Array:
        keep, sums, reach = np.where(self.first, 0.0, keep), np.zeros(self.first.shape) + add, 1
        while keep.any():
            sums[reach:] += keep[reach:] * sums[:-reach]
            keep[reach:] = keep[reach:] * keep[:-reach]
            reach *= 2
        return sums


class Sample:
    """Rows of labelled episodes, on which formulas are worked out.

    An array of values has the rows along its last axis: the good ones, and from `split` on the bad ones. Likewise an
    array of peaks has the `good` episodes first.
    """

    def __init__(
        self, evidence: LabelledEpisodes, spaces: Spaces, knowledge: Knowledge, most_rows: int | None = None
    ) -> None:
        """It takes `most_rows` of each episode, evenly. Marked rows are taken apart, so that a few are not lost."""
        self.steps = steps = Steps([*evidence.good, *evidence.bad], spaces.symbols, knowledge.features, spaces.dt)
        self.tolerance, self.good = knowledge.tolerance, len(evidence.good)
        marks = np.zeros(len(steps.times), bool)
        if evidence.marks:
            marks[steps.starts[self.good] :] = np.concatenate(evidence.marks)
        by_episode = np.split(np.arange(len(marks)), steps.starts[1:])
        if most_rows:
            by_episode = [
                np.union1d(_evenly(rows, most_rows), _evenly(rows[marks[rows]], most_rows // 4)) for rows in by_episode
            ]
        self.rows = np.concatenate(by_episode)  # among all the steps
        self.lengths = np.array(list(map(len, by_episode)))
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.last_rows = self.starts + self.lengths - 1
        self.split = int(self.lengths[: self.good].sum())
        self.marks = marks[self.rows[self.split :]]  # of the bad rows
        self.marked_share = float(self.shares(self.marks * 1.0).mean()) if evidence.marks else 0.0
        self.dtype = np.float64 if any(map(needs_double, steps.columns.values())) else np.float32
        self._signals: dict[Node, Array] = {}
        self._shuffled_input: str | None = None
        self._shuffled_rows = self.rows

    def shuffled(self, rows: Array, name: str, other_rows: Array) -> "Sample":
        """A sample of these `rows`, in which one input has the values that it has in `other_rows`."""
        moved = copy(self)
        moved.rows = self.rows[rows]
        moved._shuffled_input, moved._shuffled_rows = name, self.rows[other_rows]
        return moved

    def signal(self, node: Node) -> Array:
        """The values of a variable, or of a formula with a memory. They are worked out on every row, and cached."""
        if node not in self._signals:
            if len(self._signals) * self.steps.times.nbytes > CACHE_BYTES:
                self._signals.clear()
            self._signals[node] = self._in_every_row(node).astype(self.dtype)
        if self._shuffled_input and self._shuffled_input in tree.names(node, {}):
            return self._signals[node][self._shuffled_rows]
        return self._signals[node][self.rows]

    def _in_every_row(self, node: Node) -> Array:
        """The values are made finite, so that a few rows without one do not spoil a formula."""
        steps = self.steps
        values = evaluate(node, steps.columns, steps.features, _QuickPast(steps.times, steps.dt))
        is_finite = np.isfinite(values)
        if is_finite.all():
            return values
        known = values[is_finite] if is_finite.any() else np.zeros(1)
        room = np.ptp(known) / 10
        return np.nan_to_num(values, nan=np.median(known), posinf=known.max() + room, neginf=known.min() - room)

    def values(self, formula: Node, given: Mapping[str, Array] | None = None) -> Array:
        """Work out a formula. `given` has the values of further names: rows, or a column of numbers to try."""
        given = given or {}
        columns = dict(given)

        def with_signals_named(node: Node) -> Node:
            if isinstance(node, Number) or (isinstance(node, Name) and node.name in given):
                return node
            if isinstance(node, Call) and not OPERATORS[node.operator].doubt:
                return Call(node.operator, tuple(map(with_signals_named, node.arguments)))
            name = f"<{len(columns)}>"
            columns[name] = self._signal_for_each_try(node, given)
            return Name(name)

        node = with_signals_named(formula)
        return on_arrays(columns, {}).value(node)

    def _signal_for_each_try(self, node: Node, given: Mapping[str, Array]) -> Array:
        """A memory needs every row, so it is worked out for one set of numbers at a time."""
        names = [name for name in tree.names(node, {}) if name in given]
        if not names:
            return self.signal(node)
        tries = np.column_stack([given[name].ravel() for name in names]).tolist()
        values = np.array([self.signal(substituted(node, dict(zip(names, one, strict=True)))) for one in tries])
        # A count of what the good episodes hardly ever do says no more than a plain bound.
        is_used = np.mean(self.peaks(values)[:, : self.good] > values.min(1, keepdims=True), axis=1) > 0.3
        return np.where(is_used[:, None], values, np.nan)

    def peaks(self, values: Array) -> Array:
        """The highest value in each episode. Under a coverage below 1, a good one's very highest steps do not count."""
        peaks = np.maximum.reduceat(values, self.starts, axis=-1)
        left_out = (min(1 - self.tolerance.coverage, MOST_LEFT_OUT) * self.lengths[: self.good]).astype(int)
        for at in np.flatnonzero(left_out).tolist():
            episode, rank = values[..., self.starts[at] : self.last_rows[at] + 1], -1 - left_out[at]
            peaks[..., at] = np.partition(episode, rank)[..., rank]
        return peaks

    def shares(self, holds: Array) -> Array:
        """The share of each bad episode's rows in which something holds, from a value for each bad row."""
        return np.add.reduceat(holds, self.starts[self.good :] - self.split, axis=-1) / self.lengths[self.good :]


def substituted(node: Node, values: Mapping[str, float | Node]) -> Node:
    """The formula with these numbers or formulas in the place of their names."""

    def replaced(one: Node) -> Node:
        value = values.get(one.name, one) if isinstance(one, Name) else one
        return value if isinstance(value, tuple) else Number(float(value))

    return tree.rewritten(node, replaced)
