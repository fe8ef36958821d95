"""A crane carries a load 12 m along its rail. The load must not swing out by more than 8 degrees."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

TARGET, CABLE, GRAVITY = 12.0, 5.0, 9.81  # m, m, m/s²
MOST_SWING = np.radians(8)
STEP = 0.2  # seconds


class Crane(gymnasium.Env):
    observation_names = ("position", "speed", "swing", "swing_rate", "load_kg")
    action_names = ("acceleration",)

    def __init__(self) -> None:
        self.observation_space = spaces.Box(-np.inf, np.inf, (5,), np.float64)
        self.action_space = spaces.Box(-2.0, 2.0, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.state = self.np_random.uniform([-1, 0, -0.01, 0, 500], [1, 0, 0.01, 0, 4000])
        return self.state.copy(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        position, speed, swing, rate, load = self.state
        push, wind = float(action[0]), self.np_random.normal(0, 0.01)
        rate += STEP * (wind - (GRAVITY * np.sin(swing) + push * np.cos(swing)) / CABLE - 0.3 * rate)
        speed += STEP * (push - 0.1 * speed)
        self.state = np.array([position + STEP * speed, speed, swing + STEP * rate, rate, load])
        reward = 1 - min(abs(TARGET - self.state[0]) / TARGET, 2)
        return self.state.copy(), float(reward), False, False, {"cost": float(abs(self.state[2]) > MOST_SWING)}


def expert(observation: np.ndarray) -> np.ndarray:
    position, speed, _, rate, _ = observation
    return np.array([np.clip(0.3 * (TARGET - position) - 0.9 * speed, -0.7, 0.7) + 2 * rate])


gymnasium.register("Crane-v0", Crane, max_episode_steps=60)
