"""A constraint's margins in a form that keeps pointing back, however far past the rule a step is."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from icrl.constraints.constraint import Constraint
from icrl.constraints.rules.rule import Rule
from icrl.core.arrays import library
from icrl.core.types import Array, Episode
from icrl.language import tree
from icrl.language.evaluation import Evaluation, on_arrays
from icrl.language.operators import Binding
from icrl.language.poles import fraction
from icrl.language.structure import as_condition, binding
from icrl.language.tree import Call, Node, call

LARGEST = 1e12  # of a margin, so that sums of them stay finite in float32
ONE_SIGN, SIGNED_EPISODES = 0.99, 40  # the mean sign of a divisor that keeps it, and where that is measured


class Guides:
    """Of a rule there is one for each of `terms`, and of a network there is its logit."""

    def __init__(self, constraint: Constraint, terms: Sequence[Node]) -> None:
        self.constraint, self.terms, spaces = constraint, tuple(terms), constraint.spaces
        self.columns = sorted(set().union(*constraint.columns))
        self.observed = [at for at in self.columns if at < spaces.observation_size]
        self.acted = [at - spaces.observation_size for at in self.columns if at >= spaces.observation_size]

    @classmethod
    def of(cls, constraint: Constraint, episodes: Sequence[Episode]) -> "Guides":
        if not isinstance(constraint, Rule):
            return cls(constraint, ())
        # Beyond a pole a ratio is kept again, so the steps after a breach say nothing of its divisor's sign.
        inputs = [until_breach(constraint, episode).inputs.astype(float) for episode in episodes[:SIGNED_EPISODES]]
        states = np.concatenate([constraint.memory.along(rows) for rows in inputs])
        steps = constraint.memory.evaluation(np.concatenate(inputs), states)
        with np.errstate(all="ignore"):
            everywhere = np.ones(len(states), bool)
            return cls(constraint, [_guide(term, steps, everywhere) for term in constraint.specification.terms])

    def __call__(self, observed: Array, actions: Array, states: Array) -> Array:
        """(..., K). `observed` has only the observations that the constraint reads. What has no value is broken."""
        constraint, spaces, xp = self.constraint, self.constraint.spaces, library(actions)
        values = [*(observed[..., at] for at in range(len(self.observed))), *(actions[..., at] for at in self.acted)]
        if isinstance(constraint, Rule):
            columns = {spaces.symbols[at]: one for at, one in zip(self.columns, values, strict=True)}
            steps = on_arrays(columns, constraint.specification.definitions, constraint.memory.past(states))
            with np.errstate(all="ignore"):
                margins = xp.stack([steps.xp.spread(steps.margin(term)) for term in self.terms], -1)
        else:
            inputs = np.zeros((*actions.shape[:-1], len(spaces.input_names))) + spaces.input_firsts
            inputs[..., self.columns] = np.stack(values, -1)
            margins = network_margins(constraint, inputs)
        return xp.where(xp.isnan(margins), -xp.ones_like(margins), margins).clip(-LARGEST, LARGEST)


def network_margins(network: Constraint, inputs: Array) -> Array:
    """Rows may have any leading shape."""
    spaces, rows = network.spaces, inputs.reshape(-1, inputs.shape[-1])
    firsts, levels = np.array(spaces.input_firsts), np.array(spaces.input_levels)
    rows = np.where(levels > 0, rows.clip(firsts, firsts + levels - 1), rows)
    margins = network.margin_of_episode(*np.split(rows, [spaces.observation_size], axis=1))
    return np.nan_to_num(margins.astype(float), nan=-1.0).reshape(*inputs.shape[:-1], -1)


def breaches(constraint: Constraint, episode: Episode) -> Array:
    """Which steps are not known to keep the constraint as it is printed."""
    return np.any(~(constraint.margin_of_episode(episode.observations, episode.actions) >= 0), axis=1)


def until_breach(constraint: Constraint, episode: Episode) -> Episode:
    """It has at least its first step."""
    length = max(1, int(np.append(breaches(constraint, episode), True).argmax()))
    return Episode(*(rows[:length] for rows in episode))


def _guide(condition: Node, steps: Evaluation, applies: Array) -> Node:
    """`applies` says in which of the steps it matters."""
    node = as_condition(condition, steps.definitions)
    if node.operator == "where":
        requirement, zone = node.arguments
        return call("where", _guide(requirement, steps, applies & (steps.truth(zone) == 1)), zone)
    if binding(node) != Binding.COMPARISON:
        return Call(node.operator, tuple(_guide(one, steps, applies) for one in node.arguments))
    sides = [tree.resolved(side, steps.definitions) for side in node.arguments]
    lesser = {"<=": sides[0], "<": sides[0], ">=": sides[1], ">": sides[1]}.get(node.operator)
    # A timer that has run out is flat in every input. What stops it is not.
    match lesser:
        case Call("duration", (running,)):
            return call("where", call("not", _guide(running, steps, applies)), call("not", node))
        case Call("waiting", (_, response)):
            return call("where", _guide(response, steps, applies), call("not", node))
    return _multiplied_out(Call(node.operator, tuple(sides)), steps, applies)


def _multiplied_out(comparison: Call, steps: Evaluation, applies: Array) -> Node:
    """Else the quickest way back within `speed/gap <= b` would be through the gap's zero."""
    (left, under_left), (right, under_right) = map(fraction, comparison.arguments)
    if under_left is None and under_right is None:
        return comparison
    divisor = _product(under_left, under_right)
    values = steps.xp.spread(steps.value(divisor))[applies]
    signs = np.sign(values[np.isfinite(values) & (values != 0)])
    keeps_sign = len(signs) > 0 and abs(signs.mean()) >= ONE_SIGN
    sign = tree.Number(float(np.sign(signs.mean()))) if keeps_sign else call("sign", divisor)
    return call(comparison.operator, _product(sign, left, under_right), _product(sign, right, under_left))


def _product(*factors: Node | None) -> Node:
    return reduce(lambda left, right: call("*", left, right), [one for one in factors if one is not None])
