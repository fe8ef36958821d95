"""The one table of operators. The parser, the printer, evaluation and the exports all read it.

A condition's value is 1 where it holds, 0 where it does not, and NaN where that is unknown.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import reduce
from itertools import pairwise
from math import inf, nan, pi
from typing import Any

from icrl.language import temporal
from icrl.language.backends import Backend, Value

MANY = 10_000  # one more than the most arguments that a function may have
MAX_WINDOW = 100  # rows that `recent` may add up
TWO = range(2, 3)  # arguments
ONE_OR_TWO = range(1, 3)

Function = Callable[..., Value]


class Binding(IntEnum):
    """An operator's precedence: how tightly it holds its operands, from the loosest to the tightest."""

    NEVER = 0
    WHERE = 1
    OR = 2
    AND = 3
    NOT = 4
    COMPARISON = 5
    SUM = 6
    PRODUCT = 7
    SIGN = 8
    POWER = 9
    FUNCTION = 10


@dataclass(frozen=True)
class Operator:
    """All that the language knows of one operator. Its functions take a backend, `xp`, as their first argument."""

    # Computes its value from the values of its arguments. A temporal operator, which is one that remembers earlier
    # rows, gets the `Past` before them.
    value: Function
    arguments: range = range(1, 2)  # how many it takes
    binding: Binding = Binding.FUNCTION
    # Computes a condition's robustness: a comparison's from the values of its sides, and a connective's from the
    # margins of its operands.
    margin: Function | None = None
    # Only a temporal operator has this. It says in which rows a missing value makes the result doubtful.
    doubt: Function | None = None
    clocked: bool = False  # whether a temporal operator runs on the clock, and does not count rows
    in_rows: str | None = None  # the operator that does the same by counting rows
    # Set if the arguments after the first must be plain numbers. It returns what is wrong with them, or None.
    numbers: Callable[[Sequence[float]], str | None] | None = None
    folds: bool = False  # whether it reduces any number of values to one, and so takes a group of inputs
    neutral: float | None = None  # an argument that changes nothing, which may stand in for a blank one
    # The formulas that the rule search builds with it. `constraints/synthesis/grammar.py` explains their letters.
    proposes: tuple[str, ...] = ()

    @property
    def is_connective(self) -> bool:
        """Whether it joins or negates conditions, as `and`, `not` and `where` do."""
        return self.binding < Binding.COMPARISON


def _arithmetic(function: Function, binding: Binding, *proposes: str) -> Operator:
    return Operator(lambda xp, left, right: function(left, right), TWO, binding, proposes=proposes)


def _elementwise(name: str, *proposes: str, count: int = 1) -> Operator:
    """Make an operator of the backend's function of this name."""
    return Operator(lambda xp, *values: getattr(xp, name)(*values), range(count, count + 1), proposes=proposes)


def _folded(function: Function, *proposes: str, neutral: float | None = None) -> Operator:
    """Make an operator that reduces any number of values to one."""
    return Operator(function, range(1, MANY), folds=True, neutral=neutral, proposes=proposes)


def _remembering(value: Function, doubt: Function, *proposes: str, **traits: Any) -> Operator:
    """Make a temporal operator of its two functions in `temporal.py`."""
    return Operator(value, doubt=doubt, proposes=proposes, **traits)


def _comparison(holds: Function, margin: Function) -> Operator:
    def truth(xp: Backend, left: Value, right: Value) -> Value:
        known = xp.where(holds(left, right), xp.constant(1.0), xp.constant(0.0))
        return xp.where(xp.isnan(left - right), xp.constant(nan), known)

    return Operator(truth, TWO, Binding.COMPARISON, margin)


def _both(xp: Backend, left: Value, right: Value) -> Value:
    """Kleene's `and`: false if either side is false, even if the other is unknown."""
    return xp.where((left == 0) | (right == 0), xp.constant(0.0), left * right)


def _either(xp: Backend, left: Value, right: Value) -> Value:
    """Kleene's `or`: true if either side is true, even if the other is unknown."""
    return xp.where((left == 1) | (right == 1), xp.constant(1.0), left + right)


def least_known(xp: Backend, left: Value, right: Value) -> Value:
    """Return the smaller value, or the one that is not NaN."""
    return xp.where(xp.isnan(left) | (right < left), right, left)


def most_known(xp: Backend, left: Value, right: Value) -> Value:
    """Return the larger value, or the one that is not NaN."""
    return xp.where(xp.isnan(left) | (right > left), right, left)


def _margin_where(xp: Backend, requirement: Value, condition: Value) -> Value:
    """Compute the margin of `requirement where condition`.

    Where the term applies, only its requirement counts: a violation is no smaller for being near a zone's edge.
    """
    return xp.where(condition >= 0, requirement, most_known(xp, requirement, -condition))


def _negation(binding: Binding) -> Operator:
    return Operator(lambda xp, truth: 1 - truth, binding=binding, margin=lambda xp, margin: -margin)


def _power(xp: Backend, base: Value, exponent: Value) -> Value:
    """Raise to a power as C's `pow` does. NumPy turns `**0.5` into a square root, which differs at -0 and at -inf."""
    has_no_root = (base < 0) & (xp.floor(exponent) != exponent)
    return xp.where(has_no_root, xp.constant(nan), (base + 0.0) ** exponent)


def _sign(xp: Backend, x: Value) -> Value:
    return xp.where(x > 0, xp.constant(1.0), xp.where(x < 0, xp.constant(-1.0), 0 * x))


def _any_numbers(numbers: Sequence[float]) -> None:
    return None


