"""The terms that the search finds: a fitted bound on a formula, perhaps under conditions."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from icrl.constraints.rules.shaping import FAR, Shaping
from icrl.core.types import Array
from icrl.language import poles, tree
from icrl.language.printer import text
from icrl.language.reading import parsed
from icrl.language.structure import memories
from icrl.language.tree import Call, Definitions, Node, call

Values = Callable[[str], Array]  # gives the values of a formula in some steps


def names_in(formula: str, features: Definitions) -> set[str]:
    """The raw inputs that a formula depends on."""
    return set(tree.inputs(parsed(formula), features))


@dataclass(frozen=True)
class Inequality:
    """`expression > value` if `above`, and otherwise `expression < value`."""

    expression: str
    above: bool
    value: float
    scale: float = 1.0  # a typical distance from the value, in the expression's unit
    divisor_sign: int = 0  # that the denominator of a ratio has in the expert's steps, if it keeps one

    @property
    def sign(self) -> int:
        """The factor that makes the values for which it holds the high ones."""
        return 1 if self.above else -1

    def excess(self, values: Values) -> Array:
        """By how many scales it holds in each step. It does not where the expression has no value, as at 0/0."""
        with np.errstate(all="ignore"):
            excess = (values(self.expression) - self.value) / (self.sign * self.scale)
        return np.where(np.isnan(excess), -FAR, excess).clip(-FAR, FAR)

    def without_pole(self, values: Values) -> "Inequality":
        """Note the sign that its denominator keeps in these steps, so that it can be written without a division."""
        _, divisor = poles.fraction(parsed(self.expression))
        if divisor is None:
            return self
        divisors = values(text(divisor))
        return replace(self, divisor_sign=int((divisors >= 0).all()) - int((divisors <= 0).all()))

    def compared(self, above: str, below: str) -> tuple[Call, Call]:
        """It as a comparison by the operator `above` or `below`, and the same as a distance from 0 in scales."""
        formula = parsed(self.expression)
        operator, opposite = (above, below) if self.above else (below, above)
        numerator, divisor = poles.fraction(formula)
        if divisor is None or not self.divisor_sign:
            distance = call("/", call("-", formula, self.value), self.scale)
            return call(operator, formula, self.value), call(operator, distance, 0)
        bound = poles.times(self.value, divisor)
        scale = call("*", self.divisor_sign * self.scale, call("abs", divisor))
        distance = call("/", call("-", numerator, bound), scale)
        return call(operator if self.divisor_sign > 0 else opposite, numerator, bound), call(operator, distance, 0)


@dataclass(frozen=True)
class Term:
    """Forbids the steps at which `limit` and all of `conditions` hold."""

    limit: Inequality
    conditions: tuple[Inequality, ...] = ()
    caution: float = 0.0  # scales before the limit at which an agent begins to pay
    length: float = 1.0  # in the grammar that proposed it. It counts in the score, and never in how it is enforced.

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Term":
        limit, *conditions = (Inequality(**one) for one in (fields["limit"], *fields["conditions"]))
        return cls(limit, tuple(conditions), float(fields["caution"]), float(fields["length"]))

    @property
    def inequalities(self) -> tuple[Inequality, ...]:
        return self.limit, *self.conditions

    @property
    def outline(self) -> frozenset[tuple[str, bool]]:
        """What stays the same when its bounds are set anew."""
        return frozenset((one.expression, one.above) for one in self.inequalities)

    @property
    def node(self) -> Node:
        """What it asks for, in the rule language."""
        return self._trees()[0]

    @property
    def shaping(self) -> Shaping:
        return Shaping(self._trees()[1], self.caution)

    def _trees(self) -> tuple[Node, Node]:
        """The term as it is printed, and the same with each comparison in scales."""
        requirement, scaled_requirement = self.limit.compared("<=", ">=")
        conditions = [one.compared(">", "<") for one in self.conditions]
        printed = tree.term(requirement, [plain for plain, _ in conditions])
        return printed, tree.term(scaled_requirement, [scaled for _, scaled in conditions])

    def __str__(self) -> str:
        return text(self.node)

    def inputs(self, features: Definitions) -> set[str]:
        return set(tree.inputs(self.node, features))

    def remembers(self, features: Definitions) -> bool:
        return bool(memories(self.node, features))

    def excess(self, values: Values) -> Array:
        """How far each step is past the term, in scales: above 0 is forbidden."""
        return reduce(np.minimum, [one.excess(values) for one in self.inequalities])

    def with_bound(self, value: float) -> "Term":
        return replace(self, limit=replace(self.limit, value=value))

    def eased(self, scales: float) -> "Term":
        """The term with its limit moved out by at least this much."""
        if scales <= 0:
            return self
        limit = self.limit
        moved = limit.value + (scales + 1e-4) * limit.scale * limit.sign
        return self.with_bound(round(moved, 5 - math.floor(math.log10(limit.scale))))
