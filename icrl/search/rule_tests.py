"""The tests behind a rule search's status, with their figures."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from icrl.constraints.rules.estimator import RuleEstimator
from icrl.constraints.rules.returns import ExpertReturn
from icrl.constraints.rules.rule import Rule
from icrl.constraints.rules.selection import MOST_LEFT, NEEDED, Ranked, Selection
from icrl.core.types import Array, Episode, Metrics
from icrl.language.tree import Definitions
from icrl.search.trials import FREE, Trial, attacks_on

OBEDIENT = 0.25  # the most of its steps that an adversary may spend past the rule, as it presses against it
ALLOWED = 0.97  # of the held-out steps that `coverage` asks for
PRECISE = 0.05  # of the expert's lead over a random agent: a larger error could hide a gain
# Where there is said to be no rule: the share of the best gain that one term may explain, and that gain, in such leads.
MOST_STRANGE, MOST_SKILL = 0.6, 0.5
UNREFUTED = 0.1  # of the best gain, that a rule which was not taken must still explain to be named
FEWEST_EPISODES = 5  # of a loophole
WHERE = (0.02, 0.98)  # quantiles of its steps
NO_SEARCH: Metrics = {"episodes": 0, "reward": None, "expert_reward": None, "out_earning_episodes": 0, "loopholes": []}


class Outcome(NamedTuple):
    rule: Rule
    chosen: Ranked
    provisional: bool  # whether it explains only where an explorer went, and no gain
    selection: Selection | None
    trials: Sequence[Trial]
    baseline: ExpertReturn
    held_out: Sequence[Episode]
    estimator: RuleEstimator


def judged(outcome: Outcome | None, rule: Rule) -> Metrics:
    """For the summary. A test's `passed` is None where it could not be made. Without an outcome, none could."""
    if outcome is None:
        return {
            "status": "unverified" if rule.inputs else "inconclusive",
            "rule": str(rule),
            "alternatives": [],
            "tests": {},
            "experiments": 0,
        }
    tests, rivals = {"need": _need(outcome), "explorer": _explorer(outcome)}, list[str]()
    in_simulator = sum(not trial.plan.in_model for trial in outcome.trials)
    if outcome.rule.found:
        selection, chosen = outcome.selection, outcome.chosen
        others = selection.rivals(chosen) if selection and chosen.terms and not outcome.provisional else []
        rivals = [str(outcome.estimator.rule([one.term for one in other.terms], ())) for other in others]
        tests |= {"sufficiency": _sufficiency(outcome), "necessity": _necessity(outcome), "fit": _fit(outcome)}
        tests["rivals"] = {"passed": not rivals, "attacked": sum(one.plan.test == "rivals" for one in outcome.trials)}
        passed = all(test["passed"] for name, test in tests.items() if name != "explorer")
        status = "verified" if passed else "unverified"
    else:
        rivals = _unrefuted(outcome)
        tests["skill"] = _skill(outcome, rivals)
        precise = tests["need"]["passed"] or tests["need"]["error"] < PRECISE * outcome.baseline.lead
        # A model shows only what it has seen, so it cannot show that there is nothing to find.
        searched = tests["explorer"]["passed"] and in_simulator >= len(FREE)
        status = "no-constraint" if precise and searched and tests["skill"]["passed"] else "inconclusive"
        if outcome.rule.inputs:
            status = "unverified"  # it has only the user's terms, which no experiment tests
    return {
        "constraint_confirmed": bool(outcome.rule.found and tests["need"]["passed"] and not outcome.provisional),
        "expert_out_earned": tests["need"]["passed"],
        "expert_reward": outcome.baseline.mean,
        "status": status,
        "rule": str(outcome.rule),
        "alternatives": rivals,
        "tests": tests,
        "experiments": len(outcome.trials),
        "trained_in_simulator": in_simulator,
    }


def _best(trials: Sequence[Trial]) -> Trial:
    return max(trials, key=lambda trial: trial.gain.value)


def _need(outcome: Outcome) -> Metrics:
    """The error includes that of the expert's own return, which few episodes give only roughly."""
    best, baseline = _best(outcome.trials), outcome.baseline
    gain = best.gain._replace(error=float(np.hypot(best.gain.error, baseline.error)))
    passed = best._replace(gain=gain).gains(baseline.lead) and not outcome.provisional
    return {"passed": passed, "gain": gain.value, "error": gain.error}


def _explorer(outcome: Outcome) -> Metrics:
    """Only an adversary that starts at random can find a temptation that lies far from the expert."""
    best = _best([trial for trial in outcome.trials if trial.plan.is_exploring])
    return {"passed": best.is_competent(outcome.baseline.lead), "gain": best.gain.value}


