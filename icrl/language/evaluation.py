"""Compute the values and the margins of a tree's nodes, in any backend."""

from collections.abc import Callable, Mapping
from enum import Enum, auto
from math import nan

import numpy as np

from icrl.language.backends import Arrays, Backend, Value
from icrl.language.operators import OPERATORS
from icrl.language.past import Past
from icrl.language.structure import as_condition
from icrl.language.tree import Call, Definitions, Name, Node, Number, resolved

TINY = 1e-30  # the margin of a tie, which float32 can still hold


class Blanks(Enum):
    """How an evaluation treats a blank, which is a missing value, where an operator could do without it."""

    PLAIN = auto()  # a temporal operator skips it, and `min` and `max` have no value
    IGNORED = auto()  # `min` and `max` skip it too
    DECISIVE = auto()  # it is taken for the least of a `min`, and the greatest of a `max`
    DOUBTED = auto()  # nothing that it could have changed has a value


class Evaluation:
    """Evaluates nodes on the rows in `columns`.

    Results are cached, so each temporal operator advances its memory once, however often its value is asked for.
    """

    def __init__(
        self, xp: Backend, columns: Mapping[str, Value], definitions: Definitions, past: Past | None = None
    ) -> None:
        self.xp, self._columns, self.definitions, self._past = xp, columns, definitions, past
        self._cache: dict[tuple[Node, Blanks], Value] = {}

    def value(self, node: Node, blanks: Blanks = Blanks.PLAIN) -> Value:
        if isinstance(node, Number):
            return self.xp.constant(node.value)
        if isinstance(node, Name):
            if node.name not in self.definitions:
                return self._columns[node.name]
            return self._cached(node, blanks, lambda: self.value(self.definitions[node.name], blanks))
        operator = OPERATORS[node.operator]
        if operator.doubt is not None:
            return (
                self._temporal_value_unless_doubtful(node) if blanks is Blanks.DOUBTED else self._temporal_value(node)
            )
        if operator.is_connective:
            return operator.value(self.xp, *(self.truth(one, blanks) for one in node.arguments))
        arguments = self._arguments(node, blanks)
        if operator.neutral is not None and blanks in (Blanks.IGNORED, Blanks.DECISIVE):
            stand_in = self.xp.constant(operator.neutral if blanks is Blanks.IGNORED else -operator.neutral)
            arguments = [self.xp.where(self.xp.isnan(one), stand_in, one) for one in arguments]
        return operator.value(self.xp, *arguments)

    def truth(self, condition: Node, blanks: Blanks = Blanks.PLAIN) -> Value:
        """Return 1 where the condition holds, 0 where it does not, and NaN where that is unknown."""
        return self.value(as_condition(condition, self.definitions), blanks)

    def margin(self, condition: Node, blanks: Blanks = Blanks.PLAIN) -> Value:
        """Return the robustness: how far the condition is from failing, in the unit of the comparison that decides.

        It is never 0, so its sign says whether the condition holds even at a tie.
        """
        node, xp = as_condition(condition, self.definitions), self.xp
        operator = OPERATORS[node.operator]
        assert operator.margin is not None
        if operator.is_connective:
            return operator.margin(xp, *(self.margin(one, blanks) for one in node.arguments))
        sides = self._arguments(node, blanks)
        margin = operator.margin(xp, *sides)
        tie = xp.where(operator.value(xp, *sides) == 1, xp.constant(TINY), xp.constant(-TINY))
        # Adding it, and not replacing the margin, leaves an optimiser a gradient exactly on the bound.
        return margin + xp.where(margin == 0, tie, xp.constant(0.0))

    def _cached(self, node: Node, blanks: Blanks, compute: Callable[[], Value]) -> Value:
        if (node, blanks) not in self._cache:
            self._cache[node, blanks] = compute()
        return self._cache[node, blanks]

    def _arguments(self, node: Call, blanks: Blanks) -> list[Value]:
        """Return the values of a call's arguments. Those that must be plain numbers stay Python floats."""
        if OPERATORS[node.operator].numbers is None:
            return [self.value(one, blanks) for one in node.arguments]
        parameters = [resolved(one, self.definitions) for one in node.arguments[1:]]
        return [self.value(node.arguments[0], blanks), *(one.value for one in parameters if isinstance(one, Number))]

    def _temporal_value(self, node: Call) -> Value:
        def compute() -> Value:
            assert self._past is not None
            arguments = self._arguments(node, Blanks.PLAIN)
            self._past.begin(node)
            return OPERATORS[node.operator].value(self.xp, self._past, *arguments)

        return self._cached(node, Blanks.PLAIN, compute)

    def _temporal_value_unless_doubtful(self, node: Call) -> Value:
        def compute() -> Value:
            operator, xp, past = OPERATORS[node.operator], self.xp, self._past
            assert past is not None and operator.doubt is not None
            value, arguments = self._temporal_value(node), self._arguments(node, Blanks.DOUBTED)
            missing = ~xp.isfinite(arguments[0])
            if operator.numbers is None:
                for signal in arguments[1:]:
                    missing = missing | ~xp.isfinite(signal)
            if operator.clocked:
                missing = missing | ~xp.isfinite(past.dt)
            past.begin((node, "doubt"))
            return xp.where(operator.doubt(xp, past, missing, *arguments), xp.constant(nan), value)

        return self._cached(node, Blanks.DOUBTED, compute)


def on_arrays(columns: Mapping[str, Value], definitions: Definitions, past: Past | None = None) -> Evaluation:
    """Make an evaluation of `columns`, which holds an array or a tensor for each input."""
    return Evaluation(Arrays(next(iter(columns.values()))), columns, definitions, past)


def evaluate(node: Node, columns: Mapping[str, Value], definitions: Definitions, past: Past | None = None) -> Value:
    """Return a node's value in each row. It may be infinite or NaN."""
    evaluation = on_arrays(columns, definitions, past)
    with np.errstate(all="ignore"):
        return evaluation.xp.spread(evaluation.value(node))
