"""Describe a step that a term forbids or cannot judge, alike for a log and for a stream."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from icrl.core.types import Array, Metrics
from icrl.demos.clocks import LONG_PAUSE, MISSED_TICK
from icrl.language import tree
from icrl.language.evaluation import Blanks
from icrl.language.judging import Judgement
from icrl.language.printer import number_text, text
from icrl.language.specification import Specification
from icrl.language.structure import comparisons
from icrl.language.tree import Node

# Steps within the rule that do not end an event: a few, or more where they stay within this share of the bound.
FLICKER, HOVER, NEAR = 3, 25, 0.02
NO_RULE = "there is no rule"


class Judged(NamedTuple):
    """One term, in one step or in rows of them."""

    term: str
    quantity: str
    values: Array  # of the quantity, in the user's units
    bounds: Array
    margins: Array  # below 0 where it is broken, and NaN where that is unknown

    @property
    def is_clear(self) -> Array:
        """Where it is not broken, nor even near."""
        return ~(self.margins <= NEAR * abs(self.bounds))

    def only(self, rows: Array | slice) -> "Judged":
        return Judged(self.term, self.quantity, self.values[rows], self.bounds[rows], self.margins[rows])

    def at(self, row: Any) -> Metrics:
        """A quantity without a finite value, as a ratio at zero, is given as None."""
        value, bound = float(self.values[row]), float(self.bounds[row])
        amounts = {"value": value, "bound": bound, "excess": abs(value - bound)}
        return {"term": self.term} | {key: one if np.isfinite(one) else None for key, one in amounts.items()}


def judged(term: Node, margins: Array, judgement: Judgement) -> Judged:
    """Of several comparisons in a term, that which gives its margin is shown."""
    evaluation, definitions = judgement.evaluation, judgement.evaluation.definitions
    compared = comparisons(tree.requirement_and_conditions(term)[0], definitions)
    # The quantity is on the left, unless that is a constant.
    sides = [one.arguments[:: 1 if tree.inputs(one.arguments[0], definitions) else -1] for one in compared]
    with np.errstate(all="ignore"):
        pairs = np.array(
            [[evaluation.xp.spread(evaluation.value(side, Blanks.IGNORED)) for side in one] for one in sides]
        )
        misfits = np.nan_to_num(abs(abs(pairs[:, 0] - pairs[:, 1]) - abs(margins)), nan=np.inf)
    values, bounds = np.take_along_axis(pairs, misfits.argmin(0)[None, None], 0)[0]
    quantity = " or ".join(dict.fromkeys(text(left) for left, _ in sides))
    return Judged(text(term), quantity, values, bounds, np.asarray(margins))


def has_ended(steps_within: Any, was_clear: Any) -> Any:
    """Whether so many steps within the rule part two events, or are only a flicker at the bound."""
    return (steps_within > HOVER) | ((steps_within > FLICKER) & was_clear)


def longest_tick(rule: Specification) -> float:
    """In usual ticks, the longest that leaves no gap in a memory. A count of evenly spaced rows can spare none."""
    return MISSED_TICK if rule.row_counts and rule.step else LONG_PAUSE


def reason(rule: Specification, judgement: Judgement, columns: Mapping[str, Array], row: Any) -> str:
    """Why this step is unknown."""
    if not rule.terms:
        return NO_RULE
    for term, margins in zip(rule.terms, judgement.margins, strict=True):
        if np.isnan(np.asarray(margins)[row]):
            blank = [name for name in tree.inputs(term, rule.definitions) if np.isnan(np.asarray(columns[name])[row])]
            return f"{', '.join(blank[:8])} has no value" if blank else f"{text(term)[:80]} has no sure value"
    name = next(name for name, beyond in judgement.outside.items() if np.asarray(beyond)[row])
    low, high = map(number_text, rule.declared[name].range or ())
    return f"{name} is {np.asarray(columns[name])[row]:.6g}, outside the rule's range of {low} to {high}"
