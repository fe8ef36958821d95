"""Run traced instructions in turn. For one step, that is far quicker than walking a rule's tree."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from icrl.core.arrays import library
from icrl.language.backends import Arrays, Value
from icrl.language.tracing import FUNCTIONS, Instruction, Symbol, Tracer


def _in_numpy(function: Callable[..., Any], *arguments: float) -> float:
    """Compute in NumPy, which gives NaN or infinity where Python would raise an error."""
    with np.errstate(all="ignore"):
        return float(function(*map(np.float64, arguments)))


def _divide(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def _floor(x: float) -> float:
    return x // 1 if math.isfinite(x) else x


def _sqrt(x: float) -> float:
    return math.sqrt(x) if x >= 0 else math.nan


# These serve arrays too, since torch has no function of NumPy's name for them, or none that ONNX can follow.
PYTHON_OPERATORS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "power": operator.pow,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_not": operator.invert,
}
ON_FLOATS: dict[str, Callable[..., Any] | None] = {
    **PYTHON_OPERATORS,
    **{name: partial(_in_numpy, getattr(np, name)) for name in FUNCTIONS},
    "power": partial(_in_numpy, operator.pow),
    "abs": abs,
    "floor": _floor,
    "sqrt": _sqrt,
    "divide": _divide,
    "isnan": math.isnan,
    "isfinite": math.isfinite,
    "logical_not": operator.not_,
    "where": None,  # the most common one, which the loop does without a call
}


def _function(operation: str, xp: Arrays | None) -> Callable[..., Any] | None:
    if xp is None:
        return ON_FLOATS[operation]
    return PYTHON_OPERATORS.get(operation) or getattr(xp, operation)


class Interpreter:
    """Runs instructions on plain floats, or on the arrays of the backend `xp`."""

    def __init__(self, instructions: Mapping[int, Instruction], xp: Arrays | None = None) -> None:
        self._start = [math.nan] * (1 + max(instructions, default=0))
        self._inputs, self._cells, self._clocks = dict[Any, int](), dict[int, int](), list[int]()
        self._operations: list[tuple[Any, ...]] = []  # each has its place, its function and three arguments or None
        for place, (operation, arguments, detail) in instructions.items():
            match operation:
                case "constant":
                    self._start[place] = detail if xp is None else xp.constant(detail)
                case "input":
                    self._inputs[detail] = place
                case "cell":
                    self._cells[detail] = place
                case "dt":
                    self._clocks.append(place)
                case _:
                    three_arguments = (*arguments, None, None)[:3]
                    self._operations.append((place, _function(operation, xp), *three_arguments))

    def run(self, row: Mapping[Any, Value], dt: float = math.nan, cells: Sequence[float] | None = None) -> list[Value]:
        """Return the value at each place.

        An input that the row lacks is blank. An episode's first step has no cells.
        """
        values = self._start.copy()
        for name, place in self._inputs.items():
            values[place] = row.get(name, math.nan)
        for number, place in self._cells.items():
            values[place] = 0.0 if cells is None else cells[number]
        for place in self._clocks:
            values[place] = dt
        for place, function, first, second, third in self._operations:
            if function is None:
                values[place] = values[second] if values[first] else values[third]
            elif second is None:
                values[place] = function(values[first])
            elif third is None:
                values[place] = function(values[first], values[second])
            else:
                values[place] = function(values[first], values[second], values[third])
        return values


class Traced:
    """Formulas that training works out on arrays in every step, and so traces once.

    `formulas` takes a backend and a value for each of `names`, and gives the results.
    """

    def __init__(self, names: Sequence[Any], formulas: Callable[[Tracer, dict[Any, Symbol]], Sequence[Symbol]]) -> None:
        xp = Tracer({})
        inputs = {name: xp.written(Instruction("input", detail=name)) for name in names}
        self._results = [one.place for one in formulas(xp, inputs)]
        self._instructions = xp.needed_for(self._results, {})
        self._on_host: dict[Any, Interpreter] = {}  # by NumPy's number type. A tensor's constants have its shape.

    def __call__(self, columns: Mapping[Any, Value], like: Value) -> list[Value]:
        """Return the results, in the shape of `like`. Constants take its number type."""
        xp = Arrays(like)
        interpreter = self._on_host.get(like.dtype) or Interpreter(self._instructions, xp)
        if library(like) is np:
            self._on_host[like.dtype] = interpreter
        with np.errstate(all="ignore"):
            values = interpreter.run(columns)
        return [xp.spread(values[place]) for place in self._results]
