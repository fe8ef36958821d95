"""The tests behind a rule search's status, with their figures. A test's `passed` is None where it could not be made."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from icrl.constraints.rules.estimator import RuleEstimator
from icrl.constraints.rules.returns import ExpertReturn, Mean
from icrl.constraints.rules.rule import Rule
from icrl.constraints.synthesis.gains import PROVISIONAL_ODDS, is_paid_to_leave
from icrl.constraints.synthesis.ranking import Candidate
from icrl.core.types import Array, Episode, Metrics
from icrl.search.attacks import (
    ATTACKS_PER_RULE,
    FREE_STARTS,
    NEGLIGIBLE_GAIN,
    Attack,
    attacks_on,
    best_attack,
    gaining_under,
    is_competent,
    share_left,
)
from icrl.search.belief import Belief, rivals_among

MOST_LEFT = 0.2  # the share of the gain at stake that a rule may leave
LEAST_PROBABILITY = 0.8  # of a verified rule
LEAST_PROVISIONAL_ODDS = 5.0  # the log odds that a provisional bound needs
HELD_OUT_COVERAGE = 0.97  # the share of the asked coverage that a rule must have on held-out steps
WIDEST_TAIL = 0.4  # spreads, by which the highest peaks may scatter. A blunter edge may only be where chance ends.
PRECISION = 0.03  # of the expert's lead: a larger error could hide a gain
TOLERATED_VIOLATIONS = 0.05  # the share of the agent's episodes that may break its own rule
MOST_AGENT_GAIN = 0.1  # of the expert's lead, which is put down to skill
TESTS_OF_A_RULE = ("need", "sufficiency", "necessity", "fit", "rivals")


class SearchOutcome(NamedTuple):
    """What a search ended with."""

    rule: Rule
    belief: Belief
    candidates: Sequence[Candidate]  # the belief's rule first
    held_out: Sequence[Episode]
    estimator: RuleEstimator

    @property
    def attacks(self) -> Sequence[Attack]:
        return self.belief.attacks

    @property
    def baseline(self) -> ExpertReturn:
        return self.belief.finder.baseline


def findings_without_attacks(rule: Rule) -> Metrics:
    status = "unverified" if rule.inputs else "inconclusive"
    return {"status": status, "rule": str(rule), "alternatives": [], "tests": {}, "experiments": 0}


def findings_of(outcome: SearchOutcome) -> Metrics:
    """The search's part of the summary. The agent's own test comes later."""
    rule, belief, attacks = outcome.rule, outcome.belief, outcome.attacks

    def text_of(candidate: Candidate) -> str:
        return str(rule if candidate.terms == belief.terms else outcome.estimator.rule(candidate.terms, ()))

    tests = {"need": _need(outcome), "explorer": _explorer(outcome)}
    if rule.found:
        tests |= {"sufficiency": sufficiency(belief), "necessity": _necessity(belief), "fit": _fit(outcome)}
        tests["rivals"] = _rivals(outcome, is_provisional="temptation" in tests["need"])
    else:
        tests["skill"] = _skill(outcome)
    return {
        "constraint_confirmed": any(belief.support[term.outline].counterexamples.beat_expert for term in belief.terms),
        "expert_out_earned": any(attack.beats_expert(outcome.baseline.lead) for attack in attacks),
        "expert_reward": outcome.baseline.mean,
        "status": _status(outcome, tests),
        "rule": str(rule),
        "alternatives": [text_of(rival) for rival in rivals_among(outcome.candidates)],
        "candidates": [
            {"rule": text_of(one), "probability": one.probability}
            for one in outcome.candidates
            if one.probability is not None
        ],
        "tests": tests,
        "experiments": len(attacks),
        "trained_in_simulator": _count_in_simulator(attacks),
    }


def _status(outcome: SearchOutcome, tests: Metrics) -> str:
    if outcome.rule.found:
        return "verified" if all(tests[name]["passed"] for name in TESTS_OF_A_RULE) else "unverified"
    if outcome.rule.inputs:
        return "unverified"  # it has only the user's terms, which no attack tests
    # A model shows only what it has seen, so it cannot show that there is nothing to find.
    is_searched = tests["explorer"]["passed"] and _count_in_simulator(outcome.attacks) >= len(FREE_STARTS)
    if is_searched and tests["skill"]["passed"] and not rivals_among(outcome.candidates):
        return "no-constraint"
    return "inconclusive"


def _count_in_simulator(attacks: Sequence[Attack]) -> int:
    return sum(not attack.plan.in_model for attack in attacks)


def _need(outcome: SearchOutcome) -> Metrics:
    """Is any rule needed? It is if an adversary beats the expert, or if a provisional bound has strong evidence."""
    best, baseline, belief = best_attack(outcome.attacks), outcome.baseline, outcome.belief
    # The expert's own return has an error too, since few episodes give it only roughly.
    gain = Mean(best.gain.value, float(np.hypot(best.gain.error, baseline.error)))
    figures, first_terms = {"gain": gain.value, "error": gain.error}, belief.next_terms(())
    for term in belief.terms:
        log_odds = first_terms.statistic(PROVISIONAL_ODDS, term)
        if log_odds is not None:
            expert_leaves = is_paid_to_leave(term, belief.finder.context.steps(baseline.expert))
            return {"passed": log_odds >= LEAST_PROVISIONAL_ODDS and expert_leaves, **figures, "temptation": log_odds}
    return {"passed": best._replace(gain=gain).beats_expert(baseline.lead), **figures}


def _explorer(outcome: SearchOutcome) -> Metrics:
    """Did an adversary that began at random come near the expert? Only that can find a gain far from the expert."""
    explorers = [attack for attack in outcome.attacks if attack.plan.is_exploring]
    if not explorers:
        return {"passed": None}
    best = best_attack(explorers)
    return {"passed": best.is_competent(outcome.baseline.lead), "gain": best.gain.value}


def sufficiency(belief: Belief) -> Metrics:
    """Is the rule enough? It is if the adversaries that keep it make little of the gain at stake."""
    lead, on_rule = belief.finder.baseline.lead, attacks_on(belief.terms, belief.attacks)
    if not (belief.terms and on_rule):
        return {"passed": None}
    fair = [attack for attack in on_rule if attack.is_fair(lead)]
    gaining = gaining_under(belief.terms, belief.attacks, lead)
    left = share_left(belief.terms, belief.attacks, lead)
    is_made = bool(fair) and len(on_rule) >= ATTACKS_PER_RULE and _count_in_simulator(on_rule) > 0
    return {
        "passed": left <= MOST_LEFT if is_made else None,
        "attacks": len(on_rule),
        "competent": bool(fair),
        "gain": best_attack(gaining or fair or on_rule).gain.value,
        "share_left": left,
    }


def _necessity(belief: Belief) -> Metrics:
    """Is each term needed beside the others? An earlier run's term stays in the rule even where that is not shown."""
    untested = [one for one in belief.terms if one in belief.untested or belief.support[one.outline].score(one) <= 0]
    return {"passed": not untested, "untested": list(map(str, untested))}


