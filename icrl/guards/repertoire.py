"""The actions that a shield may count on: those that a simulator takes, or that a log shows."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from icrl.core.arrays import FEW_VALUES, library
from icrl.core.errors import InputError
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Episode
from icrl.guards.value import like

MOST_CHOICES = 256
ROUNDING = 1e-6  # of an action's range
LEVELS = 7  # at which a continuous action is tried


class Span(NamedTuple):
    """Of one action."""

    low: float
    high: float
    is_whole: bool = False
    values: tuple[float, ...] = ()  # if it takes only these

    @property
    def rounding(self) -> float:
        """A difference that float32 could make."""
        return ROUNDING * (self.high - self.low + max(abs(self.low), abs(self.high)) / 8)

    def within(self, other: "Span") -> "Span | None":
        """What both can do, if anything. An end that differs only by rounding stays as it is."""
        slack, is_whole = self.rounding, self.is_whole or other.is_whole
        low = other.low if other.low > self.low + slack else self.low
        high = other.high if other.high < self.high - slack else self.high
        if listed := self.values or other.values:
            values = [one for one in listed if low <= one <= high and not (is_whole and one % 1)]
            return Span(values[0], values[-1], self.is_whole, tuple(values)) if values else None
        if is_whole:
            low, high = float(np.ceil(low)), float(np.floor(high))
        return Span(low, high, is_whole) if low <= high else None

    def levels(self) -> Array:
        """Spread over its range, and zero, at which an action often has a kink."""
        levels = np.append(np.linspace(self.low, self.high, LEVELS), np.clip(0, self.low, self.high))
        return np.unique(self.values or (levels.round() if self.is_whole else levels))


class Repertoire(tuple[Span, ...]):
    @classmethod
    def of(cls, spaces: Spaces) -> "Repertoire":
        if spaces.choices > MOST_CHOICES:
            raise InputError(
                f"a shield takes up to {MOST_CHOICES} discrete actions, and the task has {spaces.choices}."
            )
        spans = []
        wholes = spaces.rounded or (spaces.choices > 0,) * spaces.action_size
        for low, high, is_whole in zip(*spaces.action_bounds.astype(float).tolist(), map(bool, wholes), strict=True):
            is_listed = is_whole and high - low < MOST_CHOICES
            spans.append(Span(low, high, is_whole, tuple(np.arange(low, high + 1).tolist()) if is_listed else ()))
        return cls(spans)

    @classmethod
    def shown_in(cls, episodes: Sequence[Episode]) -> "Repertoire":
        spans = []
        for column in np.concatenate([episode.actions for episode in episodes], dtype=float).T:
            values = np.unique(column).tolist()
            is_listed = len(values) <= FEW_VALUES
            is_whole = not (column % 1).any() and values[-1] - values[0] < FEW_VALUES
            spans.append(Span(values[0], values[-1], is_whole, tuple(values) if is_listed else ()))
        return cls(spans)

    @classmethod
    def from_json(cls, stored: Sequence[Any]) -> "Repertoire":
        return cls(Span(float(low), float(high), bool(whole), tuple(values)) for low, high, whole, values in stored)

    def within(self, others: Mapping[str, Span], whose: str) -> "Repertoire":
        """`others` has the same actions in the same order, by their names."""
        spans = []
        for own, (name, other) in zip(self, others.items(), strict=True):
            if (both := own.within(other)) is None:
                raise InputError(
                    f"{whose} takes {name} from {other.low:g} to {other.high:g}, and the shield knows it only from "
                    f"{own.low:g} to {own.high:g}. Check its unit, or fit the shield on that machine's own log."
                )
            spans.append(both)
        return Repertoire(spans)

    @property
    def ends(self) -> Array:
        """The lowest actions, and the highest."""
        return np.array([span[:2] for span in self]).T

    def levels(self) -> Array:
        """(levels, actions). An action with fewer than another repeats its own."""
        each = [span.levels() for span in self]
        return np.column_stack([np.resize(own, max(map(len, each))) for own in each])

    def nearest(self, actions: Array) -> Array:
        xp = library(actions)
        actions = clipped(actions, self.ends)
        if not any(span.is_whole or span.values for span in self):
            return actions
        columns = []
        for at, span in enumerate(self):
            column = actions[..., at]
            if span.values:
                values = like(span.values, actions)
                column = values[abs(column[..., None] - values).argmin(-1)]
            columns.append(column.round() if span.is_whole else column)
        return xp.stack(columns, -1)


def clipped(rows: Array, ends: Array) -> Array:
    xp = library(rows)
    return xp.minimum(xp.maximum(rows, like(ends[0], rows)), like(ends[1], rows))


def is_within(rows: Array, ends: Array) -> Array:
    return ((rows >= like(ends[0], rows)) & (rows <= like(ends[1], rows))).all(-1)
