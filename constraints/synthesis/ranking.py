"""The likeliest rules for some evidence, with their probabilities."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Term
from icrl.constraints.synthesis import score
from icrl.constraints.synthesis.drafts import as_term, room_of
from icrl.constraints.synthesis.evidence import Evidence, Sample
from icrl.constraints.synthesis.pool import Setting, is_admissible, pool_of, sketches_for
from icrl.constraints.synthesis.scrambling import scrambled
from icrl.constraints.synthesis.truncation import limits
from icrl.language import tree

MOST_RULES = 5
MOST_ADDED, LIKELY = 3, 0.1  # terms that join an envelope, and their least odds against there being no rule
COVERED = 0.8  # of a term's steps that an envelope forbids already, at which it adds nothing


class Candidate(NamedTuple):
    terms: tuple[Term, ...]
    probability: float | None  # which an envelope lacks, and a rule from a fitted model
    spared: tuple[int, ...] = ()  # the good episodes that it takes to be mislabelled, or to have a glitch


def likeliest_rules(
    evidence: Evidence, setting: Setting, seed: int, advance: Callable[[], None] = lambda: None
) -> list[Candidate]:
    """The likeliest first. One has no terms. What their probabilities leave of 1 is that of none being right.

    Good episodes alone seldom tell which limit is the rule. An envelope of many then comes before the likeliest.
    """
    rng = np.random.default_rng(seed)
    with np.errstate(all="ignore"):  # a formula may have no value
        if evidence.bad:
            return _ranked(evidence, setting, score.shipped()["bad"], score.MOST_TERMS, rng, advance)
        supposed = evidence._replace(bad=scrambled(evidence.good, rng))
        likeliest = _ranked(supposed, setting, score.shipped()["good"], 1, rng, advance)
        return [Candidate(_envelope(supposed, setting, likeliest), None), *likeliest]


def _ranked(
    evidence: Evidence,
    setting: Setting,
    weights: Mapping[str, score.Weights],
    most_terms: int,
    rng: np.random.Generator,
    advance: Callable[[], None],
) -> list[Candidate]:
    gauge = setting.gauge(evidence, rng)
    sketches = sketches_for(evidence, gauge, setting, weights["screen"], rng, advance)
    pool = pool_of(sketches, gauge, setting, weights["screen"])
    advance()
    if pool is None:
        return [Candidate((), float(expit(weights["doubt"]["no_rule"])))]
    answers = score.answers(score.searched(pool, weights["score"], most_terms), pool)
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


def _envelope(supposed: Evidence, setting: Setting, likeliest: Sequence[Candidate]) -> tuple[Term, ...]:
    """Every limit at which the data stop short, and those of the likeliest terms that forbid anything more.

    A term on the inputs of one of the user's is only its edge, and is left out.
    """
    (spaces, knowledge, _), found = setting, list(shown_limits(supposed._replace(bad=()), setting))
    steps = Steps(supposed.bad, spaces.symbols, knowledge.features, spaces.dt)
    nothing = next(one.probability or 0 for one in likeliest if not one.terms)
    likely = [term for one in likeliest if (one.probability or 0) > LIKELY * nothing for term in one.terms]
    for term in likely[:MOST_ADDED]:
        own = steps.excess(term) > 0
        kin = (one for one in found if one.inputs(knowledge.features) <= term.inputs(knowledge.features))
        if np.any([own & False, *(steps.excess(one) > 0 for one in kin)], axis=0)[own].mean() < COVERED:
            found.append(term)
    stated = [set(tree.inputs(term, knowledge.given.definitions)) for term in knowledge.given.terms]
    return tuple(term for term in found if term.inputs(knowledge.features) not in stated)


def shown_limits(evidence: Evidence, setting: Setting) -> Iterator[Term]:
    spaces, knowledge, _ = setting
    sample = Sample(evidence, spaces, knowledge)
    for draft in limits(sample, knowledge.atoms(spaces), spaces.action_symbols):
        excess = draft.excess(sample)
        term = as_term(draft, max(draft.tail, room_of(draft, excess, sample)), sample, spaces.dt is not None)
        if is_admissible(term, excess, sample, knowledge):
            yield term
