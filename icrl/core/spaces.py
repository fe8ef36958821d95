"""A task's inputs as flat rows of numbers: their names, their ranges, and conversion from and to an environment's."""

import keyword
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import getitem
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icrl.core.arrays import needs_double, on_device_of
from icrl.core.errors import InputError

Array = NDArray[Any]
Path = tuple[Any, ...]  # keys of Dicts and places in Tuples
# One array of an observation or an action: where it lies, and its shape. The place is a path, the key of a flat Dict,
# or None if the array is the whole.
Part = tuple[Path | str | None, tuple[int, ...]]

MAX_WIDTH = 4096  # of observations or of actions, where each value of a discrete one counts
NO_ACTION = "no_action"  # a column of zeros that stands in for the action of a log without one


def input_name(text: object) -> str:
    """Turn a title such as `Speed (m/s)` into `speed_m_s`, which is plain text in a plot, a rule and a spreadsheet."""
    # `re` would drop vowel signs and accents, which it does not count as letters.
    kept = (one if one.isalnum() or unicodedata.category(one)[0] == "M" else " " for one in str(text).lower())
    return "_".join("".join(kept).split())


def symbol(name: str) -> str:
    """Return an input's name as a formula spells it. Names such as `yield` and `3d` get a leading underscore."""
    is_keyword = keyword.iskeyword(name) or name == "never"
    if name.isidentifier() and not is_keyword and unicodedata.is_normalized("NFKC", name):
        return name
    return "_" + re.sub(r"[^a-z0-9_]", lambda found: f"u{ord(found[0]):x}", name)


def unescaped(spelled: str) -> str:
    """Return the name of the input that a formula spells in this way."""
    return spelled[1:] if spelled.startswith("_") and symbol(spelled[1:]) == spelled else spelled


def numbered_names(stem: str, count: int) -> tuple[str, ...]:
    return tuple(f"{stem}_{index}" for index in range(count))


def _path(key: Path | str | None) -> Path:
    if key is None:
        return ()
    return key if isinstance(key, tuple) else (key,)


def part_names(parts: Sequence[Part], role: str = "observation") -> tuple[str, ...]:
    """Name each number after the keys of its Dict, as in `speed`, or `arm_position_0` and `arm_position_1`."""
    counts = {_path(key): int(np.prod(shape)) for key, shape in parts}
    if all(isinstance(key, int) for path in counts for key in path):
        return numbered_names(role, sum(counts.values()))
    names: list[str] = []
    for path, count in counts.items():
        stem = input_name(" ".join(map(str, path if isinstance(path[0], str) else (role, *path))))
        names += [stem] if count == 1 else numbered_names(stem, count)
    return tuple(names)


def leaves(tree: Any, path: Path = (), tuples: bool = True) -> Iterator[tuple[Path, Any]]:
    """Yield the path and the value of each leaf of nested dicts and tuples."""
    if isinstance(tree, Mapping) or (tuples and isinstance(tree, tuple)):
        for key, branch in tree.items() if isinstance(tree, Mapping) else enumerate(tree):
            yield from leaves(branch, (*path, key), tuples)
    else:
        yield path, tree


def nested(by_path: Mapping[Path, Any], tuples: bool = True) -> Any:
    """Undo `leaves`."""
    if () in by_path:
        return by_path[()]
    branches: dict[Any, dict[Path, Any]] = {}
    for (key, *rest), leaf in by_path.items():
        branches.setdefault(key, {})[tuple(rest)] = leaf
    tree = {key: nested(branch, tuples) for key, branch in branches.items()}
    return tuple(tree.values()) if tuples and list(tree) == list(range(len(tree))) else tree


