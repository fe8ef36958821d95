"""Run a rule's program on plain floats. For a single step, that is far quicker than walking its tree with NumPy."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from icrl.language.program import Program
from icrl.language.tracing import FUNCTIONS


def _in_numpy(function: Callable[..., Any], *arguments: float) -> float:
    """Python raises an error where NumPy gives NaN or infinity."""
    with np.errstate(all="ignore"):
        return float(function(*map(np.float64, arguments)))


def _divide(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def _floor(x: float) -> float:
    return x // 1 if math.isfinite(x) else x


def _sqrt(x: float) -> float:
    return math.sqrt(x) if x >= 0 else math.nan


PRIMITIVES: dict[str, Callable[..., Any] | None] = {
    **{name: partial(_in_numpy, getattr(np, name)) for name in FUNCTIONS},
    "power": partial(_in_numpy, operator.pow),
    "abs": abs,
    "floor": _floor,
    "sqrt": _sqrt,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": _divide,
    "negative": operator.neg,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "isnan": math.isnan,
    "isfinite": math.isfinite,
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_not": operator.not_,
    "where": None,  # the most common one, which the loop does without a call
}


class Interpreter:
    def __init__(self, program: Program) -> None:
        self.program, self._start = program, [math.nan] * (1 + max(program.instructions))
        self._inputs, self._cells, self._clocks = dict[str, int](), dict[int, int](), list[int]()
        self._operations: list[tuple[Any, ...]] = []  # each has its place, its function and three arguments or None
        for place, (operation, arguments, detail) in program.instructions.items():
            match operation:
                case "constant":
                    self._start[place] = detail
                case "input":
                    self._inputs[detail] = place
                case "cell":
                    self._cells[detail] = place
                case "dt":
                    self._clocks.append(place)
                case _:
                    self._operations.append((place, PRIMITIVES[operation], *(*arguments, None, None)[:3]))

    def run(self, row: Mapping[str, float], dt: float, cells: Sequence[float] | None) -> list[float]:
        """The value at each place. An input that the row lacks is blank, and an episode's first step has no cells."""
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
            else:
                values[place] = function(values[first], values[second])
        return values

    def next_cells(self, values: Sequence[float]) -> list[float]:
        return [values[place] for place in self.program.next_cells]
