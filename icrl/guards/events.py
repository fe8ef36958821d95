"""The stretches of a log in which a rule is broken."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from icrl.constraints.constraint import Constraint
from icrl.constraints.rules.rule import Rule
from icrl.core.expressions import Recall, along_episode, evaluate
from icrl.core.types import Array, Metrics
from icrl.demos import names
from icrl.demos.data import Demos

# Steps within the rule that do not end an event: a few, or more where they stay this near the bound, in scales.
FLICKER, HOVER, NEAR = 3, 25, 0.1
# Of a term's caution, which measures how the expert's peaks scatter. Its own new episodes pass the bound by about this.
TOLERANCE = 0.75
ROWS_AT_ONCE = 100_000


class Judged(NamedTuple):
    """One term, on rows of steps."""

    term: str
    quantity: str
    bound: float
    above: bool  # whether high values break it
    values: Array  # of the quantity, in the user's units
    excess: Array  # in scales: above 0 is broken
    tolerance: float = 0.0  # in scales: an event that goes no further only grazes the bound

    def at(self, row: Any) -> Metrics:
        """A quantity without a finite value, as a ratio at zero, is given as None."""
        value = float(self.values[row])
        amounts = {"value": value, "bound": self.bound, "excess": abs(value - self.bound)}
        return {"term": self.term} | {key: one if np.isfinite(one) else None for key, one in amounts.items()}


def judged(constraint: Constraint, inputs: Array, recall: Recall) -> list[Judged]:
    seen, done = np.split(inputs, [constraint.spaces.observation_size], axis=1)
    if not isinstance(constraint, Rule):
        parts = (slice(at, at + ROWS_AT_ONCE) for at in range(0, len(inputs), ROWS_AT_ONCE))
        margins = np.concatenate([constraint.margin_of_episode(seen[rows], done[rows]).min(1) for rows in parts])
        quantity = f"network({', '.join(constraint.inputs)})"
        return [Judged(f"{quantity} >= 0", quantity, 0.0, False, margins, -margins)] * bool(constraint.inputs)
    columns = dict(zip(constraint.spaces.symbols, [*seen.T, *constraint.spaces.clipped(done).T], strict=True))
    return [
        Judged(
            str(term),
            term.label or term.limit.expression,
            term.limit.value,
            term.limit.above,
            evaluate(term.limit.expression, columns, constraint.features, recall),
            term.excess(columns, constraint.features, recall),
            TOLERANCE * term.caution,
        )
        for term in constraint.terms
    ]


class Events(list[Metrics]):
    """The events of a log, in its order. `outside` has the inputs that leave what the rule was learned on."""

    rule: str
    status: str | None
    episodes: int
    steps: int
    grazes: int  # further events, within the expert's own scatter at the bound
    outside: list[Metrics]


class Checked:
    """A log whose `inputs` are in the constraint's order."""

    def __init__(self, constraint: Constraint, log: Demos, inputs: Array) -> None:
        self.log, lengths = log, log.episode_lengths
        self.starts, self.owners = np.cumsum(lengths) - lengths, np.repeat(np.arange(len(lengths)), lengths)
        self.steps = np.arange(len(inputs)) - self.starts[self.owners]
        self.clock = self.steps if log.times is None else log.times
        # Dates are given as the log writes them.
        written = [rows for name, rows in log.extras.items() if rows.dtype == object and names.TIME.fullmatch(name)]
        self.times = written[0] if written and log.times is not None else self.clock
        self.terms = judged(constraint, inputs, partial(along_episode, times=self.steps))

    def events(self) -> list[tuple[Judged, int, Metrics]]:
        """Each with its term and its worst row."""
        found = [(term, *event) for term in self.terms for event in self._of(term)]
        return sorted(found, key=lambda one: self.starts[self.owners[one[1]]] + one[2]["first_step"])

    def _of(self, term: Judged) -> Iterator[tuple[int, Metrics]]:
        rows = np.flatnonzero(term.excess > 0)
        if not len(rows):
            return
        between, furthest = np.diff(rows) - 1, np.minimum.reduceat(term.excess, rows)[:-1]
        apart = has_ended(between, furthest) | (np.diff(self.owners[rows]) > 0)
        labels, depths = self.log.labels.tolist(), np.nan_to_num(term.values * (1 if term.above else -1), nan=-np.inf)
        for broken in np.split(rows, np.flatnonzero(apart) + 1):
            first, last, worst = broken[0], broken[-1], broken[depths[broken].argmax()]
            worst = worst if term.excess[worst] > term.tolerance else broken[term.excess[broken].argmax()]
            event = {
                "episode": labels[self.owners[first]],
                "start": self.times.item(first),
                "end": self.times.item(last),
                "duration": self._until(last) - self.clock.item(first),
                **term.at(worst),
                "worst_at": self.times.item(worst),
                "first_step": self.steps.item(first),
                "last_step": self.steps.item(last),
                "steps_broken": len(broken),
            }
            yield int(worst), event

    def _until(self, row: int) -> Any:
        """A step lasts until the next, and an episode's last as long as the one before."""
        if row + 1 < len(self.steps) and self.steps[row + 1]:
            return self.clock.item(row + 1)
        return 2 * self.clock.item(row) - self.clock.item(row - 1) if self.steps[row] else self.clock.item(row) + 1


def has_ended(steps_within: Any, least_excess: Any) -> Any:
    """Whether so many steps within the rule part two events, or are only a flicker at the bound."""
    return (steps_within > HOVER) | ((steps_within > FLICKER) & (least_excess < -NEAR))
