"""Arithmetic on input names. Python's parser reads an expression, and it is never run as code.

`change(x)` is x less its value a step before, and `total(x)` its sum over the episode up to and with this step. At an
episode's first step `change(x)` is 0, and `change(x, 0)` counts from 0. `recent(x, n)` is the sum over the last n
steps, this one included. `since(x)` counts the steps since x was last other than 0, and has no value until it has been.
`curve(z, z0, y0, z1, y1, ...)` joins those points by straight lines, and is level beyond them.
"""

import ast
import operator
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from icrl.core.arrays import exactly, library
from icrl.core.types import Array

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
ELEMENTWISE = ("abs", "sqrt", "exp", "log", "sin", "cos", "tanh")
FOLDED = {"min": "minimum", "max": "maximum"}
MEMORY = ("change", "total", "recent", "since")

# (a call of a function with a memory, the value of its first argument) -> the value of the call
Recall = Callable[[ast.Call, Array], Array]


@lru_cache(maxsize=4096)
def parsed(expression: str) -> ast.expr:
    return ast.parse(expression, mode="eval").body


def function_of(node: ast.AST) -> str | None:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


def nodes(node: ast.AST, features: Mapping[str, str]) -> Iterator[ast.AST]:
    """Inner ones first, with features written out, and without the names of functions."""
    if isinstance(node, ast.Name) and node.id in features:
        yield from nodes(parsed(features[node.id]), features)
        return
    for child in node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node):
        yield from nodes(child, features)
    yield node


def names_in(expression: str, features: Mapping[str, str]) -> set[str]:
    """The raw inputs that it depends on."""
    return {
        raw
        for name in _named(expression)
        for raw in (names_in(features[name], features) if name in features else [name])
    }


@lru_cache(maxsize=4096)
def _named(expression: str) -> frozenset[str]:
    return frozenset(node.id for node in nodes(parsed(expression), {}) if isinstance(node, ast.Name))


def features_in(expression: str, features: Mapping[str, str]) -> set[str]:
    """The features that it uses, also through others."""
    named = set(_named(expression)) & features.keys()
    return named.union(*(features_in(features[name], features) for name in named))


def memories_in(expression: str, features: Mapping[str, str]) -> list[str]:
    """Its calls of the functions with a memory."""
    return [ast.unparse(node) for node in nodes(parsed(expression), features) if function_of(node) in MEMORY]


def along_episode(call: ast.Call, values: Array, times: Array | None = None) -> Array:
    """The `Recall` for an episode's steps in order. With each one's time, for episodes laid end to end."""
    places, function = np.arange(len(values)), function_of(call)
    times, number = places if times is None else times, ast.literal_eval(call.args[1]) if call.args[1:] else None
    if function == "change":
        return np.where(times > 0, values - values[places - 1], 0 if number is None else values - number)
    if function == "since":
        last = np.maximum.accumulate(np.append(-1, np.where(values != 0, places, -1)))[:-1]
        return np.where(places - last <= times, places - last, np.nan)
    # A value that is not finite must not reach the sums that leave it out.
    firsts, finite = places - (times if number is None else times.clip(max=number - 1)), np.isfinite(values)
    sums, faults = (np.cumsum(np.append(0, one)) for one in (np.where(finite, values, 0), ~finite))
    return np.where(faults[1:] > faults[firsts], np.nan, sums[1:] - sums[firsts])


@lru_cache(maxsize=256)
def _points(call: ast.Call) -> tuple[list[float], list[float]]:
    numbers = [float(ast.literal_eval(one)) for one in call.args[1:]]
    return numbers[::2], numbers[1::2]


def _curve(values: Array, knots: list[float], heights: list[float]) -> Array:
    if isinstance(values, np.ndarray):
        return np.interp(values, knots, heights)
    ramps = zip(pairwise(knots), pairwise(heights), strict=True)
    rises = (
        (values - exactly(x0, values)).clip(0.0, x1 - x0) * ((y1 - y0) / (x1 - x0)) for (x0, x1), (y0, y1) in ramps
    )
    return exactly(heights[0], values) + sum(rises)


def evaluate(
    expression: str, columns: Mapping[str, Array], features: Mapping[str, str], recall: Recall = along_episode
) -> Array:
    """`columns` holds an array, or a tensor, for each input. The result may be infinite or NaN."""
    with np.errstate(all="ignore"):
        return _value(parsed(expression), columns, features, recall)


def _value(node: ast.AST, columns: Mapping[str, Array], features: Mapping[str, str], recall: Recall) -> Any:
    """No closure, since one that calls itself would keep the columns until the next garbage collection."""
    like, value = next(iter(columns.values())), partial(_value, columns=columns, features=features, recall=recall)
    xp = library(like)
    match node:
        case ast.Constant(value=number):
            return xp.full_like(like, number) if xp is np else xp.zeros_like(like) + exactly(number, like)
        case ast.Name(id=name):
            return value(parsed(features[name])) if name in features else columns[name]
        case ast.UnaryOp(op=op, operand=operand):
            return OPERATORS[type(op)](value(operand))
        case ast.BinOp(left=left, op=op, right=right):
            return OPERATORS[type(op)](value(left), value(right))
        case ast.Call(func=ast.Name(id=name), args=arguments):
            if name in MEMORY:
                return recall(node, value(arguments[0]))
            if name in FOLDED:
                return reduce(getattr(xp, FOLDED[name]), map(value, arguments))
            if name == "hypot":
                return xp.sqrt(sum(value(argument) ** 2 for argument in arguments))
            if name == "arctan2":
                return xp.arctan2(*map(value, arguments))
            if name == "curve":
                return _curve(value(arguments[0]), *_points(node))
            if name in ELEMENTWISE:
                return getattr(xp, name)(value(arguments[0]))
    raise ValueError(f"'{ast.unparse(node)}' is not arithmetic")
