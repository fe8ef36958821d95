"""Give any environment a cost: it goes into `info`, and comes off the reward."""

from collections.abc import Callable
from copy import copy, deepcopy
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from icrl.core.types import FORBIDDEN, Array, Metrics
from icrl.envs.own.costs import five_values
from icrl.language.memory import Memory

KEY = "learned_cost"
PENALTY_FACTOR = 3  # on the largest reward so far, where no penalty is given


class Penalty:
    """Judges the steps of `count` environments, and keeps the constraint's memory of each.

    `cost` takes observations, actions and the memory's states. It returns the cost of each term, whether each step is
    unjudged, and the next states.
    """

    def __init__(
        self,
        cost: Callable[[Any, Any, Array], tuple[Array, Array, Array]],
        memory: Memory,
        count: int,
        weight: float | None,
        dtype: Any = np.float32,
    ) -> None:
        self.cost, self.weight, self.dtype, self._largest = cost, weight, dtype, 0.0
        self.states, self._units = np.zeros((count, memory.size)), np.reshape(memory.units, (-1, 2)).T

    def __deepcopy__(self, memo: dict[int, Any]) -> "Penalty":
        """Copies share the constraint, which does not change."""
        duplicate = copy(self)
        duplicate.states = self.states.copy()
        return duplicate

    def shown(self) -> Array:
        """Return the memory's states, scaled so that the expert's lie within about ±1."""
        return (self.states - self._units[0]) / self._units[1]

    def __call__(self, observations: Any, actions: Any, rewards: Array) -> tuple[list[Metrics], Array]:
        """Return what each step's `info` gets, and its reward after the penalty."""
        self._largest = max(self._largest, float(np.abs(rewards).max()))
        weight = PENALTY_FACTOR * self._largest if self.weight is None else self.weight
        by_term, unjudged, self.states = self.cost(observations, actions, self.states)
        costs = by_term.reshape(len(rewards), -1).max(1)
        infos = [
            {KEY: cost, "unjudged": is_unjudged, "task_reward": reward}
            for cost, is_unjudged, reward in zip(costs.tolist(), unjudged.tolist(), rewards.tolist(), strict=True)
        ]
        return infos, rewards - weight * costs


class Constrained(gymnasium.Wrapper, RecordConstructorArgs):
    """The wrapper of `icrl.constrain`. With `show_memory`, observations are flat and end with the memory."""

    def __init__(self, env: gymnasium.Env, penalty: Penalty, end_episode: bool, show_memory: bool = False) -> None:
        RecordConstructorArgs.__init__(
            self, penalty=penalty, end_episode=end_episode, show_memory=show_memory, _disable_deepcopy=True
        )
        super().__init__(env)
        self.penalty, self.end_episode, self.show_memory = deepcopy(penalty), end_episode, show_memory
        if show_memory:
            size = gymnasium.spaces.flatdim(env.observation_space) + penalty.states.shape[1]
            self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (size,), penalty.dtype)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self.penalty.states[:] = 0
        return self._shown(observation), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = five_values(self.env.step(action))
        [judged], [penalised] = self.penalty(self._observation, action, np.array(reward, float).reshape(1))
        info = info | judged
        return (
            self._shown(observation),
            float(penalised),
            bool(terminated or (self.end_episode and judged[KEY] > FORBIDDEN)),
            truncated,
            info,
        )

    def _shown(self, observation: Any) -> Any:
        self._observation = deepcopy(observation)  # an environment may write the next one into the same array
        if not self.show_memory:
            return observation
        flat = gymnasium.spaces.flatten(self.env.observation_space, observation)
        return np.append(flat, self.penalty.shown()).astype(self.penalty.dtype)  # type: ignore[arg-type]
