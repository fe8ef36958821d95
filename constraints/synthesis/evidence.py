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
FEWEST_EPISODES = 3  # of either sort
# Of a good episode's steps, while formulas are ranked. With more, any brief start-up would seem a violation.
MOST_LEFT_OUT = 0.05
KEPT_BYTES = 2**26  # of the signals that have been worked out


class LabelledEpisodes(NamedTuple):
    good: Sequence[Episode]
    bad: Sequence[Episode] = ()  # each of which breaks the rule somewhere
    marks: Sequence[Array] = ()  # for each bad episode, the rows that do, if that is known

    def fewer(self, good: int, bad: int, rows: float = np.inf) -> "LabelledEpisodes":
        """At most so many episodes of each sort, taken evenly. Of long ones it takes fewer, to keep to the `rows`."""

        def some(episodes: Sequence[Episode], most: int) -> Array:
            room = rows * most / (good + bad) * len(episodes) / max(1, step_count(episodes))
            return _evenly(np.arange(len(episodes)), min(most, max(5, int(room))))

        goods, bads = some(self.good, good), some(self.bad, bad)
        marks = [self.marks[at] for at in bads] if self.marks else ()
        return LabelledEpisodes([self.good[at] for at in goods], [self.bad[at] for at in bads], marks)


def searched_part(episodes: Sequence[Episode]) -> tuple[list[Episode], Array]:
    """Whole episodes, taken evenly, and where each came from. Few or very long ones count as pieces."""
    total, longest = step_count(episodes), max(len(episode.rewards) for episode in episodes)
    few = len(episodes) < FEWEST_EPISODES or longest > SEARCHED_STEPS // 20
    pieces, owners = windows(episodes, max(25, min(total, SEARCHED_STEPS) // 40) if few else longest)
    stride = 1 + total // SEARCHED_STEPS
    return pieces[::stride], owners[::stride]


def _evenly(items: Array, most: int) -> Array:
    return items[np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


class _QuickPast(WholeEpisodes):
    """Its sums are faster, and round otherwise than a monitor's. Each pass doubles how far back they reach."""

    def sums(self, keep: Array, add: Array) -> Array:
        keep, sums, reach = np.where(self.first, 0.0, keep), np.zeros(self.first.shape) + add, 1
        while keep.any():
            sums[reach:] += keep[reach:] * sums[:-reach]
            keep[reach:] = keep[reach:] * keep[:-reach]
            reach *= 2
        return sums


class Sample:
    """Rows of the evidence. Values have them along their last axis: the good ones, and from `split` the bad."""

    def __init__(
        self, evidence: LabelledEpisodes, spaces: Spaces, knowledge: Knowledge, most_rows: int | None = None
    ) -> None:
        """Of each episode it has `most_rows`, taken evenly. Marked rows count apart, so that few are not lost."""
        self.steps = steps = Steps([*evidence.good, *evidence.bad], spaces.symbols, knowledge.features, spaces.dt)
        self.leeway, self.good = knowledge.leeway, len(evidence.good)
        marks = np.zeros(len(steps.times), bool)
        if evidence.marks:
            marks[steps.starts[self.good] :] = np.concatenate(evidence.marks)
        rows = np.split(np.arange(len(marks)), steps.starts[1:])
        if most_rows:
            rows = [np.union1d(_evenly(own, most_rows), _evenly(own[marks[own]], most_rows // 4)) for own in rows]
        self.rows, self.lengths = np.concatenate(rows), np.array(list(map(len, rows)))
        self.starts, self.split = np.cumsum(self.lengths) - self.lengths, int(self.lengths[: self.good].sum())
        self.marks = marks[self.rows[self.split :]]  # of the bad rows
        self.marked_share = float(self.shares(self.marks * 1.0).mean()) if evidence.marks else 0.0
        self.dtype = np.float64 if any(map(needs_double, steps.columns.values())) else np.float32
        self._known: dict[Node, Array] = {}
        self._displaced: tuple[str, Array] | None = None

    @property
    def bad(self) -> int:
        return len(self.starts) - self.good

    def displaced(self, rows: Array, name: str, other_rows: Array) -> "Sample":
        """For the values in these of its rows, had one input been as it is in other rows."""
        moved = copy(self)
        moved.rows, moved._displaced = self.rows[rows], (name, self.rows[other_rows])
        return moved

    def signal(self, node: Node) -> Array:
        """An input, a user's feature, or a formula that remembers."""
        if node not in self._known:
            if len(self._known) * self.steps.times.nbytes > KEPT_BYTES:
                self._known.clear()
            self._known[node] = self._in_every_row(node).astype(self.dtype)
        if self._displaced and self._displaced[0] in tree.names(node, {}):
            return self._known[node][self._displaced[1]]
        return self._known[node][self.rows]

    def _in_every_row(self, node: Node) -> Array:
        """Finite, so that a few rows without a value do not spoil a formula."""
        steps = self.steps
        values = evaluate(node, steps.columns, steps.features, _QuickPast(steps.times, steps.dt))
        if (finite := np.isfinite(values)).all():
            return values
        known = values[finite] if finite.any() else np.zeros(1)
        room = np.ptp(known) / 10
        return np.nan_to_num(values, nan=np.median(known), posinf=known.max() + room, neginf=known.min() - room)

    def values(self, formula: Node, given: Mapping[str, Array] | None = None) -> Array:
        """`given` has the values of further names: rows, or a column of numbers to try. Arrays broadcast."""
        given = given or {}
        columns = dict(given)

        def with_signals_named(node: Node) -> Node:
            if isinstance(node, Number) or (isinstance(node, Name) and node.name in given):
                return node
            if isinstance(node, Call) and not OPERATORS[node.operator].doubt:
                return Call(node.operator, tuple(map(with_signals_named, node.arguments)))
            name = f"<{len(columns)}>"
            columns[name] = self._tried_signal(node, given)
            return Name(name)

        node = with_signals_named(formula)
        return on_arrays(columns, {}).value(node)

    def _tried_signal(self, node: Node, given: Mapping[str, Array]) -> Array:
        """A memory needs every row, so each number in it is tried alone."""
        names = [name for name in tree.names(node, {}) if name in given]
        if not names:
            return self.signal(node)
        tries = np.column_stack([given[name].ravel() for name in names]).tolist()
        values = np.array([self.signal(filled(node, dict(zip(names, one, strict=True)))) for one in tries])
        # A count of what the good episodes hardly ever do is only a bound in disguise.
        counts = np.mean(self.peaks(values)[:, : self.good] > values.min(1, keepdims=True), axis=1) > 0.3
        return np.where(counts[:, None], values, np.nan)

    def peaks(self, values: Array) -> Array:
        """Of each episode. Under a coverage below 1, a good one's very highest steps do not count."""
        peaks = np.maximum.reduceat(values, self.starts, axis=-1)
        left_out = (min(1 - self.leeway.coverage, MOST_LEFT_OUT) * self.lengths[: self.good]).astype(int)
        for at in np.flatnonzero(left_out).tolist():
            own, rank = values[..., self.starts[at] :][..., : self.lengths[at]], -1 - left_out[at]
            peaks[..., at] = np.partition(own, rank)[..., rank]
        return peaks

    def shares(self, holds: Array) -> Array:
        """Of each bad episode's rows, from a value for each bad row."""
        return np.add.reduceat(holds, self.starts[self.good :] - self.split, axis=-1) / self.lengths[self.good :]


def filled(node: Node, values: Mapping[str, float | Node]) -> Node:
    """With these in the place of their names."""

    def replaced(one: Node) -> Node:
        value = values.get(one.name, one) if isinstance(one, Name) else one
        return value if isinstance(value, tuple) else Number(float(value))

    return tree.rewritten(node, replaced)
