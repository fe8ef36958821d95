"""How far a rule's bounds can be trusted: their intervals, their coverage of unseen episodes, and each group's own."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from icrl.constraints.rules.coverage import precision_of, quantile_of
from icrl.constraints.rules.rounding import rounded
from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Term
from icrl.core.errors import InputError
from icrl.core.types import Array, Metrics

RESAMPLES = 200  # of the bootstrap
ENDS = (0.025, 0.975)  # of an interval
FOLDS, MOST_FOLDS = 5, 50  # that are held out in turn: of episodes, and of the user's groups
MOST_GROUPS = 200
EXTREME_REACH = 3  # tail scales, which 95% of further extremes stay within
TAIL_STEPS = 20_000  # that a resample's quantile is taken from


class Labels(NamedTuple):
    """A division of the steps into groups."""

    about: str  # what the groups are, for the verdict
    names: list[object]  # of the groups, if the user named them
    numbers: Array  # of each step's group

    @classmethod
    def of(cls, values: Array, column: str) -> "Labels":
        numbers, names = pd.factorize(values.ravel(), sort=True, use_na_sentinel=False)
        if len(names) > MOST_GROUPS or values.ndim > 1:
            raise InputError(f"'{column}' has over the limit of {MOST_GROUPS} values. Name a column of labels.")
        return cls(column, list(map(_plain, names.tolist())), numbers)

    def only(self, rows: Array) -> "Labels":
        return self._replace(numbers=self.numbers[rows])


def _plain(label: object) -> object:
    """A label as the user wrote it. A column of numbers is read as floats."""
    if pd.isna(label):
        return ""
    return int(label) if isinstance(label, float) and label % 1 == 0 else label


def independent_groups(steps: Steps, groups: Labels | None) -> Labels:
    """What counts as independent: the user's groups, or episodes, or else stretches of a few long ones."""
    if groups is not None:
        return groups._replace(about=f"whole groups of '{groups.about}'")
    if len(steps.starts) >= FOLDS:
        return Labels("episodes", [], steps.owners)
    return Labels("stretches of the log", [], np.arange(len(steps.times)) * 2 * FOLDS // len(steps.times))


def intervals(terms: Sequence[Term], steps: Steps, groups: Labels, coverage: float, seed: int) -> list[Metrics]:
    """The 95% interval of the edge behind each bound. It is widened to hold the bound itself."""
    rng = np.random.default_rng(seed)
    found = []
    for term in terms:
        values = steps.oriented(term)
        ends = _interval(values, groups.numbers, coverage, rng)
        if ends is not None:
            ends = [rounded(term.limit.sign * end, precision_of(values)) for end in ends]
            ends = [min(*ends, term.limit.value), max(*ends, term.limit.value)]
        found.append({"term": str(term), "bound": term.limit.value, "interval": ends})
    return found


def _interval(values: Array, groups: Array, coverage: float, rng: np.random.Generator) -> list[float] | None:
    """The interval of the edge of these values. None if fewer than three groups have any."""
    known = np.isfinite(values)
    values, groups = values[known], np.unique(groups[known], return_inverse=True)[1]
    if not len(values) or groups.max() < 2:
        return None
    return _interval_of_extreme(values, groups) if coverage == 1 else _bootstrapped(values, groups, coverage, rng)


def _interval_of_extreme(values: Array, groups: Array) -> list[float]:
    """An extreme can only grow, by about as much as the groups' highest peaks scatter."""
    peaks = np.full(groups.max() + 1, -np.inf)
    np.maximum.at(peaks, groups, values)
    highest = -np.sort(-peaks)[: max(3, len(peaks) // 4)]
    tail_scale = (highest[:-1] - highest[-1]).mean()
    return [float(highest[0]), float(highest[0] + EXTREME_REACH * tail_scale)]


def _bootstrapped(values: Array, groups: Array, coverage: float, rng: np.random.Generator) -> list[float]:
    """The interval of a quantile, from resamples of whole groups. Only the highest values are needed for that."""
    stride = 1 + int(len(values) * min(1, 20 * (1 - coverage))) // TAIL_STEPS
    sizes, highest = np.bincount(groups) / stride, np.argsort(-values)[::stride][:TAIL_STEPS]
    resamples = rng.multinomial(len(sizes), np.full(len(sizes), 1 / len(sizes)), RESAMPLES)  # a count for each group
    ranks = [np.searchsorted(np.cumsum(one[groups[highest]]), (1 - coverage) * one @ sizes) for one in resamples]
    low, high = np.quantile(values[highest][np.clip(ranks, 0, len(highest) - 1)], ENDS)
    # No resample can pass the data's own extreme, so the inner side's reach is mirrored. Few groups widen both.
    edge, widening = quantile_of(values, coverage), stats.t.ppf(ENDS[1], len(sizes) - 1) / stats.norm.ppf(ENDS[1])
    return [edge - widening * (edge - low), edge + widening * max(high - edge, edge - low)]


def held_out(terms: Sequence[Term], steps: Steps, groups: Labels, coverage: float) -> Metrics | None:
    """Cross-validate the bounds: the share of each fold's steps that they allow when they are set without it."""
    folds = groups.numbers % (MOST_FOLDS if groups.names else FOLDS)
    if not terms or not np.ptp(folds):
        return None
    without = _forbidden_without_each_fold(terms, steps, folds, steps, coverage)
    allowed = [1 - float(forbidden[folds == fold].mean()) for fold, forbidden in without.items()]
    return {"of": groups.about, "asked": coverage, "allowed": float(np.mean(allowed)), "least_allowed": min(allowed)}


def flagged_held_out(terms: Sequence[Term], steps: Steps, judged: Steps, coverage: float) -> float:
    """The share of the `judged` episodes that are flagged, by bounds set without each fold of the `steps` in turn.

    If the judged episodes are those of the steps, each is judged only by the bounds that did not see it.
    """
    folds = independent_groups(steps, None).numbers % FOLDS
    without = _forbidden_without_each_fold(terms, steps, folds, judged, coverage)
    if judged is steps:
        when_held_out = np.any([forbidden & (folds == fold) for fold, forbidden in without.items()], axis=0)
        return float(np.mean(steps.sums(when_held_out) > 0))
    return float(np.mean([judged.sums(forbidden) > 0 for forbidden in without.values()]))


def _forbidden_without_each_fold(
    terms: Sequence[Term], steps: Steps, folds: Array, judged: Steps, coverage: float
) -> dict[int, Array]:
    """For each fold, the `judged` steps that are forbidden by bounds that are set without that fold."""
    without = {fold: np.zeros(len(judged.times), bool) for fold in np.unique(folds).tolist()}
    for term in terms:
        values = np.nan_to_num(steps.oriented(term), nan=-np.inf)
        judged_values = values if judged is steps else judged.oriented(term)
        bound, edge = term.limit.sign * term.limit.value, quantile_of(values, coverage)
        for fold, forbidden in without.items():
            move = np.nan_to_num(quantile_of(values[folds != fold], coverage) - edge, neginf=0)
            forbidden |= judged_values > bound + move
    return without


def by_group(terms: Sequence[Term], steps: Steps, groups: Labels, coverage: float, seed: int) -> list[Metrics]:
    """Each group's own bound, under the same formula."""
    rng, found = np.random.default_rng(seed), []
    for term in terms:
        sign, values = term.limit.sign, steps.oriented(term)
        precision = precision_of(values)
        for at, name in enumerate(groups.names):
            rows = (groups.numbers == at) & np.isfinite(values)
            ends = _interval(values[rows], steps.owners[rows], coverage, rng)
            bound = rounded(sign * quantile_of(values[rows], coverage), precision) if rows.any() else None
            found.append(
                {
                    "group": name,
                    "term": "no step" if bound is None else str(term.with_bound(bound)),
                    "bound": bound,
                    "interval": None if ends is None else sorted(rounded(sign * end, precision) for end in ends),
                    "episodes": len(np.unique(steps.owners[rows])),
                }
            )
    return found
