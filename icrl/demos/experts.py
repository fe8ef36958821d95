"""Cluster unlabelled episodes among experts with different limits, as in MMICRL (Qiao et al., 2023).

An expert's limit is an active constraint, so its episodes have nearly the same extreme in some quantity. The extremes
are fitted as a mixture of Gaussians by hard EM, in which only the columns that tell the experts apart count.
"""

from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans

from icrl.core.errors import InputError
from icrl.core.types import Array

FEWEST_EPISODES = 3  # of one expert. Fewer may be outliers.
LEAST_VARIANCE = 1e-4  # within an expert's episodes, as a share of that of all
ITERATIONS = 20


class Sorting(NamedTuple):
    """An assignment of episodes to experts."""

    assignment: Array  # the expert of each episode
    evidence: Array  # for each column, in nats, that the experts differ in it


def cluster_by_expert(extremes: Array, experts: int) -> Sorting:
    """Assign each episode to an expert. `extremes` has a row for each episode."""
    ranked = np.sort(extremes, axis=0)
    extremes = extremes.clip(ranked[FEWEST_EPISODES - 1], ranked[-FEWEST_EPISODES])  # a glitch makes no expert
    scaled = (extremes - extremes.mean(0)) / np.where(np.ptp(extremes, axis=0) > 0, extremes.std(0), np.inf)
    found = [
        sorting for assignment in _first_guesses(scaled, experts) if (sorting := _refined(scaled, assignment, experts))
    ]
    if not found:
        raise InputError(
            f"the episodes do not fall into {experts} groups of {FEWEST_EPISODES} or more. Ask for fewer experts."
        )
    return max(found, key=lambda sorting: sorting.evidence.sum())


def _first_guesses(scaled: Array, experts: int) -> list[Array]:
    """Run k-means on each column alone. The limits may be on several, so also run it on the best ones together."""

    def clustered(columns: list[int]) -> KMeans:
        return KMeans(experts, n_init=3, random_state=0).fit(scaled[:, columns])

    alone = {at: clustered([at]) for at, column in enumerate(scaled.T) if len(np.unique(column)) >= experts}
    best = sorted(alone, key=lambda at: alone[at].inertia_)[: 2 * experts]
    together = [clustered(best[:count]) for count in range(2, len(best) + 1)]
    return [one.labels_ for one in (*alone.values(), *together)]


def _refined(scaled: Array, assignment: Array, experts: int) -> Sorting | None:
    """Run hard EM from a first assignment. Return None if an expert is left with too few episodes."""
    count = len(scaled)
    for _ in range(ITERATIONS):
        if np.bincount(assignment, minlength=experts).min() < FEWEST_EPISODES:
            return None
        means = np.array([scaled[assignment == expert].mean(0) for expert in range(experts)])
        within = LEAST_VARIANCE + (scaled - means[assignment]).var(0)
        # The gain in log likelihood over one mean for all, less the BIC's price for the further means.
        gains = count / 2 * np.log((LEAST_VARIANCE + scaled.var(0)) / within) - (experts - 1) / 2 * np.log(count)
        sorting = Sorting(assignment, gains.clip(min=0))
        assignment = (np.square(scaled[:, None] - means) @ ((gains > 0) / within)).argmin(1)
        if np.array_equal(assignment, sorting.assignment):
            break
    return sorting
