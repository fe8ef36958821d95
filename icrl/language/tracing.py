"""A backend that computes nothing, and instead records the primitive operations that a rule's operators perform."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from icrl.language.backends import interpolated

# Each has the meaning of NumPy's function of that name. A format maps these, and knows no operator of the language.
CONDITIONS = (
    "less",
    "less_equal",
    "equal",
    "not_equal",
    "isnan",
    "isfinite",
    "logical_and",
    "logical_or",
    "logical_not",
)
ARITHMETIC = ("add", "subtract", "multiply", "divide", "negative", "power", "where")
FUNCTIONS = ("abs", "floor", "sqrt", "exp", "log", "tanh", "sin", "cos", "tan", "arcsin", "arccos", "arctan2")


class Instruction(NamedTuple):
    """One primitive operation on the results of earlier ones."""

    operation: str  # a primitive, or else constant, input, dt or cell
    arguments: tuple[int, ...] = ()  # the places of earlier instructions
    detail: Any = None  # a constant's value, an input's name or a cell's number


def _operator(operation: str, swapped: bool = False) -> Any:
    def method(self: "Symbol", *others: "Symbol | float") -> "Symbol":
        return self.tracer.apply(operation, *((*others, self) if swapped else (self, *others)))

    return method


class Symbol:
    """The result of an instruction."""

    def __init__(self, tracer: "Tracer", place: int) -> None:
        self.tracer, self.place = tracer, place

    def __bool__(self) -> bool:
        raise TypeError("an operator branches on a value, which no export can follow. Write it with `where`.")

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", swapped=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", swapped=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", swapped=True)
    __neg__, __pow__ = _operator("negative"), _operator("power")
    __lt__, __gt__ = _operator("less"), _operator("less", swapped=True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", swapped=True)
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __and__, __or__, __invert__ = _operator("logical_and"), _operator("logical_or"), _operator("logical_not")


class Tracer:
    """Records instructions, each only once. `built` makes the functions that an export's format lacks from others."""

    def __init__(self, built: Mapping[str, Callable[..., Symbol]]) -> None:
        self.instructions: list[Instruction] = []
        self._places: dict[str, int] = {}
        self._built = built

    def __getattr__(self, name: str) -> Callable[..., Symbol]:
        if name not in (*CONDITIONS, *ARITHMETIC, *FUNCTIONS):
            raise AttributeError(f"'{name}' is no primitive of the exports")
        return partial(self.apply, name)

    def written(self, instruction: Instruction) -> Symbol:
        """Record an instruction, unless it is there already, and return its result."""
        # As text, NaN equals NaN, and -0 does not equal 0.
        place = self._places.setdefault(repr(instruction), len(self.instructions))
        if place == len(self.instructions):
            self.instructions.append(instruction)
        return Symbol(self, place)

    def constant(self, number: float) -> Symbol:
        return self.written(Instruction("constant", detail=float(number)))

    def minimum(self, left: Symbol, right: Symbol) -> Symbol:
        """Return the smaller value, or NaN if either is NaN. The `fmin` of C and of CasADi would drop a NaN."""
        return self.where(self.isnan(left) | (left < right), left, right)

    def maximum(self, left: Symbol, right: Symbol) -> Symbol:
        return self.where(self.isnan(left) | (left > right), left, right)

    def interp(self, x: Symbol, knots: Sequence[float], heights: Sequence[float]) -> Symbol:
        return interpolated(self, x, knots, heights)

    def apply(self, operation: str, *operands: Symbol | float) -> Symbol:
        """Record an operation, or give its result at once if that is a constant or one of its operands."""
        symbols = [one if isinstance(one, Symbol) else self.constant(one) for one in operands]
        known = [self._value(one) for one in symbols]
        if None not in known:
            with np.errstate(all="ignore"):
                return self.constant(getattr(np, operation)(*known))
        if (same := _unchanged(operation, symbols, known)) is not None:
            return same
        if operation in self._built:
            return self._built[operation](self, *symbols)
        return self.written(Instruction(operation, tuple(one.place for one in symbols)))

    def needed_for(self, results: Sequence[int], following: Mapping[int, int]) -> dict[int, Instruction]:
        """Return the instructions that these results need, by their places and in order.

        A cell also needs the instruction that `following` names for it, which gives its value in the next step.
        """
        used, waiting = set[int](), list(results)
        while waiting:
            if (place := waiting.pop()) not in used:
                used.add(place)
                waiting += [following[place]] if place in following else self.instructions[place].arguments
        return {place: self.instructions[place] for place in sorted(used)}

    def _value(self, symbol: Symbol) -> float | None:
        instruction = self.instructions[symbol.place]
        return instruction.detail if instruction.operation == "constant" else None


def _unchanged(operation: str, operands: Sequence[Symbol], known: Sequence[float | None]) -> Symbol | None:
    """Return the operand that is the result whatever the others are, if any. So no constant condition is left."""
    if operation == "where" and known[0] is not None:
        return operands[1] if known[0] else operands[2]
    if operation == "where" and operands[1].place == operands[2].place:
        return operands[1]
    if operation == "multiply" and 1 in known:
        return operands[1 - known.index(1)]
    if operation in ("logical_and", "logical_or"):
        neutral = operation == "logical_and"
        for at, value in enumerate(known):
            if value is not None:
                return operands[1 - at] if value == neutral else operands[at]
    return None
