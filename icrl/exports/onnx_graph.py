"""Build an ONNX graph node by node, and spell a program in it. A value is a tensor's name, with a number a row."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import compose, helper, numpy_helper

from icrl.language.program import Program

OPSET = 18
IR_VERSION = 8
OPERATORS = {
    **{name: name.title() for name in ("abs", "floor", "sqrt", "exp", "log", "tanh", "sin", "cos", "less", "equal")},
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "negative": "Neg",
    "power": "Pow",
    "less_equal": "LessOrEqual",
    "isnan": "IsNaN",
    "logical_and": "And",
    "logical_or": "Or",
    "logical_not": "Not",
}


class Results(NamedTuple):
    """The names of the values that a rule's program gives."""

    verdict: str
    margins: list[str]
    next_cells: list[str]


class Graph:
    """An ONNX graph that computes in float64. The names of its own values begin with a slash, as no input's does."""

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []
        self._constants: dict[str, str] = {}
        self._rows = ""  # the shape of a value, once there is an input

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"/{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def _literal(self, value: Any) -> str:
        return self.node("Constant", value=numpy_helper.from_array(np.asarray(value)))

    def constant(self, number: float) -> str:
        """A tensor that has this number in every row.

        A scalar would let ONNX Runtime change the arithmetic: it drops `*1.00000001`, and rewrites `1/x*y`.
        """
        key = repr(float(number))
        if key not in self._constants:
            self._constants[key] = self.node("Expand", self._literal(float(number)), self._rows)
        return self._constants[key]

    def cast(self, value: str, dtype: Any) -> str:
        return self.node("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def input(self, name: str, dtype: Any, *width: int) -> str:
        self._inputs.append(_described(name, dtype, width))
        self._rows = self._rows or self.node("Shape", name, end=1)
        return name

    def column(self, table: str, at: int) -> str:
        return self.cast(self.node("Gather", table, self._literal(np.int64(at)), axis=1), np.float64)

    def output(self, name: str, value: str, dtype: Any, *width: int) -> None:
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(_described(name, dtype, width))

    def table(self, columns: Sequence[str], dtype: Any) -> str:
        second_axis = self._literal(np.array([1], np.int64))
        upright = [self.node("Unsqueeze", column, second_axis) for column in columns]
        return self.cast(self.node("Concat", *upright, axis=1), dtype)

    def output_table(self, name: str, columns: Sequence[str], dtype: Any) -> None:
        self.output(name, self.table(columns, dtype), dtype, len(columns))

    def columns(self, table: str, places: range) -> str:
        return self.node("Gather", table, self._literal(np.array(places, np.int64)), axis=1)

    def embed(self, model: Any, inputs: Sequence[str]) -> list[str]:
        """The outputs of another model of the same opset, on these values."""
        inner = compose.add_prefix_graph(model.graph, f"/{len(self._nodes)}/")
        for port, value in zip(inner.input, inputs, strict=True):
            self._nodes.append(helper.make_node("Identity", [value], [port.name]))
        self._nodes += [helper.make_node("Constant", [], [one.name], value=one) for one in inner.initializer]
        self._nodes += inner.node
        return [port.name for port in inner.output]

    def where(self, condition: str, chosen: str, other: str) -> str:
        """Choose by a product of two `Where` nodes.

        ONNX Runtime's `Where` keeps the sign of a zero only in its last operand, and undoes a `Not` before it.
        """
        one, otherwise = self.constant(1), self.node("Xor", condition, self._literal(True))
        return self.node("Mul", self.node("Where", otherwise, one, chosen), self.node("Where", condition, one, other))

    def isfinite(self, value: str) -> str:
        return self.node("Less", self.node("Abs", value), self.constant(np.inf))

    def run(self, program: Program, inputs: Mapping[str, str], dt: str, cells: Sequence[str]) -> Results:
        """Add the nodes of a rule's program, on these inputs, time step and cells of its memory."""
        values: dict[int, str] = {}
        for place, (operation, arguments, detail) in program.instructions.items():
            operands = [values[one] for one in arguments]
            match operation:
                case "constant":
                    values[place] = self.constant(detail)
                case "input":
                    values[place] = inputs[detail]
                case "cell":
                    values[place] = cells[detail]
                case "dt":
                    values[place] = dt
                case "where":
                    values[place] = self.where(*operands)
                case "isfinite":
                    values[place] = self.isfinite(*operands)
                case "not_equal":
                    values[place] = self.node("Not", self.node("Equal", *operands))
                case _:
                    values[place] = self.node(OPERATORS[operation], *operands)
        margins, next_cells = ([values[place] for place in part] for part in (program.margins, program.next_cells))
        return Results(values[program.verdict], margins, next_cells)

    def serialised(self, metadata: Mapping[str, str]) -> bytes:
        graph = helper.make_graph(self._nodes, "rule", self._inputs, self._outputs)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)
        helper.set_model_props(model, dict(metadata))
        return model.SerializeToString()


def _described(name: str, dtype: Any, width: Sequence[int]) -> Any:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), ["rows", *width])
