"""The data that passes between tasks, agents and constraint models, and the protocols that join them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, runtime_checkable

import numpy as np

from icrl.core.arrays import on_device_of
from icrl.core.spaces import Array as Array
from icrl.core.spaces import Spaces

if TYPE_CHECKING:
    from icrl.tabular.mdp import MDP

FORBIDDEN = 0.5  # a soft cost above this counts as a violation
LARGEST_VALUE = 1e30  # networks compute in float32

Metrics = dict[str, Any]
# (observations, executed actions, next observations) -> one value, or one row of K values, for each step
StepFunction = Callable[[Array, Array, Array], Array]
# (observations, executed actions) -> a row of K costs for each step
Cost = Callable[[Array, Array], Array]


class Step(NamedTuple):
    """One step of n simulations. If the physics runs on a GPU, the arrays of numbers are tensors there."""

    observations: Array  # (n, d), after the step
    rewards: Array  # (n,)
    true_costs: Array  # (n, K)
    terminated: Array  # (n,)
    truncated: Array | bool = False  # by the environment's own time limit
    idle: Array | bool = False  # the copy only restarted, so this is no step at all


class Simulator(Protocol):
    """n copies of a task. The caller keeps the time limit and asks for resets."""

    size: int
    remembered: ClassVar[tuple[str, ...]]  # the attributes that a checkpoint keeps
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


def not_known(before: Array, actions: Array, after: Array) -> Array:
    """Stand in for the reward and the true cost of a task that has no functions for them."""
    raise AssertionError("only the simulator knows an opaque task's reward and true cost")


@dataclass(frozen=True)
class Opaque:
    """What is known of a black-box task, such as a user's environment.

    Its reward and its true cost are known only for the steps that it has taken.
    """

    random_episodes: Sequence["Episode"]  # from the check before training
    bounds: Array  # the lowest observations that it declares, and the highest
    has_true_cost: Callable[[], bool]  # whether it has reported one so far
    reward_scale: float = 1.0
    copies: int = 0  # of a vector environment, which has no other size
    interruptible: bool = True  # whether one copy can restart while the others go on
    shared: bool = False  # whether all simulators are one and the same
    warnings: tuple[str, ...] = ()
    own_spaces: tuple[Any, ...] = ()  # Gymnasium's, of its observation and its action
    has_functions: bool = False  # whether the task's `reward` and `true_cost` can be called all the same
    forks: bool = False  # whether its copies work in worker processes
    timeout: float = 60.0  # seconds for a step
    rate: float | None = None  # steps a second in one process, as the check measured
    trial_steps: int | None = None  # that the check took
    note_true_cost: Callable[[], None] = lambda: None  # is called once a worker process has seen a true cost


class Device(NamedTuple):
    """Where MuJoCo Warp runs."""

    name: str
    deterministic: bool = False


@dataclass(frozen=True)
class Task:
    """A reward, a hidden constraint and the simulator that they live in."""

    spaces: Spaces
    horizon: int
    reward: StepFunction
    true_cost: StepFunction
    true_inputs: tuple[str, ...]  # for pictures and audits only
    simulator: Callable[["Task", int, np.random.Generator, int], Simulator]
    on_warp: Callable[["Task", int, np.random.Generator, Device], Simulator] | None = None
    cost_count: int = 1
    noise: float = 0.0  # standard deviation, added to the state after each step; on a grid, the slip
    published_noise: bool = False  # of a robot: mostly uniform, and paid as movement
    published_padding: int = 0  # further columns that published observations end with
    probe_range: tuple[float, float] = (-10, 10)  # over which an audit moves the true inputs
    lure: StepFunction | None = None  # another reward, which pays most in the forbidden region
    scene: Callable[[Array], Scene] | None = None
    physical: tuple[str, ...] = ()  # which of `mass` and `friction` have an effect
    mass: float = 1.0
    friction: float = 1.0
    obs_noise: float = 0.0
    discount: float = 1.0  # of the return that the expert is taken to maximise
    dynamics: Callable[["Task"], "MDP"] | None = None  # of a finite task, for an agent that plans
    opaque: Opaque | None = None

    @property
    def has_true_cost(self) -> bool:
        return self.opaque is None or self.opaque.has_true_cost()

    @property
    def has_functions(self) -> bool:
        """Whether its reward and true cost are known for any step."""
        return self.opaque is None or self.opaque.has_functions

    def sense(self, observations: Array, rng: np.random.Generator) -> Array:
        """Return what an agent and its constraint observe of these states, with any sensor noise."""
        if not self.obs_noise:
            return observations
        return observations + self.obs_noise * rng.standard_normal(observations.shape)

    def outside_bounds(self, observations: Array) -> list[str]:
        """Return the names of the observations that leave the bounds that a user's environment declares."""
        if self.opaque is None:
            return []
        low, high = self.opaque.bounds
        stray = (observations.min(0) < low - 1e-5 * np.abs(low)) | (observations.max(0) > high + 1e-5 * np.abs(high))
        return [self.spaces.observation_names[column] for column in np.flatnonzero(stray)]

    def unsafe(self, inputs: Array) -> Array:
        """Return whether each row, of an observation and an action, has a true cost without moving."""
        observations, actions = np.split(inputs, [self.spaces.observation_size], axis=1)
        return np.any(self.true_cost(observations, actions, observations) > 0, axis=1)

    def idle_reward(self, observations: Array) -> Array:
        """Return what a step would pay for staying in each state without acting."""
        rows = observations.reshape(-1, self.spaces.observation_size)
        no_actions = on_device_of(np.zeros((len(rows), self.spaces.action_size)), rows)
        return self.reward(rows, no_actions, rows).reshape(observations.shape[:-1])

    def simulate(self, size: int, rng: np.random.Generator, threads: int = 1) -> Simulator:
        """Make a simulator of `size` copies. A user's vector environment keeps its own size."""
        return self.simulator(self, size, rng, threads)


