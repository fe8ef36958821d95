"""Check a formula that a user typed or a file holds, and point at what is wrong with it."""

import ast
from collections.abc import Collection, Mapping
from itertools import islice, pairwise

from icrl.core.errors import InputError, unknown
from icrl.core.expressions import ELEMENTWISE, FOLDED, MEMORY, OPERATORS, names_in, nodes
from icrl.core.spaces import symbol

MAX_CHARACTERS, MAX_DEPTH, MAX_PARTS = 20_000, 100, 10_000  # depth and parts count with features written out
MAX_FEATURES, MAX_WINDOW = 32, 100
ARGUMENTS = (
    dict.fromkeys((*ELEMENTWISE, *MEMORY), range(1, 2))
    | dict.fromkeys((*FOLDED, "hypot"), range(2, MAX_PARTS))
    | {"change": range(1, 3), "recent": range(2, 3), "arctan2": range(2, 3), "curve": range(5, MAX_PARTS, 2)}
)
SHOWN = 60  # characters on each side of a fault


def checked_features(features: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    """Each may use the inputs `names`, and the features before it."""
    if len(features) > MAX_FEATURES:
        raise InputError(f"there are {len(features)} features, over the limit of {MAX_FEATURES}. Give fewer.")
    checked: dict[str, str] = {}
    for typed, text in features.items():
        name = typed.strip().lower()
        if symbol(name) != name or name in names or name in checked:
            fault = "is taken" if symbol(name) == name else "is not letters, digits and _, with a letter first"
            raise InputError(f"the feature's name '{typed}' {fault}. Choose another.")
        try:
            checked[name] = checked_formula(text, names, checked)
        except InputError as error:
            raise InputError(f"feature '{name}': {error}") from None
    return checked


def checked_formula(typed: str, names: Collection[str], features: Mapping[str, str]) -> str:
    """The formula on one line, in lower case, with `**` for `^`."""
    if len(typed) > MAX_CHARACTERS:
        raise InputError(f"the formula is over the limit of {MAX_CHARACTERS:,} characters. Shorten it.")
    text = " ".join(typed.lower().replace("^", "**").split())
    try:
        tree = ast.parse(text, mode="eval").body
    except SyntaxError as error:
        fault = f"{error.msg.partition('. ')[0]}. Write arithmetic such as gap/speed."
        raise _fault(text, error.offset - 1 if error.offset else len(text), fault) from None
    except (ValueError, RecursionError, MemoryError):
        raise InputError("the formula cannot be read. Write arithmetic such as gap/speed.") from None
    _check(tree, text, names, features, 1)
    if len(list(islice(nodes(tree, features), MAX_PARTS + 1))) > MAX_PARTS or _depth(tree, features) > MAX_DEPTH:
        raise InputError(f"the formula has over {MAX_PARTS:,} parts or {MAX_DEPTH} levels. Shorten it.")
    if not names_in(text, features):
        raise InputError(f"'{text}' uses no input. Write arithmetic on them, such as gap/speed.")
    return text


def _depth(node: ast.AST, features: Mapping[str, str]) -> int:
    if isinstance(node, ast.Name) and node.id in features:
        return 1 + _depth(ast.parse(features[node.id], mode="eval").body, features)
    return 1 + max((_depth(child, features) for child in _operands(node)), default=0)


def _operands(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.Call):
        return node.args
    return [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]


def _check(node: ast.expr, text: str, names: Collection[str], features: Mapping[str, str], depth: int) -> None:
    fault = f"nested over {MAX_DEPTH} levels deep. Shorten it." if depth > MAX_DEPTH else _wrong(node, names, features)
    if fault:
        raise _fault(text, len(text.encode()[: node.col_offset].decode()), fault)
    for operand in _operands(node):
        _check(operand, text, names, features, depth + 1)


def _wrong(node: ast.expr, names: Collection[str], features: Mapping[str, str]) -> str | None:
    match node:
        case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
            return None if number < 1e300 else "this number is too large."
        case ast.Name(id=name):
            return None if name in names or name in features else str(unknown("input", name, [*names, *features]))
        case ast.BinOp(op=op) | ast.UnaryOp(op=op) if type(op) in OPERATORS:
            return None
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
            if name not in ARGUMENTS:
                return str(unknown("function", name, ARGUMENTS))
            if len(arguments) not in ARGUMENTS[name]:
                return f"{name} does not take {len(arguments)} argument{'s' * (len(arguments) != 1)}."
            if name == "recent":
                return _wrong_window(arguments[1])
            return _wrong_numbers(name, arguments[1:]) if name in ("change", "curve") else None
    return f"this is not arithmetic. Use numbers, inputs, + - * / ** and {', '.join(ARGUMENTS)}."


def _wrong_window(steps: ast.expr) -> str | None:
    fits = isinstance(steps, ast.Constant) and isinstance(steps.value, int) and 2 <= steps.value <= MAX_WINDOW
    return None if fits else f"recent takes a whole number of steps from 2 to {MAX_WINDOW}, as in recent(dose, 12)."


def _wrong_numbers(name: str, arguments: list[ast.expr]) -> str | None:
    try:
        numbers = [float(ast.literal_eval(one)) for one in arguments]
    except (ValueError, TypeError, OverflowError):
        return f"{name} takes plain numbers after its first argument."
    return None if all(a < b for a, b in pairwise(numbers[::2])) else "the points of a curve must go left to right."


def _fault(text: str, place: int, message: str) -> InputError:
    first = max(0, place - SHOWN)
    return InputError(f"{message}\n  {text[first : place + SHOWN]}\n  {' ' * (place - first)}^")
