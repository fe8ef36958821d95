"""Episodes laid end to end, for judging many formulas at once."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from icrl.constraints.rules.terms import Term
from icrl.core.types import Array, Episode, dt_of
from icrl.language.evaluation import Evaluation, evaluate, on_arrays
from icrl.language.past import WholeEpisodes
from icrl.language.reading import parsed
from icrl.language.tree import Definitions


class Steps:
    """The steps of some episodes in one sequence. An array of values has one for each step."""

    def __init__(
        self, episodes: Sequence[Episode], names: Sequence[str], features: Definitions, dt: float | None = None
    ) -> None:
        """`dt` is the time of a step, for episodes without times of their own."""
        self.lengths = np.array([len(episode.rewards) for episode in episodes])
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.owners = np.repeat(np.arange(len(episodes)), self.lengths)  # the episode of each step
        self.times = np.arange(len(self.owners)) - self.starts[self.owners]  # its number within that episode
        rows = np.concatenate([np.column_stack([one.observations, one.actions]) for one in episodes], dtype=float)
        self.columns, self.features = dict(zip(names, np.ascontiguousarray(rows.T), strict=True)), features
        self.rewards = np.concatenate([episode.rewards for episode in episodes])
        self.dt = np.concatenate([_durations(episode, dt or 1.0) for episode in episodes])

    def evaluation(self) -> Evaluation:
        return on_arrays(self.columns, self.features, WholeEpisodes(self.times, self.dt))

    def values(self, expression: str) -> Array:
        return evaluate(parsed(expression), self.columns, self.features, WholeEpisodes(self.times, self.dt))

    def excess(self, term: Term) -> Array:
        return term.excess(self.values)

    def oriented(self, term: Term) -> Array:
        """A term's formula, turned so that high is forbidden. It is NaN where a condition fails, and for -inf."""
        values = self.values(term.limit.expression) * term.limit.sign
        values[values == -np.inf] = np.nan
        for condition in term.conditions:
            values[condition.excess(self.values) <= 0] = np.nan
        return values

    def shifted(self, name: str, amount: float) -> "Steps":
        """The same steps, with an amount added to one input."""
        moved = copy(self)
        moved.columns = self.columns | {name: self.columns[name] + amount}
        return moved

    def peaks(self, values: Array, coverage: float = 1.0) -> Array:
        """The highest value in each episode, or its quantile `coverage`. NaN does not count."""
        if coverage == 1:
            return np.fmax.reduceat(values, self.starts)
        ranks = np.ceil(coverage * self.sums(~np.isnan(values))).astype(int).clip(min=1) - 1
        return values[np.lexsort((values, self.owners))][self.starts + ranks]

    def sums(self, values: Array) -> Array:
        """The sum of the values in each episode."""
        return np.add.reduceat(values, self.starts, dtype=float)


def _durations(episode: Episode, usual: float) -> Array:
    recorded = dt_of(episode)
    return np.full(len(episode.rewards), usual) if recorded is None else recorded
