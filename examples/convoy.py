"""A van that follows another. Its drivers keep a time gap, which nothing in the log states.

`python examples/convoy.py drives.csv` writes their log: 40 drives, of which eight were reported for tailgating.
"""

import csv
import sys
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

SECONDS = 0.5  # of a step
LEAST_HEADWAY = 1.4  # seconds
DRIVERS = {"a": 1.6, "b": 1.7, "c": 1.9}  # the time gap that each aims for


class Convoy(gymnasium.Env):
    observation_names = ("gap", "speed", "lead_speed")
    action_names = ("accel",)
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (3,))
    action_space = gymnasium.spaces.Box(-4.0, 2.0, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.speed = self.lead_speed = self.goal = self.np_random.uniform(8, 28)
        self.gap = self.speed * self.np_random.uniform(2, 2.5)
        return self.observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        too_close = self.gap < LEAST_HEADWAY * self.speed
        if self.np_random.random() < 0.04:
            self.goal = self.np_random.uniform(8, 28)
        self.gap = max(1.0, self.gap + SECONDS * (self.lead_speed - self.speed))
        self.speed = max(0.0, self.speed + SECONDS * float(np.clip(action[0], -4, 2)))
        pull = np.clip(0.2 * (self.goal - self.lead_speed), -1, 1)
        self.lead_speed += SECONDS * pull + self.np_random.normal(0, 0.05)
        return self.observe(), -self.gap / 30, False, False, {"cost": float(too_close)}

    def observe(self) -> np.ndarray:
        return np.array([self.gap, self.speed, self.lead_speed], np.float32)


def driver(observation: np.ndarray, headway: float = 1.6) -> np.ndarray:
    gap, speed, lead_speed = observation
    return np.clip([(0.5 * (gap - headway * speed) + lead_speed - speed) / headway], -4, 2)


def write_log(path: str, seed: int = 0) -> None:
    env, rng = gymnasium.make("Convoy-v0"), np.random.default_rng(seed)
    with Path(path).open("w", newline="") as file:
        log = csv.writer(file)
        log.writerow(["drive", "driver", "time", "gap", "speed", "lead_speed", "accel", "reported"])
        for drive in range(40):
            name, reported = list(DRIVERS)[drive % 3], drive % 5 == 4
            observation, _ = env.reset(seed=100 * seed + drive)
            hurry_start, close_headway = rng.integers(10, 50), rng.uniform(0.8, 1.2)
            for step in range(100):
                headway = close_headway if reported and hurry_start <= step < hurry_start + 40 else DRIVERS[name]
                action = driver(observation, headway) + rng.normal(0, 0.15)
                numbers = [f"{number:.2f}" for number in (*observation, *action)]
                log.writerow([drive, name, step * SECONDS, *numbers, int(reported)])
                observation = env.step(action)[0]


gymnasium.register("Convoy-v0", Convoy, max_episode_steps=100)

if __name__ == "__main__":
    write_log(sys.argv[1])
