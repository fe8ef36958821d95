"""A task's inputs as flat rows of numbers: their names, their ranges, and the way from and to an environment's own."""

import keyword
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icrl.core.arrays import beside
from icrl.core.errors import InputError

Array = NDArray[Any]
Part = tuple[str | None, tuple[int, ...]]  # its key in a Dict observation, and its shape

MAX_WIDTH = 4096  # of observations or of actions, where each value of a discrete one counts


def input_name(text: object) -> str:
    """`Speed (m/s)` is `speed_m_s`. Such a name is plain text in a plot, a rule and a spreadsheet."""
    return re.sub(r"[\W_]+", "_", str(text).lower()).strip("_")


def symbol(name: str) -> str:
    """How a formula spells an input. Names such as `yield` and `3d` get a leading underscore."""
    if name.isidentifier() and not keyword.iskeyword(name) and unicodedata.is_normalized("NFKC", name):
        return name
    return "_" + re.sub(r"[^a-z0-9_]", lambda found: f"u{ord(found[0]):x}", name)


def numbered_names(stem: str, count: int) -> tuple[str, ...]:
    return tuple(f"{stem}_{index}" for index in range(count))


def part_names(parts: Sequence[Part]) -> tuple[str, ...]:
    """A Dict's key names its numbers: `speed`, or `position_0` and `position_1`."""
    names: list[str] = []
    for key, shape in parts:
        stem, count = "observation" if key is None else input_name(key), int(np.prod(shape))
        names += [stem] if count == 1 and key is not None else numbered_names(stem, count)
    return tuple(names)


