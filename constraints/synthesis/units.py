"""Units rule out nonsense: only like units are added or compared, and only radians have a sine."""

from collections.abc import Iterator, Mapping, Sequence

from icrl.demos.units import is_same_unit
from icrl.language import tree
from icrl.language.operators import OPERATORS, Binding
from icrl.language.tree import Call, Name, Node


def makes_sense(formula: Node, units: Mapping[str, str]) -> bool:
    """Whether no units clash. A fitted weight converts any unit, and an input without one fits everywhere."""
    return not units or not any(_clashes(one, units) for one in tree.walk(formula, {}))


def _clashes(node: Node, units: Mapping[str, str]) -> bool:
    known = list(_units_of(tree.children(node), units))
    if tree.is_call(node, "sin", "cos"):
        return any(not unit.lower().startswith("rad") for unit in known)
    return keeps_unit(node) and any(not is_same_unit(unit, known[0]) for unit in known)


def keeps_unit(node: Node) -> bool:
    """Whether it is a call whose result has the unit of its arguments, as a sum or a maximum has."""
    if not isinstance(node, Call):
        return False
    operator = OPERATORS[node.operator]
    return operator.folds or operator.binding == Binding.SUM or node.operator == "abs"


def _units_of(nodes: Sequence[Node], units: Mapping[str, str]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, Name) and node.name in units:
            yield units[node.name]
        elif keeps_unit(node):
            yield from _units_of(tree.children(node), units)
