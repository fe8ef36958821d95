"""The terms of a task's true rule, and how far a step is from breaking each.

Distances are in scales. A formula's scale is its standard deviation when the planner ignores the term.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from icrl.benchmarking.planner import input_names
from icrl.benchmarking.simulators.base import PlannableSimulator
from icrl.core.types import Array
from icrl.language import tree
from icrl.language.evaluation import Evaluation, on_arrays
from icrl.language.memory import Memory
from icrl.language.past import WholeEpisodes
from icrl.language.specification import Specification
from icrl.language.structure import memories
from icrl.language.tree import Definitions, Node, call

FAR = 100.0  # scales, at which an excess is clipped


def rounded(value: float, scale: float) -> float:
    """Round to a hundredth of the scale or finer, so that a rule prints in few digits."""
    return round(float(value), 2 - math.floor(math.log10(scale))) + 0.0


class Threshold(NamedTuple):
    """A formula and the value that it is compared with."""

    formula: Node
    bound: float
    scale: float  # which is 0 for a flag, which is never near its bound.

    def excess(self, steps: Evaluation) -> Array:
        """Return how far the formula is above the bound, in scales."""
        difference = steps.xp.spread(steps.value(self.formula)) - self.bound
        scaled = difference / self.scale if self.scale else FAR * np.sign(difference)
        return np.where(np.isnan(scaled), FAR, scaled.clip(-FAR, FAR))

    def comparison(self, operator: str, mirrored: str) -> Node:
        """Build `formula operator bound`.

        A negated formula is written without its sign, with the `mirrored` operator.
        """
        if tree.is_call(self.formula, "negative"):
            return call(mirrored, tree.children(self.formula)[0], 0.0 - self.bound)
        return call(operator, self.formula, self.bound)


class PlantedTerm(NamedTuple):
    """A true term. It forbids a step that exceeds its limit while all its conditions hold."""

    limit: Threshold
    conditions: tuple[Threshold, ...] = ()

    @property
    def thresholds(self) -> tuple[Threshold, ...]:
        return self.limit, *self.conditions

    @property
    def node(self) -> Node:
        return tree.term(self.limit.comparison("<=", ">="), [one.comparison(">", "<") for one in self.conditions])

    def excess(self, steps: Evaluation) -> Array:
        """Return the negated robustness, in scales. Above 0 is a violation."""
        return reduce(np.minimum, (one.excess(steps) for one in self.thresholds))

    def eased(self, scales: float) -> "PlantedTerm":
        """Return the term loosened by so many scales."""
        limit, *conditions = (
            one._replace(bound=rounded(one.bound + scales * one.scale, one.scale)) if one.scale else one
            for one in self.thresholds
        )
        return PlantedTerm(limit, tuple(conditions))


def specification(terms: Sequence[PlantedTerm]) -> Specification:
    return Specification(tuple(term.node for term in terms))


def memory_for(rule: Specification, simulator: PlannableSimulator) -> Memory:
    calls = [one for term in rule.terms for one in memories(term, rule.definitions)]
    return Memory(calls, rule.definitions, input_names(simulator), dt=simulator.dt)


def evaluation_of(rows: Array, simulator: PlannableSimulator, definitions: Definitions | None = None) -> Evaluation:
    """Make an evaluation of rows of shape (episodes, steps, inputs). Its values have the episodes end to end."""
    count, length, width = rows.shape
    columns = dict(zip(input_names(simulator), rows.reshape(-1, width).T, strict=True))
    return on_arrays(columns, definitions or {}, WholeEpisodes(np.tile(np.arange(length), count), simulator.dt))


def excesses(terms: Sequence[PlantedTerm], rows: Array, simulator: PlannableSimulator) -> Array:
    """Return each term's excess, with shape (episodes, steps, terms)."""
    steps = evaluation_of(rows, simulator)
    return np.reshape([term.excess(steps) for term in terms], (len(terms), *rows.shape[:2])).transpose(1, 2, 0)


class ConstrainedObjective:
    """The objective of a planner that seeks the reward, and stays a margin inside each term.

    `margins` has shape (episodes, steps, terms), in scales. A margin below 0 is a looser limit, and -inf is none.
    """

    def __init__(self, terms: Sequence[PlantedTerm], margins: Array, simulator: PlannableSimulator) -> None:
        self.terms, self.margins, self.memory = terms, margins, memory_for(specification(terms), simulator)

    def __call__(self, steps: Evaluation, rewards: Array, episodes: Array, now: int) -> tuple[Array, Array]:
        violations = np.zeros_like(rewards)
        for at, term in enumerate(self.terms):
            violations += (term.excess(steps) + self.margins[episodes, now, at]).clip(min=0)
        return rewards, violations
