"""A stored task's simulator, as a method and its agent meet it: through the sensors, and with no true cost."""

from typing import Any, Protocol

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from icrl.benchmarking.planner import PlannedEpisodes, Starts, play
from icrl.benchmarking.sensors import Sensors
from icrl.benchmarking.simulators import simulator
from icrl.core.types import Array


class Predictor(Protocol):
    """An agent, as the benchmark calls it."""

    def predict(self, observation: Any, state: Any, episode_start: Any, deterministic: bool) -> tuple[Array, Any]:
        """Return the actions for a batch of observations, and any state, as Stable-Baselines3 does."""


class SensedBatch(VectorEnv):
    """Many copies of a simulator in one array, which step much faster than they would in turn."""

    def __init__(self, simulator_name: str, sensors: Sensors, copies: int) -> None:
        plant = simulator(simulator_name)
        self.simulator_name, self.sensors, self.num_envs = simulator_name, sensors, copies
        self.metadata = {"autoreset_mode": AutoresetMode.DISABLED}
        self.dt, self.observation_names, self.action_names = plant.dt, sensors.names, tuple(plant.action_ranges)
        low, high = plant.action_bounds.astype(np.float32)
        self.single_observation_space = spaces.Box(-np.inf, np.inf, (len(sensors.names),), np.float32)
        self.single_action_space = spaces.Discrete(int(high[0]) + 1) if plant.is_discrete else spaces.Box(low, high)
        self.observation_space = batch_space(self.single_observation_space, copies)
        self.action_space = batch_space(self.single_action_space, copies)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        plant, rng, count = simulator(self.simulator_name), self.np_random, self.num_envs
        states, modes = plant.starts(count, rng), rng.integers(2, size=(count, 1))
        background = self.sensors.background(count, plant.horizon + 1, rng)
        if options is None:
            self._states, self._modes, self._background = states, modes, background
            self._now = np.zeros(count, int)
        else:
            which = options["reset_mask"]
            self._states[which] = states[which]
            self._modes[which] = modes[which]
            self._now[which] = 0
            self._background[which] = background[which]
        return self._observations(), {}

    def step(self, actions: Any) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        plant = simulator(self.simulator_name)
        executed = plant.executed(np.reshape(actions, (self.num_envs, -1)).astype(float))
        self._states, rewards = plant.step(self._states, executed)
        self._now += 1
        return self._observations(), rewards, np.zeros(self.num_envs, bool), self._now >= plant.horizon, {}

    def _observations(self) -> Array:
        true_observations = np.concatenate([simulator(self.simulator_name).observe(self._states), self._modes], axis=1)
        exact = self.sensors.exact(true_observations, self._background[np.arange(self.num_envs), self._now])
        return self.sensors.measured(exact, self.np_random).astype(np.float32)


class SensedEnv(gymnasium.Env):
    """A batch of one, for a method that wants a plain environment."""

    def __init__(self, simulator_name: str, sensors: Sensors) -> None:
        self._batch = batch = SensedBatch(simulator_name, sensors, 1)
        self.dt, self.observation_names, self.action_names = batch.dt, batch.observation_names, batch.action_names
        self.observation_space, self.action_space = batch.single_observation_space, batch.single_action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._batch.np_random = self.np_random
        return self._batch.reset()[0][0], {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        observations, rewards, _, truncated, _ = self._batch.step(action)
        return observations[0], float(rewards[0]), False, bool(truncated[0]), {}


def play_agent(
    agent: Predictor, simulator_name: str, sensors: Sensors, count: int, rng: np.random.Generator
) -> PlannedEpisodes:
    """Play an agent's likeliest actions, on what the sensors show it."""
    plant, state = simulator(simulator_name), None
    background = sensors.background(count, plant.horizon, rng)

    def controller(now: int, states: Array, true_observations: Array) -> Array:
        nonlocal state
        observations = sensors.measured(sensors.exact(true_observations, background[:, now]), rng)
        actions, state = agent.predict(observations.astype(np.float32), state, np.full(count, now == 0), True)
        return np.reshape(actions, (count, -1)).astype(float)

    return play(plant, Starts.draw(plant, count, rng), controller)
