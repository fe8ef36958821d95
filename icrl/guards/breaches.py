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

# Steps within the rule that do not end an event: a few, or more where they stay within this share of the bound.
FLICKER, HOVER, NEAR = 3, 25, 0.02
NO_RULE = "there is no rule"


class JudgedTerm(NamedTuple):
    """One term, in one step or in rows of them."""

    term: str
    quantity: str
    values: Array  # of the quantity, in the user's units
    bounds: Array
    margins: Array  # below 0 where it is broken, and NaN where that is unknown

    @property
    def is_clear(self) -> Array:
        """Where it is not broken, nor even near."""
        return ~is_near(self.margins, self.bounds)

    def only(self, rows: Array | slice) -> "JudgedTerm":
        return JudgedTerm(self.term, self.quantity, self.values[rows], self.bounds[rows], self.margins[rows])

    def at(self, row: int) -> Metrics:
        return amounts(self.term, self.values.item(row), self.bounds.item(row))


def is_near(margins: Any, bounds: Any) -> Any:
    return margins <= NEAR * abs(bounds)


def amounts(term: str, value: float, bound: float) -> Metrics:
    """A quantity without a finite value, as a ratio at zero, is given as None."""
    found = {"value": value, "bound": bound, "excess": abs(value - bound)}
    return {"term": term} | {key: one if math.isfinite(one) else None for key, one in found.items()}


def sides_of(term: Node, definitions: Definitions) -> list[tuple[Node, ...]]:
    """The quantity and the bound of each comparison that it requires. The quantity is on the left, unless constant."""
    compared = comparisons(tree.requirement_and_conditions(term)[0], definitions)
    return [one.arguments[:: 1 if tree.inputs(one.arguments[0], definitions) else -1] for one in compared]


def judged(term: Node, margins: Array, judgement: Judgement) -> JudgedTerm:
    """Of several comparisons in a term, that which gives its margin is shown."""
    evaluation = judgement.evaluation
    sides = sides_of(term, evaluation.definitions)
    with np.errstate(all="ignore"):
        pairs = [[evaluation.xp.spread(evaluation.value(side, Blanks.IGNORED)) for side in one] for one in sides]
        values, bounds = pairs[0] if len(pairs) == 1 else deciding(np.array(pairs), margins)
    quantity = " or ".join(dict.fromkeys(text(left) for left, _ in sides))
    return JudgedTerm(text(term), quantity, values, bounds, np.asarray(margins))


def deciding(pairs: Array, margins: Array | float) -> Array:
    """Of the quantities and bounds of several comparisons, those whose distance is the term's margin."""
    with np.errstate(all="ignore"):
        misfits = np.nan_to_num(abs(abs(pairs[:, 0] - pairs[:, 1]) - np.abs(margins)), nan=np.inf)
    return np.take_along_axis(pairs, misfits.argmin(0)[None, None], 0)[0]


def has_ended(steps_within: Any, was_clear: Any) -> Any:
    """Whether so many steps within the rule part two events, or are only a flicker at the bound."""
    return (steps_within > HOVER) | ((steps_within > FLICKER) & was_clear)


def longest_tick(rule: Specification) -> float:
    """In usual ticks, the longest that leaves no gap in a memory. A count of evenly spaced rows can spare none."""
    return MISSED_TICK if rule.row_counts and rule.step else LONG_PAUSE


def reason(rule: Specification, margins: Sequence[float], row: Mapping[str, float]) -> str:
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
