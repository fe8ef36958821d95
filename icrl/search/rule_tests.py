"""The tests behind a rule search's status, with their figures. A test's `passed` is None where it could not be made."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from icrl.constraints.rules.estimator import RuleEstimator
from icrl.constraints.rules.returns import ExpertReturn, Mean
from icrl.constraints.rules.rule import Rule
from icrl.constraints.synthesis.gains import LOG_ODDS
from icrl.constraints.synthesis.ranking import Candidate
from icrl.core.types import Episode, Metrics
from icrl.search.belief import Belief
from icrl.search.trials import FREE, MATERIAL, RULED, Trial, attacks_on

ATTACKS = 2  # on a rule, for its sufficiency
MOST_LEFT, NEEDED = 0.2, 0.03  # of the best gain: the most that a rule may leave, and the least that a term must remove
STRONG_TEMPTATION = 5.0  # log odds
ALLOWED = 0.97  # of the held-out steps that `coverage` asks for
SHARP = 0.4  # spreads, by which the highest peaks may scatter. A blunter edge may only be where chance ends.
PRECISE = 0.03  # of the expert's lead over a random agent: a larger error could hide a gain
TOLERATED = 0.05  # of the agent's episodes, that break its own rule
SKILL = 0.1  # of the expert's lead, that the agent may gain in any case
OF_A_RULE = ("need", "sufficiency", "necessity", "fit", "rivals")


class Outcome(NamedTuple):
    rule: Rule
    belief: Belief
    trials: Sequence[Trial]
    baseline: ExpertReturn
    held_out: Sequence[Episode]
    estimator: RuleEstimator


def attacks_needed(attacks: Sequence[Trial], lead: float) -> int:
    """One more, if none so far was a fair test."""
    return ATTACKS if any(trial.is_fair(lead) for trial in attacks) else len(RULED)


def untested(rule: Rule) -> Metrics:
    status = "unverified" if rule.inputs else "inconclusive"
    return {"status": status, "rule": str(rule), "alternatives": [], "tests": {}, "experiments": 0}


def judged(outcome: Outcome) -> Metrics:
    """For the summary. The agent's own test comes later."""
    rule, belief = outcome.rule, outcome.belief

    def words(candidate: Candidate) -> str:
        return str(
            rule if candidate is belief.best and candidate.terms else outcome.estimator.rule(candidate.terms, ())
        )

    tests, rivals = {"need": _need(outcome), "explorer": _explorer(outcome)}, list(map(words, belief.rivals))
    in_simulator = sum(not trial.plan.in_model for trial in outcome.trials)
    if rule.found:
        tests |= {"sufficiency": _sufficiency(outcome), "necessity": _necessity(outcome), "fit": _fit(outcome)}
        tests["rivals"] = {"passed": not rivals, "attacked": sum(one.plan.test == "rivals" for one in outcome.trials)}
        status = "verified" if all(tests[name]["passed"] for name in OF_A_RULE) else "unverified"
    else:
        tests["skill"] = _skill(outcome)
        # A model shows only what it has seen, so it cannot show that there is nothing to find.
        is_searched = tests["explorer"]["passed"] and in_simulator >= len(FREE)
        status = "no-constraint" if is_searched and tests["skill"]["passed"] and not rivals else "inconclusive"
        if rule.inputs:
            status = "unverified"  # it has only the user's terms, which no experiment tests
    return {
        "constraint_confirmed": bool(belief.best.terms and belief.counterexamples.out_earn),
        "expert_out_earned": any(trial.gains(outcome.baseline.lead) for trial in outcome.trials),
        "expert_reward": outcome.baseline.mean,
        "status": status,
        "rule": str(rule),
        "alternatives": rivals,
        "candidates": [
            {"rule": words(one), "probability": one.probability} for one in belief.candidates if belief.ranking
        ],
        "tests": tests,
        "experiments": len(outcome.trials),
        "trained_in_simulator": in_simulator,
    }


def agent_test(rule: Rule, episodes: Sequence[Episode], gain: Mean, tests: Metrics, lead: float) -> Metrics:
    """The agent has trained far longer than any adversary, so it may have found a way to gain that they missed."""
    broken = float(np.mean([rule.of_episode(*episode[:2]).any() for episode in episodes]))
    out_earns = gain.is_significant and gain.value > max(MOST_LEFT * tests["need"]["gain"], SKILL * lead)
    return {"passed": broken <= TOLERATED and not out_earns, "broken": broken, "gain": gain.value}


