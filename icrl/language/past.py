"""How operators remember earlier rows: over whole episodes at once, over pieces of them, or one step at a time.

Operators are written in the three methods of `Past`, so all ways give the same values. Each use of a method keeps
one number from row to row, called a cell. Cells are 0 when an episode begins.
"""

from collections.abc import Hashable, Mapping, Sequence
from itertools import accumulate
from typing import Protocol

import numpy as np

from icrl.core.types import Array
from icrl.language.backends import Backend, Value

MICROSECONDS = 1e6
# A stretch is the rows between two resets of a sum. Many short ones are too slow to add up one by one.
MANY_STRETCHES = 200
SHORT_STRETCH = 32  # rows


class Past(Protocol):
    """What a temporal operator may know of earlier rows."""

    first: Value  # whether this is an episode's first row
    dt: Value  # the time that this row stands for

    def begin(self, key: Hashable) -> None:
        """Start on the cells of one operator's call, which this key names."""

    def delayed(self, value: Value) -> Value:
        """Return the value as it was one row before."""

    def accumulated(self, keep: Value, add: Value) -> tuple[Value, Value]:
        """Return the sum s = keep*s + add before this row and after it. Where `keep` is 0, even a NaN is forgotten."""

    def age(self, happened: Value, tick: Value) -> Value:
        """Return the ticks since the latest earlier row in which it `happened`, or infinity if there is none."""


def to_microseconds(xp: Backend, seconds: Value) -> Value:
    """Round seconds to the microsecond, so that three ticks of 0.1 s are not over a bound of 0.3 s."""
    return xp.floor(seconds * MICROSECONDS + 0.5) / MICROSECONDS


class OneStep:
    """The past of a single step. `held` has the cells from the step before, and `following` gets those for the next."""

    def __init__(self, xp: Backend, first: Value, dt: Value, held: Mapping[Hashable, Sequence[Value]]) -> None:
        self.xp, self.first, self.dt, self._held = xp, first, dt, held
        self.following: dict[Hashable, list[Value]] = {}

    def begin(self, key: Hashable) -> None:
        self._key, self.following[key] = key, []

    def _cell(self) -> Value:
        """Read the current key's next cell. Cells are read and stored in the same order in every step."""
        if self._key not in self._held:
            return self.xp.constant(0.0)
        return self._held[self._key][len(self.following[self._key])]

    def _store(self, value: Value) -> None:
        self.following[self._key].append(value)

    def delayed(self, value: Value) -> Value:
        before = self._cell()
        self._store(value)
        return before

    def accumulated(self, keep: Value, add: Value) -> tuple[Value, Value]:
        before = self._cell()
        after = self.xp.where(keep != 0, keep * before, self.xp.constant(0.0)) + add
        self._store(after)
        return before, after

    def age(self, happened: Value, tick: Value) -> Value:
        # The cell holds 1/(1 + age). So it starts as infinitely long ago, and an agent sees a value within 0 and 1.
        xp, cell = self.xp, self._cell()
        self._store(xp.where(happened, xp.constant(1.0), cell / (1 + tick * cell)))
        return 1 / cell - 1 + tick


