"""How an agent meets a term: what it pays near the bound, what it is shown of it, and which actions are clipped.

None of this changes what the term forbids.
"""

import operator
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from icrl.core.spaces import Spaces
from icrl.core.types import Array
from icrl.language import tree
from icrl.language.evaluation import TINY, Evaluation
from icrl.language.memory import ActionLimit, Memory, limited_action
from icrl.language.operators import Binding
from icrl.language.specification import Specification
from icrl.language.structure import as_condition, binding, comparisons, memories
from icrl.language.tree import Call, Definitions, Name, Node, Number, call

FARTHEST = 1e30
GAUGE_REACH = 0.5  # scales
DEPTH = 3  # what an agent pays for a scale past a limit, so that it finds its way back
FAR = 1e6  # scales, at which a margin is cut off
# Of a term that a user wrote: its caution, and a condition's scale as a share of the spread of its values.
USUAL_CAUTION, CONDITION_SCALE = 0.1, 0.1


class Shaping(NamedTuple):
    scaled: Node  # the term, with each comparison as a distance from 0 in a telling unit, called its scale
    caution: float  # scales before the limit at which an agent begins to pay

    @classmethod
    def measured(cls, term: Node, definitions: Definitions, steps: Evaluation | None) -> "Shaping":
        """With scales from the spread of each comparison in these steps, or else in its own unit."""

        def scaled(condition: Node, share: float) -> Node:
            node = as_condition(condition, definitions)
            if binding(node) == Binding.COMPARISON:
                distance = call("-", *node.arguments)
                scale = 1.0 if steps is None else share * _spread(steps.xp.spread(steps.value(distance)))
                return call(node.operator, call("/", distance, scale), 0)
            shares = (share, CONDITION_SCALE if node.operator == "where" else share)
            return call(node.operator, *map(scaled, node.arguments, shares))

        with np.errstate(all="ignore"):
            return cls(scaled(term, 1.0), 0.0 if steps is None else USUAL_CAUTION)

    def _excesses(self, steps: Evaluation) -> list[Array]:
        """How far each step is past the requirement, and then inside each condition."""
        requirement, conditions = tree.requirement_and_conditions(self.scaled)
        xp, excesses = steps.xp, []
        with np.errstate(all="ignore"):
            for excess in (-steps.margin(requirement), *map(steps.margin, conditions)):
                # A flag stands exactly at its bound, and is not near it for that. What has no value counts as broken.
                excess = xp.where(xp.abs(excess) < 2 * TINY, xp.sign(excess), excess)
                excesses.append(xp.spread(xp.where(xp.isnan(excess), xp.constant(1.0), excess)).clip(-FAR, FAR))
        return excesses

    def excess(self, steps: Evaluation) -> Array:
        """How far each step is past the term, in scales: above 0 is forbidden."""
        return reduce(steps.xp.minimum, self._excesses(steps))

    def ramp(self, steps: Evaluation) -> Array:
        """What an agent pays. It rises over the caution to 1 at the limit.

        It reaches a scale beyond each condition too, since few of the expert's steps show where a zone ends.
        """
        excess, *inside = self._excesses(steps)
        ramp = (1 + excess / max(self.caution, 1e-9)).clip(0, 1) ** 2 + DEPTH * excess.clip(0, 1)
        return reduce(operator.mul, [(1 + one).clip(0, 1) for one in inside], ramp)


def _spread(distances: Array) -> float:
    """Steps that all stay far from the bound would make a tiny scale, so that distance counts too."""
    known = distances[np.isfinite(distances)]
    if not len(known):
        return 1.0
    low, middle, high = np.quantile(known, (0.05, 0.5, 0.95))
    return float(f"{max((high - low) / 3, abs(middle) / 4) or np.ptp(known) or 1:.3g}")


def action_limit(term: Node, definitions: Definitions, spaces: Spaces) -> ActionLimit | None:
    """If the term only bounds how far one continuous action is from its last value, or from an observation."""
    match tree.resolved(term, definitions):
        case Call("<=" | "<" | ">=" | ">" as sign, (left, right)) if not (spaces.choices or spaces.rounded):
            bounded, bound = tree.resolved(left, definitions), tree.resolved(right, definitions)
        case _:
            return None
    is_upper = sign in ("<=", "<")
    is_size = is_upper and tree.is_call(bounded, "abs")
    formula = tree.children(bounded)[0] if is_size else bounded
    if tree.is_call(formula, "-") and tree.children(formula)[-1] in [Name(name) for name in spaces.action_symbols]:
        # Such as `last - dose`, which is turned round so that the action comes first.
        turned = call("-", *reversed(tree.children(formula)))
        if limited_action(formula) not in spaces.action_symbols and isinstance(bound, Number):
            formula, bound, is_upper = (
                (turned, bound, True) if is_size else (turned, Number(-bound.value), not is_upper)
            )
    action = limited_action(formula)
    others = set(tree.names(formula, {})) - {action}
    is_alone = others.isdisjoint({*spaces.action_symbols, *definitions})
    if not (isinstance(bound, Number) and action in spaces.action_symbols and is_alone):
        return None
    # A little short of the bound, which rounding would otherwise cross.
    value = bound.value - 0.01 * abs(bound.value) * (1 if is_upper else -1)
    if is_upper:
        return ActionLimit(formula, -value if is_size else -FARTHEST, value)
    return ActionLimit(formula, value, FARTHEST)


def memory_of(rule: Specification, shapings: Sequence[Shaping], spaces: Spaces, dt: float) -> Memory:
    definitions, limits = rule.definitions, dict[Node, ActionLimit]()
    for limit in filter(None, (action_limit(term, definitions, spaces) for term in rule.terms)):
        earlier = limits.get(limit.formula, limit)
        limits[limit.formula] = limit._replace(
            least=max(limit.least, earlier.least), most=min(limit.most, earlier.most)
        )
    # A network would need many steps to find a slanted or curved limit in the raw inputs, and would place it roughly.
    distances = (one.arguments[0] for shaping in shapings for one in comparisons(shaping.scaled, definitions))
    gauges = [
        call("tanh", call("/", distance, GAUGE_REACH))
        for distance in distances
        if not memories(distance, definitions)
        and (used := set(tree.inputs(distance, definitions)))
        and used.isdisjoint(spaces.action_symbols)
    ]
    sizes = {name: spaces.units[at][1] if spaces.units else 1.0 for at, name in enumerate(spaces.symbols)}
    return Memory(rule.memories, definitions, spaces.symbols, list(limits.values()), gauges, sizes, dt)
