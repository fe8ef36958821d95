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
from icrl.core.types import Episode, packed
from icrl.language import tree
from icrl.language.printer import text
from icrl.language.reading import MAX_TERMS, parse_rule, parsed
from icrl.language.specification import Specification

NEVER = 1e15  # steps
LENGTHS = {"bound": 1.0, "group": 1.75, "change": 1.75, "total": 1.75, "network": 6.0, "envelope": 6.0, "island": 6.0}
BOUND = re.compile(r"([^<>=]+)(<=|>=|==|<|>)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*")


def is_old_rule(description: Mapping[str, Any]) -> bool:
    return {"terms", "features", "units"} <= description.keys()


def rule_description(stored: Mapping[str, Any]) -> Mapping[str, Any]:
    """Version 1 held the search's terms, and no text."""
    if not is_old_rule(stored):
        return {**stored, "found": list(map(_term, stored["found"]))}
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
    """A term had the name of its form in place of its length."""
    if "form" not in fields:
        return dict(fields)
    length = LENGTHS.get(fields["form"], 3.0)
    return {key: fields[key] for key in ("limit", "conditions", "caution")} | {"length": length}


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
    """Its rules and terms, and a search that kept its counterexamples apart from its trials."""
    if not isinstance(state, dict):
        return type(state)(map(checkpoint, state)) if isinstance(state, list | tuple) else state
    if is_old_rule(state):
        return rule_description(state)
    if {"limit", "form"} <= state.keys():
        return _term(state)
    if {"estimator", "rule", "_stored"} <= state.keys():
        state = {key: state[key] for key in ("rule", "findings")} | {"_stored": _search(state)}
    return {key: checkpoint(one) for key, one in state.items()}


def _search(state: Mapping[str, Any]) -> list[Any]:
    """The counterexamples go to the trial that gained most, and the explorers' episodes to the best of those."""
    trials, plan, (cloned, random, explored, *played), *counts = state["_stored"]
    gaining, (gains, _, _, policies, *_) = state["estimator"]["counterexamples"]["_stored"]
    samples = [(packed([]), np.zeros(0), np.zeros(0, int))] * len(trials)
    by_gain = sorted(range(len(trials)), key=lambda at: trials[at][1])
    for at in [at for at in by_gain if trials[at][0][3] in ("random", "agent")][-1:]:
        samples[at] = explored, np.full(len(explored[-1]), trials[at][1]), np.zeros(len(explored[-1]), int)
    if len(gains) and trials[by_gain[-1]][1] > 0:
        samples[by_gain[-1]] = gaining, gains, policies
    whole = [[*trial, *sample] for trial, sample in zip(trials, samples, strict=True)]
    return [whole, plan, [cloned, random, *(played or [packed([])])], *counts]


def known_cost(stored: str) -> str:
    """Version 1 had only bounds joined by `and`, and took a name with spaces or a unit, as a log's header has it."""
    with suppress(InputError):
        parse_rule(stored)
        return stored
    bounds = [BOUND.fullmatch(part) for part in re.split(r"\s+and\s+", stored.lower())]
    if not all(bounds):
        return stored
    return " and ".join(f"{symbol(input_name(one[1]))} {one[2]} {one[3]}" for one in bounds if one)
