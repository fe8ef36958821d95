"""Give any environment a cost: it goes into `info`, and comes off the reward."""

from collections.abc import Callable
from copy import copy, deepcopy
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from icrl.core.memory import Memory
from icrl.core.types import Array
from icrl.envs.own.costs import five_values

KEY = "learned_cost"
PENALTY_FACTOR = 3  # on the largest reward so far, where no penalty is given


class Penalty:
    """`cost` also takes the states of the episodes' memory, and gives the next ones."""

    def __init__(
        self,
        cost: Callable[[Any, Any, Array], tuple[Array, Array]],
        memory: Memory,
        count: int,
        weight: float | None,
        dtype: Any = np.float32,
    ) -> None:
        self.cost, self.weight, self.dtype, self._largest = cost, weight, dtype, 0.0
        self.states, self._units = np.zeros((count, memory.size)), np.reshape(memory.units, (-1, 2)).T

    def __deepcopy__(self, memo: dict[int, Any]) -> "Penalty":
        """Copies share the constraint, which does not change."""
        twin = copy(self)
        twin.states = self.states.copy()
        return twin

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


class Constrained(gymnasium.Wrapper, RecordConstructorArgs):
    """With `show_memory`, observations are flattened, and end with what the constraint remembers."""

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
        [cost], [paid] = self.penalty(self._observation, action, rewards := np.array(reward, float).reshape(1))
        info = info | {KEY: float(cost), "task_reward": rewards.item()}
        return (
            self._shown(observation),
            float(paid),
            bool(terminated or (self.end_episode and cost > 0.5)),
            truncated,
            info,
        )

    def _shown(self, observation: Any) -> Any:
        self._observation = deepcopy(observation)  # an environment may write the next one into the same array
        if not self.show_memory:
            return observation
        flat = gymnasium.spaces.flatten(self.env.observation_space, observation)
        return np.append(flat, self.penalty.shown()).astype(self.penalty.dtype)  # type: ignore[arg-type]
