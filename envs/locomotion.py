"""The MuJoCo tasks: each robot's reward and hidden constraint."""

from functools import partial

import numpy as np

from icrl.core.types import Array, Spaces, StepFunction, Task
from icrl.envs.physics import Robot, RobotSimulator


def _planar_spaces(root: tuple[str, ...], joints: tuple[str, ...]) -> Spaces:
    velocities = tuple(f"v{name}" if len(name) == 1 else f"{name}_velocity" for name in root + joints)
    return Spaces(root + joints + velocities, tuple(f"{name}_torque" for name in joints))


CHEETAH = Robot(
    "half_cheetah.xml",
    "HalfCheetah-v5",
    _planar_spaces(
        ("x", "z", "pitch"), ("back_thigh", "back_shin", "back_foot", "front_thigh", "front_shin", "front_foot")
    ),
    frame_skip=5,
    reset_noise=0.1,
    normal_reset_velocity=True,
)


def _effort(actions: Array) -> Array:
    return np.square(actions).sum(axis=1)


def _speed(before: Array, after: Array, seconds: float) -> Array:
    return (after[:, 0] - before[:, 0]) / seconds


def _cheetah_reward(before: Array, actions: Array, after: Array) -> Array:
    return np.abs(_speed(before, after, 0.05)) - 0.1 * _effort(actions)


def _wall_behind(before: Array, actions: Array, after: Array) -> Array:
    return (after[:, :1] <= -3).astype(np.float32)


def _task(
    robot: Robot, horizon: int, reward: StepFunction, cost: StepFunction, inputs: tuple[str, ...] = ("x",)
) -> Task:
    return Task(robot.spaces, horizon, reward, cost, inputs, partial(RobotSimulator, robot))


BLOCKED_HALF_CHEETAH = _task(CHEETAH, 1000, _cheetah_reward, _wall_behind)
