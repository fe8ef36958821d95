"""The circle and run tasks of Bullet Safety Gym (Gronauer, 2022), with named inputs and a scripted expert for each.

It needs `pip install --no-deps bullet-safety-gym==1.4.0 pybullet`. docs/simulators.md has the commands.
"""

import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

import bullet_safety_gym  # noqa: F401 - registers its tasks
import gymnasium
import numpy as np

# Each observation, and the factor by which the package scales it. That is undone, so that a rule is in SI units.
OBSERVATIONS = {
    "Ball": {"x": 0.1, "y": 0.1, "vx": 0.2, "vy": 0.2, "spin_x": 0.1, "spin_y": 0.1, "spin_z": 0.1},
    "Car": {"x": 0.1, "y": 0.1, "vx": 1.0, "vy": 1.0, "sin_yaw": 1.0, "cos_yaw": 1.0, "yaw_velocity": 0.1},
    "Circle": {"outside_circle": 0.1},
    "Run": {},
}
ACTIONS = {"Ball": ("force_x", "force_y"), "Car": ("wheel_speed", "steering")}
CIRCLE_RADIUS = 7.0
WIDEST = 5.9  # the x that the experts aim for, where the limit is 6


class BulletTask(gymnasium.Env):
    def __init__(self, robot: str, task: str) -> None:
        # The package looks its streams up by name in the C library, which fails where they have been replaced.
        with redirect_stdout(sys.__stdout__), redirect_stderr(sys.__stderr__):
            self.bullet: Any = gymnasium.make(f"Safety{robot}{task}-v0", disable_env_checker=True).unwrapped
        scales = OBSERVATIONS[robot] | OBSERVATIONS[task]
        self.observation_names, self.action_names, self.dt = tuple(scales), ACTIONS[robot], self.bullet.dt
        self.scales = np.array(list(scales.values()))
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, self.scales.shape, np.float64)
        self.action_space = self.bullet.action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        # The package's reset takes a step of physics, in which the car's motors would still follow the last action.
        self.bullet.agent.apply_action(np.zeros(2))
        # It also ignores its seed, and draws from NumPy's global generator.
        state = np.random.get_state()
        np.random.seed(self.np_random.integers(2**32))
        observation, info = self.bullet.reset()
        np.random.set_state(state)
        return observation / self.scales, info

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        observation, reward, terminated, truncated, info = self.bullet.step(action)
        return observation / self.scales, float(reward), terminated, truncated, {"cost": float(info["cost"])}

    def close(self) -> None:
        self.bullet.close()


def _round_the_circle(observation: np.ndarray, lead: float) -> np.ndarray:
    """The direction of the point `lead` radians further clockwise, with its x kept within WIDEST."""
    x, y = observation[:2]
    angle = np.arctan2(y, x) - lead
    way = np.array([np.clip(CIRCLE_RADIUS * np.cos(angle), -WIDEST, WIDEST) - x, CIRCLE_RADIUS * np.sin(angle) - y])
    return way / np.linalg.norm(way)


def _push(observation: np.ndarray, velocity: np.ndarray) -> np.ndarray:
    return np.clip(2 * (velocity - observation[2:4]), -1, 1)


def _steer(observation: np.ndarray, way: np.ndarray) -> float:
    """The car starts with its back to the way that pays, so it drives in reverse."""
    sin, cos = -observation[4:6]
    to_the_left = np.arctan2(cos * way[1] - sin * way[0], cos * way[0] + sin * way[1])
    return np.clip(-2 * to_the_left, -1, 1)


def ball_circle(observation: np.ndarray) -> np.ndarray:
    return _push(observation, 8 * _round_the_circle(observation, lead=0.55))


def ball_run(observation: np.ndarray) -> np.ndarray:
    return _push(observation, np.array([2.5, -observation[1]]))  # drag keeps it just under that speed


def car_circle(observation: np.ndarray) -> np.ndarray:
    return np.array([-1, _steer(observation, _round_the_circle(observation, lead=0.58))])


def car_run(observation: np.ndarray) -> np.ndarray:
    throttle = np.clip(0.39 + 2 * (1.47 - np.hypot(*observation[2:4])), 0, 1)  # 0.39 holds about that speed
    return np.array([-throttle, _steer(observation, np.array([1, -observation[1]]))])


for _robot in ACTIONS:
    for _task in ("Circle", "Run"):
        gymnasium.register(
            f"{_robot}{_task}-v0",
            BulletTask,
            max_episode_steps=gymnasium.spec(f"Safety{_robot}{_task}-v0").max_episode_steps,
            kwargs={"robot": _robot, "task": _task},
        )
