"""A sample of steps on which thousands of formulas can be scored in a moment."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from icrl.constraints.rules.candidates import Dataset, holds
from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Inequality
from icrl.core.types import Array

EPISODES, STEPS = 64, 40  # of the counterexamples, and of each
EXPERT_EPISODES, EXPERT_STEPS = (4, 40), 3_000
FITTED_STEPS = 12_000  # of the expert's, for the few formulas that pass the screen
HUG, NEAR = 4.0, 0.15  # the bonus, and its reach as a share of the counterexamples' mean depth
KEPT = 6  # of each form


class Screen:
    """`rows` holds a row of values for each atom: first the expert's steps, and then the counterexamples'.

    A step beyond the expert's range in an atom is NaN there. A bound on that atom alone explains it, so it is no
    evidence for a longer formula. `whole` has those steps too, and `shown` more of the expert's.
    """

    def __init__(
        self,
        data: Dataset,
        atoms: Sequence[str],
        weights: Array,
        rng: np.random.Generator,
        where: Sequence[Inequality] = (),
    ) -> None:
        """With conditions on an action, it samples only the steps `where` they hold."""
        expert, others, self.leeway = data.expert, data.others, data.leeway
        self.atoms, self.rng = atoms, rng
        self.steered = np.array([atom in data.steered or bool(where) for atom in atoms])
        own, theirs = (_meeting(steps, where) for steps in (expert, others))
        every = np.array([expert.values(atom) for atom in atoms])
        every[np.isinf(every)] = np.nan
        low, high, shown = np.nanmin(every, 1, keepdims=True), np.nanmax(every, 1, keepdims=True), every[:, own]
        usable, weights = np.flatnonzero(expert.sums(own)), weights * (others.sums(theirs) > 0)
        self._episodes = int(np.clip(len(usable), *EXPERT_EPISODES))
        length = min(int(expert.lengths.max()), EXPERT_STEPS // self._episodes)
        kept = self._spread(expert, own, np.resize(rng.permutation(usable), self._episodes), length)
        shares = np.cumsum(weights)
        chosen = np.searchsorted(shares / shares[-1], (np.arange(EPISODES) + rng.random()) / EPISODES)
        picked = self._spread(others, theirs, chosen, STEPS)
        played = np.array([others.values(atom)[picked] for atom in atoms])
        stride = 1 + shown.shape[1] // FITTED_STEPS
        self.split, self.owners = len(kept), expert.owners[kept]
        self.settled = 5 * expert.times[kept] + 4 >= expert.lengths[self.owners]  # past the way in from the start
        self.shown, self.shown_owners = shown[:, ::stride], expert.owners[own][::stride]
        self.whole = np.concatenate([every[:, kept], played], axis=1)
        self.rows = np.concatenate([every[:, kept], np.where((low <= played) & (played <= high), played, np.nan)], 1)
        self.centre, self.size = np.nanmean(shown, 1), np.nanstd(shown, 1)
        self.size = np.where(self.size > 0, self.size, 1)
        self.scaled = ((self.rows - self.centre[:, None]) / self.size[:, None]).astype(np.float32)

    @staticmethod
    def has_steps(data: Dataset, where: Sequence[Inequality]) -> bool:
        return all(_meeting(steps, where).sum() >= STEPS for steps in (data.expert, data.others))

    def _spread(self, steps: Steps, meeting: Array, episodes: Array, count: int) -> Array:
        places, lengths = (np.arange(count) + self.rng.random((len(episodes), 1))) / count, steps.sums(meeting)
        firsts = (np.cumsum(lengths) - lengths)[episodes, None]
        return np.flatnonzero(meeting)[(firsts + places * lengths[episodes, None]).astype(int).ravel()]

    def steers(self, sets: Iterable[tuple[int, ...]]) -> list[tuple[int, ...]]:
        """The sets of atoms on which a policy has some effect."""
        return [columns for columns in sets if any(self.steered[at] for at in columns)]

    def share(self, beyond: Array) -> Array:
        """From masks of the counterexamples' steps. More episodes count for more than more steps of one."""
        counts = beyond.reshape(*beyond.shape[:-1], EPISODES, STEPS).view(np.uint8).sum(-1, dtype=np.uint8)
        return np.log1p(counts, dtype=np.float32).mean(-1) / np.log1p(STEPS)

    def _bound(self, values: Array) -> Array:
        """For each row of values. It lies the further out, the more the expert's peaks scatter."""
        shown = values[..., : self.split].reshape(*values.shape[:-1], self._episodes, -1)
        if spared := int((1 - self.leeway.coverage) * shown.shape[-1] + 0.999):
            shown = -np.partition(-shown, min(spared, shown.shape[-1] - 1))[..., min(spared, shown.shape[-1] - 1) :]
        peaks, first = -np.sort(-np.fmax.reduce(shown, -1)), int(self.leeway.violating_share * self._episodes)
        return (1.7 * peaks[..., first] - 0.7 * peaks[..., first + max(2, self._episodes // 4)])[..., None]

    def above(self, values: Array) -> Array:
        """The score of an upper bound on each row of values."""
        return self.share(values[..., self.split :] > self._bound(values))

    def _fit(self, values: Array) -> Array:
        """The same, times a bonus for the expert's steps near the bound, which fix a formula's numbers more finely."""
        shown, played = np.split(values - self._bound(values), [self.split], axis=-1)
        beyond = played > 0
        depth = np.fmax(played, 0).sum(-1, keepdims=True) / beyond.sum(-1, keepdims=True).clip(min=1)
        return self.share(beyond) * (1 + HUG * np.fmax(1 / (1 + abs(shown) / (NEAR * depth + 1e-9)), 0).mean(-1))

    def sides(self, values: Array) -> Array:
        """The same for an upper bound and for a lower one, along a new last axis."""
        return np.stack([self.above(values), self.above(-values)], -1)

    def refined(self, values: Callable[[Array], Array], start: Array, radius: float) -> tuple[float, Array]:
        """The best score and parameters that a shrinking random search finds. `values` takes rows of parameters."""
        best = start.astype(np.float32)
        for shrink in np.geomspace(1, 0.04, 2 + 4 * len(best)):
            tried = best + np.float32(radius * shrink) * self.rng.standard_normal((20, len(best)), np.float32)
            tried[0] = best
            scores = self._fit(values(tried))
            best = tried[scores.argmax()]
        return float(scores.max()), best.astype(float)


def _meeting(steps: Steps, where: Sequence[Inequality]) -> Array:
    return np.all([steps.times >= 0, *(holds(steps, one) for one in where)], axis=0)


def best_of(scores: Array, count: int = KEPT) -> list[tuple[int, ...]]:
    """The places of the highest scores that are above 0."""
    order = np.argsort(-scores, axis=None, kind="stable")[:count]
    return [tuple(map(int, np.unravel_index(at, scores.shape))) for at in order if scores.flat[at] > 0]