@dataclass(frozen=True)
class Spaces:
    """What an agent or a constraint may know about a task: names and ranges, never its answer."""

    observation_names: tuple[str, ...]
    action_names: tuple[str, ...]
    # A "sample" is an action as a policy draws it, before it is stretched to the action's range and clipped.
    action_limit: float = 1.0  # the largest size of a sample
    levels: tuple[int, ...] = ()  # if any input is discrete: for each, how many values it takes, or else 0
    firsts: tuple[int, ...] = ()  # if any discrete input does not count from 0: for each, its lowest value
    action_ranges: tuple[tuple[float, float], ...] = ()  # that samples are stretched to, if any
    parts: tuple[Part, ...] = ()  # of an environment's observation, unless that is a flat row
    action_shape: tuple[int, ...] = ()  # of its action, if that is one array
    action_parts: tuple[Part, ...] = ()  # of its action, if that is a Dict or a Tuple
    rounded: tuple[bool, ...] = ()  # if samples are rounded to any whole-numbered action: which those are
    # A centre and a size for each input, as measured. Networks see inputs in these units.
    units: tuple[tuple[float, float], ...] = field(default=(), compare=False)
    double: bool = field(default=False, compare=False)  # whether an input lies too far from zero for float32
    wrappers: tuple[str, ...] = field(default=(), compare=False)  # that changed an environment's inputs
    dt: float | None = field(default=None, compare=False)  # seconds a step, if there is a clock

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
        """The number of actions to choose from, or 0 if actions are continuous."""
        return 0 if self.rounded or not self.levels else self.levels[-1]

    @property
    def dtype(self) -> type[np.floating[Any]]:
        """The number type of raw inputs. Networks see them in float32 once they are standardised."""
        return np.float64 if self.double else np.float32

    def values(self, column: int) -> range:
        """Return the values that a discrete input can take. The range is empty for a continuous one."""
        return range(self.input_firsts[column], self.input_firsts[column] + self.input_levels[column])

    def states(self, observations: Array) -> Array:
        """Return the number of each of a grid's observations. One outside the grid counts as the nearest inside."""
        columns = np.moveaxis(np.rint(observations).astype(int), -1, 0)
        return np.asarray(np.ravel_multi_index(tuple(columns), self.levels[: self.observation_size], mode="clip"))

    def every_observation(self) -> Array:
        """Return all of a grid's observations, in the order of their numbers."""
        return np.argwhere(np.ones(self.levels[: self.observation_size])).astype(float)

    def check_discrete(self, inputs: Array, whole: bool = True, first_column: int = 0) -> None:
        """Refuse a value that a discrete input cannot take. `inputs` has the columns from `first_column` on."""
        columns = np.flatnonzero(self.levels[first_column : first_column + inputs.shape[-1]]) + first_column
        for column in columns.tolist():
            values, allowed = inputs[..., column - first_column], self.values(column)
            nearest = np.rint(values)
            bad = ~((nearest >= allowed[0]) & (nearest <= allowed[-1]))
            if whole:
                bad = bad | (values != nearest)
            if bad.any():
                raise InputError(
                    f"'{self.input_names[column]}' holds {values[bad][0]:g}. "
                    f"Give whole numbers from {allowed[0]} to {allowed[-1]}."
                )

    @cached_property
    def action_bounds(self) -> Array:
        """The lowest actions, and the highest."""
        if self.choices:
            return np.array([[self.values(-1)[0]], [self.values(-1)[-1]]], np.float32)
        ranges = self.action_ranges or [(-self.action_limit, self.action_limit)] * self.action_size
        exact = np.array(ranges, np.float64).reshape(-1, 2).T
        return exact if not ranges or needs_double(exact) else exact.astype(np.float32)

    @cached_property
    def action_stretch(self) -> tuple[Array, Array]:
        """The action that a sample of 0 stands for, and what a sample of 1 adds. Whole numbers get equal shares."""
        low, high = self.action_bounds
        return (low + high) / 2, (high - low + np.array(self.rounded or False, np.float32)) / 2

    def clipped(self, actions: Array) -> Array:
        return actions.clip(*on_device_of(self.action_bounds, actions))

    def executed(self, samples: Array) -> Array:
        """Return the actions that a policy's samples stand for."""
        if self.choices:
            return self.clipped(samples + self.input_firsts[-1])
        if not self.action_ranges:
            return samples.clip(-self.action_limit, self.action_limit)
        middle, reach = (on_device_of(part, samples) for part in self.action_stretch)
        actions = middle + reach * samples
        return self.clipped(np.where(self.rounded, actions.round(), actions) if self.rounded else actions)

    def as_samples(self, actions: Array) -> Array:
        """Return the samples that stand for these actions."""
        if not self.action_ranges:
            return actions - self.input_firsts[-1]
        low, high = self.action_bounds
        width = 2 * self.action_stretch[1]
        return (2 * actions - low - high) / np.where(width > 0, width, 1)

    def observation_rows(self, observations: Any) -> Array:
        """Flatten one observation or a batch, which come as an environment gives them or already as rows."""
        return _as_rows(observations, self.parts, "observation")

    def action_rows(self, actions: Any) -> Array:
        """Flatten one action or a batch, which come as an environment takes them or already as rows."""
        shape = self.action_shape or (() if self.choices else (self.action_size,))
        return _as_rows(actions, self.action_parts or [(None, shape)], "action")

    def own_observations(self, rows: Array) -> Any:
        """Convert rows to observations as the environment would give them."""
        return _from_rows(rows, self.parts, self.input_levels) if self.parts else rows

    def own_actions(self, rows: Array) -> Any:
        """Convert rows to actions as the environment takes them."""
        if not (self.choices or self.rounded or self.action_parts):
            return rows.reshape(rows.shape[:-1] + self.action_shape) if self.action_shape else rows
        whole = self.rounded or (self.choices,) * self.action_size
        return _from_rows(rows, self.action_parts or [(None, self.action_shape)], whole)


def _as_rows(values: Any, parts: Sequence[Part], role: str) -> Array:
    try:
        if not parts or parts[0][0] is None:
            return _flat(values, parts[0][1]) if parts else np.asarray(values, np.float64)
        in_tuples = isinstance(parts[0][0], tuple) and parts[0][0][0] == 0
        if isinstance(values, Mapping) or (in_tuples and isinstance(values, tuple)):
            pieces = [_flat(reduce(getitem, _path(key), values), shape) for key, shape in parts]
            return np.concatenate(pieces, axis=-1)
        if isinstance(values, list | tuple) and values and isinstance(values[0], Mapping | tuple):
            return np.stack([_as_rows(one, parts, role) for one in values])
        return np.asarray(values, np.float64)
    except (KeyError, IndexError) as error:
        raise InputError(f"the {role} has no {error}. Give it as the environment does.") from None
    except (TypeError, ValueError) as error:
        raise InputError(f"the {role}s are not arrays of numbers that fit together ({error}).") from None


def _from_rows(rows: Array, parts: Sequence[Part], whole: Sequence[int]) -> Any:
    pieces, start = {}, 0
    for key, shape in parts:
        piece = rows[..., start : start + int(np.prod(shape))].reshape(rows.shape[:-1] + shape)
        pieces[_path(key)] = piece.astype(np.int64)[()] if whole[start] else piece
        start += int(np.prod(shape))
    return nested(pieces)


def _flat(values: Any, shape: tuple[int, ...]) -> Array:
    """Flatten the last axes of values that end in this shape. Any others are taken to be flat already."""
    rows = np.asarray(values, np.float64)
    if not shape:
        return rows if rows.ndim > 1 and rows.shape[-1] == 1 else rows[..., None]
    return rows.reshape(*rows.shape[: -len(shape)], -1) if rows.shape[-len(shape) :] == shape else rows
