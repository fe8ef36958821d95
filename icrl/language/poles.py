"""Multiply a ratio out. `speed/gap <= b` allows a negative gap, and `speed <= b*gap` does not."""

from functools import reduce

from icrl.language.tree import Call, Node, Number, call, walk


def fraction(formula: Node) -> tuple[Node, Node | None]:
    """The numerator of a product of ratios and powers, and its denominator if it has one."""
    above, below = _factors(formula)
    if not below:
        return formula, None
    return _product(above), _product(below)


def _factors(node: Node) -> tuple[list[Node], list[Node]]:
    match node:
        case Call("*", (left, right)):
            first, second = _factors(left), _factors(right)
            return first[0] + second[0], first[1] + second[1]
        case Call("/", (left, right)) if not isinstance(right, Number):
            first, second = _factors(left), _factors(right)
            return first[0] + second[1], first[1] + second[0]
        case Call("**", (base, Number(exponent))) if exponent < 0:
            return [], [base if exponent == -1 else call("**", base, -exponent)]
    return [node], []


def _product(factors: list[Node]) -> Node:
    return reduce(lambda left, right: call("*", left, right), factors) if factors else Number(1.0)


def has_pole(node: Node) -> bool:
    """Whether it divides by anything but a number. A user's definitions are not looked into."""
    return any(_factors(one)[1] for one in walk(node, {}))


def times(number: float, product: Node) -> Node:
    """With the number first, and no brackets."""
    return _product([Number(number), *_factors(product)[0]])
