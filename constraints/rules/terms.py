"""The terms of a rule. A step is forbidden where it breaks any of them."""

import math
import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

from icrl.core.arrays import exactly, library
from icrl.core.expressions import Recall, evaluate, features_in, memories_in, names_in
from icrl.core.memory import Memory, limited_action
from icrl.core.spaces import Array, Spaces

FARTHEST = 1e30
GAUGE_REACH = 0.5  # scales
DEPTH = 3  # what an agent pays for a scale past a limit, so that it finds its way back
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
        excess = (values - exactly(self.value, values)) / (self.scale if self.above else -self.scale)
        return library(excess).where(excess == excess, excess, -FAR).clip(-FAR, FAR)


@dataclass(frozen=True)
class Term:
    """Forbids the steps at which `limit` and all of `conditions` hold."""

    limit: Inequality
    conditions: tuple[Inequality, ...] = ()
    label: str = ""  # words that stand in for a formula too long to read, as a network's is
    caution: float = 0.0  # scales before the limit at which an agent begins to pay
    form: str = "bound"  # of the search that found it
    margin: float = 0.0  # part of the limit, that episodes which were left out of its fit needed

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Term":
        limit, *conditions = (
            Inequality(str(one["expression"]), bool(one["above"]), float(one["value"]), float(one["scale"]))
            for one in (fields["limit"], *fields["conditions"])
        )
        caution, margin = float(fields["caution"]), float(fields["margin"])
        return cls(limit, tuple(conditions), str(fields["label"]), caution, str(fields["form"]), margin)

    @property
    def inequalities(self) -> tuple[Inequality, ...]:
        return self.limit, *self.conditions

    def inputs(self, features: Mapping[str, str]) -> set[str]:
        return {name for one in self.inequalities for name in names_in(one.expression, features)}

    def features(self, features: Mapping[str, str]) -> set[str]:
        return {name for one in self.inequalities for name in features_in(one.expression, features)}

    def memories(self, features: Mapping[str, str]) -> list[str]:
        return [call for one in self.inequalities for call in memories_in(one.expression, features)]

    def excess(self, columns: Mapping[str, Array], features: Mapping[str, str], recall: Recall) -> Array:
        """How far each step is past the term, in scales: above 0 is forbidden."""
        parts = [one.excess(columns, features, recall) for one in self.inequalities]
        return reduce(library(parts[0]).minimum, parts)

    def ramp(self, columns: Mapping[str, Array], features: Mapping[str, str], recall: Recall) -> Array:
        """What an agent pays. It rises over the caution to 1 at the limit.

        It reaches a scale beyond each condition too, since few of the expert's steps show where a zone ends.
        """
        excess, *inside = (one.excess(columns, features, recall) for one in self.inequalities)
        ramp = (1 + excess / max(self.caution, 1e-9)).clip(0, 1) ** 2 + DEPTH * excess.clip(0, 1)
        return reduce(operator.mul, [(1 + one).clip(0, 1) for one in inside], ramp)

    def eased(self, scales: float) -> "Term":
        """With the limit moved out by at least this much."""
        limit = self.limit
        moved = limit.value + (scales + 1e-4) * limit.scale * (1 if limit.above else -1)
        return (
            replace(self, limit=replace(limit, value=round(moved, 5 - math.floor(math.log10(limit.scale)))))
            if scales > 0
            else self
        )

    def __str__(self) -> str:
        """What it asks for, such as `speed <= 20 where position > 180`."""
        limit = self.limit
        text = f"{self.label or limit.expression} {'<=' if limit.above else '>='} {limit.value:.15g}"
        where = [f"{one.expression} {'>' if one.above else '<'} {one.value:.15g}" for one in self.conditions]
        return f"{text} where {' and '.join(where)}" if where else text

    def rate_limit(self, spaces: Spaces) -> tuple[str, float, float] | None:
        """If it only bounds the change of one continuous action: that formula, and the least and most it allows."""
        limit, size = self.limit, re.fullmatch(r"abs\((.*)\)", self.limit.expression)
        change = size[1] if size else limit.expression
        acts = limited_action(change) in spaces.action_symbols and (self.form == "change" or "change" in change)
        if self.conditions or spaces.choices or spaces.rounded or not acts:
            return None
        # A little short of the bound, which rounding would otherwise cross.
        value = limit.value - 0.01 * abs(limit.value) * (1 if limit.above else -1)
        return change, *((-value if size else -FARTHEST, value) if limit.above else (value, FARTHEST))


def memory_of(terms: Sequence[Term], features: Mapping[str, str], spaces: Spaces) -> Memory:
    limits: dict[str, tuple[float, float]] = {}
    for call, least, most in filter(None, (term.rate_limit(spaces) for term in terms)):
        earlier = limits.get(call, (least, most))
        limits[call] = max(least, earlier[0]), min(most, earlier[1])
    # A network would need many steps to find a slanted or curved limit in the raw inputs, and would place it roughly.
    gauges = [
        f"tanh(({one.expression} - {one.value!r})/{one.scale * GAUGE_REACH!r})"
        for term in terms
        for one in term.inequalities
        if not memories_in(one.expression, features)
        and names_in(one.expression, features).isdisjoint(spaces.action_symbols)
    ]
    sizes = {name: spaces.units[at][1] if spaces.units else 1.0 for at, name in enumerate(spaces.symbols)}
    calls = [call for term in terms for call in term.memories(features)]
    return Memory(calls, features, spaces.symbols, limits, gauges, sizes)
