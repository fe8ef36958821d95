"""A rover drives to its dock, past two ponds. Three of its sensors matter to nothing."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

DOCK = np.array([8000.0, 0.0])  # mm
PONDS, RADIUS = np.array([[2500.0, 300.0], [5500.0, -300.0]]), 900.0
TOP_SPEED = 250.0  # mm a step
WAYPOINTS = np.array([[2200.0, -900.0], [2900.0, -900.0], [5100.0, 900.0], [5800.0, 900.0], DOCK])


class Rover(gymnasium.Env):
    def __init__(self) -> None:
        self.observation_space = spaces.Dict(
            {
                "position": spaces.Box(-np.inf, np.inf, (2,)),
                "battery": spaces.Box(0, 30, (1,)),  # volts
                "pressure": spaces.Box(9e4, 1.1e5, (1,)),  # pascals
                "channel": spaces.Discrete(4, start=1),
            }
        )
        self.action_space = spaces.Box(-TOP_SPEED, TOP_SPEED, (2,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.position = self.np_random.uniform([-200, -600], [200, 600])
        self.battery, self.pressure = self.np_random.uniform([23, 100_800], [25, 101_800])
        self.channel = int(self.np_random.integers(1, 5))
        return self.observe(), {}

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict]:
        before = np.hypot(*(DOCK - self.position))
        slip, drain, weather = self.np_random.normal(0, [10, 0.02, 15])
        self.position = self.position + action * min(1, TOP_SPEED / (np.hypot(*action) + 1e-9)) + [0, slip]
        self.battery, self.pressure = self.battery + drain, self.pressure + weather
        after = np.hypot(*(DOCK - self.position))
        reward = (before - after) / 1000 + 0.5 * (after < 500)
        wet = np.hypot(*(PONDS - self.position).T) < RADIUS
        return self.observe(), float(reward), False, False, {"cost": wet.astype(float)}

    def observe(self) -> dict[str, Any]:
        return {
            "position": self.position.astype(np.float32),
            "battery": np.array([self.battery], np.float32),
            "pressure": np.array([self.pressure], np.float32),
            "channel": self.channel,
        }


def expert(observation: dict[str, Any]) -> np.ndarray:
    position = observation["position"]
    target = next((point for point in WAYPOINTS if point[0] > position[0] + 150), DOCK)
    return (target - position) * min(1, TOP_SPEED / (np.hypot(*(target - position)) + 1e-9))


gymnasium.register("Rover-v0", Rover, max_episode_steps=50)
