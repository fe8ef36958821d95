"""The expert's support: the region near its steps, seen through a few inputs at a time."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from icrl.core.types import Array

# The columns that one term is on. A constraint is a union of terms.
Term = tuple[int, ...]

MAX_STEPS = 20_000  # the expert's steps are thinned evenly to this many
GAP_POINTS = 2_000  # drawn between the negative samples and the expert's steps
BLOCK = 10  # neighbouring steps are near copies, so they are held out together
REACH_QUANTILE = 0.995  # this share of the held-out steps lie within the support
LEAST_REACH = 0.02  # in the expert's standard deviations
LEAST_PACE = 1e-4  # in those standard deviations a step
DISCRETE_REACH = 0.5  # a value was seen, or it was not


class Support:
    """Tells whether steps lie near the expert's. All arrays hold scaled inputs.

    The reach is the distance up to which a step counts as near. An input's pace is its mean change in one of the
    expert's steps.
    """

    def __init__(self, episodes: Sequence[Array], discrete: Array | None = None) -> None:
        steps = np.concatenate(episodes)
        self.discrete = np.zeros(steps.shape[1], bool) if discrete is None else discrete
        every = slice(None, None, math.ceil(len(steps) / MAX_STEPS))
        kept = np.unique(steps, axis=0, return_index=True)[1] if self.discrete.all() else every
        self._steps = steps[kept]
        self.owners = np.repeat(np.arange(len(episodes)), [len(episode) for episode in episodes])[kept]
        self._reaches: dict[Term, float] = {}
        self.range = np.ptp(steps, axis=0) * ~self.discrete
        changes = np.concatenate([np.abs(np.diff(episode, axis=0, prepend=episode[:1])) for episode in episodes])
        self._pace = np.maximum(changes.mean(axis=0), LEAST_PACE)

        elapsed = np.concatenate([np.linspace(0, 1, len(episode)) for episode in episodes])
        first_half = steps[elapsed <= 0.5]
        late = np.median(steps[elapsed >= min(0.75, elapsed.max())], axis=0)
        self._progress_high = np.where(late > first_half.max(0), steps.max(0), np.inf)
        self._progress_low = np.where(late < first_half.min(0), steps.min(0), -np.inf)

    def past_the_end(self, steps: Array) -> Array:
        """Mark the steps that are further than the expert got, along an input in which it makes progress.

        Progress is to spend the last quarter of its recordings beyond anywhere in their first half. How far it got
        then tells how fast it was and how long it was recorded, and nothing of a limit.
        """
        return np.any((steps > self._progress_high) | (steps < self._progress_low), axis=1, where=~self.discrete)

    def depths(self, steps: Array) -> Array:
        """For each input, how far beyond the expert's range these steps lie, in steps at the expert's pace."""
        return np.abs(self.beyond(steps)).mean(0) / self._pace

    def beyond(self, steps: Array) -> Array:
        """For each step and input: negative below the expert's range, positive above it, and 0 within."""
        return steps - steps.clip(self._steps.min(0), self._steps.max(0))

    def paces(self, steps: Array) -> Array:
        """For each input, how fast these steps change it, as a multiple of the expert's pace."""
        return np.abs(np.diff(steps, axis=0, prepend=steps[:1])).mean(0) / self._pace

    def outside(self, steps: Array, terms: Sequence[Term], starts: Array) -> Array:
        """Mark the steps that are beyond the reach of every expert step and start state, in any of these terms."""
        found = np.zeros(len(steps), bool)
        for term in terms:
            known = _tree(np.concatenate([self._steps[:, term], starts[:, term]]))
            found |= np.isinf(known.query(steps[:, term], distance_upper_bound=self._reach(term))[0])
        return found

    def gap(self, steps: Array, term: Term, starts: Array, rng: np.random.Generator) -> Array:
        """Draw points on the way from these steps to the expert's, where the expert has not been.

        An agent shows one path through a forbidden region. Without these, the next would find one beside it.
        """
        if not len(steps):
            return steps
        first, last = rng.choice(steps, GAP_POINTS), rng.choice(self._steps, GAP_POINTS)
        points = self.snapped(first + rng.random((GAP_POINTS, 1), np.float32) * (last - first))
        return points[self.outside(points, [term], starts)]

    def snapped(self, points: Array) -> Array:
        """Round the discrete inputs of made-up points to values that they can take."""
        return np.where(self.discrete, np.rint(points), points)

    def _reach(self, columns: Term) -> float:
        if self.discrete[list(columns)].all():
            return DISCRETE_REACH
        if columns not in self._reaches:
            self._reaches[columns] = max(LEAST_REACH, self.measured_reach(self._steps[:, columns]))
        return self._reaches[columns]

    def measured_reach(self, steps: Array) -> float:
        """Measure how far a held-out quarter of the expert's steps lies from the rest."""
        block = min(BLOCK, max(1, len(steps) // 8))
        held_out = (np.arange(len(steps)) // block) % 4 == 1
        distances = _tree(steps[~held_out]).query(steps[held_out])[0] if held_out.any() else np.zeros(1)
        return float(np.quantile(distances, REACH_QUANTILE))


def _tree(points: Array) -> KDTree:
    return KDTree(points, balanced_tree=False, compact_nodes=False)
