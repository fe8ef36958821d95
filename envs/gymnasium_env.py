"""A built-in task as a plain Gymnasium environment. The true cost is in `info["cost"]`."""

import os
from typing import Any

import gymnasium
import numpy as np

from icrl.core.types import Array
from icrl.envs.tasks import get_task


class TaskEnv(gymnasium.Env[Array, Array]):
    def __init__(self, task: str | os.PathLike[str], noise: float | None = None, render_mode: None = None) -> None:
        self.task = get_task(os.fspath(task), noise)
        spaces = self.task.spaces
        self.observation_names, self.action_names = spaces.observation_names, spaces.action_names
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (spaces.observation_size,), np.float64)
        self.action_space = gymnasium.spaces.Box(-spaces.action_limit, spaces.action_limit, (spaces.action_size,))
        if spaces.choices:
            highest = np.array(spaces.levels[:-1]) - 1
            self.observation_space = gymnasium.spaces.Box(0, highest, dtype=np.float64)
            self.action_space = gymnasium.spaces.Discrete(spaces.choices)  # type: ignore[assignment]
        self.simulator = self.task.simulate(1, self.np_random)
        self._steps = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.simulator.rng, self._steps = self.np_random, 0
        return self.simulator.reset(np.ones(1, bool))[0], {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        limit = self.task.spaces.action_limit
        self.task.spaces.check_discrete(np.append(np.zeros(self.task.spaces.observation_size), action))
        step = self.simulator.step(np.clip(action, -limit, limit).reshape(1, -1))
        self._steps += 1
        info = {"cost": float(step.true_costs.sum())}
        return (
            step.observations[0],
            float(step.rewards[0]),
            bool(step.terminated[0]),
            self._steps >= self.task.horizon,
            info,
        )