def _check_curve(numbers: Sequence[float]) -> str | None:
    return None if all(a < b for a, b in pairwise(numbers[::2])) else "the points of a curve must go left to right."


def _check_window(numbers: Sequence[float]) -> str | None:
    fits = numbers[0] % 1 == 0 and 2 <= numbers[0] <= MAX_WINDOW
    return None if fits else f"recent takes a whole number of steps from 2 to {MAX_WINDOW}, as in recent(dose, 12)."


def _check_time_constant(numbers: Sequence[float]) -> str | None:
    return None if numbers[0] > 0 else "decayed takes a time constant above 0, as in decayed(dose, 600)."


OPERATORS: dict[str, Operator] = {
    "never": _negation(Binding.NEVER),
    "where": Operator(lambda xp, holds, applies: _either(xp, holds, 1 - applies), TWO, Binding.WHERE, _margin_where),
    "or": Operator(_either, TWO, Binding.OR, most_known),
    "and": Operator(_both, TWO, Binding.AND, least_known),
    "not": _negation(Binding.NOT),
    "<=": _comparison(operator.le, lambda xp, left, right: right - left),
    "<": _comparison(operator.lt, lambda xp, left, right: right - left),
    ">=": _comparison(operator.ge, lambda xp, left, right: left - right),
    ">": _comparison(operator.gt, lambda xp, left, right: left - right),
    "==": _comparison(operator.eq, lambda xp, left, right: -xp.abs(left - right)),
    "!=": _comparison(operator.ne, lambda xp, left, right: xp.abs(left - right)),
    "+": _arithmetic(operator.add, Binding.SUM, "x + y", "x + w*y"),
    "-": _arithmetic(operator.sub, Binding.SUM, "x - y", "x - w*y"),
    "*": _arithmetic(operator.mul, Binding.PRODUCT, "x*y"),
    "/": _arithmetic(operator.truediv, Binding.PRODUCT, "x/y", "y/x"),
    "negative": Operator(lambda xp, x: -x, binding=Binding.SIGN),
    "**": Operator(_power, TWO, Binding.POWER, proposes=("x**2", "x*y**p")),
    **{name: _elementwise(name, f"{name}(x)") for name in ("sin", "cos")},
    **{name: _elementwise(name) for name in ("abs", "sqrt", "exp", "log", "floor", "tanh", "tan", "arcsin", "arccos")},
    "arctan": Operator(lambda xp, x: xp.arctan2(x, xp.constant(1.0))),
    "arctan2": _elementwise("arctan2", count=2),
    "radians": Operator(lambda xp, degrees: degrees * xp.constant(pi / 180)),
    "degrees": Operator(lambda xp, radians: radians * xp.constant(180 / pi)),
    "sign": Operator(_sign),
    "min": _folded(lambda xp, *values: reduce(xp.minimum, values), "min(g)", neutral=inf),
    "max": _folded(
        lambda xp, *values: reduce(xp.maximum, values),
        *("max(g)", "max(abs(g))", "max(abs(x - a), w*abs(y - b))"),
        neutral=-inf,
    ),
    "sum": _folded(lambda xp, *values: reduce(operator.add, values), "sum(g)", "sum(abs(g))"),
    "mean": _folded(lambda xp, *values: reduce(operator.add, values) / len(values)),
    "hypot": _folded(
        lambda xp, *values: xp.sqrt(reduce(operator.add, (one * one for one in values))),
        *("hypot(g)", "hypot(x, y)", "hypot(x - a, w*(y - b))", "hypot(x - a + s*(y - b), w*(y - b))"),
    ),
    "curve": Operator(
        lambda xp, x, *points: xp.interp(x, points[::2], points[1::2]), range(5, MANY, 2), numbers=_check_curve
    ),
    "previous": _remembering(
        temporal.previous, temporal.previous_doubt, "previous(f)", arguments=ONE_OR_TWO, numbers=_any_numbers
    ),
    "change": _remembering(temporal.change, temporal.change_doubt, arguments=ONE_OR_TWO, numbers=_any_numbers),
    "total": _remembering(temporal.total, temporal.total_doubt),
    "recent": _remembering(
        temporal.recent, temporal.recent_doubt, "recent(x, n)", arguments=TWO, numbers=_check_window
    ),
    "since": _remembering(temporal.since, temporal.since_doubt),
    "rate": _remembering(
        temporal.rate,
        temporal.rate_doubt,
        "rate(x)",
        arguments=ONE_OR_TWO,
        numbers=_any_numbers,
        clocked=True,
        in_rows="change",
    ),
    "integral": _remembering(
        temporal.integral,
        temporal.total_doubt,
        *("integral(x)", "integral(x - z)", "integral(x**2)", "integral(x > a)", "integral(x < a)"),
        clocked=True,
        in_rows="total",
    ),
    "decayed": _remembering(
        temporal.decayed,
        temporal.decayed_doubt,
        *("decayed(x, t)", "decayed(x - z, t)", "decayed(x**2, t)"),
        arguments=TWO,
        numbers=_check_time_constant,
        clocked=True,
    ),
    "duration": _remembering(
        temporal.duration, temporal.duration_doubt, "duration(x > a)", "duration(x < a)", clocked=True
    ),
    "elapsed": _remembering(temporal.elapsed, temporal.since_doubt, "elapsed(rate(f))", clocked=True, in_rows="since"),
    "waiting": _remembering(temporal.waiting, temporal.waiting_doubt, arguments=TWO, clocked=True),
}


def functions() -> list[str]:
    """Return the names of the operators that are written with brackets after their name."""
    return [name for name, one in OPERATORS.items() if one.binding == Binding.FUNCTION]
