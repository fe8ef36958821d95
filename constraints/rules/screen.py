"""A sample of steps on which thousands of formulas can be scored in a moment."""

from collections.abc import Callable, Sequence

import numpy as np

from icrl.constraints.rules.steps import Steps
from icrl.core.types import Array

EPISODES, STEPS = 64, 48  # of the counterexamples, and of each
EXPERT_STEPS = 4_000


class Screen:
    """`rows` holds a row of values for each atom: first the expert's steps, and then the counterexamples'.

    A step beyond the expert's range in an atom is NaN there. A bound on that atom alone explains it, so it is no
    evidence for a longer formula.
    """

    def __init__(
        self, atoms: Sequence[str], expert: Steps, others: Steps, weights: Array, rng: np.random.Generator
    ) -> None:
        self.atoms, self.rng = atoms, rng
        shown = np.array([expert.values(atom) for atom in atoms])
        low, high = np.nanmin(shown, 1, keepdims=True), np.nanmax(shown, 1, keepdims=True)
        kept = np.sort(rng.permutation(shown.shape[1])[:EXPERT_STEPS])
        chosen = np.searchsorted(np.cumsum(weights) / weights.sum(), (np.arange(EPISODES) + rng.random()) / EPISODES)
        places = (np.arange(STEPS) + rng.random((EPISODES, 1))) / STEPS
        picked = (others.starts[chosen, None] + (places * others.lengths[chosen, None]).astype(int)).ravel()
        played = np.array([others.values(atom)[picked] for atom in atoms])
        self.split, self.owners = len(kept), expert.owners[kept]
        self.whole = np.concatenate([shown[:, kept], played], axis=1)
        self.rows = np.concatenate([shown[:, kept], np.where((low <= played) & (played <= high), played, np.nan)], 1)
        self.centre, self.size = np.nanmean(shown, 1), np.nanstd(shown, 1)
        self.size = np.where(self.size > 0, self.size, 1)
        self.scaled = ((self.rows - self.centre[:, None]) / self.size[:, None]).astype(np.float32)

    def share(self, beyond: Array) -> Array:
        """From masks of the counterexamples' steps. More episodes count for more than more steps of one."""
        counts = beyond.reshape(*beyond.shape[:-1], EPISODES, STEPS).view(np.uint8).sum(-1, dtype=np.uint8)
        return np.log1p(counts, dtype=np.float32).mean(-1) / np.log1p(STEPS)

    def above(self, values: Array) -> Array:
        """The score of an upper bound, at the expert's highest, on each row of values."""
        return self.share(values[..., self.split :] > np.fmax.reduce(values[..., : self.split], -1, keepdims=True))

    def sides(self, values: Array) -> Array:
        """The same for an upper bound and for a lower one, along a new last axis."""
        lowest = np.fmin.reduce(values[..., : self.split], -1, keepdims=True)
        return np.stack([self.above(values), self.share(values[..., self.split :] < lowest)], -1)

    def refined(self, values: Callable[[Array], Array], start: Array, radius: float) -> tuple[float, Array]:
        """The best score and parameters that a shrinking random search finds. `values` takes rows of parameters."""
        best = start.astype(np.float32)
        for shrink in 0.6 ** np.arange(7):
            tried = best + np.float32(radius * shrink) * self.rng.standard_normal((24, len(best)), np.float32)
            tried[0] = best
            scores = self.above(values(tried))
            best = tried[scores.argmax()]
        return float(scores.max()), best.astype(float)
