"""Clear a ratio's denominator. `speed/gap <= b` has a pole and allows a negative gap, and `speed <= b*gap` does not."""

from functools import reduce

from icrl.language.tree import Call, Node, Number, call, walk


def fraction(formula: Node) -> tuple[Node, Node | None]:
    """Split a product of ratios and powers into its numerator and its denominator, which is None if it has none."""
    above, below = _factors(formula)
    if not below:
        return formula, None
    return _product(above), _product(below)


def _factors(node: Node) -> tuple[list[Node], list[Node]]:
    """Return the factors above the fraction bar, and those below it."""
    match node:
        case Call("*", (left, right)):
            (left_above, left_below), (right_above, right_below) = _factors(left), _factors(right)
            return left_above + right_above, left_below + right_below
        case Call("/", (left, right)) if not isinstance(right, Number):
            (left_above, left_below), (right_above, right_below) = _factors(left), _factors(right)
            return left_above + right_below, left_below + right_above
        case Call("**", (base, Number(exponent))) if exponent < 0:
            return [], [base if exponent == -1 else call("**", base, -exponent)]
    return [node], []


def _product(factors: list[Node]) -> Node:
    return reduce(lambda left, right: call("*", left, right), factors) if factors else Number(1.0)


def has_pole(node: Node) -> bool:
    """Return whether the node divides by anything but a number. A user's definitions are not looked into."""
    return any(_factors(one)[1] for one in walk(node, {}))


def times(number: float, product: Node) -> Node:
    """Multiply a product by a number, so that it prints with the number first and without brackets."""
    return _product([Number(number), *_factors(product)[0]])
