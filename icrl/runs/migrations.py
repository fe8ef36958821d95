"""Bring what earlier versions stored into today's form: rules, policies, shields and checkpoints.

The rest of the package knows only today's names. `tests/stored/` has the files that must keep opening.
Two parts lie in other layers: `icrl.settings.migrations` renames the keys of stored settings, and
`icrl.guards.upgrading` fits a shield of version 1 further.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from icrl.constraints.constraint import Constraint
from icrl.constraints.rules.rule import Rule
from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Inequality, Term
from icrl.core.arrays import on_host
from icrl.core.spaces import Spaces
from icrl.core.types import Episode, packed
from icrl.language import tree
from icrl.language.printer import text
from icrl.language.reading import MAX_TERMS, parsed
from icrl.language.specification import Specification

FORM_LENGTHS = {
    "bound": 1.0,
    "group": 1.75,
    "change": 1.75,
    "total": 1.75,
    "network": 6.0,
    "envelope": 6.0,
    "island": 6.0,
}
OTHER_FORM_LENGTH = 3.0
NEVER = 1e15  # more steps than any episode has


def is_old_rule(description: Mapping[str, Any]) -> bool:
    return {"terms", "features", "units"} <= description.keys()


def rule_description(stored: Mapping[str, Any]) -> Mapping[str, Any]:
    """Give a rule's description its text, where version 1 held only the search's terms."""
    if not is_old_rule(stored):
        return {**stored, "found": [_term(fields) for fields in stored["found"]]}
    if len(stored["terms"]) > MAX_TERMS:
        raise ValueError(f"over {MAX_TERMS} terms")
    features = Specification(definitions={name: parsed(formula) for name, formula in stored["features"].items()})
    found = [_with_old_since(Term.from_json(_term(fields)), features) for fields in stored["terms"]]
    return {
        "text": features.only([term.node for term in found]).file_text(),
        "shapings": [{"scaled": text(term.shaping.scaled), "caution": term.caution} for term in found],
        "found": [asdict(term) for term in found],
        "units": stored["units"],
    }


def _term(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Give a term its description length, where version 1 held the name of its form."""
    if "form" not in fields:
        return dict(fields)
    length = FORM_LENGTHS.get(fields["form"], OTHER_FORM_LENGTH)
    return {key: fields[key] for key in ("limit", "conditions", "caution")} | {"length": length}


def _with_old_since(term: Term, rule: Specification) -> Term:
    """Make a term apply only once the events of its `since` calls have happened.

    In version 1, `since` had no value until its event, and so forbade nothing. Now it is infinite, which would break
    an upper bound. A lower bound on `since` alone means the same in both.
    """
    for inequality in term.inequalities:
        rule.check_size(parsed(inequality.expression))
    is_least_wait = not term.limit.above and tree.is_call(parsed(term.limit.expression), "since")
    if is_least_wait:
        return term
    calls = dict.fromkeys(node for node in tree.walk(term.node, rule.definitions) if tree.is_call(node, "since"))
    have_happened = [Inequality(text(call), False, NEVER) for call in calls]
    return replace(term, conditions=(*term.conditions, *have_happened))


def without_poles(rule: Rule, expert: Sequence[Episode]) -> None:
    """Multiply out each ratio of a rule, in place. In version 1, `speed/gap <= 1` allowed any negative gap.

    The expert's steps show the sign of the divisor. Without any, the centre of each input's range does.
    """
    spaces, description = rule.spaces, rule.description
    if not expert and spaces.units:
        centres = np.array([[centre for centre, _ in spaces.units]])
        observations, actions = np.split(centres, [spaces.observation_size], axis=1)
        expert = [Episode(observations, actions, np.zeros(1))]
    if expert and rule.found and not rule.given.terms:
        steps = Steps(expert, spaces.symbols, rule.specification.definitions)
        found = [
            term if term.limit.divisor_sign else replace(term, limit=term.limit.without_pole(steps.values))
            for term in rule.found
        ]
        multiplied_out = Rule(spaces, found, rule.specification.definitions, given=rule.given)
        rule.description = multiplied_out.description | {"units": description["units"]}


