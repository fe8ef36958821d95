"""Probes: policies that interpolate between the expert's clone and an adversary.

They need no training, and give episodes that only just violate, which place a bound more exactly than an adversary's.
"""

from typing import NamedTuple

import numpy as np

from icrl.core.spaces import Spaces
from icrl.core.types import Actor, Array
from icrl.language.memory import Memory

MIN_WEIGHT = 0.05  # of the adversary in a probe's action


class Player(NamedTuple):
    """An actor, and the memory that adds to its observations."""

    actor: Actor
    memory: Memory


class ProbePlan(NamedTuple):
    """How each of n episodes departs from the clone."""

    weight: Array  # (n, actions): the adversary's share of each action, from 0 to 1
    window: Array  # (2, n, 1): the steps between which the weight applies
    low: Array  # (n, actions): bounds on the samples
    high: Array
    norm: Array  # (n, 1): the greatest length of the action
    rate: Array  # the largest change of each action in a step


def random_plan(samples: Array, changes: Array, count: int, length: int, rng: np.random.Generator) -> ProbePlan:
    """Draw a plan for `count` episodes. `samples` are the expert's actions, and `changes` their changes in a step.

    A departure in one action, or for a while, shows which part of the adversary's behaviour pays. One that keeps to the
    expert's range of actions, or to its rate of changing them, shows that the gain does not lie there.
    """
    size = samples.shape[1]

    def sometimes(share: float) -> Array:
        return rng.random((count, 1)) < share

    is_chosen_action = rng.integers(size, size=(count, 1)) == np.arange(size)
    weight = np.minimum(1, MIN_WEIGHT ** rng.uniform(-0.25, 1, (count, 1))) * (is_chosen_action | sometimes(0.5))
    middle, half = rng.uniform(0, length, (count, 1)), rng.uniform(0.1, 0.4, (count, 1)) * length
    window = np.where(sometimes(0.4), [middle - half, middle + half], [[[-np.inf]], [[np.inf]]])
    keeps_range = sometimes(0.5)
    low, high = np.where(keeps_range, samples.min(0), -np.inf), np.where(keeps_range, samples.max(0), np.inf)
    norm = np.where(keeps_range, np.linalg.norm(samples, axis=1).max(), np.inf)
    rate = np.where(sometimes(0.5), abs(changes).max(0, initial=0), np.inf)
    return ProbePlan(weight, window, low, high, norm, rate)


def range_limited_plan(samples: Array, count: int) -> ProbePlan:
    """Hold the adversary to the expert's range of actions. If it still gains, the rule is no bound on them."""
    longest, always = np.linalg.norm(samples, axis=1).max(), np.array([[[-np.inf]], [[np.inf]]])
    return ProbePlan(np.ones((count, 1)), always, samples.min(0), samples.max(0), longest, np.array(np.inf))


class Probe:
    """Acts for one batch of episodes. Without a plan, it acts as the adversary does."""

    def __init__(self, spaces: Spaces, clone: Player, adversarial: Player, plan: ProbePlan | None, count: int) -> None:
        self.spaces, self.plan = spaces, plan
        self.players = (clone, adversarial)
        self._step = 0
        self._states = [np.zeros((count, player.memory.size)) for player in self.players]
        self._last_samples, self._accumulated_weight = np.zeros((2, count, spaces.action_size))

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        def choice(player: Player, state: Array) -> Array:
            with_memory = player.memory.shown(observations, state)
            actions = self.spaces.executed(player.actor.sample(with_memory, None))
            return self.spaces.as_samples(player.memory.limited(observations, state, actions))

        (clone, adversary), (clone_state, adversary_state) = self.players, self._states
        if self.plan is None:
            samples = choice(adversary, adversary_state)
        else:
            samples = self._between(choice(clone, clone_state), choice(adversary, adversary_state), self.plan)
        inputs = np.concatenate([observations, self.spaces.executed(samples)], axis=1)
        self._states = [clone.memory.after(clone_state, inputs), adversary.memory.after(adversary_state, inputs)]
        self._last_samples = samples
        self._step += 1
        return samples

    def _between(self, cloned: Array, adversarial: Array, plan: ProbePlan) -> Array:
        is_in_window = (plan.window[0] < self._step) & (self._step < plan.window[1])
        weight = np.where(is_in_window, plan.weight, 0)
        if self.spaces.choices:
            # Discrete actions cannot be mixed, so the adversary gets that share of the steps, evenly spaced.
            self._accumulated_weight = self._accumulated_weight % 1 + weight
            return np.where(self._accumulated_weight >= 1, adversarial, cloned)
        samples = (cloned + weight * (adversarial - cloned)).clip(plan.low, plan.high)
        samples = samples / np.maximum(1, np.linalg.norm(samples, axis=1, keepdims=True) / (plan.norm + 1e-12))
        if self._step == 0:
            return samples
        return samples.clip(self._last_samples - plan.rate, self._last_samples + plan.rate)