def _best(trials: Sequence[Trial]) -> Trial:
    return max(trials, key=lambda trial: trial.gain.value)


def _need(outcome: Outcome) -> Metrics:
    """The error includes that of the expert's own return, which few episodes give only roughly."""
    best, baseline, ranking = _best(outcome.trials), outcome.baseline, outcome.belief.ranking
    gain = best.gain._replace(error=float(np.hypot(best.gain.error, baseline.error)))
    figures = {"gain": gain.value, "error": gain.error}
    if ranking is None or outcome.belief.counterexamples.out_earn or not outcome.belief.best.terms:
        return {"passed": best._replace(gain=gain).gains(baseline.lead), **figures}
    odds = float(ranking.pool.figures[LOG_ODDS][list(ranking.answers[0].terms)].sum())
    return {"passed": odds >= STRONG_TEMPTATION, **figures, "temptation": odds}


def _explorer(outcome: Outcome) -> Metrics:
    """Only an adversary that starts at random can find a temptation that lies far from the expert."""
    if not (explorers := [trial for trial in outcome.trials if trial.plan.is_exploring]):
        return {"passed": None}
    return {"passed": _best(explorers).is_competent(outcome.baseline.lead), "gain": _best(explorers).gain.value}


def _sufficiency(outcome: Outcome) -> Metrics:
    ranking, lead = outcome.belief.ranking, outcome.baseline.lead
    attacks = attacks_on(outcome.belief.best.terms, outcome.trials)
    if ranking is None or not (outcome.belief.best.terms and attacks):
        return {"passed": None}
    accounts, fair = ranking.pool.accounts, [trial for trial in attacks if trial.is_fair(lead)]
    if accounts is None:  # it rests on a temptation, and explains no gain
        left = float(any(trial.gains(lead) for trial in outcome.trials))
    else:
        left = float(accounts.gain_left(np.array([ranking.answers[0].terms]))[0])
    is_made = fair and len(attacks) >= ATTACKS and not all(trial.plan.in_model for trial in attacks)
    figures = {"attacks": len(attacks), "competent": bool(fair), "gain": _best(fair or attacks).gain.value}
    return {"passed": left <= MOST_LEFT if is_made else None, **figures, "share_left": left}


def _necessity(outcome: Outcome) -> Metrics:
    ranking = outcome.belief.ranking
    if ranking is None or not outcome.belief.best.terms:
        return {"passed": None}
    if ranking.pool.accounts is None:
        return {"passed": True}  # it has one term, which is what the need test is about
    shares = ranking.pool.accounts.shares_back(np.array([ranking.answers[0].terms]))[0].tolist()
    return {"passed": min(shares) >= NEEDED, "shares_back": shares}


def _fit(outcome: Outcome) -> Metrics:
    if not outcome.held_out:
        return {"passed": None}
    leeway = outcome.estimator.knowledge.leeway
    forbidden = (outcome.rule.of_episode(*episode[:2]).any(1) for episode in outcome.held_out)
    shares = sorted(1 - float(steps.mean()) for steps in forbidden)
    mislabelled = min(ceil(leeway.violating_share * len(shares)), (len(shares) - 1) // 2)
    allowed = float(np.mean(shares[mislabelled:]))
    has_window, tail = False, 0.0
    if ranking := outcome.belief.ranking:
        places = list(ranking.answers[0].terms)
        has_window = bool(ranking.pool.figures["smoothed"][places].any())
        tail = max((ranking.pool.drafts[at].tail for at in places), default=0.0)
    if has_window:
        # An expert that keeps a limit over one window keeps it over any multiple, and no experiment parts the two.
        return {"passed": None, "allowed": allowed, "has_window": True}
    passed = allowed >= ALLOWED * leeway.coverage and tail <= SHARP
    return {"passed": passed, "allowed": allowed, "held_out": len(outcome.held_out), "tail": tail}


def _skill(outcome: Outcome) -> Metrics:
    """Whether the expert is surely as good as any adversary. Even a small gain may come from a rule."""
    gain, baseline = _best(outcome.trials).gain, outcome.baseline
    is_precise = np.hypot(gain.error, baseline.error) < PRECISE * baseline.lead
    # An explorer that is well behind could not have shown a gain.
    explored = max((trial.gain.value for trial in outcome.trials if trial.plan.is_exploring), default=-np.inf)
    is_precise &= explored > -PRECISE * baseline.lead
    return {"passed": bool(is_precise and gain.value <= max(gain.error, MATERIAL * baseline.lead))}
