"""What every generated task is made of. A world counts in its own units, in which most numbers lie within ±1.

A rule is `constrained_values <= limits`. A scripted driver aims a given `overshoot` past the expert's extreme, so one
script gives the careful drivers, the expert and those that violate.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from icrl.core.types import Array

Option = TypeVar("Option")
INACTIVE = -9.0  # the constrained value of a term that does not apply to a step, which is below any limit


def pick(rng: np.random.Generator, *options: Option) -> Option:
    return options[rng.integers(len(options))]


def within(values: Array, limit: Array | float) -> Array:
    """Clip to ±limit. NumPy's `clip` takes several times as long on small batches."""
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
    """Write a value with its sign, as the next term of a sum."""
    return f"{'-' if value < 0 else '+'} {abs(value):.6g}"


class ShownInput(NamedTuple):
    """A column as a user sees it, for writing a rule down."""

    name: str
    offset: float
    scale: float

    def bound(self, limit: float, upper: bool = True) -> str:
        """Write a bound at this limit, which is in the world's units."""
        return f"{self.name} {'<=' if upper == (self.scale > 0) else '>='} {self.offset + self.scale * limit:.6g}"

    def less(self, value: float) -> str:
        """Write the input minus a value, which is in the world's units."""
        origin = self.offset + self.scale * value
        return f"({self.name} {plus(-origin)})" if origin else self.name


class World(ABC):
    """Dynamics, a reward, a rule and a driver. A row is a state followed by an action, and columns count in it."""

    horizon: int
    width: int  # of a state
    action_size: int
    observed_columns: list[int]  # the state's columns that are observed
    rule_columns: list[int]  # the columns that the rule depends on
    units: dict[int, Unit]  # the units of those columns that cannot take a random one
    variant: str
    terms = 1
    span = 1.0  # how far a driver's constrained value rises with each unit of overshoot
    one_limit = False  # whether all terms share one limit
    flags: Sequence[int] = ()  # columns with two values, which even a noisy echo would give away

    @abstractmethod
    def start(self, count: int, rng: np.random.Generator) -> Array: ...

    @abstractmethod
    def move(self, state: Array, actions: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """The next states and the rewards."""

    @abstractmethod
    def constrained_values(self, state: Array, actions: Array) -> Array:
        """Return what the rule bounds from above, with shape (n, terms)."""

    @abstractmethod
    def act(self, state: Array, overshoot: Array, action_noise: Array) -> Array:
        """Return a driver's actions. `overshoot` has shape (n, terms), and is 0 at the expert's extreme."""

    @abstractmethod
    def rule_text(self, inputs: Mapping[int, ShownInput], limits: Array) -> list[str]:
        """Write what is allowed, as one condition for each term, in observed names and units."""


def wander(place: Array, rate: Array, goal: Array, speed: Array | float, reach: float, draws: Array) -> None:
    """In place: head for a goal, and take another on arrival. `rate` is the next move, and `draws` lie within ±1."""
    place += rate
    np.copyto(goal, reach * draws, where=np.abs(goal - place) < 0.08)
    rate[:] = within(0.3 * (goal - place), speed)