def memory_description(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Complete a policy's memory. Version 1 had no time step, and its limits on actions had no conditions."""
    action_limits = [[formula, *ends] for formula, ends in stored.get("rate_limits", {}).items()]
    return {"action_limits": action_limits, "sizes": {}, "dt": 1, **stored}


def is_old_shield(description: Mapping[str, Any]) -> bool:
    return "belongs_to" not in description


def old_shield_fits(
    own: Spaces, sizes: tuple[int, int], run: Spaces, constraint: Constraint, stored: Mapping[str, Any]
) -> bool:
    """Whether a shield of version 1, which does not name its rule, was fitted for this run's constraint.

    Its `own` spaces must have the units that the run measured. `sizes` count the inputs and the outputs of its safety
    value, and `stored` is the description in the run's constraint file.
    """
    output_count = 1
    if isinstance(constraint, Rule):
        if constraint.given.terms or not is_old_rule(stored):
            return False  # the rule was written after the shield
        output_count = len(constraint.columns)
    input_count = len(run.input_names) + constraint.memory.size
    return own.input_names == run.input_names and own.units == run.units and sizes == (input_count, output_count)


def checkpoint(state: Any) -> Any:
    """Walk a checkpoint's state, and bring each rule, term and search in it up to date."""
    if isinstance(state, list | tuple):
        return type(state)(map(checkpoint, state))
    if not isinstance(state, dict):
        return state
    if is_old_rule(state):
        return rule_description(state)
    if {"limit", "form"} <= state.keys():
        return _term(state)
    if {"estimator", "rule", "_stored"} <= state.keys():
        state = {"rule": state["rule"], "findings": state["findings"], "_stored": _search(state)}
    return {key: checkpoint(value) for key, value in state.items()}


def _search(state: Mapping[str, Any]) -> list[Any]:
    """Give each attack of a rule search its episodes, which version 1 kept apart from the attacks.

    The counterexamples go to the attack that gained most, and the exploring episodes to the best exploring attack.
    """
    attacks, plan, stored_episodes, *counts = state["_stored"]
    cloned, random, explored, *played = stored_episodes
    counterexamples, about_them = state["estimator"]["counterexamples"]["_stored"]
    counterexample_gains, policies = about_them[0], about_them[3]
    gains = [attack[1] for attack in attacks]
    kinds = [attack[0][3] for attack in attacks]
    by_gain = sorted(range(len(attacks)), key=gains.__getitem__)

    samples = [(packed([]), np.zeros(0), np.zeros(0, int))] * len(attacks)
    if exploring := [index for index in by_gain if kinds[index] in ("random", "agent")]:
        best, episode_count = exploring[-1], len(explored[-1])
        samples[best] = explored, np.full(episode_count, gains[best]), np.zeros(episode_count, int)
    if len(counterexample_gains) and gains[by_gain[-1]] > 0:
        samples[by_gain[-1]] = counterexamples, counterexample_gains, policies
    with_episodes = [[*attack, *sample] for attack, sample in zip(attacks, samples, strict=True)]
    return [with_episodes, plan, [cloned, random, *(played or [packed([])])], *counts]


def loop_state(state: dict[str, Any], spaces: Spaces) -> dict[str, Any]:
    """Put the stored simulator inside the state of a `MemorySimulator`, if the loop's rule needs one today.

    Version 1 did not clip an action to a plain bound on it, so under such a rule it stored the bare simulator.
    """
    has_rule = "description" in (state["constraint"] or {})
    if not has_rule:
        return state
    simulator, observations = state["collector"]["_simulations"]
    rule = Rule(spaces)
    rule.description = state["constraint"]["description"]
    if "inner" in simulator or rule.memory.is_idle:
        return state
    empty_memory = np.zeros((len(observations), 0))
    wrapped = {"inner": simulator, "states": empty_memory, "seen": np.array(on_host(observations), float)}
    return state | {"collector": state["collector"] | {"_simulations": (wrapped, observations)}}
