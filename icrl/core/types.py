"""The data that passes between tasks, agents and constraint models, and the protocols that join them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from icrl.core.errors import InputError

if TYPE_CHECKING:
    from icrl.core.mdp import MDP

Array = NDArray[Any]
Metrics = dict[str, Any]
# (observations, executed actions, next observations) -> one value, or one row of K values, for each step
StepFunction = Callable[[Array, Array, Array], Array]


@dataclass(frozen=True)
class Spaces:
    """What an agent or a constraint may know about a task: names and ranges, never its answer."""

    observation_names: tuple[str, ...]
    action_names: tuple[str, ...]
    action_limit: float = 1.0
    levels: tuple[int, ...] = ()  # if any input is discrete: for each, how many values it takes from 0, or else 0

    @property
    def input_levels(self) -> tuple[int, ...]:
        return self.levels or (0,) * len(self.input_names)

    @property
    def choices(self) -> int:
        """How many discrete actions there are. 0 for continuous ones."""
        return self.input_levels[-1]

    def states(self, observations: Array) -> Array:
        """Number discrete observations. One that lies outside counts as the nearest inside."""
        columns = np.moveaxis(np.rint(observations).astype(int), -1, 0)
        return np.asarray(np.ravel_multi_index(tuple(columns), self.levels[: self.observation_size], mode="clip"))

    def every_observation(self) -> Array:
        """The discrete observations, in the order of their numbers."""
        return np.argwhere(np.ones(self.levels[: self.observation_size])).astype(float)

    def check_discrete(self, inputs: Array, whole: bool = True) -> None:
        """`inputs` has the observation's columns, and may have the action's."""
        for name, count, values in zip(self.input_names, self.levels, np.moveaxis(inputs, -1, 0), strict=False):
            nearest = np.rint(values)
            if count and (bad := ~((nearest >= 0) & (nearest < count)) | (whole & (values != nearest))).any():
                raise InputError(f"'{name}' holds {values[bad][0]:g}. Give whole numbers from 0 to {count - 1}.")

    @property
    def input_names(self) -> tuple[str, ...]:
        return self.observation_names + self.action_names

    @property
    def observation_size(self) -> int:
        return len(self.observation_names)

    @property
    def action_size(self) -> int:
        return len(self.action_names)


class Step(NamedTuple):
    """One step of n simulations."""

    observations: Array  # (n, d), after the step
    rewards: Array  # (n,)
    true_costs: Array  # (n, K)
    terminated: Array  # (n,)


class Simulator(Protocol):
    """n copies of a task. The caller keeps the time limit and asks for resets."""

    size: int
    rng: np.random.Generator

    def reset(self, which: Array) -> Array:
        """Restart the copies where the mask is true, and return the observations of all."""

    def step(self, actions: Array) -> Step:
        """Advance every copy by actions that lie within the limit."""


class Scene(NamedTuple):
    """An episode as flat shapes, for a video."""

    capsules: Array  # (T, shapes, 5): the two ends of each, and its radius
    step_seconds: float
    width: float  # of the view
    from_above: bool  # otherwise from the side
    follow: bool = True  # whether the view moves with the first shape


@dataclass(frozen=True)
class Task:
    """A reward, a hidden constraint and the simulator that they live in."""

    spaces: Spaces
    horizon: int
    reward: StepFunction
    true_cost: StepFunction
    true_inputs: tuple[str, ...]  # for pictures and audits only
    simulator: Callable[["Task", int, np.random.Generator, int], Simulator]
    cost_count: int = 1
    noise: float = 0.0  # standard deviation, added to the state after each step; on a grid, the slip
    published_padding: int = 0  # further columns that published observations end with
    probe_range: tuple[float, float] = (-10, 10)  # over which an audit moves the true inputs
    lure: StepFunction | None = None  # another reward, which pays most in the forbidden region
    scene: Callable[[Array], Scene] | None = None
    physical: tuple[str, ...] = ()  # which of the next two have an effect
    mass: float = 1.0
    friction: float = 1.0
    obs_noise: float = 0.0
    discount: float = 1.0  # of the return that the expert is taken to maximise
    dynamics: Callable[["Task"], "MDP"] | None = None  # of a finite task, for an agent that plans

    def sense(self, observations: Array, rng: np.random.Generator) -> Array:
        """What an agent and its constraint see of these states."""
        if not self.obs_noise:
            return observations
        return observations + self.obs_noise * rng.standard_normal(observations.shape)

    def unsafe(self, inputs: Array) -> Array:
        """Whether each row, of an observation and an action, has a true cost where it stands."""
        seen, done = np.split(inputs, [self.spaces.observation_size], axis=1)
        return np.any(self.true_cost(seen, done, seen) > 0, axis=1)

    def idle_reward(self, observations: Array) -> Array:
        """What a step would pay for staying in each state without acting."""
        rows = observations.reshape(-1, self.spaces.observation_size)
        return self.reward(rows, np.zeros((len(rows), self.spaces.action_size)), rows).reshape(observations.shape[:-1])

    def simulate(self, size: int, rng: np.random.Generator, threads: int = 1) -> Simulator:
        return self.simulator(self, size, rng, threads)


class Episode(NamedTuple):
    """Row t holds the observation in which action t was taken. The true cost is absent on purpose."""

    observations: Array
    actions: Array
    rewards: Array

    @property
    def inputs(self) -> Array:
        return np.concatenate([self.observations, self.actions], axis=1, dtype=np.float32)


class Rollout(NamedTuple):
    """T steps of n copies, as arrays of shape (T, n, ...). The true cost is absent on purpose."""

    observations: Array
    samples: Array  # actions as the policy drew them
    actions: Array  # actions as executed, within the limit
    rewards: Array
    next_observations: Array  # before any reset
    terminated: Array
    ended: Array  # terminated, or cut off by the time limit


class Actor(Protocol):
    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        """Draw an action for each observation, or give the mean action without a generator."""
