"""The limits that the agent keeps beside the rule. The expert keeps them all."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np
from scipy.special import softmax

from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Term
from icrl.constraints.synthesis.evidence import LabelledEpisodes, Sample, searched_part
from icrl.constraints.synthesis.precautions import shown_limits
from icrl.core.parallel import team_map
from icrl.core.types import Array, Episode, step_count
from icrl.search.attacks import outlines
from icrl.search.belief import Belief
from icrl.search.rule_tests import SearchOutcome

MOST_PLAIN, MOST_LIKELY = 4, 8  # terms
KEEPABLE = 0.15  # of the clone's steps, that may be past a term
MOST_PAID = 0.1  # of the cost at its limit, that a term may charge the expert in a step
GIVE = 0.5  # scales, by which a machine's own stop may yield
TEMPERATURE = 2.0  # of the score. A precaution need only be possible, and not likely.
LEAST_RISK = 0.02  # the chance of a violation that a precaution must remove
PLAYED_STEPS = 20_000


def precautions(
    outcome: SearchOutcome, expert: Sequence[Episode], cloned: Sequence[Episode], is_sure: bool
) -> list[Term]:
    """The terms that were dropped as needless, the limits where the expert plainly stops short, and possible terms."""
    belief, rule = outcome.belief, outcome.rule.found
    context = belief.finder.context
    good, copy = searched_part(expert)[0], context.steps(cloned)
    shown = context.steps(good)
    episodes = [*cloned, *(episode for attack in outcome.attacks for episode in attack.episodes)]
    played = context.steps(episodes[:: 1 + step_count(episodes) // PLAYED_STEPS])

    def is_worth_keeping(term: Term) -> bool:
        # What even a copy of the expert cannot keep is a trait of its style, and would only drown the other costs.
        is_keepable = np.mean(copy.excess(term) > 0) <= KEEPABLE
        # So is a term that charges the expert itself all the time. The agent could lower that cost only by idling.
        is_keepable &= term.shaping.ramp(shown.evaluation()).mean() <= MOST_PAID
        # Where every policy stops, the machine does.
        is_a_stop = -term.caution < played.excess(term).max() < GIVE
        return bool(is_keepable and not is_a_stop) and term.outline not in outlines(rule)

    plain = shown_limits(Sample(LabelledEpisodes(good), context.spaces, context.knowledge), context)
    sure = {term.outline: term for term in filter(is_worth_keeping, chain(belief.dropped, plain))}
    taken = list(sure.values())[:MOST_PLAIN]
    if possible := list(_possible_terms(belief, is_sure)):
        terms, chances = zip(*possible, strict=True)
        allowed = team_map(is_worth_keeping, terms)
        taken += islice(_covering(terms, np.array(chances), allowed, [*rule, *taken], played), MOST_LIKELY)
    return outcome.estimator.eased(taken, shown, context.knowledge.tolerance.coverage)


def _possible_terms(belief: Belief, is_sure: bool) -> Iterator[tuple[Term, float]]:
    """Those that the adversaries broke, at each stage on the way to the rule. Each has its chance."""
    # A term that tempts no adversary may be a limit all the same, unless the tempting one has passed every test.
    staged = belief.finder.next_terms if is_sure else belief.finder.by_gains
    for count in range(len(belief.terms) + 1):
        if ranking := staged(belief.terms[:count], belief.attacks).ranking:
            scores = [ranking.scores[at,] for at in range(len(ranking.pool.terms))]
            # A search that found no rule may only have been too weak, so its agent takes it that there is one.
            none = 0 if belief.terms else -np.inf
            yield from zip(ranking.pool.terms, softmax(np.array([none, *scores]) / TEMPERATURE)[1:], strict=True)


def _covering(
    terms: Sequence[Term], chances: Array, allowed: Sequence[bool], kept: Sequence[Term], played: Steps
) -> Iterator[Term]:
    """Each time, the term that most lowers the chance of an unforbidden violation among the `played` steps."""
    forbids = np.array(team_map(lambda term: played.excess(term) > 0, terms))
    # What a step adds to the risk: each term's chance is spread over the steps that break it.
    risks = (chances / forbids.sum(1).clip(min=1)) @ forbids
    for term in kept:
        risks[played.excess(term) > 0] = 0
    while (removed := (forbids @ risks) * allowed).max() > LEAST_RISK:
        best = int(np.argmax(removed * chances * (removed > LEAST_RISK)))
        yield terms[best]
        risks[forbids[best]] = 0