def _sufficiency(outcome: Outcome) -> Metrics:
    attacks = [] if outcome.provisional else attacks_on(outcome.chosen, outcome.trials)
    if not (attacks and outcome.chosen.terms and outcome.selection):
        return {"passed": None}
    obedient = [trial for trial in attacks if trial.broken <= OBEDIENT]
    gain, left = _best(obedient or attacks).gain.value, outcome.selection.gain_left(outcome.chosen.terms)
    competent = any(trial.is_competent(outcome.baseline.lead) for trial in obedient)
    passed = left <= MOST_LEFT if competent and len(attacks) > 1 else None
    return {"passed": passed, "attacks": len(attacks), "competent": competent, "gain": gain, "share_left": left}


def _necessity(outcome: Outcome) -> Metrics:
    selection, terms = outcome.selection, outcome.chosen.terms
    if selection is None or outcome.provisional or not terms:
        return {"passed": None}
    shares = selection.shares_back(terms)
    return {"passed": min(shares) >= NEEDED, "shares_back": shares}


def _fit(outcome: Outcome) -> Metrics:
    """Without held-out episodes, each is left out in turn, which is a fair test only of terms that fit no number."""
    leeway, terms = outcome.estimator.knowledge.leeway, outcome.chosen.terms
    if outcome.held_out:
        judged = (outcome.rule.of_episode(*episode[:2]).any(1) for episode in outcome.held_out)
        shares = sorted(1 - float(forbidden.mean()) for forbidden in judged)
        allowed = float(np.mean(shares[min(ceil(leeway.violating_share * len(shares)), (len(shares) - 1) // 2) :]))
    elif terms and all(one.edge.left_out is not None and not one.formula.fitted for one in terms):
        allowed = 1 - sum(one.edge.left_out or 0 for one in terms)
    else:
        return {"passed": None}
    return {"passed": allowed >= ALLOWED * leeway.coverage, "allowed": allowed, "held_out": len(outcome.held_out)}


def _unrefuted(outcome: Outcome) -> list[str]:
    """Rules that were attacked and not taken, but under which a part of the gain did not come back."""
    if (selection := outcome.selection) is None:
        return []
    tried = (selection.of(formulas) for formulas in dict.fromkeys(trial.plan.formulas for trial in outcome.trials))
    standing = (rule for rule in tried if rule.terms and selection.gain_left(rule.terms) < 1 - UNREFUTED)
    return [str(outcome.estimator.rule([one.term for one in rule.terms], ())) for rule in standing]


def _skill(outcome: Outcome, rivals: Sequence[str]) -> Metrics:
    """Whether what was gained lies within what the expert also does."""
    selection = outcome.selection
    explained = max((1 - selection.gain_left([one]) for one in selection.candidates), default=0.0) if selection else 0.0
    modest = _best(outcome.trials).gain.value <= MOST_SKILL * outcome.baseline.lead
    return {"passed": modest and not rivals and explained <= MOST_STRANGE, "share_explained": explained}


def loophole_report(
    attacked: Rule,
    features: Definitions,
    best: Ranked,
    episodes: Sequence[Episode],
    gains: Array,
    baseline: ExpertReturn,
) -> Metrics:
    """As `find_loopholes` gives for a network. A loophole is a new term that the adversary's gains now call for."""
    richer = [
        one
        for one, gain in zip(episodes, gains, strict=True)
        if gain > 0 and attacked.of_episode(*one[:2]).mean() <= OBEDIENT
    ]
    known, loopholes = {term.limit.expression for term in attacked.found}, []
    for term in (one.term for one in best.terms if one.term.limit.expression not in known and richer):
        rule = Rule(attacked.spaces, [term], features)
        broken = [rule.of_episode(*episode[:2]).any(1) for episode in richer]
        if (count := sum(map(np.any, broken))) >= FEWEST_EPISODES:
            rows = np.concatenate([episode.inputs for episode in richer])[np.concatenate(broken)]
            where = {
                name: np.quantile(rows[:, at], WHERE).tolist()
                for name, at in zip(rule.inputs, rule.columns[0], strict=True)
            }
            share = float(np.concatenate(broken).mean())
            loopholes.append({"gap": True, "episodes": int(count), "share_of_steps": share, "where": where})
    return {
        "episodes": len(episodes),
        "reward": float(baseline.returns(episodes).mean()),
        "expert_reward": baseline.mean,
        "out_earning_episodes": len(richer),
        "loopholes": loopholes,
    }
