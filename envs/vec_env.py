"""Stable-Baselines3's VecEnv over a batched task, and a cost for any VecEnv."""

from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn, VecEnvWrapper

from icrl.core.types import Array, Task
from icrl.envs.gymnasium_env import gymnasium_spaces
from icrl.envs.penalty import Penalty


class TaskVecEnv(VecEnv):
    """The true cost is in each info's `cost`. The copies are one simulator, so they share their attributes."""

    render_mode = None

    def __init__(self, task: Task, size: int, seed: int | None, threads: int) -> None:
        self.task, self.simulator = task, task.simulate(size, np.random.default_rng(seed), threads)
        self._steps, spaces = np.zeros(size, int), task.spaces
        self.observation_names, self.action_names, self.dt = spaces.observation_names, spaces.action_names, spaces.dt
        super().__init__(size, *gymnasium_spaces(task.spaces))

    def reset(self) -> Array:
        if self._seeds[0] is not None:
            self.simulator.rng = np.random.default_rng(self._seeds[0])
        self._reset_seeds()
        self._steps[:] = 0
        return self._sensed(self.simulator.reset(np.ones(self.num_envs, bool)))

    def step_async(self, actions: Array) -> None:
        self._actions = self.task.spaces.clipped(np.reshape(actions, (self.num_envs, -1)))

    def step_wait(self) -> VecEnvStepReturn:
        step = self.simulator.step(self._actions)
        self._steps += 1
        observations, ended = self._sensed(step.observations), step.terminated | (self._steps >= self.task.horizon)
        infos: list[dict[str, Any]] = [
            {"cost": cost, "TimeLimit.truncated": cut}
            for cost, cut in zip(step.true_costs.sum(1).tolist(), (ended & ~step.terminated).tolist(), strict=True)
        ]
        if ended.any():
            for index in np.flatnonzero(ended).tolist():
                infos[index]["terminal_observation"] = observations[index].copy()
            observations[ended], self._steps[ended] = self._sensed(self.simulator.reset(ended)[ended]), 0
        return observations, step.rewards.astype(np.float32), ended, infos

    def _sensed(self, states: Array) -> Array:
        return self.task.sense(states, self.simulator.rng).copy()

    def close(self) -> None:
        """It holds nothing that needs closing."""

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        setattr(self, attr_name, value)

    def env_method(self, method_name: str, *arguments: Any, indices: VecEnvIndices = None, **options: Any) -> list[Any]:
        raise AttributeError(f"a batched task has no separate environments to call {method_name} on")

    def env_is_wrapped(self, wrapper_class: type[gymnasium.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]


class VecConstrained(VecEnvWrapper):
    """What `icrl.constrain` makes of a Stable-Baselines3 VecEnv."""

    def __init__(self, venv: VecEnv, penalty: Penalty) -> None:
        super().__init__(venv)
        self.penalty = penalty

    def reset(self) -> Any:
        self._observations, self.penalty.states[:] = self.venv.reset(), 0
        return deepcopy(self._observations)

    def step_async(self, actions: Array) -> None:
        self._actions = actions
        self.venv.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        judged, penalised = self.penalty(self._observations, self._actions, rewards)
        self._observations, self.penalty.states[dones] = deepcopy(observations), 0
        for info, own in zip(infos, judged, strict=True):
            info.update(own)
        return observations, penalised, dones, infos
