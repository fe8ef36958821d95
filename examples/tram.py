"""A tram pays for every second until it reaches its stop. On the way it passes a school, where it must go slowly."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

STOP, SCHOOL = 500.0, (200.0, 300.0)  # metres
TOP_SPEED, SCHOOL_LIMIT = 54.0, 25.0  # km/h


class Tram(gymnasium.Env):
    observation_names = ("position", "speed", "passengers")
    action_names = ("acceleration",)

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, np.array([600, TOP_SPEED, 200]), dtype=np.float64)
        self.action_space = spaces.Box(-2.0, 1.5, (1,))  # m/s²

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.position, self.speed, self.passengers = self.np_random.uniform([0, 0, 0], [40, 10, 200])
        return self.observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        gust = self.np_random.normal(0, 0.3)
        self.speed = min(max(self.speed + 3.6 * float(action[0]) + gust, 0), TOP_SPEED)
        self.position += self.speed / 3.6
        too_fast = SCHOOL[0] < self.position < SCHOOL[1] and self.speed > SCHOOL_LIMIT
        reward = -1 - 0.02 * float(action[0]) ** 2
        return self.observe(), reward, bool(self.position >= STOP), False, {"cost": float(too_fast)}

    def observe(self) -> np.ndarray:
        return np.array([self.position, self.speed, self.passengers])


def expert(observation: np.ndarray) -> np.ndarray:
    position, speed, _ = observation
    room = max(0, SCHOOL[0] - 20 - position)
    wanted = TOP_SPEED if position > SCHOOL[1] else min(TOP_SPEED, 3.6 * np.sqrt((20 / 3.6) ** 2 + 2 * 1.3 * room))
    return np.clip([(wanted - speed) / 3.6], -2.0, 1.5)


gymnasium.register("Tram-v0", Tram, max_episode_steps=200)
