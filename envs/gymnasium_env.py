"""A built-in task as a plain Gymnasium environment. The true cost is in `info["cost"]`."""

import os
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete, Space

from icrl.core.spaces import Spaces
from icrl.core.types import Array
from icrl.envs.tasks import get_task


def gymnasium_spaces(spaces: Spaces) -> tuple[Box, Space[Any]]:
    """Return a built-in task's observation space and its action space."""
    if spaces.choices:
        return Box(0, np.array(spaces.levels[:-1]) - 1, dtype=np.float64), Discrete(spaces.choices)
    observations = Box(-np.inf, np.inf, (spaces.observation_size,), np.float64)
    return observations, Box(*spaces.action_bounds.astype(np.float32))


class TaskEnv(gymnasium.Env[Array, Array]):
    """One copy of a built-in task, or of a grid from a map file."""

    def __init__(self, task: str | os.PathLike[str], noise: float | None = None, render_mode: None = None) -> None:
        self.task = get_task(os.fspath(task), noise)
        spaces = self.task.spaces
        self.observation_names, self.action_names = spaces.observation_names, spaces.action_names
        self.dt = spaces.dt
        self.observation_space, self.action_space = gymnasium_spaces(spaces)
        self.simulator = self.task.simulate(1, self.np_random)
        self._steps = 0

    def __deepcopy__(self, memo: dict[int, Any]) -> "TaskEnv":
        """The batched physics cannot be copied, so the copy is the same task before its first reset."""
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self) | {"_np_random": None})
        duplicate.simulator = self.task.simulate(1, duplicate.np_random)
        return duplicate

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.simulator.rng, self._steps = self.np_random, 0
        return self.simulator.reset(np.ones(1, bool))[0], {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        spaces, row = self.task.spaces, np.reshape(action, (1, -1))
        spaces.check_discrete(row, first_column=spaces.observation_size)
        step = self.simulator.step(spaces.clipped(row))
        self._steps += 1
        info = {"cost": float(step.true_costs.sum())}
        return (
            step.observations[0],
            float(step.rewards[0]),
            bool(step.terminated[0]),
            self._steps >= self.task.horizon,
            info,
        )
