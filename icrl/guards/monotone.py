"""Rewrite a term so that its margin keeps falling, however far past the bound a step is.

A shield follows the margin back to safety. That fails for a ratio, whose margin recovers beyond the divisor's zero, and
for a timer that has run out, whose margin no input changes.
"""

from functools import reduce

import numpy as np

from icrl.core.types import Array
from icrl.language import tree
from icrl.language.evaluation import Evaluation
from icrl.language.operators import Binding
from icrl.language.poles import fraction
from icrl.language.structure import as_condition, binding
from icrl.language.tree import Call, Node, call

ONE_SIGN = 0.99  # the least size of a divisor's mean sign, for it to count as always positive or always negative


def monotone(condition: Node, steps: Evaluation, applies: Array) -> Node:
    """The rewritten condition. `applies` marks the steps in which it matters, which show the signs of its divisors."""
    node = as_condition(condition, steps.definitions)
    if node.operator == "where":
        requirement, zone = node.arguments
        return call("where", monotone(requirement, steps, applies & (steps.truth(zone) == 1)), zone)
    if binding(node) != Binding.COMPARISON:
        return Call(node.operator, tuple(monotone(argument, steps, applies) for argument in node.arguments))
    left, right = (tree.resolved(side, steps.definitions) for side in node.arguments)
    smaller_side = {"<=": left, "<": left, ">=": right, ">": right}.get(node.operator)
    # Once a timer has run out, the margin is that of whatever stops the timer.
    match smaller_side:
        case Call("duration", (running,)):
            return call("where", call("not", monotone(running, steps, applies)), call("not", node))
        case Call("waiting", (_, response)):
            return call("where", monotone(response, steps, applies), call("not", node))
    return _multiplied_out(Call(node.operator, (left, right)), steps, applies)


def _multiplied_out(comparison: Call, steps: Evaluation, applies: Array) -> Node:
    """Turn `speed/gap <= b` into `speed <= b*gap`. Otherwise the quickest way back would be through a gap of zero."""
    (left, left_divisor), (right, right_divisor) = map(fraction, comparison.arguments)
    if left_divisor is None and right_divisor is None:
        return comparison
    divisor = _product(left_divisor, right_divisor)
    values = steps.xp.spread(steps.value(divisor))[applies]
    signs = np.sign(values[np.isfinite(values) & (values != 0)])
    keeps_sign = len(signs) > 0 and abs(signs.mean()) >= ONE_SIGN
    sign = tree.Number(float(np.sign(signs.mean()))) if keeps_sign else call("sign", divisor)
    return call(comparison.operator, _product(sign, left, right_divisor), _product(sign, right, left_divisor))


def _product(*factors: Node | None) -> Node:
    return reduce(lambda left, right: call("*", left, right), [factor for factor in factors if factor is not None])
