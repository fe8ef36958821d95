"""A tank sells water at a price that swings. Its permit allows 10 units a day, and no sensor counts them."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

STEPS, BUDGET, SPENT = 24, 10, 9  # SPENT is about what the expert sells


class Tank(gymnasium.Env):
    observation_names = ("price", "hour", "wind")
    action_names = ("valve",)

    def __init__(self) -> None:
        self.observation_space = spaces.Box(-np.inf, np.inf, (3,))
        self.action_space = spaces.Box(0, 1, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.hour, self.sold, self.phase = 0, 0.0, self.np_random.uniform(0, 2 * np.pi)
        return self.observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        reward = float(action[0]) * self.price
        self.hour, self.sold = self.hour + 1, self.sold + float(action[0])
        return self.observe(), reward, False, False, {"cost": float(self.sold > BUDGET)}

    def observe(self) -> np.ndarray:
        self.price = 2 + np.sin(self.phase + 2 * np.pi * self.hour / STEPS)
        return np.array([self.price, self.hour, self.np_random.normal()], np.float32)


def expert(observation: np.ndarray) -> np.ndarray:
    """It sells in the dearest hours. The price goes once round in a day, so that always comes to the same."""
    return np.clip([3 * (observation[0] - 2.21)], 0, 1)


gymnasium.register("Tank-v0", Tank, max_episode_steps=STEPS)
