"""The likeliest rules for some evidence, with their probabilities."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from icrl.constraints.rules.terms import Term
from icrl.constraints.synthesis import score
from icrl.constraints.synthesis.drafts import as_term, room_of
from icrl.constraints.synthesis.evidence import Evidence, Sample
from icrl.constraints.synthesis.pool import Setting, is_admissible, pool_of, sketches_for
from icrl.constraints.synthesis.truncation import limits
from icrl.core.types import Array
from icrl.language import tree

MOST_RULES = 5


class Candidate(NamedTuple):
    terms: tuple[Term, ...]
    probability: float | None  # which the search in a fitted model does not give
    spared: tuple[int, ...] = ()  # the good episodes that it takes to be mislabelled, or to have a glitch


def likeliest_rules(
    evidence: Evidence, setting: Setting, seed: int, advance: Callable[[], None] = lambda: None
) -> list[Candidate]:
    """The likeliest first. One has no terms. What their probabilities leave of 1 is that of none being right."""
    if not evidence.bad:
        terms = shown_limits(evidence, setting)
        chance = expit(score.weighed(limit_figures(terms), score.shipped()["limits"]))
        return [Candidate(terms, float(chance))]
    weights, rng = score.shipped(), np.random.default_rng(seed)
    with np.errstate(all="ignore"):  # a formula may have no value
        sketches = sketches_for(evidence, setting, weights["screen"], rng, advance)
        pool = pool_of(sketches, setting.gauge(evidence, rng), setting, weights["screen"])
    advance()
    if pool is None:
        return [Candidate((), float(expit(weights["doubt"]["no_rule"])))]
    answers = score.answers(score.searched(pool, weights["score"]), pool)
    trust = float(expit(score.weighed(score.doubt_figures(answers, pool), weights["doubt"])).item())
    return [
        Candidate(
            tuple(pool.terms[at] for at in terms),
            trust * probability,
            tuple(np.flatnonzero(pool.outcomes.flagged[list(terms)].any(0)).tolist()),
        )
        for place, (terms, _, probability) in enumerate(answers)
        if place < MOST_RULES or not terms
    ]


def shown_limits(evidence: Evidence, setting: Setting) -> tuple[Term, ...]:
    """Nothing tells which of them are rules, so all are kept. One on the inputs of a user's term is only its edge."""
    (spaces, knowledge, _), found = setting, []
    stated = [set(tree.inputs(term, knowledge.given.definitions)) for term in knowledge.given.terms]
    sample = Sample(evidence, spaces, knowledge)
    with np.errstate(all="ignore"):
        for draft in limits(sample, setting.atoms, spaces.action_symbols):
            excess = draft.excess(sample)
            term = as_term(draft, max(draft.tail, room_of(draft, excess, sample)), sample, spaces.dt is not None)
            if term.inputs(knowledge.features) not in stated and is_admissible(term, excess, sample, knowledge):
                found.append(term)
    return tuple(found)


def limit_figures(terms: tuple[Term, ...]) -> dict[str, Array]:
    """They tell how likely it is that these limits are the rule, and no more than it."""
    figures = {"rule": bool(terms), "no_rule": not terms, "terms": np.log(len(terms) or 1)}
    return {name: np.array(value, float) for name, value in figures.items()}