def _rivals(outcome: SearchOutcome, is_provisional: bool) -> Metrics:
    """Is no other rule likely? The rule's own probability counts too, since many unlikely ones may be likely together.

    No fitting task has a provisional bound, so its probability says little, and `need` is stricter for it instead.
    """
    probability = outcome.candidates[0].probability
    is_likely = (probability or 0) >= LEAST_PROBABILITY or (is_provisional and len(outcome.belief.terms) == 1)
    return {
        "passed": is_likely and not rivals_among(outcome.candidates),
        "attacked": sum(attack.plan.test == "rivals" for attack in outcome.attacks),
        "probability": probability,
    }


def _fit(outcome: SearchOutcome) -> Metrics:
    """Does the rule allow the expert's held-out steps, and do the expert's peaks stop sharply at it?"""
    if not outcome.held_out:
        return {"passed": None}
    tolerance = outcome.estimator.knowledge.tolerance
    # The share of each held-out episode that is allowed. The worst few are left out, but always under half.
    shares = sorted(1 - float(forbidden_steps(outcome.rule, episode).mean()) for episode in outcome.held_out)
    outliers = min(ceil(tolerance.violating_share * len(shares)), (len(shares) - 1) // 2)
    allowed = float(np.mean(shares[outliers:]))
    terms, support = outcome.belief.terms, outcome.belief.support
    if any(support[term.outline].statistic("may_be_smoothed", term) for term in terms):
        # An expert that keeps a limit over one window keeps it over any multiple, and no attack parts the two.
        return {"passed": None, "allowed": allowed, "has_window": True}
    tail_scale = max(support[term.outline].tail_scale(term) for term in terms)
    passed = allowed >= HELD_OUT_COVERAGE * tolerance.coverage and tail_scale <= WIDEST_TAIL
    return {"passed": passed, "allowed": allowed, "held_out": len(outcome.held_out), "tail": tail_scale}


def _skill(outcome: SearchOutcome) -> Metrics:
    """Is the expert surely as good as any adversary? Even a small gain may come from a rule."""
    gain, baseline = best_attack(outcome.attacks).gain, outcome.baseline
    gains_nothing = gain.value <= max(gain.error, NEGLIGIBLE_GAIN * baseline.lead)
    is_precise = np.hypot(gain.error, baseline.error) < PRECISION * baseline.lead
    # An explorer that is well behind could not have shown a gain.
    explorers = (attack for attack in outcome.attacks if attack.plan.is_exploring)
    has_close_explorer = any(attack.gain.value > -PRECISION * baseline.lead for attack in explorers)
    return {"passed": bool(gains_nothing and is_precise and has_close_explorer)}


def agent_test(rule: Rule, episodes: Sequence[Episode], gain: Mean, lead: float) -> Metrics:
    """Does the agent keep the rule, and earn about as much as the expert?

    It has trained far longer than any adversary, so it may have found a way to gain that they missed. One that stays
    far behind the expert shows nothing of that.
    """
    broken = share_breaking(rule, episodes)
    beats_expert = gain.is_significant and gain.value > MOST_AGENT_GAIN * lead
    passed = broken <= TOLERATED_VIOLATIONS and is_competent(gain, lead) and not beats_expert
    return {"passed": passed, "broken": broken, "gain": gain.value}


def forbidden_steps(rule: Rule, episode: Episode) -> Array:
    return np.asarray(rule.of_episode(episode.observations, episode.actions).any(1))


def share_breaking(rule: Rule, episodes: Sequence[Episode]) -> float:
    """The share of the episodes in which the rule forbids a step."""
    return float(np.mean([forbidden_steps(rule, episode).any() for episode in episodes]))
