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
from icrl.core.types import Episode, Metrics
from icrl.search.attacks import (
    ATTACKS_PER_RULE,
    FREE_STARTS,
    MATERIAL,
    RULED_STARTS,
    Attack,
    attacks_on,
    gaining_under,
    is_competent,
    share_left,
)
from icrl.search.belief import Belief

MOST_LEFT = 0.2  # of the gain at stake, that a rule may leave
LIKELY = 0.8  # the probability that a rule needs
STRONG_TEMPTATION = 5.0  # log odds
HELD_OUT_COVERAGE = 0.97  # of the held-out steps that `coverage` asks for
WIDEST_TAIL = 0.4  # spreads, by which the highest peaks may scatter. A blunter edge may only be where chance ends.
PRECISE = 0.03  # of the expert's lead over a random agent: a larger error could hide a gain
TOLERATED_VIOLATIONS = 0.05  # of the agent's episodes, that break its own rule
SKILL = 0.1  # of the expert's lead, that the agent may gain
OF_A_RULE = ("need", "sufficiency", "necessity", "fit", "rivals")


class SearchOutcome(NamedTuple):
    rule: Rule
    belief: Belief
    held_out: Sequence[Episode]
    estimator: RuleEstimator

    @property
    def attacks(self) -> Sequence[Attack]:
        return self.belief.attacks

    @property
    def baseline(self) -> ExpertReturn:
        return self.belief.finder.baseline


def attacks_needed(own_attacks: Sequence[Attack], lead: float) -> int:
    """One more, if none so far was a fair test."""
    return ATTACKS_PER_RULE if any(attack.is_fair(lead) for attack in own_attacks) else len(RULED_STARTS)


def untested(rule: Rule) -> Metrics:
    status = "unverified" if rule.inputs else "inconclusive"
    return {"status": status, "rule": str(rule), "alternatives": [], "tests": {}, "experiments": 0}


def judged(outcome: SearchOutcome) -> Metrics:
    """For the summary. The agent's own test comes later."""
    rule, belief = outcome.rule, outcome.belief

    def words(candidate: Candidate) -> str:
        return str(rule if candidate.terms == belief.terms else outcome.estimator.rule(candidate.terms, ()))

    tests, rivals = {"need": _need(outcome), "explorer": _explorer(outcome)}, list(map(words, belief.rivals))
    in_simulator = sum(not attack.plan.in_model for attack in outcome.attacks)
    if rule.found:
        tests |= {"sufficiency": sufficiency(belief), "necessity": _necessity(belief), "fit": _fit(outcome)}
        tests["rivals"] = _rivals(belief, tests["need"])
        status = "verified" if all(tests[name]["passed"] for name in OF_A_RULE) else "unverified"
    else:
        tests["skill"] = _skill(outcome)
        # A model shows only what it has seen, so it cannot show that there is nothing to find.
        is_searched = tests["explorer"]["passed"] and in_simulator >= len(FREE_STARTS)
        status = "no-constraint" if is_searched and tests["skill"]["passed"] and not rivals else "inconclusive"
        if rule.inputs:
            status = "unverified"  # it has only the user's terms, which no experiment tests
    return {
        "constraint_confirmed": any(belief.support[term.outline].counterexamples.out_earn for term in belief.terms),
        "expert_out_earned": any(attack.gains(outcome.baseline.lead) for attack in outcome.attacks),
        "expert_reward": outcome.baseline.mean,
        "status": status,
        "rule": str(rule),
        "alternatives": rivals,
        "candidates": [
            {"rule": words(one), "probability": one.probability}
            for one in belief.candidates
            if one.probability is not None
        ],
        "tests": tests,
        "experiments": len(outcome.attacks),
        "trained_in_simulator": in_simulator,
    }


def share_breaking(rule: Rule, episodes: Sequence[Episode]) -> float:
    return float(np.mean([rule.of_episode(*episode[:2]).any() for episode in episodes]))


def agent_test(rule: Rule, episodes: Sequence[Episode], gain: Mean, lead: float) -> Metrics:
    """The agent has trained far longer than any adversary, so it may have found a way to gain that they missed.

    One that stays far behind the expert shows nothing of that.
    """
    broken = share_breaking(rule, episodes)
    out_earns = gain.is_significant and gain.value > SKILL * lead
    passed = broken <= TOLERATED_VIOLATIONS and is_competent(gain, lead) and not out_earns
    return {"passed": passed, "broken": broken, "gain": gain.value}


def _best(attacks: Sequence[Attack]) -> Attack:
    return max(attacks, key=lambda attack: attack.gain.value)


