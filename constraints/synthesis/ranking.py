"""The likeliest rules for some evidence, with their probabilities."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from icrl.constraints.rules.terms import Term
from icrl.constraints.synthesis import precautions, score
from icrl.constraints.synthesis.evidence import Evidence
from icrl.constraints.synthesis.pool import Pool, Setting, pool_of, sketches_for
from icrl.constraints.synthesis.scrambling import scrambled

MOST_RULES = 5


class Candidate(NamedTuple):
    terms: tuple[Term, ...]
    probability: float | None  # which a rule with precautions lacks, and one from a fitted model
    spared: tuple[int, ...] = ()  # the good episodes that it takes to be mislabelled, or to have a glitch


def likeliest_rules(
    evidence: Evidence, setting: Setting, seed: int, advance: Callable[[], None] = lambda: None
) -> list[Candidate]:
    """The rule to enforce, and then the likeliest others. One has no terms.

    The first is the likeliest of all, unless it has precautions. What the probabilities leave of 1 is that of none
    being right.
    """
    rng, is_alone = np.random.default_rng(seed), not evidence.bad
    weights = score.shipped()["good" if is_alone else "bad"]
    with np.errstate(all="ignore"):  # a formula may have no value
        if is_alone:
            evidence = Evidence(evidence.good, scrambled(evidence.good, rng))
        gauge = setting.gauge(evidence, rng)
        sketches = sketches_for(evidence, gauge, setting, weights["screen"], rng, advance)
        pool = pool_of(sketches, gauge, setting, weights["screen"])
        scores = score.searched(pool, weights["score"], 1 if is_alone else score.MOST_TERMS) if pool else {}
        enforced = []
        if is_alone:
            enforced = [Candidate(tuple(precautions.envelope(evidence.good, setting, scores, pool, seed)), None)]
    advance()
    if pool is None:
        return [*enforced, Candidate((), float(expit(weights["doubt"]["no_rule"])))]
    answers = score.answers(scores, pool)
    if not is_alone and (kept := precautions.with_unrelated(answers[0].terms, scores, pool)) != answers[0].terms:
        enforced = [_candidate(kept, None, pool)]
    trust = float(expit(score.weighed(score.doubt_figures(answers, pool), weights["doubt"])).item())
    return enforced + [
        _candidate(terms, trust * probability, pool)
        for place, (terms, _, probability) in enumerate(answers)
        if place < MOST_RULES or not terms
    ]


def _candidate(terms: score.Terms, probability: float | None, pool: Pool) -> Candidate:
    spared = np.flatnonzero(pool.outcomes.flagged[list(terms)].any(0))
    return Candidate(tuple(pool.terms[at] for at in terms), probability, tuple(spared.tolist()))
