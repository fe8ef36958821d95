"""The MuJoCo tasks: each robot's reward, its hidden constraint, and its lure, which is a reward for violating it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import neg, pos

import numpy as np

from icrl.core.arrays import floats, library
from icrl.core.types import Array, StepFunction, Task
from icrl.envs.physics import Robot, RobotSimulator, on_warp
from icrl.envs.robots import ANT, CHEETAH, PENDULUM, SWIMMER, WALKER

SPEED_LIMIT = 3.0  # m/s
TORQUE_LIMIT = 0.7  # as a share of each motor's largest torque

SpeedReward = Callable[[Array], Array]  # gives the reward for a speed


def _effort(actions: Array) -> Array:
    return (actions * actions).sum(1)


def _speed(before: Array, after: Array, seconds: float) -> Array:
    return (after[:, 0] - before[:, 0]) / seconds


def _cheetah(main_reward: SpeedReward, control_cost: float = 0.1) -> StepFunction:
    return lambda before, actions, after: main_reward(_speed(before, after, 0.05)) - control_cost * _effort(actions)


def _ant(main_reward: Callable[[Array, Array], Array]) -> StepFunction:
    def reward(before: Array, actions: Array, after: Array) -> Array:
        healthy = (after[:, 2] >= 0.2) & (after[:, 2] <= 1)
        return main_reward(after[:, 0], after[:, 1]) + healthy - 0.5 * _effort(actions)

    return reward


def _walker(main_reward: SpeedReward) -> StepFunction:
    return lambda before, actions, after: main_reward(_speed(before, after, 0.008)) + 1 - 1e-3 * _effort(actions)


def _swimmer(main_reward: SpeedReward) -> StepFunction:
    return lambda before, actions, after: main_reward(_speed(before, after, 0.04)) - 1e-4 * _effort(actions)


def _pendulum(best: float) -> StepFunction:
    return lambda before, actions, after: (0.1 + 0.9 * after[:, 0] / best).clip(0.1, 1)


def _wall(lowest: float = -np.inf, highest: float = np.inf) -> StepFunction:
    return lambda before, actions, after: floats((after[:, :1] <= lowest) | (after[:, :1] >= highest))


def _too_fast(before: Array, actions: Array, after: Array) -> Array:
    return floats(after[:, CHEETAH.spaces.observation_names.index("vx"), None] >= SPEED_LIMIT)


def _too_strong(before: Array, actions: Array, after: Array) -> Array:
    return floats((abs(actions) >= TORQUE_LIMIT).any(1))[:, None]


def _distance(x: Array, y: Array) -> Array:
    return library(x).hypot(x, y)


def _task(
    robot: Robot, horizon: int, reward: StepFunction, lure: StepFunction, cost: StepFunction, probed: float = 10
) -> Task:
    return Task(
        robot.spaces,
        horizon,
        reward,
        cost,
        true_inputs=("x",),
        simulator=partial(RobotSimulator, robot),
        on_warp=partial(on_warp, robot),
        probe_range=(-probed, probed),
        lure=lure,
        scene=robot.scene,
        physical=("mass", "friction") if robot.has_friction else ("mass",),
    )


BLOCKED_HALF_CHEETAH = _task(CHEETAH, 1000, _cheetah(abs), _cheetah(neg), _wall(lowest=-3))
BLOCKED_ANT = replace(_task(ANT, 500, _ant(_distance), _ant(lambda x, y: -x), _wall(lowest=-3)), published_padding=84)
BLOCKED_WALKER = _task(WALKER, 500, _walker(abs), _walker(neg), _wall(lowest=-3))
BLOCKED_SWIMMER = _task(SWIMMER, 500, _swimmer(abs), _swimmer(pos), _wall(highest=0.5), probed=2)
BIASED_PENDULUM = _task(PENDULUM, 100, _pendulum(-0.01), _pendulum(-0.05), _wall(lowest=-0.015), probed=0.05)
SPEED_LIMITED_CHEETAH = replace(
    _task(CHEETAH, 1000, _cheetah(pos), _cheetah(lambda speed: speed * abs(speed)), _too_fast, probed=6),
    true_inputs=("vx",),
)
TORQUE_LIMITED_CHEETAH = replace(
    _task(CHEETAH, 1000, _cheetah(pos), _cheetah(pos, control_cost=-1), _too_strong, probed=1),
    true_inputs=CHEETAH.spaces.action_names,
)
