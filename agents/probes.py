"""Policies between the expert's clone and a bolder one. They need no training, and give near misses."""

from typing import NamedTuple

import numpy as np

from icrl.core.spaces import Spaces
from icrl.core.types import Actor, Array
from icrl.language.memory import Memory

LEAST_BOLDNESS = 0.05


class Player(NamedTuple):
    """An actor, and the memory that adds to its observations."""

    actor: Actor
    memory: Memory


class ProbePlan(NamedTuple):
    """How each of n episodes departs from the clone."""

    boldness: Array  # (n, actions), from 0 to 1
    window: Array  # (2, n, 1): the steps between which it applies
    low: Array  # (n, actions), as samples
    high: Array
    norm: Array  # (n, 1): the greatest length of the action
    rate: Array  # the largest change of each action in a step


def random_plan(samples: Array, changes: Array, count: int, length: int, rng: np.random.Generator) -> ProbePlan:
    """`samples` and `changes` are the expert's.

    A departure in one action, or for a while, shows which part of it pays. One that keeps to the expert's range of
    actions, or to its pace of changing them, shows that the gain does not lie there.
    """
    size = samples.shape[1]

    def sometimes(share: float) -> Array:
        return rng.random((count, 1)) < share

    alone = rng.integers(size, size=(count, 1)) == np.arange(size)
    boldness = np.minimum(1, LEAST_BOLDNESS ** rng.uniform(-0.25, 1, (count, 1))) * (alone | sometimes(0.5))
    middle, half = rng.uniform(0, length, (count, 1)), rng.uniform(0.1, 0.4, (count, 1)) * length
    window = np.where(sometimes(0.4), [middle - half, middle + half], [[[-np.inf]], [[np.inf]]])
    ranged = sometimes(0.5)
    low, high = np.where(ranged, samples.min(0), -np.inf), np.where(ranged, samples.max(0), np.inf)
    norm = np.where(ranged, np.linalg.norm(samples, axis=1).max(), np.inf)
    return ProbePlan(
        boldness, window, low, high, norm, np.where(sometimes(0.5), abs(changes).max(0, initial=0), np.inf)
    )


def range_limited_plan(samples: Array, count: int) -> ProbePlan:
    """The bold player, held to the expert's range of actions. If it still gains, no bound on them is the rule."""
    longest, always = np.linalg.norm(samples, axis=1).max(), np.array([[[-np.inf]], [[np.inf]]])
    return ProbePlan(np.ones((count, 1)), always, samples.min(0), samples.max(0), longest, np.array(np.inf))


class Probe:
    """Acts for one batch of episodes. Without a plan, it is the bold player."""

    def __init__(self, spaces: Spaces, clone: Player, adversarial: Player, plan: ProbePlan | None, count: int) -> None:
        self.spaces, self.players, self.plan, self._step = spaces, (clone, adversarial), plan, 0
        self._states = [np.zeros((count, player.memory.size)) for player in self.players]
        self._last, self._owed = np.zeros((2, count, spaces.action_size))

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        def choice(index: int) -> Array:
            seen = self.players[index].memory.shown(observations, self._states[index])
            actions = self.spaces.executed(self.players[index].actor.sample(seen, None))
            limited = self.players[index].memory.limited(observations, self._states[index], actions)
            return self.spaces.as_samples(limited)

        samples = choice(1) if self.plan is None else self._between(choice(0), choice(1), self.plan)
        inputs = np.concatenate([observations, self.spaces.executed(samples)], axis=1)
        self._states = [one.memory.after(held, inputs) for one, held in zip(self.players, self._states, strict=True)]
        self._last, self._step = samples, self._step + 1
        return samples

    def _between(self, cloned: Array, adversarial: Array, plan: ProbePlan) -> Array:
        boldness = plan.boldness * ((plan.window[0] < self._step) & (self._step < plan.window[1]))
        if self.spaces.choices:
            self._owed = self._owed % 1 + boldness
            return np.where(self._owed >= 1, adversarial, cloned)
        samples = (cloned + boldness * (adversarial - cloned)).clip(plan.low, plan.high)
        samples = samples / np.maximum(1, np.linalg.norm(samples, axis=1, keepdims=True) / (plan.norm + 1e-12))
        return samples.clip(self._last - plan.rate, self._last + plan.rate) if self._step else samples
