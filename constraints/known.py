"""Costs that the user knows, paid beside the learned one. Each is a term of the rule language."""

from collections.abc import Sequence

import numpy as np

from icrl.constraints.rules.rule import Rule
from icrl.core.errors import InputError
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Cost, Episode
from icrl.language import tree
from icrl.language.printer import text
from icrl.language.reading import parse_rule
from icrl.language.specification import Specification
from icrl.language.tree import Node
from icrl.settings import catalog

MOSTLY = 0.5  # of the expert's steps


def known_terms(costs: Sequence[str], spaces: Spaces) -> Specification:
    """A bare condition says what costs, so it is the term `never CONDITION`."""
    terms = [_term(cost, spaces) for cost in costs if not catalog.is_label(cost)]
    return Specification(tuple(term if _is_whole(term) else tree.call("never", term) for term in terms))


def _term(cost: str, spaces: Spaces) -> Node:
    rule = parse_rule(cost, "'known_costs'").finished().on(spaces.symbols)
    if len(rule.terms) != 1 or rule.definitions:
        raise InputError(f"'known_costs': {cost!r} is not one term, such as 'never x < -1.5 and y >= 2'.")
    return rule.terms[0]


def _is_whole(term: Node) -> bool:
    """Whether its words say which side is forbidden."""
    return tree.is_call(term, "never", "where") or any(tree.is_call(one, "waiting") for one in tree.children(term))


def check_sides(costs: Sequence[str], spaces: Spaces, expert: Sequence[Episode]) -> None:
    """A bare condition that the expert mostly meets was meant as a rule, and would forbid what is safe."""
    terms = (_term(cost, spaces) for cost in costs if expert and not catalog.is_label(cost))
    for term in (term for term in terms if not _is_whole(term)):
        rule = Rule(spaces, given=Specification((term,)))
        share = 1 - np.concatenate([rule.of_episode(one.observations, one.actions) for one in expert[:100]]).mean()
        if share > MOSTLY:
            raise InputError(
                f"'known_costs': '{text(term)}' would forbid {share:.0%} of the expert's steps. If that is meant, "
                f"write 'never {text(term)}'. If it says what is allowed, put it in a file for --rule."
            )


class KnownCosts:
    """(observations, actions) -> (n, K), with a column for each term, and those of a Python function."""

    def __init__(self, costs: Sequence[str], function: Cost | None, spaces: Spaces) -> None:
        self.spaces, self.function = spaces, function
        if function is None and (labels := [cost for cost in costs if catalog.is_label(cost)]):
            raise InputError(f"the known cost {labels[0]} was given in Python. Give it again there, as known_cost=.")
        self._rule = Rule(spaces, given=known_terms(costs, spaces))
        for call in self._rule.specification.memories:
            raise InputError(f"'known_costs': {text(call)} needs the episode. Put its term in a file for --rule.")
        observations = np.tile(np.array(spaces.input_firsts[: spaces.observation_size], np.float32), (3, 1))
        self.count = self(observations, np.tile(spaces.action_bounds[0], (3, 1))).shape[1]

    def __call__(self, observations: Array, actions: Array) -> Array:
        inputs = np.concatenate([observations, actions], axis=-1).reshape(-1, len(self.spaces.input_names))
        rows = np.split(inputs, [self.spaces.observation_size], axis=1)
        columns = [self._rule.row_costs(*rows)] if self._rule.shapings else []
        if self.function is not None:
            given = np.asarray(self.function(*rows), float)
            if given.shape[:1] != (len(inputs),) or given.ndim > 2 or not (given >= 0).all():
                raise InputError(
                    f"known_cost gave shape {given.shape} for {len(inputs)} rows, or a value below 0. "
                    "Give a cost of at least 0, or a row of them, for each."
                )
            columns.append(given)
        return np.column_stack(columns).astype(np.float32).reshape(*observations.shape[:-1], -1)
