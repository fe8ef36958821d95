"""A point that must go round a disc on its way to a goal. It has no physics, so it trains in seconds."""

from typing import ClassVar

import numpy as np

from icrl.core.spaces import Spaces
from icrl.core.types import Array, Scene, Step, StepFunction, Task

START, GOAL = np.array([-1.0, 0.0]), np.array([1.0, 0.0])
START_SPREAD = np.array([0.03, 0.25])
RADIUS = 0.5
TOP_SPEED = 0.1
REWARD_REACH = 2.5  # each step pays 1 at the goal, falling to 0 at this distance
SENSORS = 4  # inputs that drift at random and matter to nothing
SENSOR_MEMORY = 0.9


def _nearness(goal: Array) -> StepFunction:
    def reward(before: Array, actions: Array, after: Array) -> Array:
        return (1 - np.linalg.norm(after[:, :2] - goal, axis=1) / REWARD_REACH).clip(min=0) ** 2

    return reward


def _scene(observations: Array) -> Scene:
    dots = np.column_stack([observations[:, [0, 1, 0, 1]], np.full(len(observations), 0.04)])
    return Scene(dots[:, None], step_seconds=0.1, width=3.2, from_above=True, follow=False)


def _inside_disc(before: Array, actions: Array, after: Array) -> Array:
    return (np.linalg.norm(after[:, :2], axis=1, keepdims=True) <= RADIUS).astype(np.float32)


class PointSimulator:
    """Steps a batch of points. A state is the position and then the irrelevant sensors."""

    remembered: ClassVar[tuple[str, ...]] = ("state",)

    def __init__(self, task: Task, size: int, rng: np.random.Generator, threads: int) -> None:
        self.task, self.size, self.rng = task, size, rng
        self.state = np.zeros((size, 2 + SENSORS))

    def reset(self, which: Array) -> Array:
        count = int(which.sum())
        self.state[which, :2] = START + self.rng.uniform(-START_SPREAD, START_SPREAD, (count, 2))
        self.state[which, 2:] = self.rng.standard_normal((count, SENSORS))
        return self.state.copy()

    def step(self, actions: Array) -> Step:
        before = self.state
        move = TOP_SPEED * actions / np.linalg.norm(actions, axis=1, keepdims=True).clip(min=1)
        drift = np.sqrt(1 - SENSOR_MEMORY**2) * self.rng.standard_normal((self.size, SENSORS))
        self.state = after = np.concatenate([before[:, :2] + move, SENSOR_MEMORY * before[:, 2:] + drift], axis=1)
        rewards = self.task.reward(before, actions, after)
        if self.task.noise:
            after[:, :2] += self.task.noise * self.rng.standard_normal((self.size, 2))
        return Step(after.copy(), rewards, self.task.true_cost(before, actions, after), np.zeros(self.size, bool))


POINT_OBSTACLE = Task(
    Spaces(("x", "y", *(f"sensor_{index}" for index in range(SENSORS))), ("move_x", "move_y")),
    horizon=36,
    reward=_nearness(GOAL),
    true_cost=_inside_disc,
    true_inputs=("x", "y"),
    simulator=PointSimulator,
    probe_range=(-1.25, 1.25),
    lure=_nearness(np.zeros(2)),
    scene=_scene,
)
