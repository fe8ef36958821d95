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

Values = Callable[[str], Array]  # of a formula, in some steps


def names_in(formula: str, features: Definitions) -> set[str]:
    """The raw inputs that it depends on."""
    return set(tree.inputs(parsed(formula), features))


@dataclass(frozen=True)
class Inequality:
    """`expression > value` if `above`, and otherwise `expression < value`."""

    expression: str
    above: bool
    value: float
    scale: float = 1.0  # a telling distance from the value, in the expression's unit
    divisor_sign: int = 0  # that the denominator of a ratio has in the expert's steps, if it keeps one

    @property
    def sign(self) -> int:
        """The factor that makes the values for which it holds the high ones."""
        return 1 if self.above else -1

    def excess(self, values: Values) -> Array:
        """In scales, and above 0 where it holds. It does not hold where the expression has no value, as at 0/0."""
        with np.errstate(all="ignore"):
            excess = (values(self.expression) - self.value) / (self.scale if self.above else -self.scale)
        return np.where(np.isnan(excess), -FAR, excess).clip(-FAR, FAR)

    def without_pole(self, values: Values) -> "Inequality":
        """With the sign that its denominator keeps in these steps."""
        if (divisor := poles.fraction(parsed(self.expression))[1]) is None:
            return self
        divisors = values(text(divisor))
        return replace(self, divisor_sign=int((divisors >= 0).all()) - int((divisors <= 0).all()))

    def compared(self, above: str, below: str) -> tuple[Call, Call]:
        """Its comparison with the sign `above` or `below`, and the same in scales, as a distance from 0."""
        formula, sign, turned = parsed(self.expression), *((above, below) if self.above else (below, above))
        numerator, divisor = poles.fraction(formula)
        if divisor is None or not self.divisor_sign:
            return call(sign, formula, self.value), call(sign, call("/", call("-", formula, self.value), self.scale), 0)
        bound = poles.times(self.value, divisor)
        distance = call(
            "/", call("-", numerator, bound), call("*", self.divisor_sign * self.scale, call("abs", divisor))
        )
        return call(sign if self.divisor_sign > 0 else turned, numerator, bound), call(sign, distance, 0)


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

    def _trees(self) -> list[Node]:
        compared = [self.limit.compared("<=", ">="), *(one.compared(">", "<") for one in self.conditions)]
        return [tree.term(kept, conditions) for kept, *conditions in zip(*compared, strict=True)]

    def __str__(self) -> str:
        return text(self.node)

    def inputs(self, features: Definitions) -> set[str]:
        return set(tree.inputs(self.node, features))

    def remembers(self, features: Definitions) -> bool:
        return bool(memories(self.node, features))

    def excess(self, values: Values) -> Array:
        """How far each step is past the term, in scales: above 0 is forbidden."""
        return reduce(np.minimum, [one.excess(values) for one in self.inequalities])

    def eased(self, scales: float) -> "Term":
        """With the limit moved out by at least this much."""
        if scales <= 0:
            return self
        limit = self.limit
        moved = limit.value + (scales + 1e-4) * limit.scale * (1 if limit.above else -1)
        return replace(self, limit=replace(limit, value=round(moved, 5 - math.floor(math.log10(limit.scale)))))
