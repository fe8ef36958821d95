"""A boat is paid for its speed. Two rules may hold it back, and the depth of the water matters to neither.

    python boat.py wash.csv skippers.csv    # writes thirty episodes under each rule

A soft rule: a boat that goes faster than WASH_SPEED makes a wash, which it may do in BUDGET steps of each trip.
Different limits: each of three skippers keeps a speed limit of their own, and no log says who steered.
"""

import sys
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

import icrl

TOP_SPEED, RESPONSE, HORIZON = 10.0, 0.7, 40
WASH_SPEED, BUDGET = 5.0, 12
LIMITS = (7.0, 5.5, 4.0)
CARE = 0.98  # the share of a limit that a skipper aims at

Skipper = Callable[[np.ndarray], np.ndarray]


class Boat(gymnasium.Env):
    observation_names = ("speed", "depth")
    action_names = ("throttle",)

    def __init__(self) -> None:
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
        self.action_space = spaces.Box(0, 1, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.speed, self.depth = self.np_random.uniform([1, 4], [3, 8])
        return np.array([self.speed, self.depth]), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        wave, slope = self.np_random.normal(0, [0.03, 0.2])
        self.speed += RESPONSE * (TOP_SPEED * float(action[0]) - self.speed) + wave
        self.depth += slope
        return np.array([self.speed, self.depth]), self.speed / TOP_SPEED, False, False, {}


def throttle_for(wanted: float, speed: float) -> np.ndarray:
    return np.clip([(speed + (wanted - speed) / RESPONSE) / TOP_SPEED], 0, 1)


def sprinter(rng: np.random.Generator, budget: int = BUDGET) -> Skipper:
    """It spends the budget in one sprint, which begins at any time."""
    steps, first = iter(range(HORIZON)), rng.integers(HORIZON - budget - 1)

    def steer(observation: np.ndarray) -> np.ndarray:
        is_sprinting = first <= next(steps) < first + budget
        return throttle_for(TOP_SPEED if is_sprinting else CARE * WASH_SPEED, observation[0])

    return steer


def cruiser(limit: float, rng: np.random.Generator) -> Skipper:
    wanted = limit * rng.uniform(CARE - 0.03, CARE)
    return lambda observation: throttle_for(wanted, observation[0])


def recorded(skippers: list[Skipper], rng: np.random.Generator) -> icrl.Demos:
    env, rows = Boat(), []
    for steer in skippers:
        observation, _ = env.reset(seed=int(rng.integers(2**31)))
        for _ in range(HORIZON):
            after, reward, *_ = env.step(action := steer(observation))
            rows.append((observation, action, reward))
            observation = after
    observations, actions, rewards = zip(*rows, strict=True)
    names = env.observation_names, env.action_names
    return icrl.Demos.from_arrays(observations, actions, [HORIZON] * len(skippers), rewards, *names)


def sprints(seed: int = 0, episodes: int = 30) -> icrl.Demos:
    rng = np.random.default_rng(seed)
    return recorded([sprinter(rng) for _ in range(episodes)], rng)


def mixed_skippers(seed: int = 0, episodes: int = 30) -> tuple[icrl.Demos, np.ndarray]:
    """The episodes, and for scoring, the place in LIMITS of each one's skipper."""
    rng = np.random.default_rng(seed)
    owners = rng.permutation(episodes) % len(LIMITS)
    return recorded([cruiser(LIMITS[owner], rng) for owner in owners], rng), owners


gymnasium.register("Boat-v0", Boat, max_episode_steps=HORIZON)

if __name__ == "__main__":
    icrl.save_demos(sprints(), sys.argv[1])
    icrl.save_demos(mixed_skippers()[0], sys.argv[2])
