"""The actions that a shield may count on: those that a simulator takes, or that a log shows."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from icrl.core.arrays import FEW_VALUES, library
from icrl.core.errors import InputError
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Episode
from icrl.guards.arrays import clipped, like

MOST_CHOICES = 256  # of a discrete action
ROUNDING = 1e-6  # of an action's range
LEVELS = 7  # at which a continuous action is tried


class Span(NamedTuple):
    """The values that one action may take. Its `repr` is part of what identifies a stored shield."""

    low: float
    high: float
    is_whole: bool = False
    values: tuple[float, ...] = ()  # if it takes only these

    @property
    def rounding(self) -> float:
        """The largest difference that float32 could make."""
        return ROUNDING * (self.high - self.low + max(abs(self.low), abs(self.high)) / 8)

    def intersection(self, other: "Span") -> "Span | None":
        """The values that both allow, if there are any. An end that differs only by rounding stays as it is."""
        low = other.low if other.low > self.low + self.rounding else self.low
        high = other.high if other.high < self.high - self.rounding else self.high
        is_whole = self.is_whole or other.is_whole
        if listed := self.values or other.values:
            values = [value for value in listed if low <= value <= high and (value % 1 == 0 or not is_whole)]
            return Span(values[0], values[-1], self.is_whole, tuple(values)) if values else None
        if is_whole:
            low, high = float(np.ceil(low)), float(np.floor(high))
        return Span(low, high, is_whole) if low <= high else None

    def levels(self) -> Array:
        """The values to try: some across its range, and zero, where an action's effect often has a kink."""
        if self.values:
            return np.unique(self.values)
        levels = np.append(np.linspace(self.low, self.high, LEVELS), np.clip(0, self.low, self.high))
        return np.unique(levels.round() if self.is_whole else levels)


class ActionSet(tuple[Span, ...]):
    """A `Span` for each action. Any combination of their values counts as possible."""

    @classmethod
    def of(cls, spaces: Spaces) -> "ActionSet":
        if spaces.choices > MOST_CHOICES:
            raise InputError(
                f"a shield takes up to {MOST_CHOICES} discrete actions, and the task has {spaces.choices}."
            )
        lows, highs = spaces.action_bounds.astype(float).tolist()
        are_whole = spaces.rounded or (spaces.choices > 0,) * spaces.action_size
        spans = []
        for low, high, is_whole in zip(lows, highs, are_whole, strict=True):
            is_listed = is_whole and high - low < MOST_CHOICES
            spans.append(Span(low, high, bool(is_whole), tuple(np.arange(low, high + 1).tolist()) if is_listed else ()))
        return cls(spans)

    @classmethod
    def shown_in(cls, episodes: Sequence[Episode]) -> "ActionSet":
        spans = []
        for column in np.concatenate([episode.actions for episode in episodes], dtype=float).T:
            values = np.unique(column).tolist()
            is_listed = len(values) <= FEW_VALUES
            is_whole = not (column % 1).any() and values[-1] - values[0] < FEW_VALUES
            spans.append(Span(values[0], values[-1], is_whole, tuple(values) if is_listed else ()))
        return cls(spans)

    @classmethod
    def from_json(cls, stored: Sequence[Any]) -> "ActionSet":
        return cls(Span(float(low), float(high), bool(whole), tuple(values)) for low, high, whole, values in stored)

    def intersection(self, others: Mapping[str, Span], whose: str) -> "ActionSet":
        """`others` has the same actions in the same order, by name. `whose` names their owner in an error."""
        spans = []
        for own, (name, other) in zip(self, others.items(), strict=True):
            shared = own.intersection(other)
            if shared is None:
                raise InputError(
                    f"{whose} takes {name} from {other.low:g} to {other.high:g}, and the shield knows it only from "
                    f"{own.low:g} to {own.high:g}. Check its unit, or fit the shield on that machine's own log."
                )
            spans.append(shared)
        return ActionSet(spans)

    @property
    def bounds(self) -> Array:
        """A row of the lowest actions, and one of the highest."""
        return np.array([(span.low, span.high) for span in self]).T

    def levels(self) -> Array:
        """The values to try, with shape (levels, actions). An action with fewer than another repeats its own."""
        by_action = [span.levels() for span in self]
        most = max(map(len, by_action))
        return np.column_stack([np.resize(levels, most) for levels in by_action])

    def nearest(self, actions: Array) -> Array:
        """Project rows of actions onto the set."""
        actions = clipped(actions, self.bounds)
        if not any(span.is_whole or span.values for span in self):
            return actions
        columns = []
        for index, span in enumerate(self):
            column = actions[..., index]
            if span.values:
                values = like(span.values, actions)
                column = values[abs(column[..., None] - values).argmin(-1)]
            columns.append(column.round() if span.is_whole else column)
        return library(actions).stack(columns, -1)