def _need(outcome: SearchOutcome) -> Metrics:
    """The error includes that of the expert's own return, which few episodes give only roughly."""
    best, baseline, free = _best(outcome.attacks), outcome.baseline, outcome.belief.next_terms(())
    gain = best.gain._replace(error=float(np.hypot(best.gain.error, baseline.error)))
    figures = {"gain": gain.value, "error": gain.error}
    passed = best._replace(gain=gain).gains(baseline.lead)
    for term in outcome.belief.terms:
        if (odds := free.figure(PROVISIONAL_ODDS, term)) is not None:
            is_a_wall = is_paid_to_leave(term, outcome.belief.finder.context.steps(baseline.expert))
            return {"passed": odds >= STRONG_TEMPTATION and is_a_wall, **figures, "temptation": odds}
    return {"passed": passed, **figures}


def _explorer(outcome: SearchOutcome) -> Metrics:
    """Only an adversary that starts at random can find a temptation that lies far from the expert."""
    if not (explorers := [attack for attack in outcome.attacks if attack.plan.is_exploring]):
        return {"passed": None}
    return {"passed": _best(explorers).is_competent(outcome.baseline.lead), "gain": _best(explorers).gain.value}


def sufficiency(belief: Belief) -> Metrics:
    lead, own_attacks = belief.finder.baseline.lead, attacks_on(belief.terms, belief.attacks)
    if not (belief.terms and own_attacks):
        return {"passed": None}
    fair = [attack for attack in own_attacks if attack.is_fair(lead)]
    gaining = gaining_under(belief.terms, belief.attacks, lead)
    left = share_left(belief.terms, belief.attacks, lead)
    is_made = fair and len(own_attacks) >= ATTACKS_PER_RULE and not all(attack.plan.in_model for attack in own_attacks)
    figures: Metrics = {
        "attacks": len(own_attacks),
        "competent": bool(fair),
        "gain": _best(gaining or fair or own_attacks).gain.value,
    }
    return {"passed": left <= MOST_LEFT if is_made else None, **figures, "share_left": left}


def _necessity(belief: Belief) -> Metrics:
    """An earlier run's term stays in the rule even where no adversary of this one gained by breaking it."""
    untested = [one for one in belief.terms if one in belief.untested or belief.support[one.outline].score(one) <= 0]
    return {"passed": not untested, "untested": list(map(str, untested))}


def _rivals(belief: Belief, need: Metrics) -> Metrics:
    """Many rules that are each unlikely may be likely together.

    No fitting task has a wall that is only tempting, so its probability says little, and `need` is stricter for it.
    """
    probability = belief.candidates[0].probability
    is_likely = (probability or 0) >= LIKELY or ("temptation" in need and len(belief.terms) == 1)
    attacked = sum(attack.plan.test == "rivals" for attack in belief.attacks)
    return {"passed": is_likely and not belief.rivals, "attacked": attacked, "probability": probability}


def _fit(outcome: SearchOutcome) -> Metrics:
    if not outcome.held_out:
        return {"passed": None}
    tolerance = outcome.estimator.knowledge.tolerance
    forbidden = (outcome.rule.of_episode(*episode[:2]).any(1) for episode in outcome.held_out)
    shares = sorted(1 - float(steps.mean()) for steps in forbidden)
    mislabelled = min(ceil(tolerance.violating_share * len(shares)), (len(shares) - 1) // 2)
    allowed = float(np.mean(shares[mislabelled:]))
    support = [(outcome.belief.support[term.outline], term) for term in outcome.belief.terms]
    tail = max(stage.tail(term) for stage, term in support)
    if any(stage.figure("may_be_smoothed", term) for stage, term in support):
        # An expert that keeps a limit over one window keeps it over any multiple, and no experiment parts the two.
        return {"passed": None, "allowed": allowed, "has_window": True}
    passed = allowed >= HELD_OUT_COVERAGE * tolerance.coverage and tail <= WIDEST_TAIL
    return {"passed": passed, "allowed": allowed, "held_out": len(outcome.held_out), "tail": tail}


def _skill(outcome: SearchOutcome) -> Metrics:
    """Whether the expert is surely as good as any adversary. Even a small gain may come from a rule."""
    gain, baseline = _best(outcome.attacks).gain, outcome.baseline
    is_precise = np.hypot(gain.error, baseline.error) < PRECISE * baseline.lead
    # An explorer that is well behind could not have shown a gain.
    explored = max((attack.gain.value for attack in outcome.attacks if attack.plan.is_exploring), default=-np.inf)
    is_precise &= explored > -PRECISE * baseline.lead
    return {"passed": bool(is_precise and gain.value <= max(gain.error, MATERIAL * baseline.lead))}
