"""How an agent meets a term: what it pays near the bound, what it is shown of it, and which actions are clipped.

None of this changes what the term forbids.
"""

import operator
from collections.abc import Iterator, Sequence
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

FARTHEST = 1e30  # stands for an end that is open
MARGIN_REACH = 0.5  # scales from a bound, within which a margin feature changes most
DEPTH_COST = 3  # what an agent pays for a scale past a limit, so that it finds its way back
FAR = 1e6  # scales, at which a margin is cut off
USUAL_CAUTION = 0.1  # of a term that a user wrote
CONDITION_SCALE = 0.1  # of a condition that a user wrote, as a share of the spread of its values


class Shaping(NamedTuple):
    """A term in the form that an agent pays for. Its scale is a typical depth of a violation."""

    scaled: Node  # the term, with each comparison as a distance from 0 in scales
    caution: float  # scales before the limit at which an agent begins to pay

    @classmethod
    def measured(cls, term: Node, definitions: Definitions, steps: Evaluation | None) -> "Shaping":
        """The shaping of a user's term. Each comparison's scale is its spread in these steps, or 1 without any."""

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

    @property
    def reach(self) -> float:
        """The caution in the unit of the term's own comparison, or 0 if it has no one scale."""
        match tree.requirement_and_conditions(self.scaled)[0]:
            case Call(_, (Call("/", (_, Number(scale))), _)):
                return self.caution * scale
        return 0.0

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
        ramp = (1 + excess / max(self.caution, 1e-9)).clip(0, 1) ** 2 + DEPTH_COST * excess.clip(0, 1)
        return reduce(operator.mul, [(1 + one).clip(0, 1) for one in inside], ramp)


def _spread(distances: Array) -> float:
    """The spread of the distances to a bound. Their median counts too, lest steps that stay far off make it tiny."""
    known = distances[np.isfinite(distances)]
    if not len(known):
        return 1.0
    low, middle, high = np.quantile(known, (0.05, 0.5, 0.95))
    spread = max((high - low) / 3, abs(middle) / 4) or np.ptp(known) or 1
    return float(f"{spread:.3g}")


def action_limits(term: Node, shaping: Shaping, definitions: Definitions, spaces: Spaces) -> list[ActionLimit]:
    """The clipping that keeps a term. There is none unless it only bounds continuous actions, each by itself."""
    requirement, conditions = tree.requirement_and_conditions(tree.resolved(term, definitions))
    actions = set(spaces.action_symbols)
    has_condition_on_action = any(actions.intersection(tree.inputs(one, definitions)) for one in conditions)
    if spaces.choices or spaces.rounded or has_condition_on_action:
        return []
    match tree.resolved(requirement, definitions):
        case Call("<=" | "<" | ">=" | ">" as sign, (left, right)):
            bounded, bound = tree.resolved(left, definitions), tree.resolved(right, definitions)
        case _:
            return []
    if not isinstance(bound, Number):
        return []
    ends = (-FARTHEST, bound.value) if sign in ("<=", "<") else (bound.value, FARTHEST)
    limits = []
    for formula, least, most in _bounds(bounded, *ends, actions):
        action = limited_action(formula)
        others = set(tree.names(formula, {})) - {action}
        if action not in actions or not others.isdisjoint({*actions, *definitions}):
            return []
        # A learned bound lies a little beyond the expert's steps, and rounding could cross even an exact one.
        if isinstance(formula, Name):
            margin = max(shaping.reach / 2, 1e-5 * max(abs(bound.value), 1))
        else:
            margin = 0.01 * abs(bound.value)
        margin = min(margin, (most - least) / 2)
        limits.append(ActionLimit(formula, least + margin, most - margin, tuple(conditions)))
    return limits


def _bounds(formula: Node, least: float, most: float, actions: set[str]) -> Iterator[tuple[Node, float, float]]:
    """The same bounds, on formulas that begin with an action where that can be."""
    match formula:
        case Call("abs", (inner,)) if least == -FARTHEST:
            yield from _bounds(inner, -most, most, actions)
        case Call("max", parts) if least == -FARTHEST:
            yield from (one for part in parts for one in _bounds(part, least, most, actions))
        case Call("min", parts) if most == FARTHEST:
            yield from (one for part in parts for one in _bounds(part, least, most, actions))
        case Call("-", (first, Name(name))) if name in actions and limited_action(formula) not in actions:
            yield call("-", Name(name), first), -most, -least
        case _:
            yield formula, least, most


def memory_of(
    rule: Specification, shapings: Sequence[Shaping], limits: Sequence[ActionLimit], spaces: Spaces, dt: float
) -> Memory:
    """What an agent is shown of a rule: what its terms remember, and a margin feature for each bound on states."""
    definitions = rule.definitions

    def is_on_states(distance: Node) -> bool:
        inputs = set(tree.inputs(distance, definitions))
        return bool(inputs) and inputs.isdisjoint(spaces.action_symbols) and not memories(distance, definitions)

    # A network would need many steps to find a slanted or curved limit in the raw inputs, and would place it roughly.
    distances = (one.arguments[0] for shaping in shapings for one in comparisons(shaping.scaled, definitions))
    margin_features = [call("tanh", call("/", one, MARGIN_REACH)) for one in distances if is_on_states(one)]
    sizes = {name: spaces.units[at][1] if spaces.units else 1.0 for at, name in enumerate(spaces.symbols)}
    return Memory(rule.memories, definitions, spaces.symbols, limits, margin_features, sizes, dt)
