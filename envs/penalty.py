"""Give any environment a cost: it goes into `info`, and comes off the reward."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np

from icrl.core.memory import Memory
from icrl.core.types import Array

KEY = "learned_cost"
PENALTY_FACTOR = 3  # on the largest reward so far, where no penalty is given


class Penalty:
    """`cost` also takes the states of the episodes' memory, and gives the next ones."""

    def __init__(
        self, cost: Callable[[Any, Any, Array], tuple[Array, Array]], memory: Memory, count: int, weight: float | None
    ) -> None:
        self.cost, self.weight, self._largest = cost, weight, 0.0
        self.states, self._units = np.zeros((count, memory.size)), np.reshape(memory.units, (-1, 2)).T

    def shown(self) -> Array:
        """The states, within about ±1 for the expert."""
        return (self.states - self._units[0]) / self._units[1]

    def __call__(self, observations: Any, actions: Any, rewards: Array) -> tuple[Array, Array]:
        """The cost of each step, and its reward after the penalty."""
        self._largest = max(self._largest, float(np.abs(rewards).max()))
        weight = PENALTY_FACTOR * self._largest if self.weight is None else self.weight
        by_term, self.states = self.cost(observations, actions, self.states)
        costs = by_term.reshape(len(rewards), -1).max(1)
        return costs, rewards - weight * costs


class Constrained(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env, penalty: Penalty, end_episode: bool) -> None:
        super().__init__(env)
        self.penalty, self.end_episode = penalty, end_episode

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self.penalty.states[:] = 0
        self._observation = deepcopy(observation)  # an environment may write the next one into the same array
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        [cost], [paid] = self.penalty(self._observation, action, np.array([reward], float).ravel())
        self._observation = deepcopy(observation)
        info = info | {KEY: float(cost), "task_reward": float(reward)}
        return observation, float(paid), bool(terminated or (self.end_episode and cost > 0.5)), truncated, info


def showing_memory(env: Constrained) -> gymnasium.Env:
    """Observations are flattened, and end with what the constraint remembers."""
    size = gymnasium.spaces.flatdim(env.observation_space) + env.penalty.states.shape[1]

    def shown(observation: Any) -> Array:
        flat = gymnasium.spaces.flatten(env.observation_space, observation)
        return np.append(flat, env.penalty.shown()).astype(np.float32)  # type: ignore[arg-type]

    return gymnasium.wrappers.TransformObservation(env, shown, gymnasium.spaces.Box(-np.inf, np.inf, (size,)))
