"""Episodes laid end to end, for judging many formulas at once."""

from collections.abc import Collection, Sequence
from copy import copy

import numpy as np

from icrl.constraints.rules.terms import Term
from icrl.core.types import Array, Episode, dt_of
from icrl.language.evaluation import Evaluation, evaluate, on_arrays
from icrl.language.past import WholeEpisodes
from icrl.language.reading import parsed
from icrl.language.tree import Definitions


class Steps:
    def __init__(
        self, episodes: Sequence[Episode], names: Sequence[str], features: Definitions, dt: float | None = None
    ) -> None:
        """`dt` is the time of a step, for episodes without times of their own."""
        self.lengths = np.array([len(episode.rewards) for episode in episodes])
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.owners = np.repeat(np.arange(len(episodes)), self.lengths)
        self.times = np.arange(len(self.owners)) - self.starts[self.owners]
        rows = np.concatenate([np.column_stack([one.observations, one.actions]) for one in episodes], dtype=float)
        self.columns, self.features = dict(zip(names, np.ascontiguousarray(rows.T), strict=True)), features
        self.rewards = np.concatenate([episode.rewards for episode in episodes])
        own = [dt_of(episode) for episode in episodes]
        ticks = [
            np.full(length, dt or 1.0) if one is None else one for one, length in zip(own, self.lengths, strict=True)
        ]
        self.dt = np.concatenate(ticks)

    def evaluation(self) -> Evaluation:
        return on_arrays(self.columns, self.features, WholeEpisodes(self.times, self.dt))

    def values(self, expression: str) -> Array:
        return evaluate(parsed(expression), self.columns, self.features, WholeEpisodes(self.times, self.dt))

    def excess(self, term: Term) -> Array:
        return term.excess(self.values)

    def oriented(self, term: Term) -> Array:
        """Its formula, turned so that high is forbidden. NaN where a condition fails, or it is infinitely far off."""
        values = self.values(term.limit.expression) * (1 if term.limit.above else -1)
        values[values == -np.inf] = np.nan
        for condition in term.conditions:
            values[condition.excess(self.values) <= 0] = np.nan
        return values

    def shifted(self, name: str, amount: float) -> "Steps":
        moved = copy(self)
        moved.columns = self.columns | {name: self.columns[name] + amount}
        return moved

    def swapped(self, names: Collection[str]) -> "Steps":
        """With these inputs as they were in the episode before."""
        moved, before = copy(self), self.owners - 1
        places = self.starts[before] + self.times.clip(max=self.lengths[before] - 1)
        moved.columns = self.columns | {name: self.columns[name][places] for name in names}
        return moved

    def variety(self, expression: str) -> float:
        """The share of its variance that the time within the episode does not explain."""
        values = np.nan_to_num(self.values(expression), posinf=0, neginf=0)
        usual = np.bincount(self.times, values) / np.bincount(self.times)
        return float(np.var(values - usual[self.times]) / (values.var() or 1))

    def peaks(self, values: Array, coverage: float = 1.0) -> Array:
        """The highest in each episode, or the quantile `coverage`. NaN does not count."""
        if coverage == 1:
            return np.fmax.reduceat(values, self.starts)
        ranks = np.ceil(coverage * self.sums(~np.isnan(values))).astype(int).clip(min=1) - 1
        return values[np.lexsort((values, self.owners))][self.starts + ranks]

    def sums(self, values: Array) -> Array:
        return np.add.reduceat(values, self.starts, dtype=float)
