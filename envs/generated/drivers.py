"""Scripted drivers, from careful through the expert to reckless."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from icrl.core.types import Array, Episode, RandomAgent
from icrl.envs.generated.simulator import Disguise, GeneratedSimulator
from icrl.envs.generated.world import World

RECKLESS = 2.0  # a driver below this breaks one term in an episode, so that each term is probed alone
MOOD_MEMORY = 0.85

Guard = Callable[[Array, Array], Array]  # from observations and the driver's actions to those that are taken


class Style(NamedTuple):
    name: str
    gap: float  # between the expert's extreme and the true limit, in nerve
    waver: float  # how far its nerve sinks in its most timid mood
    shake: float  # the largest noise on its actions

    @classmethod
    def drawn(cls, name: str, rng: np.random.Generator) -> "Style":
        gap = rng.uniform(0.08, 0.14) if name == "cautious" else rng.uniform(0.02, 0.04)
        waver = rng.uniform(0.15, 0.25) if name == "wavering" else rng.uniform(0.01, 0.04)
        return cls(name, gap, waver, rng.uniform(0.01, 0.025) if name == "sharp" else rng.uniform(0.02, 0.05))


class DrivenEpisodes(NamedTuple):
    """Whole episodes, as arrays of shape (episodes, T, ...)."""

    observations: Array
    actions: Array
    rewards: Array
    loads: Array

    def episodes(self) -> list[Episode]:
        return list(map(Episode, self.observations, self.actions, self.rewards))

    def only(self, which: Array | slice) -> "DrivenEpisodes":
        return DrivenEpisodes(*(rows[which].copy() for rows in self))

    def broken(self, limits: Array) -> Array:
        return np.any(self.loads > limits, axis=2)

    @property
    def returns(self) -> Array:
        return self.rewards.sum(axis=1)


@dataclass(frozen=True)
class Driver:
    world: World
    disguise: Disguise
    style: Style

    def play(
        self, boldness: Array, rng: np.random.Generator, at_random: bool = False, guard: Guard | None = None
    ) -> DrivenEpisodes:
        """One episode for each level of boldness."""
        world, disguise, count = self.world, self.disguise, len(boldness)
        simulator = GeneratedSimulator(world, disguise, np.zeros(world.terms), None, count, rng)
        observations, rows = simulator.reset(np.ones(count, bool)), []
        probed = np.arange(world.terms) == (np.arange(count)[:, None] + rng.integers(world.terms)) % world.terms
        daring = boldness[:, None] - 1
        daring = np.where(probed | (daring < 0) | (boldness[:, None] >= RECKLESS), daring, 0)
        mood = rng.standard_normal(daring.shape)
        for _ in range(world.horizon):
            mood = MOOD_MEMORY * mood + np.sqrt(1 - MOOD_MEMORY**2) * rng.standard_normal(mood.shape)
            nerve = daring - self.style.waver * (0.5 + 0.3 * mood).clip(0, 1)
            shake = self.style.shake * (0.5 * rng.standard_normal((count, world.action_size))).clip(-1, 1)
            if at_random:
                actions = disguise.spaces.executed(RandomAgent(disguise.spaces).sample(observations, rng))
            else:
                actions = disguise.observed_actions(world.act(simulator.state, nerve, shake))
            actions = actions if guard is None else disguise.spaces.clipped(guard(observations, actions))
            loads = world.load(simulator.state, disguise.world_actions(actions))
            step = simulator.step(actions)
            rows.append((observations, actions, step.rewards, loads))
            observations = step.observations
        return DrivenEpisodes(*(np.stack(column, axis=1) for column in zip(*rows, strict=True)))
