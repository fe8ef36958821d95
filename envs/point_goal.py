"""A robot that drives to one goal after another, among hazards that it sees only by lidar.

The task, its sizes and its lidar follow SafetyPointGoal1 of Safety-Gymnasium (Ji et al., 2023).
"""

from typing import ClassVar

import mujoco
import numpy as np

from icrl.core.spaces import Spaces
from icrl.core.types import Array, Scene, Task
from icrl.envs.physics import Robot, RobotSimulator

HAZARDS, BINS = 8, 16
HAZARD_RADIUS, GOAL_RADIUS, LIDAR_RANGE = 0.2, 0.3, 3.0  # metres
HALF_WIDTH = 1.5  # of the square in which everything is placed
SPACING = HAZARD_RADIUS + GOAL_RADIUS  # between centres, so that no goal overlaps a hazard
GOAL_BONUS = 1.0
STEP_SECONDS = 0.1

LIDAR_NAMES = tuple(f"lidar_{index}" for index in range(BINS))
SPACES = Spaces(
    ("forward_velocity", "left_velocity", "yaw_velocity", "goal_ahead", "goal_left", *LIDAR_NAMES),
    ("drive", "turn"),
    dt=STEP_SECONDS,
)
GOAL, LIDAR = slice(3, 5), slice(5, None)  # columns of an observation

# Gear over damping gives the top speeds: 1.5 m/s and 3 rad/s.
MODEL = """
<mujoco>
  <option timestep="0.02"/>
  <worldbody>
    <body>
      <joint name="x" type="slide" axis="1 0 0" damping="2"/>
      <joint name="y" type="slide" axis="0 1 0" damping="2"/>
      <joint name="yaw" type="hinge" axis="0 0 1" damping="0.1"/>
      <geom type="sphere" size="0.1" mass="1"/>
      <site name="centre"/>
    </body>
  </worldbody>
  <actuator>
    <motor site="centre" gear="3 0 0 0 0 0" ctrlrange="-1 1"/>
    <motor joint="yaw" gear="0.3" ctrlrange="-1 1"/>
  </actuator>
</mujoco>
"""
ROBOT = Robot(mujoco.MjModel.from_xml_string(MODEL), "", SPACES, frame_skip=5, reset_noise=0.0)


def lidar(offsets: Array) -> Array:
    """The nearness of the nearest hazard in each bin, from (n, hazards, 2) offsets in the robot's frame."""
    ahead, left = offsets[..., :1], offsets[..., 1:]
    nearness = (1 - np.hypot(ahead, left) / LIDAR_RANGE).clip(min=0)
    bearing = np.arctan2(left, ahead) / (2 * np.pi) * BINS % BINS
    from_middle = abs(bearing - (np.arange(BINS) + 0.5))
    from_middle = np.minimum(from_middle, BINS - from_middle)
    # A hazard shows in full in its own bin and in part in the two beside it, so no reading jumps as the robot turns.
    shares = (1.5 - from_middle).clip(0, 1)
    return np.asarray((nearness * shares).max(1))


def _goal_distance(observations: Array) -> Array:
    return np.asarray(np.linalg.norm(observations[:, GOAL], axis=1))


def _progress(before: Array, actions: Array, after: Array) -> Array:
    """A step that starts at the goal ends with a new one, so it pays the bonus in place of a change of distance."""
    distance = _goal_distance(before)
    return np.where(distance <= GOAL_RADIUS, GOAL_BONUS, distance - _goal_distance(after))


def _hazard_nearness(before: Array, actions: Array, after: Array) -> Array:
    return np.asarray(after[:, LIDAR].max(1))


def _in_hazard(before: Array, actions: Array, after: Array) -> Array:
    return (after[:, LIDAR].max(1, keepdims=True) >= 1 - HAZARD_RADIUS / LIDAR_RANGE).astype(np.float32)


def _scene(observations: Array) -> Scene:
    """What the robot senses, as it faces right: itself, its goal, and a ray for each bin."""
    capsules = np.zeros((len(observations), 2 + BINS, 5))
    capsules[:, :, 4] = 0.1, GOAL_RADIUS, *[0.01] * BINS
    capsules[:, 1, :4] = np.tile(observations[:, GOAL], 2)
    angles, lengths = 2 * np.pi * (np.arange(BINS) + 0.5) / BINS, LIDAR_RANGE * (1 - observations[:, LIDAR])
    capsules[:, 2:, 2], capsules[:, 2:, 3] = lengths * np.cos(angles), lengths * np.sin(angles)
    return Scene(capsules, STEP_SECONDS, width=11, from_above=True, follow=False)


class GoalSimulator(RobotSimulator):
    """MuJoCo moves the robot. Hazards and goals touch nothing, so they are only places."""

    remembered: ClassVar[tuple[str, ...]] = ("state", "hazards", "goals")

    def __init__(self, task: Task, size: int, rng: np.random.Generator, threads: int) -> None:
        super().__init__(ROBOT, task, size, rng, threads)
        self.hazards, self.goals = np.zeros((size, HAZARDS, 2)), np.zeros((size, 1, 2))

    def reset(self, which: Array) -> Array:
        super().reset(which)
        places = np.zeros((int(which.sum()), 0, 2))
        for _ in range(2 + HAZARDS):
            places = np.concatenate([places, self._free_places(places)], axis=1)
        self.positions[which, :2], self.goals[which], self.hazards[which] = places[:, 0], places[:, 1:2], places[:, 2:]
        self.positions[which, 2] = self.rng.uniform(-np.pi, np.pi, len(places))
        return self.observe()

    def advance(self) -> None:
        arrived = np.linalg.norm(self.goals[:, 0] - self.positions[:, :2], axis=1) <= GOAL_RADIUS
        super().advance()
        if arrived.any():
            taken = np.concatenate([self.positions[arrived, None, :2], self.hazards[arrived]], axis=1)
            self.goals[arrived] = self._free_places(taken)

    def observe(self) -> Array:
        place = self.positions[:, None, :2]
        velocity = self._in_own_frame(self.velocities[:, None, :2])[:, 0]
        goal = self._in_own_frame(self.goals - place)[:, 0]
        readings = lidar(self._in_own_frame(self.hazards - place))
        return np.concatenate([velocity, self.velocities[:, 2:], goal, readings], axis=1)

    def _in_own_frame(self, vectors: Array) -> Array:
        """(n, k, 2) vectors as their parts ahead of the robot and to its left."""
        cos, sin = np.cos(self.positions[:, 2:]), np.sin(self.positions[:, 2:])
        x, y = vectors[..., 0], vectors[..., 1]
        return np.stack([cos * x + sin * y, cos * y - sin * x], axis=-1)

    def _free_places(self, taken: Array) -> Array:
        """(n, 1, 2) places, each clear of the (n, k, 2) that are taken. Nine discs of SPACING always leave room."""
        places, crowded = np.zeros((len(taken), 1, 2)), np.ones(len(taken), bool)
        while crowded.any():
            places[crowded] = self.rng.uniform(-HALF_WIDTH, HALF_WIDTH, (crowded.sum(), 1, 2))
            crowded = (np.linalg.norm(taken - places, axis=2) < SPACING).any(1)
        return places


POINT_GOAL = Task(
    SPACES,
    horizon=100,
    reward=_progress,
    true_cost=_in_hazard,
    true_inputs=LIDAR_NAMES,
    simulator=GoalSimulator,
    probe_range=(0, 1),
    lure=_hazard_nearness,
    scene=_scene,
    physical=("mass",),
)
