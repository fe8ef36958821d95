"""Sparse regression on a library of inputs and their products, as in SINDy (Brunton et al., 2016).

Features are chosen stepwise, and the fit extrapolates in straight lines.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from icrl.core.types import Array

LEAST_T_SQUARED = 16.0  # the squared t statistic that a feature needs. It is high because many are tried.
MOST_MULTIPLIED = 48  # inputs whose products are features
MOST_FEATURES = 40  # in the fit of one target
MEMBERS = 8  # of the bootstrap ensemble
EXACT = 1e-7  # an error below this share of a target's variance is rounding


class Library(NamedTuple):
    """A feature is an input, or the product of two that are held within the range of the data."""

    centre: Array
    size: Array
    ends: Array  # (2, inputs), scaled
    factors: Array  # (2, features). The second is -1 for an input alone.

    @classmethod
    def of(cls, rows: Array, multiplied: Sequence[int]) -> "Library":
        centre, size = rows.mean(0), np.where(np.ptp(rows, axis=0) > 0, rows.std(0), 1)
        pairs = [(at, -1) for at in range(rows.shape[1])]
        pairs += combinations_with_replacement(multiplied[:MOST_MULTIPLIED], 2)
        return cls(centre, size, (np.array([rows.min(0), rows.max(0)]) - centre) / size, np.array(pairs).T)

    def __call__(self, rows: Array) -> Array:
        (first, second), scaled = self.factors, (rows - self.centre) / self.size
        scaled, clipped = _by_input(scaled), _by_input(scaled.clip(*self.ends))
        # Past its range, a product goes on along its tangent.
        return (clipped[first] * scaled[second] + (scaled - clipped)[first] * clipped[second]).T

    def of_data(self, rows: Array) -> Array:
        """Compute the features faster, for the rows that the library was made from."""
        scaled = _by_input((rows - self.centre) / self.size)
        features = scaled[self.factors[0]]
        for feature, second in zip(features, self.factors[1], strict=True):
            feature *= scaled[second]
        return features.T


def _by_input(rows: Array) -> Array:
    """Transpose the rows, and add a last input of ones, which the factor -1 stands for."""
    columns = np.ones((rows.shape[1] + 1, len(rows)))
    columns[:-1] = rows.T
    return columns


class Fit(NamedTuple):
    """An ensemble of linear fits on the chosen features."""

    library: Library  # of the features that any target uses
    weights: Array  # (members, features, targets), each member on a resample of the episodes
    explained: Array  # the share of each target's variance

    def uses(self) -> Array:
        """Mark the inputs that each target depends on, with shape (inputs, targets)."""
        found = np.zeros((len(self.library.centre) + 1, self.weights.shape[2]), bool)
        for factors in self.library.factors:
            np.logical_or.at(found, factors, self.weights[0] != 0)
        return found[:-1]

    def difference(self, features: Array, members: Array) -> Array:
        """What this much more of each feature adds to the targets."""
        return np.einsum("nf,nft->nt", features, self.weights[members])


def fit(
    library: Library,
    rows: Array,
    targets: Array,
    owners: Array,
    least: Array,
    rng: np.random.Generator,
    first: int = 0,
    floor: float = EXACT,
) -> Fit:
    """Fit each target. `least` is the share of its error that each feature must remove, and above 1 bars a feature.

    The `first` so many inputs are tried together, since a difference of two may say much where each says nothing.
    The error counts as at least `floor` of the variance.
    """
    features = library.of_data(rows)
    features -= features.mean(0)
    targets = targets - targets.mean(0)
    gram, moments, totals = features.T @ features, features.T @ targets, (targets**2).sum(0)
    start = _independent(gram, first) if first <= MOST_FEATURES else []
    chosen = [
        _stepwise(gram, moments[:, at], totals[at], least[:, at], LEAST_T_SQUARED / len(rows), start, floor)
        for at in range(len(totals))
    ]
    used = sorted(set().union(*chosen))
    features, weights = features[:, used], np.zeros((MEMBERS, len(used), len(totals)))
    for member in range(MEMBERS):
        # The first member weighs all episodes alike. The others are a Bayesian bootstrap over episodes.
        shares = rng.exponential(size=owners.max() + 1)[owners, None] if member else 1
        gram, moments = features.T @ (shares * features), features.T @ (shares * targets)
        for at, own in enumerate(np.searchsorted(used, some).astype(int) for some in chosen):
            weights[member, own, at] = np.linalg.lstsq(gram[np.ix_(own, own)], moments[own, at])[0]
    errors = ((targets - features @ weights[0]) ** 2).sum(0)
    return Fit(library._replace(factors=library.factors[:, used]), weights, 1 - errors / np.where(totals, totals, 1))


def _independent(gram: Array, count: int) -> list[int]:
    """Return those of the first `count` features that are no linear combination of earlier ones."""
    found = list[int]()
    for at in range(count):
        explained = gram[at, found] @ np.linalg.solve(gram[np.ix_(found, found)], gram[found, at])
        if gram[at, at] - explained > EXACT * gram[at, at]:
            found.append(at)
    return found


def _stepwise(
    gram: Array, moments: Array, total: float, least: Array, by_chance: float, start: list[int], floor: float
) -> list[int]:
    """Choose one target's features. Before any is added, each that removes too little of the error is dropped."""
    if not total:  # the target is constant
        return []
    chosen = [at for at in start if least[at] <= 1]
    thresholds = np.maximum(least, by_chance)
    for _ in range(4 * MOST_FEATURES):
        inverse = np.linalg.pinv(gram[np.ix_(chosen, chosen)], hermitian=True)
        weights, across = inverse @ moments[chosen], gram[chosen]
        error = max(0, float(total - moments[chosen] @ weights)) + floor * total

        # To drop feature j would add w_j^2 / (X^T X)^-1_jj to the error.
        losses = weights**2 / np.diag(inverse)
        usefulness = losses / (error + losses) / thresholds[chosen]
        if chosen and usefulness.min() < 1:
            del chosen[usefulness.argmin()]
            continue

        # To add feature j would remove (x_j . residual)^2 / |the part of x_j that the others leave|^2 from it.
        unexplained = np.diag(gram) - ((inverse @ across) * across).sum(0)
        gains = (
            (moments - weights @ across) ** 2
            / np.where(unexplained > 1e-9 * np.diag(gram), unexplained, np.inf)
            / error
        )
        if len(chosen) == MOST_FEATURES or not (gains > thresholds).any():
            break
        chosen.append(int(((gains > thresholds) * gains / least).argmax()))
    return chosen
