"""Figures and paired tests over seeds. A figure is None where the seeds do not give one."""

from collections.abc import Iterable, Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import stats

from icrl.core.types import Array

SIGNIFICANCE = 0.05

Paired = Mapping[int, float]  # by the seed, or the task, that pairs it with another method's


class Spread(NamedTuple):
    """The figures of one measure over seeds."""

    mean: float | None = None
    margin: float | None = None  # half the 95% interval of the mean
    iqm: float | None = None  # the interquartile mean
    least: float | None = None
    most: float | None = None


def spread(values: Iterable[float | None]) -> Spread:
    known = np.sort([value for value in values if value is not None])
    if not len(known):
        return Spread()
    # Each seed covers an equal share of the ranks, and is weighted by the part of that share in the middle half.
    # So three seeds have an IQM too.
    weights = np.diff(np.linspace(0, 1, len(known) + 1).clip(0.25, 0.75))
    half_width = float(margin(known)) if len(known) > 1 else None
    return Spread(
        float(known.mean()), half_width, float(np.average(known, weights=weights)), float(known[0]), float(known[-1])
    )


def margin(values: Array) -> Array:
    """Half the 95% t interval of the mean over the first axis."""
    return stats.t.ppf(0.975, len(values) - 1) * values.std(axis=0, ddof=1) / np.sqrt(len(values))


class Pair(NamedTuple):
    """A paired test of two methods."""

    better: str
    worse: str
    pairs: int
    difference: float | None  # the first's mean less the second's
    margin: float | None
    p: float | None  # of a two-sided paired t-test


class Contest(NamedTuple):
    """The paired tests among several methods, on one measure."""

    leader: str | None  # in the mean
    pairs: list[Pair]  # whose p has Holm's correction

    @property
    def tied(self) -> list[str]:
        """The methods that the leader does not beat significantly."""
        beaten = {one.worse for one in self.pairs if one.better == self.leader and _is_significant(one)}
        names = dict.fromkeys(name for pair in self.pairs for name in (pair.better, pair.worse))
        return [name for name in names if name != self.leader and name not in beaten]

    @property
    def winner(self) -> str | None:
        return self.leader if self.pairs and not self.tied else None


def _is_significant(pair: Pair) -> bool:
    return pair.p is not None and pair.p < SIGNIFICANCE


def paired(scores: Mapping[str, Paired], first: str, second: str) -> Pair:
    shared = sorted(scores[first].keys() & scores[second].keys())
    differences = np.array([scores[first][key] - scores[second][key] for key in shared])
    figures, p = spread(differences), None
    # Differences that are all alike, as between two rates of 0 and 0.01, give a t-test no noise to judge by.
    if len(shared) > 1 and np.ptp(differences) <= 1e-9 * np.abs(differences).max():
        p = 2.0 ** (1 - len(shared)) if differences[0] else 1.0  # the sign test's
    elif len(shared) > 1:
        p = float(stats.ttest_1samp(differences, 0).pvalue)
    return Pair(first, second, len(shared), figures.mean, figures.margin, p)


def contest(scores: Mapping[str, Paired], lower_is_better: bool = False) -> Contest:
    """Test every pair. Holm's correction counts them all, since the leader was picked after the fact."""
    sign = 1 if lower_is_better else -1
    order = sorted(filter(scores.get, scores), key=lambda name: sign * np.mean(list(scores[name].values())))
    pairs = [paired(scores, *names) for names in combinations(order, 2)]
    # On the seeds that both have, the order can be the other way.
    for index, pair in enumerate(pairs):
        if sign * (pair.difference or 0) > 0:
            pairs[index] = paired(scores, pair.worse, pair.better)
    tested = sorted((pair.p, index) for index, pair in enumerate(pairs) if pair.p is not None)
    corrected = 0.0
    for rank, (p, index) in enumerate(tested):
        corrected = max(corrected, min(1.0, p * (len(tested) - rank)))
        pairs[index] = pairs[index]._replace(p=corrected)
    return Contest(order[0] if order else None, pairs)
