"""The nodes that formulas and conditions are made of, and ways to walk them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple, TypeAlias


class Number(NamedTuple):
    """A constant."""

    value: float


class Name(NamedTuple):
    """The name of an input or of a definition. With a star, as in `lidar_*`, it names a group of inputs."""

    name: str


class Call(NamedTuple):
    """An operator applied to its arguments. `operator` is a key of the table in `operators.py`."""

    operator: str
    arguments: tuple["Node", ...]


Node: TypeAlias = Number | Name | Call
Definitions: TypeAlias = Mapping[str, Node]

HOLE = Call("?", ())  # a number that inference is to fit


def call(operator: str, *arguments: Node | float) -> Call:
    """Build a `Call`, in which plain numbers become `Number` nodes."""
    return Call(operator, tuple(one if isinstance(one, tuple) else Number(float(one)) for one in arguments))


def is_call(node: Node, *operators: str) -> bool:
    return isinstance(node, Call) and node.operator in operators


def is_group(node: Node) -> bool:
    return isinstance(node, Name) and "*" in node.name


def children(node: Node) -> tuple[Node, ...]:
    return node.arguments if isinstance(node, Call) else ()


def resolved(node: Node, definitions: Definitions) -> Node:
    """Return what a definition's name stands for. Any other node stands for itself."""
    while isinstance(node, Name) and node.name in definitions:
        node = definitions[node.name]
    return node


def walk(node: Node, definitions: Definitions) -> Iterator[Node]:
    """Yield every node, inner ones first. A definition's name comes after the nodes that it stands for."""
    if isinstance(node, Name) and node.name in definitions:
        yield from walk(definitions[node.name], definitions)
    for child in children(node):
        yield from walk(child, definitions)
    yield node


def names(node: Node, definitions: Definitions) -> list[str]:
    """Return the names of the inputs and definitions that the node uses, directly or through a definition."""
    return list(dict.fromkeys(one.name for one in walk(node, definitions) if isinstance(one, Name)))


def inputs(node: Node, definitions: Definitions) -> list[str]:
    """Return the names of the inputs that the node uses, directly or through a definition."""
    return [name for name in names(node, definitions) if name not in definitions]


def rewritten(node: Node, rewrite: Callable[[Node], Node]) -> Node:
    """Apply `rewrite` to every node, inner ones first and from left to right, and return the new tree."""
    if isinstance(node, Call):
        node = Call(node.operator, tuple(rewritten(child, rewrite) for child in node.arguments))
    return rewrite(node)


def conjuncts(node: Node) -> list[Node]:
    """Return the parts that `and` joins."""
    return [part for child in children(node) for part in conjuncts(child)] if is_call(node, "and") else [node]


def term(requirement: Node, conditions: Sequence[Node] = ()) -> Node:
    """Build the term `requirement where condition and condition ...`."""
    if not conditions:
        return requirement
    return call("where", requirement, reduce(lambda left, right: call("and", left, right), conditions))


def requirement_and_conditions(term: Node) -> tuple[Node, list[Node]]:
    """Split a term into what stands before its `where` and the conditions after it."""
    if not is_call(term, "where"):
        return term, []
    requirement, condition = children(term)
    return requirement, conjuncts(condition)
