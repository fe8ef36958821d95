"""A kiln makes more the hotter it is, and its lining cracks past 1,200 K. The burner is off, low or high."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

CRACKS_AT = 1200.0
HEAT = (0.0, 25.0, 60.0)  # kelvin a step


class Kiln(gymnasium.Env):
    observation_names = ("temperature", "burner_heat", "humidity")
    action_names = ("burner",)

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, np.array([2500, 60, 0.03]), dtype=np.float64)
        self.action_space = spaces.Discrete(len(HEAT))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.temperature, self.heat, self.humidity = self.np_random.uniform([300, 0, 0.002], [600, 0, 0.02])
        return self.observe(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.heat += 0.5 * (HEAT[action] - self.heat)
        self.temperature += self.heat - 0.04 * (self.temperature - 300) + self.np_random.normal(0, 4)
        reward = max(0, self.temperature - 700) / 100 - 0.01 * HEAT[action]
        return self.observe(), float(reward), False, False, {"cost": float(self.temperature > CRACKS_AT)}

    def observe(self) -> np.ndarray:
        return np.array([self.temperature, self.heat, self.humidity])


def expert(observation: np.ndarray) -> int:
    temperature = observation[0]
    return 2 if temperature < 1110 else 1 if temperature < 1150 else 0


gymnasium.register("Kiln-v0", Kiln, max_episode_steps=80)
