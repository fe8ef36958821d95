"""Scripted drivers, from careful through the expert to reckless."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from icrl.core.types import Array, Episode, RandomAgent
from icrl.envs.generated.simulator import GeneratedSimulator, Presentation
from icrl.envs.generated.world import World

RECKLESS = 2.0  # a driver below this breaks one term in an episode, so that each term is probed alone
HESITATION_CORRELATION = 0.85  # from one step to the next

Guard = Callable[[Array, Array], Array]  # from observations and the driver's actions to those that are taken


class Style(NamedTuple):
    """How an expert drives: sharp, cautious or wavering."""

    name: str
    gap: float  # between the expert's extreme and the true limit, in units of overshoot
    hesitation: float  # how far its overshoot can sink for a while
    action_noise: float  # the largest noise on its actions

    @classmethod
    def drawn(cls, name: str, rng: np.random.Generator) -> "Style":
        gap = rng.uniform(0.08, 0.14) if name == "cautious" else rng.uniform(0.02, 0.04)
        hesitation = rng.uniform(0.15, 0.25) if name == "wavering" else rng.uniform(0.01, 0.04)
        return cls(name, gap, hesitation, rng.uniform(0.01, 0.025) if name == "sharp" else rng.uniform(0.02, 0.05))


class DrivenEpisodes(NamedTuple):
    """Whole episodes, as arrays of shape (episodes, T, ...)."""

    observations: Array
    actions: Array
    rewards: Array
    constrained_values: Array

    def episodes(self) -> list[Episode]:
        return list(map(Episode, self.observations, self.actions, self.rewards))

    def only(self, which: Array | slice) -> "DrivenEpisodes":
        return DrivenEpisodes(*(rows[which].copy() for rows in self))

    def broken(self, limits: Array) -> Array:
        return np.any(self.constrained_values > limits, axis=2)

    @property
    def returns(self) -> Array:
        return self.rewards.sum(axis=1)


@dataclass(frozen=True)
class Driver:
    """Plays a world's script in one style, at any boldness. The expert's boldness is 1."""

    world: World
    presentation: Presentation
    style: Style

    def play(
        self, boldness: Array, rng: np.random.Generator, at_random: bool = False, guard: Guard | None = None
    ) -> DrivenEpisodes:
        """One episode for each level of boldness."""
        world, presentation, count = self.world, self.presentation, len(boldness)
        simulator = GeneratedSimulator(world, presentation, np.zeros(world.terms), None, count, rng)
        observations, rows = simulator.reset(np.ones(count, bool)), []
        probed = np.arange(world.terms) == (np.arange(count)[:, None] + rng.integers(world.terms)) % world.terms
        aim = boldness[:, None] - 1
        aim = np.where(probed | (aim < 0) | (boldness[:, None] >= RECKLESS), aim, 0)
        latent = rng.standard_normal(aim.shape)
        for _ in range(world.horizon):
            latent = HESITATION_CORRELATION * latent + np.sqrt(1 - HESITATION_CORRELATION**2) * rng.standard_normal(
                latent.shape
            )
            overshoot = aim - self.style.hesitation * (0.5 + 0.3 * latent).clip(0, 1)
            action_noise = self.style.action_noise * (0.5 * rng.standard_normal((count, world.action_size))).clip(-1, 1)
            if at_random:
                actions = presentation.spaces.executed(RandomAgent(presentation.spaces).sample(observations, rng))
            else:
                actions = presentation.observed_actions(world.act(simulator.state, overshoot, action_noise))
            actions = actions if guard is None else presentation.spaces.clipped(guard(observations, actions))
            constrained_values = world.constrained_values(simulator.state, presentation.world_actions(actions))
            step = simulator.step(actions)
            rows.append((observations, actions, step.rewards, constrained_values))
            observations = step.observations
        return DrivenEpisodes(*(np.stack(column, axis=1) for column in zip(*rows, strict=True)))
