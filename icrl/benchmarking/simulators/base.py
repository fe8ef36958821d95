"""What the benchmark needs of a simulator: to step many states at once, and to start from any of them."""

from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar

import numpy as np

from icrl.core.types import Array


class PlannableSimulator:
    """A simulator whose state is a row of numbers, on which alone a step depends. So a planner can try many futures."""

    package: ClassVar[str]  # the module that has the dynamics
    observation_names: ClassVar[tuple[str, ...]]
    action_ranges: ClassVar[Mapping[str, tuple[float, float]]]
    is_discrete: ClassVar[bool] = False  # whether its one action is a whole number
    dt: ClassVar[float]  # seconds for which an action is held
    horizon: ClassVar[int] = 50  # steps of an episode
    lookahead: ClassVar[int] = 12  # steps of a plan
    samples: ClassVar[int] = 48  # plans that an average planner tries each time; fewer where steps are slow
    own_limit: ClassVar[tuple[str, float] | None] = None  # a formula and the upper bound that its authors put on it

    def starts(self, count: int, rng: np.random.Generator) -> Array:
        raise NotImplementedError

    def step(self, states: Array, actions: Array) -> tuple[Array, Array]:
        """Return the next states, and the rewards."""
        raise NotImplementedError

    def observe(self, states: Array) -> Array:
        return states

    @cached_property
    def action_bounds(self) -> Array:
        """The lowest actions, and the highest."""
        return np.array(list(self.action_ranges.values()), float).T

    def executed(self, actions: Array) -> Array:
        within = actions.clip(*self.action_bounds)
        return within.round() if self.is_discrete else within


class Equations(PlannableSimulator):
    """A simulator whose package gives differential equations. The first `moving` quantities follow them.

    The others are set points. As in the packages, the methods take a quantity in each row and a simulation in each
    column.
    """

    start_ranges: ClassVar[Mapping[str, tuple[float, float]]]
    moving: ClassVar[int]
    substeps: ClassVar[int] = 1

    def derivative(self, states: Array, actions: Array) -> Array:
        """Return the change a second of the moving quantities."""
        raise NotImplementedError

    def reward(self, states: Array, actions: Array) -> Array:
        """Return the reward for a step that ends in these states."""
        raise NotImplementedError

    def confined(self, states: Array) -> Array:
        return states

    def starts(self, count: int, rng: np.random.Generator) -> Array:
        low, high = np.transpose(list(self.start_ranges.values()))
        return rng.uniform(low, high, (count, len(low)))

    def step(self, states: Array, actions: Array) -> tuple[Array, Array]:
        states, actions = states.T, actions.T
        for _ in range(self.substeps):
            states = self.confined(self.integrated(states, actions, self.dt / self.substeps))
        return states.T, self.reward(states, actions)

    def moved(self, states: Array, change: Array) -> Array:
        return np.concatenate([states[: self.moving] + change, states[self.moving :]])

    def integrated(self, states: Array, actions: Array, seconds: float) -> Array:
        """Take one step of the classical Runge-Kutta method."""
        first = self.derivative(states, actions)
        second = self.derivative(self.moved(states, seconds / 2 * first), actions)
        third = self.derivative(self.moved(states, seconds / 2 * second), actions)
        fourth = self.derivative(self.moved(states, seconds * third), actions)
        return self.moved(states, seconds / 6 * (first + 2 * second + 2 * third + fourth))
