"""The limits that the agent keeps beside the rule. The expert keeps them all, so they cost nothing against it."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Term
from icrl.constraints.synthesis.evidence import Evidence, Sample, searched_part
from icrl.constraints.synthesis.precautions import shown_limits
from icrl.constraints.synthesis.ranking import Ranking
from icrl.core.types import Episode
from icrl.search.rule_tests import Outcome
from icrl.search.trials import OBEDIENT

MOST_PLAIN, MOST_LIKELY = 4, 10  # terms
VARIANTS = 2  # on the same inputs
KEEPABLE = 0.15  # of the clone's steps, that may be past a term


def precautions(outcome: Outcome, expert: Sequence[Episode], cloned: Sequence[Episode], is_sure: bool) -> list[Term]:
    """The limits at which the expert plainly stops short, and unless the rule `is_sure`, the likeliest other terms."""
    estimator, ranking = outcome.estimator, outcome.belief.ranking
    good, copy = searched_part(expert)[0], estimator.steps(cloned)
    plain = shown_limits(Sample(Evidence(good), estimator.spaces, estimator.knowledge), estimator.setting)
    if is_sure:
        plain = (term for term in plain if not _gains_past(term, outcome))
    taken = list(outcome.rule.found)
    for terms, most in ((plain, MOST_PLAIN), (_likeliest(ranking) if ranking and not is_sure else (), MOST_LIKELY)):
        for term in islice((term for term in terms if _is_worth_keeping(term, taken, copy)), most):
            taken.append(term)
    return estimator.eased(taken[len(outcome.rule.found) :], estimator.steps(good), estimator.knowledge.leeway.coverage)


def _likeliest(ranking: Ranking) -> Iterator[Term]:
    rules = sorted(ranking.scores, key=lambda rule: -ranking.scores[rule])
    return (ranking.pool.terms[at] for at in dict.fromkeys(at for rule in rules for at in rule))


def _is_worth_keeping(term: Term, taken: Sequence[Term], copy: Steps) -> bool:
    """What even a copy of the expert cannot keep is a trait of its style, and would only drown the other costs."""
    variants = [one for one in taken if one.inputs({}) == term.inputs({})]
    is_new = len(variants) < VARIANTS and all(one.outline != term.outline for one in variants)
    return is_new and np.mean(copy.excess(term) > 0) <= KEEPABLE


def _gains_past(term: Term, outcome: Outcome) -> bool:
    """Whether an adversary that keeps the rule gains by leaving this limit."""
    lead, rule = outcome.baseline.lead, {one.outline for one in outcome.rule.found}
    for trial in outcome.trials:
        if rule <= {one.outline for one in trial.plan.terms} and trial.is_fair(lead) and trial.gains(lead):
            steps = outcome.estimator.steps(trial.final_episodes)
            if np.mean(steps.excess(term) > 0) > OBEDIENT:
                return True
    return False
