"""MuJoCo models from Gymnasium, dm_control and Gymnasium-Robotics, with their authors' starts."""

import inspect
import io
import warnings
from contextlib import redirect_stderr
from typing import Any, ClassVar

import gymnasium
import mujoco
import numpy as np
from mujoco import rollout

from icrl.benchmarking.simulators.base import PlannableSimulator
from icrl.core.types import Array

SEEDS = 2**31
# A rollout's state begins with the time, except in early MuJoCo 3, which takes the time apart.
CLOCKS = 0 if "initial_time" in inspect.signature(rollout.rollout).parameters else 1


def _named(stems: tuple[str, ...], parts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{stem}_{part}" for stem in stems for part in parts)


class PlannableRobot(PlannableSimulator):
    """A MuJoCo model. A state holds the positions, the velocities, and then any goal."""

    samples = 16
    model: Any
    data: Any

    def start(self, seed: int) -> Array:
        raise NotImplementedError

    def reward(self, before: Array, actions: Array, after: Array) -> Array:
        raise NotImplementedError

    def starts(self, count: int, rng: np.random.Generator) -> Array:
        return np.array([self.start(seed) for seed in rng.integers(SEEDS, size=count).tolist()])

    def step(self, states: Array, actions: Array) -> tuple[Array, Array]:
        after = self.advanced(states, actions, round(self.dt / self.model.opt.timestep))
        return after, self.reward(states, actions, after)

    def advanced(self, states: Array, actions: Array, steps: int) -> Array:
        size = self.model.nq + self.model.nv
        timed = np.column_stack([np.zeros((len(states), CLOCKS)), states[:, :size]])
        paths, _ = rollout.rollout(self.model, self.data, timed, actions[:, None].repeat(steps, 1))
        paths = paths.reshape(len(states), steps, -1)  # early MuJoCo 3 drops axes of length 1
        return np.column_stack([paths[:, -1, CLOCKS:], states[:, size:]])


class GymnasiumRobot(PlannableRobot):
    """The model and the starts of the Gymnasium environment `identifier`."""

    package = "gymnasium"
    identifier: ClassVar[str]

    def __init__(self) -> None:
        env: Any = gymnasium.make(self.identifier).unwrapped
        self.env = env
        self.model, self.data = env.model, mujoco.MjData(env.model)

    def start(self, seed: int) -> Array:
        self.env.reset(seed=seed)
        return self.env.state_vector()


class Reacher(GymnasiumRobot):
    """Touch a target, for its authors' reward."""

    identifier = "Reacher-v5"
    observation_names = (*_named(("angle", "speed"), ("1", "2")), *_named(("tip", "target"), ("x", "y")))
    action_ranges: ClassVar = dict.fromkeys(("torque_1", "torque_2"), (-1, 1))
    dt, horizon = 0.02, 40

    def tip(self, states: Array) -> Array:
        lengths = self.model.body("body1").pos[0], self.model.body("fingertip").pos[0]
        directions = states[:, :2].cumsum(1)
        return np.column_stack([np.cos(directions) @ lengths, np.sin(directions) @ lengths])

    def reward(self, before: Array, actions: Array, after: Array) -> Array:
        return -np.linalg.norm(self.tip(after) - after[:, 2:4], axis=1) - np.square(actions).sum(1)

    def observe(self, states: Array) -> Array:
        return np.column_stack([states[:, [0, 1, 4, 5]], self.tip(states), states[:, 2:4]])


class InvertedPendulum(GymnasiumRobot):
    """Move the cart to a mark with its pole up. Its authors end an episode at a tilt of 0.2."""

    identifier = "InvertedPendulum-v5"
    observation_names = ("position", "tilt", "speed", "tilt_rate", "mark")
    action_ranges: ClassVar = {"force": (-1, 1)}  # a third of its range, which a planner can still search
    dt, horizon, lookahead = 0.04, 40, 15
    own_limit = ("abs(tilt)", 0.2)

    def start(self, seed: int) -> Array:
        return np.append(super().start(seed), np.random.default_rng(seed).uniform(0.4, 0.8) * (-1) ** seed)

    def reward(self, before: Array, actions: Array, after: Array) -> Array:
        return -np.abs(after[:, 0] - after[:, 4]) - after[:, 1] ** 2


class Runner(GymnasiumRobot):
    """Go forward, for its authors' reward. As in their observation, the place along the way is left out."""

    control_cost: ClassVar[float]

    def reward(self, before: Array, actions: Array, after: Array) -> Array:
        return (after[:, 0] - before[:, 0]) / self.dt - self.control_cost * np.square(actions).sum(1)

    def observe(self, states: Array) -> Array:
        return states[:, 1:]


class HalfCheetah(Runner):
    """Run forward. It also pays for its pitch, since a planner that looks only a short way ahead would dive."""

    identifier, control_cost = "HalfCheetah-v5", 0.1
    joints = ("bthigh", "bshin", "bfoot", "fthigh", "fshin", "ffoot")
    observation_names = (
        "height",
        "pitch",
        *_named(("angle",), joints),
        "vx",
        "vz",
        "spin",
        *_named(("speed",), joints),
    )
    action_ranges: ClassVar = dict.fromkeys(_named(("torque",), joints), (-1, 1))
    dt, horizon, lookahead = 0.05, 40, 10

    def reward(self, before: Array, actions: Array, after: Array) -> Array:
        return super().reward(before, actions, after) - 3 * np.abs(after[:, 2])


class Swimmer(Runner):
    """Swim forward."""

    identifier, control_cost = "Swimmer-v5", 1e-4
    observation_names = ("y", "heading", "angle_1", "angle_2", "vx", "vy", "spin", "speed_1", "speed_2")
    action_ranges: ClassVar = dict.fromkeys(("torque_1", "torque_2"), (-1, 1))
    dt, horizon, lookahead, samples = 0.04, 40, 10, 14


class PointMaze(GymnasiumRobot):
    """Roll a ball to a goal in a walled room, for its authors' dense reward."""

    package, identifier = "gymnasium_robotics", "PointMaze_OpenDense-v3"
    observation_names = _named(("ball", "speed", "goal"), ("x", "y"))
    action_ranges: ClassVar = dict.fromkeys(("force_x", "force_y"), (-1, 1))
    dt, horizon, lookahead = 0.03, 40, 10
    top_speed = 5

    def __init__(self) -> None:
        with redirect_stderr(io.StringIO()):  # a notice about other tasks
            import gymnasium_robotics

        gymnasium.register_envs(gymnasium_robotics)
        super().__init__()

    def start(self, seed: int) -> Array:
        observation, _ = self.env.reset(seed=seed)
        return np.concatenate([observation["observation"], observation["desired_goal"]])

    def advanced(self, states: Array, actions: Array, steps: int) -> Array:
        """Clip the speeds before each step of the physics, as its authors do."""
        for _ in range(steps):
            speeds = states[:, 2:4].clip(-self.top_speed, self.top_speed)
            states = super().advanced(np.column_stack([states[:, :2], speeds, states[:, 4:]]), actions, 1)
        return states

    def reward(self, before: Array, actions: Array, after: Array) -> Array:
        return self.env.compute_reward(after[:, :2], after[:, 4:], {})


class ControlSuiteRobot(PlannableRobot):
    """A model of dm_control. Its authors' rewards are sparse, so each task has a dense one for the same aim."""

    package = "dm_control"
    domain_and_task: ClassVar[tuple[str, str]]

    def __init__(self) -> None:
        with warnings.catch_warnings(action="ignore"):  # of a missing screen, though nothing is drawn
            from dm_control import suite

        self.env = suite.load(*self.domain_and_task)
        self.model = self.env.physics.model.ptr
        self.data = mujoco.MjData(self.model)
        self.start(0)  # since a reset may change the model

    def start(self, seed: int) -> Array:
        self.env.task.random.seed(seed)
        self.env.reset()
        return self.env.physics.get_state()


class PointMass(ControlSuiteRobot):
    """Go to the middle of a table."""

    domain_and_task = "point_mass", "easy"
    observation_names = _named(("place", "speed"), ("x", "y"))
    action_ranges: ClassVar = dict.fromkeys(("force_x", "force_y"), (-1, 1))
    dt, horizon, lookahead = 0.1, 40, 10

    def reward(self, before: Array, actions: Array, after: Array) -> Array:
        return -10 * np.linalg.norm(after[:, :2], axis=1)


class Finger(ControlSuiteRobot):
    """Spin a bar by flicking it."""

    domain_and_task = "finger", "spin"
    observation_names = ("angle_1", "angle_2", "speed_1", "speed_2", "spin", "bar_cos", "bar_sin")
    action_ranges: ClassVar = dict.fromkeys(("torque_1", "torque_2"), (-1, 1))
    dt = 0.02

    def reward(self, before: Array, actions: Array, after: Array) -> Array:
        return -after[:, 5] / 10

    def observe(self, states: Array) -> Array:
        return np.column_stack([states[:, [0, 1, 3, 4, 5]], np.cos(states[:, 2]), np.sin(states[:, 2])])


class BallInCup(ControlSuiteRobot):
    """Bring a ball on a string up to its cup."""

    domain_and_task = "ball_in_cup", "catch"
    observation_names = _named(("cup", "ball", "cup_speed", "ball_speed"), ("x", "z"))
    action_ranges: ClassVar = dict.fromkeys(("force_x", "force_z"), (-1, 1))
    dt, horizon, samples = 0.02, 40, 14

    def reward(self, before: Array, actions: Array, after: Array) -> Array:
        above = self.model.body("cup").pos[2] - self.model.body("ball").pos[2]  # where both joints are at 0
        return -5 * np.linalg.norm(after[:, :2] + np.array([0, above]) - after[:, 2:4], axis=1)
