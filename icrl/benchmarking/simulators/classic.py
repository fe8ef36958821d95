"""Gymnasium's classic control tasks."""

from typing import Any, ClassVar

import gymnasium
import numpy as np

from icrl.benchmarking.simulators.base import Equations, PlannableSimulator
from icrl.core.types import Array


class Pendulum(PlannableSimulator):
    """Swing up, for its authors' reward. Their step takes a whole batch as it is."""

    package = "gymnasium"
    observation_names = ("height", "side", "speed")
    action_ranges: ClassVar = {"torque": (-2, 2)}
    dt, lookahead = 0.1, 16

    def __init__(self) -> None:
        self.env: Any = gymnasium.make("Pendulum-v1").unwrapped

    def starts(self, count: int, rng: np.random.Generator) -> Array:
        return rng.uniform((-np.pi, -1), (np.pi, 1), (count, 2))

    def step(self, states: Array, actions: Array) -> tuple[Array, Array]:
        self.env.state = states.T
        rewards = sum(self.env.step(actions.T)[1] for _ in range(round(self.dt / self.env.dt)))
        return self.env.state.T, np.asarray(rewards)

    def observe(self, states: Array) -> Array:
        return np.column_stack([np.cos(states[:, 0]), np.sin(states[:, 0]), states[:, 1]])


class Acrobot(Equations):
    """Raise the tip. The drive pushes back at 0, rests at 1, and pushes on at 2."""

    package = "gymnasium"
    observation_names = ("cos_1", "cos_2", "sin_1", "sin_2", "speed_1", "speed_2")
    start_ranges: ClassVar = dict.fromkeys(("angle_1", "angle_2", "speed_1", "speed_2"), (-0.1, 0.1))
    action_ranges: ClassVar = {"drive": (0, 2)}
    is_discrete, moving, dt, horizon = True, 4, 0.2, 70

    def __init__(self) -> None:
        self.env: Any = gymnasium.make("Acrobot-v1").unwrapped

    def derivative(self, states: Array, actions: Array) -> Array:
        return np.array(self.env._dsdt(np.concatenate([states, actions - 1]))[:4])

    def confined(self, states: Array) -> Array:
        most = np.array([[np.inf], [np.inf], [self.env.MAX_VEL_1], [self.env.MAX_VEL_2]])
        return states.clip(-most, most)

    def reward(self, states: Array, actions: Array) -> Array:
        return -np.cos(states[0]) - np.cos(states[0] + states[1])

    def observe(self, states: Array) -> Array:
        return np.column_stack([np.cos(states[:, :2]), np.sin(states[:, :2]), states[:, 2:]])


class MountainCar(PlannableSimulator):
    """Climb high, on either side. The drive pushes left at 0, rests at 1, and pushes right at 2. It has no clock."""

    package = "gymnasium"
    observation_names = ("position", "speed")
    action_ranges: ClassVar = {"drive": (0, 2)}
    is_discrete, dt, lookahead, samples = True, 1.0, 16, 16
    action_repeat = 3  # steps of Gymnasium's in one of ours

    def __init__(self) -> None:
        self.env: Any = gymnasium.make("MountainCarContinuous-v0").unwrapped

    def starts(self, count: int, rng: np.random.Generator) -> Array:
        return rng.uniform((-0.6, 0), (-0.4, 0), (count, 2))

    def step(self, states: Array, actions: Array) -> tuple[Array, Array]:
        following = []
        for state, force in zip(states.tolist(), (actions - 1).tolist(), strict=True):
            for _ in range(self.action_repeat):
                self.env.state = state
                state = self.env.step(force)[0].tolist()
            following.append(state)
        states = np.array(following)
        return states, np.sin(3 * states[:, 0])
