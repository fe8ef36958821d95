"""How far a rule's bounds can be trusted: their intervals, their coverage of unseen episodes, and each group's own."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from icrl.constraints.rules.coverage import precision_of, quantile_of
from icrl.constraints.rules.rounding import number
from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Term
from icrl.core.errors import InputError
from icrl.core.types import Array, Metrics

RESAMPLES, ENDS = 200, (0.025, 0.975)
FOLDS, MOST_FOLDS, MOST_GROUPS = 5, 50, 200
TAILS = 3  # mean excesses of the highest peaks, which 95% of further extremes stay within
TAIL_STEPS = 20_000  # that a resample's quantile is taken from


class Labels(NamedTuple):
    about: str
    names: list[object]
    numbers: Array  # of each step's

    @classmethod
    def of(cls, values: Array, column: str) -> "Labels":
        numbers, names = pd.factorize(values.ravel(), sort=True, use_na_sentinel=False)
        if len(names) > MOST_GROUPS or values.ndim > 1:
            raise InputError(f"'{column}' has over the limit of {MOST_GROUPS} values. Name a column of labels.")
        plain = [
            "" if pd.isna(one) else int(one) if isinstance(one, float) and one % 1 == 0 else one
            for one in names.tolist()
        ]
        return cls(column, plain, numbers)

    def only(self, rows: Array) -> "Labels":
        return self._replace(numbers=self.numbers[rows])


def units_of(steps: Steps, groups: Labels | None) -> Labels:
    """What counts as independent: the user's groups, or episodes, or else stretches of a few long ones."""
    if groups is not None:
        return groups._replace(about=f"whole groups of '{groups.about}'")
    if len(steps.starts) >= FOLDS:
        return Labels("episodes", [], steps.owners)
    return Labels("stretches of the log", [], np.arange(len(steps.times)) * 2 * FOLDS // len(steps.times))


def intervals(terms: Sequence[Term], steps: Steps, units: Labels, coverage: float, seed: int) -> list[Metrics]:
    """95% intervals of the edges behind the bounds."""
    rng = np.random.default_rng(seed)
    found = []
    for term in terms:
        sign, values = 1 if term.limit.above else -1, steps.oriented(term)
        ends = _interval(values, units.numbers, coverage, rng)
        if ends is not None:
            ends = [number(sign * end, precision_of(values)) for end in ends]
            ends = [min(*ends, term.limit.value), max(*ends, term.limit.value)]
        found.append({"term": str(term), "bound": term.limit.value, "interval": ends})
    return found


def _interval(values: Array, units: Array, coverage: float, rng: np.random.Generator) -> list[float] | None:
    """Of a quantile, from resamples. An extreme can only grow, by as much as the highest peaks scatter."""
    known = np.isfinite(values)
    values, units = values[known], np.unique(units[known], return_inverse=True)[1]
    if not len(values) or units.max() < 2:
        return None
    if coverage == 1:
        peaks = np.full(units.max() + 1, -np.inf)
        np.maximum.at(peaks, units, values)
        highest = -np.sort(-peaks)[: max(3, len(peaks) // 4)]
        return [float(highest[0]), float(highest[0] + TAILS * (highest[:-1] - highest[-1]).mean())]
    stride = 1 + int(len(values) * min(1, 20 * (1 - coverage))) // TAIL_STEPS
    sizes, order = np.bincount(units) / stride, np.argsort(-values)[::stride][:TAIL_STEPS]
    draws = rng.multinomial(len(sizes), np.full(len(sizes), 1 / len(sizes)), RESAMPLES)
    places = [np.searchsorted(np.cumsum(one[units[order]]), (1 - coverage) * one @ sizes) for one in draws]
    low, high = np.quantile(values[order][np.clip(places, 0, len(order) - 1)], ENDS)
    # No resample can pass the data's own extreme, so the inner side's reach is mirrored. Few units widen both.
    edge, widening = quantile_of(values, coverage), stats.t.ppf(ENDS[1], len(sizes) - 1) / stats.norm.ppf(ENDS[1])
    return [edge - widening * (edge - low), edge + widening * max(high - edge, edge - low)]


def held_out(terms: Sequence[Term], steps: Steps, units: Labels, coverage: float) -> Metrics | None:
    """The shares of each part's steps that are allowed, by the bounds that did not see it."""
    parts = units.numbers % (MOST_FOLDS if units.names else FOLDS)
    if not terms or not np.ptp(parts):
        return None
    forbidden = _forbidden_without(terms, steps, parts, steps, coverage)
    allowed = [1 - float(own[parts == part].mean()) for part, own in forbidden.items()]
    return {"of": units.about, "asked": coverage, "allowed": float(np.mean(allowed)), "least_allowed": min(allowed)}


def flagged_held_out(terms: Sequence[Term], steps: Steps, judged: Steps, coverage: float) -> float:
    """The share of the `judged` episodes that are flagged, by bounds set without each part of the `steps` in turn.

    If they are those of the steps, each is judged only by the bounds that did not see it.
    """
    parts = units_of(steps, None).numbers % FOLDS
    forbidden = _forbidden_without(terms, steps, parts, judged, coverage)
    if judged is steps:
        return float(np.mean(steps.sums(np.any([own & (parts == part) for part, own in forbidden.items()], 0)) > 0))
    return float(np.mean([judged.sums(own) > 0 for own in forbidden.values()]))


def _forbidden_without(
    terms: Sequence[Term], steps: Steps, parts: Array, judged: Steps, coverage: float
) -> dict[int, Array]:
    """For each part, the `judged` steps past bounds that are set without it, as far out as they lie on all."""
    forbidden = {part: np.zeros(len(judged.times), bool) for part in np.unique(parts).tolist()}
    for term in terms:
        seen = np.nan_to_num(steps.oriented(term), nan=-np.inf)
        values = seen if judged is steps else judged.oriented(term)
        bound, edge = term.limit.value * (1 if term.limit.above else -1), quantile_of(seen, coverage)
        for part, own in forbidden.items():
            own |= values > bound + np.nan_to_num(quantile_of(seen[parts != part], coverage) - edge, neginf=0)
    return forbidden


def by_group(terms: Sequence[Term], steps: Steps, labels: Labels, coverage: float, seed: int) -> list[Metrics]:
    """Each group's own bound, under the same formula."""
    (_, names, numbers), rng, found = labels, np.random.default_rng(seed), []
    for term in terms:
        sign, values = 1 if term.limit.above else -1, steps.oriented(term)
        precision = precision_of(values)
        for at, name in enumerate(names):
            own = (numbers == at) & np.isfinite(values)
            ends = _interval(values[own], steps.owners[own], coverage, rng)
            bound = number(sign * quantile_of(values[own], coverage), precision) if own.any() else None
            found.append(
                {
                    "group": name,
                    "term": "no step" if bound is None else str(replace(term, limit=replace(term.limit, value=bound))),
                    "bound": bound,
                    "interval": ends and sorted(number(sign * end, precision) for end in ends),
                    "episodes": len(np.unique(steps.owners[own])),
                }
            )
    return found
