"""Write a tree as text that parses back to the same tree."""

from icrl.language.operators import Binding
from icrl.language.structure import binding
from icrl.language.tree import HOLE, Call, Name, Node, Number, is_group


def number_text(value: float) -> str:
    """Write a number in the fewest digits that parse back to it."""
    return repr(float(value) + 0.0).removesuffix(".0")


def text(node: Node) -> str:
    """Write a node as text, with no more brackets than it needs."""
    match node:
        case Number(value):
            return number_text(value)
        case Name(name):
            return name
        case _ if node == HOLE:
            return "?"
        case Call("<=", (Call("waiting", (trigger, response)), seconds)):
            requirement, condition = _operand(response, Binding.OR), _operand(trigger, Binding.OR)
            return f"{requirement} within {_operand(seconds, Binding.SUM)} where {condition}"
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
        left_text, right_text = _operand(left, Binding.FUNCTION), _operand(right, Binding.SIGN)
    else:
        groups_to_the_left = level not in (Binding.COMPARISON, Binding.WHERE)
        left_text, right_text = _operand(left, level if groups_to_the_left else level + 1), _operand(right, level + 1)
    # A star beside an underscore or after another star would be read as part of a group's name.
    could_be_a_group = left_text.endswith(("_", "*")) or right_text.startswith("_")
    space = "" if level >= Binding.PRODUCT and not could_be_a_group else " "
    return f"{left_text}{space}{node.operator}{space}{right_text}"


def _operand(node: Node, weakest: int) -> str:
    """Write an operand, in brackets if it binds less tightly than `weakest`."""
    match node:
        case Number(value) if value < 0:
            level = Binding.SIGN
        case Name(name) if is_group(node) and "_*" not in name:
            level = Binding.NEVER  # the star of `lidar*` marks a group only before a comma or a bracket
        case Call("<=", (Call("waiting", _), _)):
            level = Binding.WHERE
        case _:
            level = binding(node)
    return text(node) if level >= weakest else f"({text(node)})"
