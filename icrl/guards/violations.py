"""Describe a step that a term forbids or cannot judge, alike for a log and for a stream."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from icrl.core.types import Array, Metrics
from icrl.demos.clocks import LONG_PAUSE, MISSED_TICK
from icrl.language import tree
from icrl.language.backends import Arrays
from icrl.language.evaluation import Blanks
from icrl.language.judging import Judgement, outside
from icrl.language.printer import number_text, text
from icrl.language.specification import Specification
from icrl.language.structure import comparisons
from icrl.language.tree import Definitions, Node

DEBOUNCE = 3  # so many steps within the rule do not end an event
DEBOUNCE_NEAR = 25  # nor do so many, if they all stay near the bound
NEAR = 0.02  # the share of the bound within which a step is near it
NO_RULE = "there is no rule"


class JudgedTerm(NamedTuple):
    """One term's figures in rows of steps."""

    term: str
    quantity: str  # the text of what it bounds
    values: Array  # of the quantity, in the user's units
    bounds: Array
    margins: Array  # below 0 where it is broken, and NaN where that is unknown

    @property
    def is_clear(self) -> Array:
        """In which rows the term is neither broken nor near its bound."""
        return ~is_near(self.margins, self.bounds)

    def only(self, rows: Array | slice) -> "JudgedTerm":
        return JudgedTerm(self.term, self.quantity, self.values[rows], self.bounds[rows], self.margins[rows])

    def at(self, row: int) -> Metrics:
        return violation_figures(self.term, self.values.item(row), self.bounds.item(row))


def is_near(margins: Any, bounds: Any) -> Any:
    return margins <= NEAR * abs(bounds)


def violation_figures(term: str, value: float, bound: float) -> Metrics:
    """What an event says of its worst step. A figure that is not finite, such as a ratio over zero, is None."""
    figures = {"value": value, "bound": bound, "excess": abs(value - bound)}
    return {"term": term} | {key: figure if math.isfinite(figure) else None for key, figure in figures.items()}


def sides_of(term: Node, definitions: Definitions) -> list[tuple[Node, ...]]:
    """The quantity and the bound of each comparison that a term requires. A constant left side is the bound."""
    requirement, _ = tree.requirement_and_conditions(term)
    sides: list[tuple[Node, ...]] = []
    for comparison in comparisons(requirement, definitions):
        left, right = comparison.arguments
        sides.append((left, right) if tree.inputs(left, definitions) else (right, left))
    return sides


def judged_term(term: Node, margins: Array, judgement: Judgement) -> JudgedTerm:
    """A term's figures. Where it has several comparisons, each row shows the one that gives its margin."""
    evaluation = judgement.evaluation
    sides = sides_of(term, evaluation.definitions)
    with np.errstate(all="ignore"):
        pairs = [[evaluation.xp.spread(evaluation.value(side, Blanks.IGNORED)) for side in pair] for pair in sides]
        values, bounds = pairs[0] if len(pairs) == 1 else deciding_sides(np.array(pairs), margins)
    quantity = " or ".join(dict.fromkeys(text(left) for left, _ in sides))
    return JudgedTerm(text(term), quantity, values, bounds, np.asarray(margins))


def deciding_sides(pairs: Array, margins: Array | float) -> Array:
    """Among pairs of a quantity and a bound, the pair whose distance is the term's margin."""
    with np.errstate(all="ignore"):
        misfits = np.nan_to_num(abs(abs(pairs[:, 0] - pairs[:, 1]) - np.abs(margins)), nan=np.inf)
    return np.take_along_axis(pairs, misfits.argmin(0)[None, None], 0)[0]


def has_ended(steps_within: Any, was_clear: Any) -> Any:
    """Whether so many steps within the rule part two events, or are only a bounce at the bound."""
    return (steps_within > DEBOUNCE_NEAR) | ((steps_within > DEBOUNCE) & was_clear)


def longest_tick(rule: Specification) -> float:
    """The longest time between rows, in usual ticks, that leaves no gap in a memory. A count of rows can miss none."""
    return MISSED_TICK if rule.row_counts and rule.step else LONG_PAUSE


def unknown_reason(rule: Specification, margins: Sequence[float], row: Mapping[str, float]) -> str:
    """Why a step with these inputs, and these margins of the terms, is unknown."""
    if not rule.terms:
        return NO_RULE
    for term, margin in zip(rule.terms, margins, strict=True):
        if math.isnan(margin):
            blank = [name for name in tree.inputs(term, rule.definitions) if math.isnan(row[name])]
            return f"{', '.join(blank[:8])} has no value" if blank else f"{text(term)[:80]} has no sure value"
    name = next(name for name, beyond in outside(Arrays(np.float64(0)), rule, row).items() if beyond)
    low, high = map(number_text, rule.declared[name].range or ())
    return f"{name} is {row[name]:.6g}, outside the rule's range of {low} to {high}"
