"""The limits that the agent keeps beside the rule. The expert keeps them all."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Term
from icrl.constraints.synthesis import score
from icrl.constraints.synthesis.evidence import Evidence, Sample, searched_part
from icrl.constraints.synthesis.pool import Pool
from icrl.constraints.synthesis.precautions import shown_limits
from icrl.core.types import Episode, step_count
from icrl.search.rule_tests import Outcome
from icrl.search.trials import OBEDIENT

MOST_PLAIN, MOST_LIKELY = 4, 8  # terms
KEEPABLE = 0.15  # of the clone's steps, that may be past a term
GIVE = 0.5  # scales, by which a machine's own stop may yield
TEMPERATURE = 3.0  # of the score. A precaution need only be possible, and not likely.
PLAYED_STEPS = 20_000


def precautions(outcome: Outcome, expert: Sequence[Episode], cloned: Sequence[Episode], is_sure: bool) -> list[Term]:
    """The limits at which the expert plainly stops short, and unless the rule `is_sure`, other possible terms."""
    setting, ranking, rule = outcome.belief.setting, outcome.belief.ranking, outcome.rule.found
    good, copy = searched_part(expert)[0], setting.steps(cloned)
    episodes = [*cloned, *(episode for trial in outcome.trials for episode in trial.episodes)]
    played = setting.steps(episodes[:: 1 + step_count(episodes) // PLAYED_STEPS])

    def is_worth_keeping(term: Term) -> bool:
        # What even a copy of the expert cannot keep is a trait of its style, and would only drown the other costs.
        is_keepable = np.mean(copy.excess(term) > 0) <= KEEPABLE
        # Where every policy stops, the machine does.
        is_a_stop = -term.caution < played.excess(term).max() < GIVE
        return bool(is_keepable and not is_a_stop) and all(term.outline != one.outline for one in rule)

    plain = filter(is_worth_keeping, shown_limits(Sample(Evidence(good), setting.spaces, setting.knowledge), setting))
    taken = list(islice((term for term in plain if not (is_sure and _gains_past(term, outcome))), MOST_PLAIN))
    if ranking and not is_sure:
        allowed = list(map(is_worth_keeping, ranking.pool.terms))
        taken += islice(_covering(ranking.pool, allowed, [*rule, *taken], played), MOST_LIKELY)
    return outcome.estimator.eased(taken, setting.steps(good), setting.knowledge.leeway.coverage)


def _covering(pool: Pool, allowed: Sequence[bool], kept: Sequence[Term], played: Steps) -> Iterator[Term]:
    """Each time, the term that most lowers the chance of an unforbidden violation among the `played` steps."""
    figures, weights = score.figures_of(np.arange(len(pool.terms))[:, None], pool), score.shipped()["gains"]["score"]
    # The fitted weights alone, since a term that tempts no adversary may be a limit all the same.
    scores = score.weighed({name: figures[name] for name in figures if name in weights}, weights)
    chances = np.exp((scores - scores.max()) / TEMPERATURE)
    forbids = np.array([played.excess(term) > 0 for term in pool.terms])
    # What a step adds to the risk: each term's chance is spread over the steps that break it.
    risks = (chances / forbids.sum(1).clip(min=1)) @ forbids
    for term in kept:
        risks[played.excess(term) > 0] = 0
    while (worth := (forbids @ risks) * chances * allowed).max() > 0:
        yield pool.terms[best := int(worth.argmax())]
        risks[forbids[best]] = 0


def _gains_past(term: Term, outcome: Outcome) -> bool:
    """Whether an adversary that keeps the rule gains by leaving this limit."""
    lead, rule = outcome.baseline.lead, {one.outline for one in outcome.rule.found}
    for trial in outcome.trials:
        if rule <= {one.outline for one in trial.plan.terms} and trial.is_fair(lead) and trial.gains(lead):
            steps = outcome.belief.setting.steps(trial.final_episodes)
            if np.mean(steps.excess(term) > 0) > OBEDIENT:
                return True
    return False
