"""Questions about a tree that need the table of operators."""

from icrl.language.operators import OPERATORS, Binding
from icrl.language.tree import HOLE, Call, Definitions, Node, call, children, resolved, walk


def binding(node: Node) -> Binding:
    """Return the precedence of a node's outermost operator."""
    return OPERATORS[node.operator].binding if isinstance(node, Call) and node != HOLE else Binding.FUNCTION


def is_condition(node: Node, definitions: Definitions) -> bool:
    return binding(resolved(node, definitions)) <= Binding.COMPARISON


def as_condition(node: Node, definitions: Definitions) -> Call:
    """Return the node as a condition. A formula holds where it is not 0, as a flag does."""
    node = resolved(node, definitions)
    return node if isinstance(node, Call) and is_condition(node, {}) else call("!=", node, 0)


def comparisons(condition: Node, definitions: Definitions) -> list[Call]:
    """Return the comparisons that a condition's connectives join, from left to right."""
    node = as_condition(condition, definitions)
    if binding(node) == Binding.COMPARISON:
        return [node]
    return [one for operand in children(node) for one in comparisons(operand, definitions)]


def memories(node: Node, definitions: Definitions) -> list[Call]:
    """Return a node's calls of temporal operators, which remember earlier rows. Inner ones come first."""
    calls = (one for one in walk(node, definitions) if isinstance(one, Call) and one != HOLE)
    return list(dict.fromkeys(one for one in calls if OPERATORS[one.operator].doubt))
