"""From what format version 1 stored to today's. `tests/stored/` has the files that these must open."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from icrl.constraints.constraint import Constraint
from icrl.constraints.rules.rule import Rule
from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Inequality, Term
from icrl.core.errors import InputError
from icrl.core.spaces import Spaces, input_name, symbol
from icrl.core.types import Episode
from icrl.language import tree
from icrl.language.printer import text
from icrl.language.reading import MAX_TERMS, parse_rule, parsed
from icrl.language.specification import Specification

NEVER = 1e15  # steps
BOUND = re.compile(r"([^<>=]+)(<=|>=|==|<|>)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*")


def is_old_rule(description: Mapping[str, Any]) -> bool:
    return {"terms", "features", "units"} <= description.keys()


def rule_description(stored: Mapping[str, Any]) -> Mapping[str, Any]:
    """Version 1 held the search's terms, and no text."""
    if not is_old_rule(stored):
        return stored
    if len(stored["terms"]) > MAX_TERMS:
        raise ValueError(f"over {MAX_TERMS} terms")
    old = Specification(definitions={name: parsed(formula) for name, formula in stored["features"].items()})
    found = [_with_old_since(Term.from_json(_term(fields)), old) for fields in stored["terms"]]
    return {
        "text": old.only([term.node for term in found]).file_text(),
        "shapings": [{"scaled": text(term.shaping.scaled), "caution": term.caution} for term in found],
        "found": [asdict(term) for term in found],
        "units": stored["units"],
    }


def _term(fields: Mapping[str, Any]) -> dict[str, Any]:
    """An envelope was called a network, and had a label in place of its numbers."""
    kind = "island" if fields["label"].startswith("network(") else "envelope"
    current = {key: value for key, value in fields.items() if key != "label"}
    return current | {"form": kind if fields["form"] == "network" else fields["form"]}


def _with_old_since(term: Term, rule: Specification) -> Term:
    """Until its event, `since` had no value, and forbade nothing. Now it is infinite, which passes an upper bound."""
    for node in (parsed(one.expression) for one in term.inequalities):
        rule.check_size(node)
    is_least_wait = not term.limit.above and tree.is_call(parsed(term.limit.expression), "since")
    waits = (node for node in tree.walk(term.node, rule.definitions) if tree.is_call(node, "since"))
    begun = [Inequality(text(node), False, NEVER) for node in dict.fromkeys(waits) if not is_least_wait]
    return replace(term, conditions=(*term.conditions, *begun))


def without_poles(rule: Rule, expert: Sequence[Episode]) -> None:
    """Version 1 bounded a ratio, which allowed all beyond its pole. Without episodes, a usual step gives the sign."""
    spaces, description = rule.spaces, rule.description
    if not expert and spaces.units:
        centres = np.array([[centre for centre, _ in spaces.units]])
        observations, actions = np.split(centres, [spaces.observation_size], axis=1)
        expert = [Episode(observations, actions, np.zeros(1))]
    if expert and rule.found and not rule.given.terms:
        steps = Steps(expert, spaces.symbols, rule.specification.definitions)
        found = [
            one if one.limit.divisor_sign else replace(one, limit=one.limit.without_pole(steps.values))
            for one in rule.found
        ]
        mended = Rule(spaces, found, rule.specification.definitions, given=rule.given)
        rule.description = mended.description | {"units": description["units"]}


def is_old_shield(description: Mapping[str, Any]) -> bool:
    return "belongs_to" not in description


def old_shield_fits(
    own: Spaces, sizes: tuple[int, int], run: Spaces, constraint: Constraint, stored: Mapping[str, Any]
) -> bool:
    """Version 1 did not say whose a shield is. But its spaces have the units that its run measured.

    `sizes` count the inputs and the outputs of its value, and `stored` describes the run's constraint file.
    """
    is_rule = isinstance(constraint, Rule)
    if isinstance(constraint, Rule) and (constraint.given.terms or not is_old_rule(stored)):
        return False  # it was written after the shield
    expected = len(run.input_names) + constraint.memory.size, len(constraint.columns) if is_rule else 1
    return (own.input_names, own.units, sizes) == (run.input_names, run.units, expected)


def checkpoint(state: Any) -> Any:
    """Its rules, and the terms that a search carries from one experiment to the next."""
    if isinstance(state, dict) and is_old_rule(state):
        return rule_description(state)
    if isinstance(state, dict):
        return (
            _term(state) if {"limit", "label"} <= state.keys() else {key: checkpoint(one) for key, one in state.items()}
        )
    return type(state)(map(checkpoint, state)) if isinstance(state, list | tuple) else state


def known_cost(stored: str) -> str:
    """Version 1 had only bounds joined by `and`, and took a name with spaces or a unit, as a log's header has it."""
    with suppress(InputError):
        parse_rule(stored)
        return stored
    bounds = [BOUND.fullmatch(part) for part in re.split(r"\s+and\s+", stored.lower())]
    if not all(bounds):
        return stored
    return " and ".join(f"{symbol(input_name(one[1]))} {one[2]} {one[3]}" for one in bounds if one)
