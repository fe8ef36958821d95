"""What a tree is made of, as the table of operators tells it."""

from icrl.language.operators import OPERATORS, Binding
from icrl.language.tree import HOLE, Call, Definitions, Node, call, children, resolved, walk


def binding(node: Node) -> Binding:
    return OPERATORS[node.operator].binding if isinstance(node, Call) and node != HOLE else Binding.FUNCTION


def is_condition(node: Node, definitions: Definitions) -> bool:
    return binding(resolved(node, definitions)) <= Binding.COMPARISON


def as_condition(node: Node, definitions: Definitions) -> Call:
    """A number holds where it is not 0, as a flag does."""
    node = resolved(node, definitions)
    return node if isinstance(node, Call) and is_condition(node, {}) else call("!=", node, 0)


def comparisons(condition: Node, definitions: Definitions) -> list[Call]:
    """Those that its connectives join, from left to right."""
    node = as_condition(condition, definitions)
    if binding(node) == Binding.COMPARISON:
        return [node]
    return [one for operand in children(node) for one in comparisons(operand, definitions)]


def memories(node: Node, definitions: Definitions) -> list[Call]:
    """Its calls of the operators that remember, inner ones first."""
    calls = (one for one in walk(node, definitions) if isinstance(one, Call) and one != HOLE)
    return list(dict.fromkeys(one for one in calls if OPERATORS[one.operator].doubt))
