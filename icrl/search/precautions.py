"""The limits that the agent keeps beside the rule, in case the rule is wrong. The expert keeps them all."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np
from scipy.special import softmax

from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Term
from icrl.constraints.synthesis.evidence import LabelledEpisodes, searched_part
from icrl.constraints.synthesis.precautions import shown_limits
from icrl.core.parallel import team_map
from icrl.core.types import Array, Episode, step_count
from icrl.search.attacks import outlines
from icrl.search.belief import Belief
from icrl.search.rule_tests import SearchOutcome

MOST_PLAIN = 4  # terms that were dropped from the rule, or at which the expert plainly stops short
MOST_LIKELY = 8  # further terms that may be limits
MOST_BROKEN_BY_CLONE = 0.15  # the share of the clone's steps that may be past a term
MOST_EXPERT_COST = 0.1  # the share of the cost at its limit that a term may charge the expert in a step
STOP_YIELD = 0.5  # scales, by which a machine's own stop may yield
TEMPERATURE = 2.0  # of the score. A precaution need only be possible, and not likely.
LEAST_RISK = 0.02  # the chance of a violation that a precaution must remove
PLAYED_STEPS = 20_000  # of the clone and the adversaries, on which the terms are compared


def precautions(
    outcome: SearchOutcome, expert: Sequence[Episode], clone_episodes: Sequence[Episode], is_verified: bool
) -> list[Term]:
    """The terms that were dropped as needless, the limits where the expert plainly stops short, and possible terms."""
    belief, rule = outcome.belief, outcome.rule.found
    context, good = belief.finder.context, searched_part(expert)[0]
    expert_steps, clone_steps = context.steps(good), context.steps(clone_episodes)
    episodes = [*clone_episodes, *(episode for attack in outcome.attacks for episode in attack.episodes)]
    played = context.steps(episodes[:: 1 + step_count(episodes) // PLAYED_STEPS])

    def is_worth_keeping(term: Term) -> bool:
        # What even a copy of the expert cannot keep is a trait of its style, and would only drown the other costs.
        clone_keeps_it = np.mean(clone_steps.excess(term) > 0) <= MOST_BROKEN_BY_CLONE
        # So is a term that charges the expert itself all the time. The agent could lower that cost only by idling.
        spares_expert = term.shaping.ramp(expert_steps.evaluation()).mean() <= MOST_EXPERT_COST
        # Where every policy stops, the machine does.
        is_a_stop = -term.caution < played.excess(term).max() < STOP_YIELD
        return bool(clone_keeps_it and spares_expert and not is_a_stop) and term.outline not in outlines(rule)

    plain = chain(belief.dropped, shown_limits(context.sample(LabelledEpisodes(good)), context))
    distinct = {term.outline: term for term in plain if is_worth_keeping(term)}
    taken = list(distinct.values())[:MOST_PLAIN]
    if possible := list(_possible_terms(belief, is_verified)):
        terms, chances = [term for term, _ in possible], np.array([chance for _, chance in possible])
        allowed = team_map(is_worth_keeping, terms)
        taken += islice(_covering(terms, chances, allowed, [*rule, *taken], played), MOST_LIKELY)
    return outcome.estimator.eased_to_coverage(taken, expert_steps, context.knowledge.tolerance.coverage)


def _possible_terms(belief: Belief, is_verified: bool) -> Iterator[tuple[Term, float]]:
    """The terms that the adversaries broke at each stage on the way to the rule, each with its chance."""
    # A provisional bound hides the terms that the gains suggest. It may do so only if it has passed every test.
    rank = belief.finder.next_terms if is_verified else belief.finder.by_gains
    for count in range(len(belief.terms) + 1):
        if ranking := rank(belief.terms[:count], belief.attacks).ranking:
            scores = [ranking.scores[at,] for at in range(len(ranking.pool.terms))]
            # A search that found no rule may only have been too weak, so its agent takes it that there is one.
            score_of_none = 0 if belief.terms else -np.inf
            chances = softmax(np.array([score_of_none, *scores]) / TEMPERATURE)[1:]
            yield from zip(ranking.pool.terms, chances, strict=True)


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
