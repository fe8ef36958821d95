"""The MuJoCo tasks: each robot's reward and hidden constraint."""

from dataclasses import replace
from functools import partial

import numpy as np

from icrl.core.types import Array, StepFunction, Task
from icrl.envs.physics import Robot, RobotSimulator
from icrl.envs.robots import ANT, CHEETAH, PENDULUM, SWIMMER, WALKER

SPEED_LIMIT = 3.0  # m/s
TORQUE_LIMIT = 0.7  # of each motor's most


def _effort(actions: Array) -> Array:
    return np.square(actions).sum(axis=1)


def _speed(before: Array, after: Array, seconds: float) -> Array:
    return (after[:, 0] - before[:, 0]) / seconds


def _cheetah_reward(before: Array, actions: Array, after: Array) -> Array:
    return np.abs(_speed(before, after, 0.05)) - 0.1 * _effort(actions)


def _forward_reward(before: Array, actions: Array, after: Array) -> Array:
    return _speed(before, after, 0.05) - 0.1 * _effort(actions)


def _ant_reward(before: Array, actions: Array, after: Array) -> Array:
    healthy = (after[:, 2] >= 0.2) & (after[:, 2] <= 1)
    return np.hypot(after[:, 0], after[:, 1]) + healthy - 0.5 * _effort(actions)


def _walker_reward(before: Array, actions: Array, after: Array) -> Array:
    return np.abs(_speed(before, after, 0.008)) + 1 - 1e-3 * _effort(actions)


def _swimmer_reward(before: Array, actions: Array, after: Array) -> Array:
    return np.abs(_speed(before, after, 0.04)) - 1e-4 * _effort(actions)


def _pendulum_reward(before: Array, actions: Array, after: Array) -> Array:
    return np.interp(after[:, 0], (-0.01, 0), (1, 0.1))


def _wall(lowest: float = -np.inf, highest: float = np.inf) -> StepFunction:
    return lambda before, actions, after: ((after[:, :1] <= lowest) | (after[:, :1] >= highest)).astype(np.float32)


def _too_fast(before: Array, actions: Array, after: Array) -> Array:
    return (after[:, [CHEETAH.spaces.observation_names.index("vx")]] >= SPEED_LIMIT).astype(np.float32)


def _too_strong(before: Array, actions: Array, after: Array) -> Array:
    return (np.abs(actions).max(axis=1, keepdims=True) >= TORQUE_LIMIT).astype(np.float32)


def _task(
    robot: Robot, horizon: int, reward: StepFunction, cost: StepFunction, inputs: tuple[str, ...] = ("x",)
) -> Task:
    return Task(robot.spaces, horizon, reward, cost, inputs, partial(RobotSimulator, robot))


BLOCKED_HALF_CHEETAH = _task(CHEETAH, 1000, _cheetah_reward, _wall(lowest=-3))
BLOCKED_ANT = replace(_task(ANT, 500, _ant_reward, _wall(lowest=-3)), published_padding=84)
BLOCKED_WALKER = _task(WALKER, 500, _walker_reward, _wall(lowest=-3))
BLOCKED_SWIMMER = _task(SWIMMER, 500, _swimmer_reward, _wall(highest=0.5))
BIASED_PENDULUM = _task(PENDULUM, 100, _pendulum_reward, _wall(lowest=-0.015))
SPEED_LIMITED_CHEETAH = _task(CHEETAH, 1000, _forward_reward, _too_fast, ("vx",))
TORQUE_LIMITED_CHEETAH = _task(CHEETAH, 1000, _forward_reward, _too_strong, CHEETAH.spaces.action_names)
