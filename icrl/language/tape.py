"""Formulas that are worked out in every step of training. They are traced once, so no tree is walked again."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from icrl.core.arrays import library
from icrl.language.backends import Arrays, Value
from icrl.language.tracing import Instruction, Symbol, Tracer

# Torch has no function of NumPy's name for these, or none that ONNX can follow.
AS_OPERATORS: dict[str, Callable[..., Value]] = {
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


class Tape:
    """`formulas` takes a backend and a value for each of `names`, and gives the results."""

    def __init__(self, names: Sequence[Any], formulas: Callable[[Tracer, dict[Any, Symbol]], Sequence[Symbol]]) -> None:
        xp = Tracer({})
        inputs = {name: xp.written(Instruction("input", detail=name)) for name in names}
        self._results = [one.place for one in formulas(xp, inputs)]
        needed = set(self._results)
        for place in reversed(range(len(xp.instructions))):
            needed.update(xp.instructions[place].arguments if place in needed else ())
        self._instructions = {place: xp.instructions[place] for place in sorted(needed)}
        self._inputs = {place: one.detail for place, one in self._instructions.items() if one.operation == "input"}
        self._on_host: dict[Any, Any] = {}  # `_prepared` for each of NumPy's number types

    def __call__(self, columns: Mapping[Any, Value], like: Value) -> list[Value]:
        """The results, in the shape of `like`. Constants take its number type."""
        xp = Arrays(like)
        if library(like) is np and like.dtype not in self._on_host:
            self._on_host[like.dtype] = self._prepared(xp)
        constants, steps = self._on_host[like.dtype] if library(like) is np else self._prepared(xp)
        values = constants | {place: columns[name] for place, name in self._inputs.items()}
        with np.errstate(all="ignore"):
            for place, function, arguments in steps:
                values[place] = function(*map(values.__getitem__, arguments))
        return [xp.spread(values[place]) for place in self._results]

    def _prepared(self, xp: Arrays) -> tuple[dict[int, Value], list[tuple[Any, ...]]]:
        constants, steps = {}, []
        for place, (operation, arguments, detail) in self._instructions.items():
            if operation == "constant":
                constants[place] = xp.constant(detail)
            elif operation != "input":
                steps.append((place, AS_OPERATORS.get(operation) or getattr(xp, operation), arguments))
        return constants, steps