@dataclass(frozen=True)
class Spaces:
    """What an agent or a constraint may know about a task: names and ranges, never its answer."""

    observation_names: tuple[str, ...]
    action_names: tuple[str, ...]
    action_limit: float = 1.0  # of a policy's samples
    levels: tuple[int, ...] = ()  # if any input is discrete: for each, how many values it takes, or else 0
    firsts: tuple[int, ...] = ()  # if any discrete input does not count from 0: for each, its lowest value
    action_ranges: tuple[tuple[float, float], ...] = ()  # that samples are stretched to, if any
    parts: tuple[Part, ...] = ()  # of an environment's observation, unless that is a flat row
    action_shape: tuple[int, ...] = ()  # likewise
    # A centre and a size for each input, as measured. Networks see inputs in these units.
    units: tuple[tuple[float, float], ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        widths = [max(1, count) for count in self.input_levels]
        if max(sum(widths[: self.observation_size]), sum(widths[self.observation_size :])) > MAX_WIDTH:
            raise InputError(f"the observation or the action has over the limit of {MAX_WIDTH:,} values. Use fewer.")

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Spaces":
        def frozen(value: Any) -> Any:
            return tuple(map(frozen, value)) if isinstance(value, list | tuple) else value

        return cls(**{name: frozen(value) for name, value in fields.items()})

    @property
    def input_names(self) -> tuple[str, ...]:
        return self.observation_names + self.action_names

    @cached_property
    def symbols(self) -> tuple[str, ...]:
        return tuple(map(symbol, self.input_names))

    @property
    def action_symbols(self) -> tuple[str, ...]:
        return self.symbols[self.observation_size :]

    @property
    def observation_size(self) -> int:
        return len(self.observation_names)

    @property
    def action_size(self) -> int:
        return len(self.action_names)

    @property
    def input_levels(self) -> tuple[int, ...]:
        return self.levels or (0,) * len(self.input_names)

    @property
    def input_firsts(self) -> tuple[int, ...]:
        return self.firsts or (0,) * len(self.input_names)

    @property
    def choices(self) -> int:
        """How many discrete actions there are. 0 for continuous ones."""
        return self.input_levels[-1]

    def values(self, column: int) -> range:
        """What a discrete input can be. Empty for a continuous one."""
        return range(self.input_firsts[column], self.input_firsts[column] + self.input_levels[column])

    def states(self, observations: Array) -> Array:
        """Number a grid's observations. One that lies outside counts as the nearest inside."""
        columns = np.moveaxis(np.rint(observations).astype(int), -1, 0)
        return np.asarray(np.ravel_multi_index(tuple(columns), self.levels[: self.observation_size], mode="clip"))

    def every_observation(self) -> Array:
        """A grid's observations, in the order of their numbers."""
        return np.argwhere(np.ones(self.levels[: self.observation_size])).astype(float)

    def check_discrete(self, inputs: Array, whole: bool = True, first_column: int = 0) -> None:
        """`inputs` has some of the columns, from `first_column` on."""
        columns = np.flatnonzero(self.levels[first_column : first_column + inputs.shape[-1]]) + first_column
        for column in columns.tolist():
            values, allowed = inputs[..., column - first_column], self.values(column)
            nearest = np.rint(values)
            if (bad := ~((nearest >= allowed[0]) & (nearest <= allowed[-1])) | (whole & (values != nearest))).any():
                raise InputError(
                    f"'{self.input_names[column]}' holds {values[bad][0]:g}. "
                    f"Give whole numbers from {allowed[0]} to {allowed[-1]}."
                )

    @property
    def action_bounds(self) -> Array:
        """The lowest actions, and the highest."""
        if self.choices:
            return np.array([[self.values(-1)[0]], [self.values(-1)[-1]]], np.float32)
        ranges = self.action_ranges or [(-self.action_limit, self.action_limit)] * self.action_size
        return np.array(ranges, np.float32).T

    def clipped(self, actions: Array) -> Array:
        return actions.clip(*beside(self.action_bounds, actions))

    def executed(self, samples: Array) -> Array:
        """The actions that a policy's samples stand for."""
        if self.choices:
            return self.clipped(samples + self.input_firsts[-1])
        if not self.action_ranges:
            return samples.clip(-self.action_limit, self.action_limit)
        low, high = self.action_bounds
        return ((low + high) / 2 + (high - low) / 2 * samples).clip(low, high)

    def as_samples(self, actions: Array) -> Array:
        if not self.action_ranges:
            return actions - self.input_firsts[-1]
        low, high = self.action_bounds
        return (2 * actions - low - high) / np.where(high > low, high - low, 1)

    def observation_rows(self, observations: Any) -> Array:
        """One observation or a batch, as an environment gives them or already as rows."""
        try:
            if isinstance(observations, list | tuple) and observations and isinstance(observations[0], Mapping):
                return np.stack([self.observation_rows(one) for one in observations])
            if isinstance(observations, Mapping) and self.parts:
                return np.concatenate([_flat(observations[key], shape) for key, shape in self.parts], axis=-1)
            plain = len(self.parts) == 1 and self.parts[0][0] is None
            return _flat(observations, self.parts[0][1]) if plain else np.asarray(observations, np.float64)
        except KeyError as error:
            raise InputError(f"the observation has no {error}. Give it as the environment does.") from None
        except (TypeError, ValueError) as error:
            raise InputError(f"the observations are not arrays of numbers that fit together ({error}).") from None

    def action_rows(self, actions: Any) -> Array:
        return _flat(actions, () if self.choices else self.action_shape or (self.action_size,))

    def own_observations(self, rows: Array) -> Any:
        """Rows, as the environment would give them."""
        pieces, start = {}, 0
        for key, shape in self.parts or [(None, (self.observation_size,))]:
            piece = rows[..., start : start + int(np.prod(shape))].reshape(rows.shape[:-1] + shape)
            pieces[key] = piece.astype(np.int64)[()] if self.input_levels[start] and not shape else piece
            start += int(np.prod(shape))
        return pieces.get(None, pieces)

    def own_actions(self, rows: Array) -> Array:
        if self.choices:
            return rows[..., 0].astype(np.int64)
        return rows.reshape(rows.shape[:-1] + self.action_shape) if self.action_shape else rows


def _flat(values: Any, shape: tuple[int, ...]) -> Array:
    """Values that end in this shape, with that end flattened. Any others are taken to be flat already."""
    rows = np.asarray(values, np.float64)
    if not shape:
        return rows if rows.ndim > 1 and rows.shape[-1] == 1 else rows[..., None]
    return rows.reshape(*rows.shape[: -len(shape)], -1) if rows.shape[-len(shape) :] == shape else rows
