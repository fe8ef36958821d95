"""A second kind of adversary: a clone that misreads its inputs and overdoes its actions, tuned by evolution.

A controller that keeps a limit by feedback goes past it once it reads that input too low. So a gain and an offset on
each input and action reach bolder drivers in a few hundred episodes. They are judged by whole returns, which needs no
critic, and so works where the reward comes at the end or where action noise ruins the task.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from icrl.agents.adversary import Adversary
from icrl.agents.policy import choose
from icrl.core.types import Array

FIRST_STEP, STEPS, STEP_SPREAD = 0.1, (0.015, 0.25), 0.6  # of a mutation, in an input's or an action's deviations


class PerturbedClone(NamedTuple):
    """`genes` holds the logarithms of the gains and the offsets, for all episodes or in a row for each."""

    clone: Adversary
    spread: Array  # of the expert's actions
    genes: Array

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        features, (gains, offsets) = self.clone.scaling(observations), np.split(self.genes, 2, axis=-1)
        seen, done = np.s_[..., : features.shape[-1]], np.s_[..., features.shape[-1] :]
        outputs = self.clone.actor((features * np.exp(gains[seen]) + offsets[seen]).astype(np.float32))
        outputs = (outputs * np.exp(gains[done]) + offsets[done] * self.spread).astype(np.float32)
        return choose(outputs, None) if self.clone.spaces.choices else outputs


class EvolutionStrategy:
    """A (μ/μ, λ) evolution strategy, in which the size of a mutation is inherited too."""

    def __init__(self, clone: Adversary, samples: Array, rng: np.random.Generator) -> None:
        spread = np.ones(clone.spaces.choices) if clone.spaces.choices else samples.std(0)
        inputs = clone.spaces.observation_size + clone.scaling.hot.shape[1]
        self.best, self._step, self._rng = (
            PerturbedClone(clone, spread, np.zeros(2 * (inputs + len(spread)))),
            FIRST_STEP,
            rng,
        )

    def generation(self, merits_of: Callable[[PerturbedClone], Array], count: int, batches: int) -> None:
        """`merits_of` plays a batch of `count` offspring, each for one episode."""
        steps = self._step * np.exp(STEP_SPREAD * self._rng.standard_normal(count * batches))
        genes = self.best.genes + steps[:, None] * self._rng.standard_normal((len(steps), len(self.best.genes)))
        merits = np.concatenate([merits_of(self.best._replace(genes=rows)) for rows in np.split(genes, batches)])
        parents = np.argsort(-merits, kind="stable")[: len(merits) // 3]
        weights = np.log((len(parents) + 0.5) / np.arange(1, len(parents) + 1))
        self.best = self.best._replace(genes=np.average(genes[parents], 0, weights))
        self._step = float(np.clip(np.exp(np.average(np.log(steps[parents]), weights=weights)), *STEPS))
