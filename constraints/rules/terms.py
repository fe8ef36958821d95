"""The terms of a rule. A step is forbidden where it breaks any of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

from icrl.constraints.rules.expressions import Recall, along_episode, evaluate, memories_in, names_in
from icrl.core.arrays import library
from icrl.core.types import Array

FAR = 1e6  # scales, at which a margin is cut off


@dataclass(frozen=True)
class Inequality:
    """`expression > value` if `above`, and otherwise `expression < value`."""

    expression: str
    above: bool
    value: float
    scale: float = 1.0  # a telling distance from the value, in the expression's unit

    def excess(self, columns: Mapping[str, Array], features: Mapping[str, str], recall: Recall) -> Array:
        """In scales, and above 0 where it holds. It does not hold where the expression has no value, as at 0/0."""
        values = evaluate(self.expression, columns, features, recall)
        excess = (values - self.value) / (self.scale if self.above else -self.scale)
        return library(excess).where(excess == excess, excess, -FAR).clip(-FAR, FAR)


@dataclass(frozen=True)
class Term:
    """Forbids the steps at which `limit` and all of `conditions` hold."""

    limit: Inequality
    conditions: tuple[Inequality, ...] = ()
    label: str = ""  # words that stand in for a formula too long to read, as a network's is
    caution: float = 0.0  # scales before the limit at which an agent begins to pay

    @property
    def inequalities(self) -> tuple[Inequality, ...]:
        return self.limit, *self.conditions

    def inputs(self, features: Mapping[str, str]) -> set[str]:
        return {name for one in self.inequalities for name in names_in(one.expression, features)}

    def memories(self, features: Mapping[str, str]) -> list[str]:
        return [call for one in self.inequalities for call in memories_in(one.expression, features)]

    def excess(
        self, columns: Mapping[str, Array], features: Mapping[str, str], recall: Recall = along_episode
    ) -> Array:
        """How far each step is past the term, in scales: above 0 is forbidden."""
        parts = [one.excess(columns, features, recall) for one in self.inequalities]
        return reduce(library(parts[0]).minimum, parts)

    def __str__(self) -> str:
        """What it asks for, such as `speed <= 20 where position > 180`."""
        limit = self.limit
        text = self.label or f"{limit.expression} {'<=' if limit.above else '>='} {limit.value:.10g}"
        where = [f"{one.expression} {'>' if one.above else '<'} {one.value:.10g}" for one in self.conditions]
        return f"{text} where {' and '.join(where)}" if where else text