class WholeEpisodes:
    """The past of whole episodes laid end to end, whose rows `steps` counts from 0.

    `held` collects the cells with which each row begins, as `OneStep` would have them.
    """

    def __init__(self, steps: Array, dt: Array | float = 1.0) -> None:
        self.steps, self.first, self.dt = steps, steps == 0, dt
        self.held: dict[Hashable, list[Array]] = {}

    def begin(self, key: Hashable) -> None:
        self._cells = self.held[key] = []

    def shifted(self, values: Array, start: float = 0.0) -> Array:
        """Return each row's value from the row before, and `start` in an episode's first row."""
        if np.ndim(values):
            values = np.concatenate([values[-1:], values[:-1]])  # as np.roll, which takes five times as long
        return np.where(self.first, start, values)

    def delayed(self, value: Array) -> Array:
        before = self.shifted(value)
        self._cells.append(before)
        return before

    def accumulated(self, keep: Array, add: Array) -> tuple[Array, Array]:
        after = self.sums(keep, add)
        return self.delayed(after), after

    def sums(self, keep: Array, add: Array) -> Array:
        """Return s = keep*s + add after each row. It is added up in the order of `OneStep`, so both round alike."""
        keep = np.where(self.first, 0.0, keep)
        sums = np.zeros(self.first.shape) + add  # adding to zeros turns -0 into 0
        fades = not ((keep == 0) | (keep == 1)).all()
        if fades:
            pairs = zip(keep.tolist(), sums.tolist(), strict=True)
            faded = accumulate(pairs, lambda s, pair: pair[0] * s + pair[1] if pair[0] else pair[1], initial=0.0)
            return np.array(list(faded)[1:])
        stretches = np.flatnonzero(np.diff(keep, append=0)).reshape(-1, 2)  # the first and the last row of each
        if len(stretches) > MANY_STRETCHES:  # the short ones then advance together, a row at a time
            is_short = stretches[:, 1] - stretches[:, 0] < SHORT_STRETCH
            rows, lasts = stretches[is_short].T
            stretches = stretches[~is_short]
            while len(rows):
                sums[rows + 1] += sums[rows]
                goes_on = rows + 1 < lasts
                rows, lasts = rows[goes_on] + 1, lasts[goes_on]
        for first, last in stretches.tolist():
            np.cumsum(sums[first : last + 1], out=sums[first : last + 1])
        return sums

    def age(self, happened: Array, tick: Array) -> Array:
        ages = self.shifted(self.ages(happened, tick, np.inf), np.inf)
        self._cells.append(1 / (1 + ages))
        return ages + tick

    def ages(self, happened: Array, tick: Array, at_start: Array | float) -> Array:
        """Return the ticks since it last `happened`, which may be in the row itself.

        `at_start` is the age at the start.
        """
        rows = np.arange(len(self.steps))
        latest = np.maximum.accumulate(np.where(happened, rows, -1))
        clock = self.sums(np.ones(1), tick)
        return np.where(rows - latest <= self.steps, clock - clock[latest], at_start + clock)


class Pieces:
    """The past of pieces of episodes laid end to end, for a log that is too long to read at once.

    `rows` counts the rows of each piece from 0. The `continued` pieces go on with an earlier piece's episode, and
    `earlier` has the cells that each of them begins with. `following` gets the cells with which every piece ends.
    """

    def __init__(
        self, rows: Array, dt: Array, continued: Sequence[int], earlier: Mapping[Hashable, Sequence[Array]]
    ) -> None:
        self._as_episodes, self._carried, self.dt = WholeEpisodes(rows, dt), earlier, dt
        starts = np.flatnonzero(rows == 0)
        self._starts, self._ends = starts[list(continued)], np.append(starts[1:], len(rows)) - 1
        self.first = rows == 0
        self.first[self._starts] = False
        self.following: dict[Hashable, list[Array]] = {}

    def begin(self, key: Hashable) -> None:
        self._key, self.following[key] = key, []

    def _cell(self) -> Array:
        return self._carried[self._key][len(self.following[self._key])] if len(self._starts) else np.zeros(0)

    def _shifted(self, values: Array, start: float = 0.0) -> Array:
        before = self._as_episodes.shifted(values, start)
        before[self._starts] = self._cell()
        self.following[self._key].append(np.broadcast_to(values, before.shape)[self._ends])
        return before

    def delayed(self, value: Array) -> Array:
        return self._shifted(value)

    def accumulated(self, keep: Array, add: Array) -> tuple[Array, Array]:
        kept, added = np.broadcast_to(keep, self.first.shape)[self._starts], np.zeros(self.first.shape) + add
        added[self._starts] += np.where(kept != 0, kept * self._cell(), 0.0)
        after = self._as_episodes.sums(keep, added)
        return self._shifted(after), after

    def age(self, happened: Array, tick: Array) -> Array:
        at_start = np.full(self.first.shape, np.inf)
        at_start[self._starts] = self._cell()
        ages = self._as_episodes.ages(happened, tick, at_start[np.arange(len(at_start)) - self._as_episodes.steps])
        return self._shifted(ages, np.inf) + tick
