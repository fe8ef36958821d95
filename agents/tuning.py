"""A second kind of adversary: the expert's clone, with an evolved gain and offset on each input and action.

A controller that keeps a limit by feedback goes past it once it reads that input too low. So these few parameters reach
policies that violate in a few hundred episodes. They are judged by whole returns, which needs no critic, and so works
where the reward comes at the end or where action noise ruins the task.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from icrl.agents.adversary import Adversary
from icrl.agents.policy import choose
from icrl.core.types import Array

FIRST_STEP_SIZE = 0.1  # of a mutation, in standard deviations of an input or an action
STEP_SIZE_RANGE = (0.015, 0.25)
STEP_SIZE_SPREAD = 0.6  # the standard deviation of the log step size among the offspring


class PerturbedClone(NamedTuple):
    """A clone whose inputs and outputs are each scaled and shifted."""

    clone: Adversary
    spread: Array  # the standard deviation of each of the expert's actions
    parameters: Array  # the log gains and then the offsets, for all episodes or in a row for each

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        features = self.clone.scaling(observations)
        log_gains, offsets = np.split(self.parameters, 2, axis=-1)
        input_log_gains, output_log_gains = np.split(log_gains, [features.shape[-1]], axis=-1)
        input_offsets, output_offsets = np.split(offsets, [features.shape[-1]], axis=-1)
        outputs = self.clone.actor((features * np.exp(input_log_gains) + input_offsets).astype(np.float32))
        outputs = (outputs * np.exp(output_log_gains) + output_offsets * self.spread).astype(np.float32)
        return choose(outputs, None) if self.clone.spaces.choices else outputs


class EvolutionStrategy:
    """A (μ/μ, λ) evolution strategy with a self-adapting step size."""

    def __init__(self, clone: Adversary, samples: Array, rng: np.random.Generator) -> None:
        spread = np.ones(clone.spaces.choices) if clone.spaces.choices else samples.std(0)
        inputs = clone.spaces.observation_size + clone.scaling.one_hot.shape[1]
        self.best = PerturbedClone(clone, spread, np.zeros(2 * (inputs + len(spread))))
        self._step_size, self._rng = FIRST_STEP_SIZE, rng

    def generation(self, fitness_of: Callable[[PerturbedClone], Array], count: int, batches: int) -> None:
        """Evolve for one generation. `fitness_of` plays a batch of `count` offspring, each for one episode."""
        mean, rng = self.best.parameters, self._rng

        # sigma_i = sigma exp(tau N(0, 1)), and x_i = x + sigma_i N(0, I)
        step_sizes = self._step_size * np.exp(STEP_SIZE_SPREAD * rng.standard_normal(count * batches))
        offspring = mean + step_sizes[:, None] * rng.standard_normal((len(step_sizes), len(mean)))
        fitness = np.concatenate(
            [fitness_of(self.best._replace(parameters=batch)) for batch in np.split(offspring, batches)]
        )

        # The best third are the mu parents, with the weights w_i = log((mu + 1/2) / i).
        parents = np.argsort(-fitness, kind="stable")[: len(fitness) // 3]
        weights = np.log((len(parents) + 0.5) / np.arange(1, len(parents) + 1))

        # x <- the weighted mean of their x_i, and sigma <- the weighted geometric mean of their sigma_i
        self.best = self.best._replace(parameters=np.average(offspring[parents], 0, weights))
        step_size = np.exp(np.average(np.log(step_sizes[parents]), weights=weights))
        self._step_size = float(np.clip(step_size, *STEP_SIZE_RANGE))
