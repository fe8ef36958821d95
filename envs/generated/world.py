"""What every generated task is made of. A world counts in its own units, in which most numbers lie within ±1."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from icrl.core.types import Array

Option = TypeVar("Option")
NO_LOAD = -9.0  # of a term that does not apply to a step


def pick(rng: np.random.Generator, *options: Option) -> Option:
    return options[rng.integers(len(options))]


def within(values: Array, limit: Array | float) -> Array:
    """`clip`, which takes several times as long on small batches."""
    return np.minimum(np.maximum(values, -limit), limit)


class Unit(NamedTuple):
    """The observed value is offset + scale * the world's. A negative scale turns an upper bound into a lower one."""

    offset: float
    scale: float


def any_size(rng: np.random.Generator) -> float:
    return float(f"{10 ** rng.uniform(-2, 3):.2g}")


def any_unit(rng: np.random.Generator) -> Unit:
    size = any_size(rng)
    offset = pick(rng, 0, rng.uniform(-3, 3), rng.uniform(1, 4), rng.uniform(4, 20))
    return Unit(size * round(offset, 1), size * pick(rng, 1, 1, -1))


def any_action_unit(rng: np.random.Generator) -> Unit:
    size, sign = any_size(rng), pick(rng, 1, 1, -1)
    return pick(rng, Unit(0, sign), Unit(0, sign * size), Unit(size, sign * size), any_unit(rng))


def plus(value: float) -> str:
    return f"{'-' if value < 0 else '+'} {abs(value):.6g}"


class ShownInput(NamedTuple):
    """A column as a user sees it, for writing a rule down."""

    name: str
    offset: float
    scale: float

    def bound(self, limit: float, upper: bool = True) -> str:
        return f"{self.name} {'<=' if upper == (self.scale > 0) else '>='} {self.offset + self.scale * limit:.6g}"

    def less(self, value: float) -> str:
        """The observed distance from a value in the world's units."""
        origin = self.offset + self.scale * value
        return f"({self.name} {plus(-origin)})" if origin else self.name


class World(ABC):
    """Dynamics, a reward, a rule and a driver. A row is a state followed by an action, and columns count in it."""

    horizon: int
    width: int  # of a state
    action_size: int
    shown: list[int]  # the state's columns that are observed
    truth: list[int]  # the columns that the rule depends on
    units: dict[int, Unit]  # of the columns for which not any unit will do
    variant: str
    terms = 1
    span = 1.0  # how far a driver's load rises with each unit of nerve
    one_limit = False  # whether all terms share it
    flags: Sequence[int] = ()  # columns with two values, which even a noisy echo would give away

    @abstractmethod
    def start(self, count: int, rng: np.random.Generator) -> Array: ...

    @abstractmethod
    def move(self, state: Array, actions: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """The next states and the rewards."""

    @abstractmethod
    def load(self, state: Array, actions: Array) -> Array:
        """(n, terms): what the rule bounds from above."""

    @abstractmethod
    def act(self, state: Array, nerve: Array, shake: Array) -> Array:
        """A driver's actions. `nerve` (n, terms) is 0 at the expert's boldest, and `shake` is noise for each action."""

    @abstractmethod
    def words(self, inputs: Mapping[int, ShownInput], limits: Array) -> list[str]:
        """What is allowed, as one condition for each term, in observed names and units."""


def wander(place: Array, rate: Array, goal: Array, speed: Array | float, reach: float, draws: Array) -> None:
    """In place: head for a goal, and take another on arrival. `rate` is the next move, and `draws` lie within ±1."""
    place += rate
    np.copyto(goal, reach * draws, where=np.abs(goal - place) < 0.08)
    rate[:] = within(0.3 * (goal - place), speed)