class Episode(NamedTuple):
    """One episode. Row t holds the observation in which action t was taken. The true cost is absent on purpose."""

    observations: Array
    actions: Array
    rewards: Array

    @property
    def inputs(self) -> Array:
        return np.concatenate([self.observations, self.actions], axis=1)


class TimedEpisode(Episode):
    """An episode from a log with a clock, whose rows need not be evenly spaced."""

    dt: Array  # the time that each row stands for


def timed(episode: Episode, dt: Array | None) -> Episode:
    """Attach each row's duration to an episode, if there are any."""
    if dt is None:
        return episode
    with_times = TimedEpisode(*episode)
    with_times.dt = dt
    return with_times


def dt_of(episode: Episode) -> Array | None:
    return getattr(episode, "dt", None)


def windows(episodes: Sequence[Episode], length: int) -> tuple[list[Episode], Array]:
    """Cut long episodes into even pieces of at most `length` steps. Also return the episode that each came from."""
    pieces, owners = [], []
    for at, episode in enumerate(episodes):
        steps, dt = len(episode.rewards), dt_of(episode)
        for rows in np.array_split(np.arange(steps), math.ceil(steps / length)):
            own = slice(rows[0], rows[-1] + 1)
            pieces.append(timed(Episode(*(column[own] for column in episode)), None if dt is None else dt[own]))
            owners.append(at)
    return pieces, np.array(owners)


def step_count(episodes: Sequence[Episode]) -> int:
    return sum(len(episode.rewards) for episode in episodes)


def packed(episodes: Sequence[Episode]) -> list[Array]:
    """Return the episodes' observations, actions and rewards laid end to end, and then their lengths."""
    columns = [np.concatenate(parts) for parts in zip(*episodes, strict=True)]
    return [*columns, np.array([len(episode.rewards) for episode in episodes], int)]


def unpacked(arrays: Sequence[Array]) -> list[Episode]:
    """Undo `packed`."""
    *columns, lengths = arrays
    starts = np.cumsum(lengths)[:-1]
    by_column = [np.split(rows, starts) for rows in columns]
    return [Episode(*parts) for parts in zip(*by_column, strict=True)]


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
    """Anything that chooses actions."""

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        """Draw an action for each observation, or give the mean action without a generator."""


@runtime_checkable
class Recurrent(Actor, Protocol):
    """An actor that remembers its episodes so far."""

    def begin(self, count: int) -> None:
        """Start this many episodes. The next calls of `sample` are their steps."""


@dataclass(frozen=True)
class RandomAgent:
    """An actor that draws its actions uniformly."""

    spaces: Spaces
    amplitude: float = 1.0  # as a share of the limit

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        assert rng is not None
        if self.spaces.choices:
            return rng.integers(self.spaces.choices, size=(len(observations), 1)).astype(float)
        limit = self.amplitude * self.spaces.action_limit
        return rng.uniform(-limit, limit, (len(observations), self.spaces.action_size))
