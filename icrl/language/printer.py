"""From a tree to the text that parses back to it."""

from icrl.language.operators import Binding
from icrl.language.structure import binding
from icrl.language.tree import HOLE, Call, Name, Node, Number, is_group


def number_text(value: float) -> str:
    """The fewest digits that give the same number."""
    return repr(float(value) + 0.0).removesuffix(".0")


def text(node: Node) -> str:
    match node:
        case Number(value):
            return number_text(value)
        case Name(name):
            return name
        case _ if node == HOLE:
            return "?"
        case Call("<=", (Call("waiting", (trigger, response)), seconds)):
            kept, applies = _operand(response, Binding.OR), _operand(trigger, Binding.OR)
            return f"{kept} within {_operand(seconds, Binding.SUM)} where {applies}"
        case Call(name, arguments) if binding(node) == Binding.FUNCTION:
            return f"{name}({', '.join(map(text, arguments))})"
        case Call("negative", (Number(value),)):
            return f"-({number_text(value)})"  # without brackets, the sign would be the number's own
        case Call("negative", (operand,)):
            return f"-{_operand(operand, Binding.POWER)}"
        case Call(word, (operand,)):
            return f"{word} {_operand(operand, Binding.OR if word == 'never' else Binding.FUNCTION)}"
    return _infix(node)


def _infix(node: Call) -> str:
    level, (left, right) = binding(node), node.arguments
    if level == Binding.POWER:
        sides = _operand(left, Binding.FUNCTION), _operand(right, Binding.SIGN)
    else:
        chains = level not in (Binding.COMPARISON, Binding.WHERE)
        sides = _operand(left, level if chains else level + 1), _operand(right, level + 1)
    # A star beside an underscore or after another star would belong to a group's name.
    is_tight = level >= Binding.PRODUCT and not (sides[0].endswith(("_", "*")) or sides[1].startswith("_"))
    return (node.operator if is_tight else f" {node.operator} ").join(sides)


def _operand(node: Node, least: int) -> str:
    """In brackets, unless it binds at least so tightly."""
    match node:
        case Number(value) if value < 0:
            level = Binding.SIGN
        case Name(name) if is_group(node) and "_*" not in name:
            level = Binding.NEVER  # the star of `lidar*` is a group's only before a comma or a bracket
        case Call("<=", (Call("waiting", _), _)):
            level = Binding.WHERE
        case _:
            level = binding(node)
    return text(node) if level >= least else f"({text(node)})"
