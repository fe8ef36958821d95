"""The likeliest rules for some evidence, with their probabilities."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from icrl.constraints.rules.terms import Term
from icrl.constraints.synthesis import precautions, score
from icrl.constraints.synthesis.evidence import Evidence
from icrl.constraints.synthesis.pool import Pool, Setting, pool_of, sketches_for
from icrl.constraints.synthesis.scrambling import scrambled

MOST_RULES = 5
RIVAL = 0.2  # of the likeliest rule's probability, from which another is its rival


class Candidate(NamedTuple):
    terms: tuple[Term, ...]
    probability: float | None  # which a rule with precautions lacks
    spared: tuple[int, ...] = ()  # the good episodes that it takes to be mislabelled, or to have a glitch


class Ranking:
    """The rules that can be made of a pool's terms, by their score."""

    def __init__(self, pool: Pool, weights: Mapping[str, score.Weights], most_terms: int = score.MOST_TERMS) -> None:
        self.pool, self.scores = pool, score.searched(pool, weights["score"], most_terms)
        self.answers = score.answers(self.scores, pool)
        self._trust = float(expit(score.weighed(score.doubt_figures(self.answers, pool), weights["doubt"])).item())

    def candidate(self, terms: score.Terms, probability: float | None = None) -> Candidate:
        spared = np.flatnonzero(self.pool.outcomes.flagged[list(terms)].any(0))
        return Candidate(tuple(self.pool.terms[at] for at in terms), probability, tuple(spared.tolist()))

    def candidates(self) -> list[Candidate]:
        """The likeliest few, and the empty rule. What their probabilities leave of 1 is that of none being right."""
        return [
            self.candidate(terms, self._trust * probability)
            for place, (terms, _, probability) in enumerate(self.answers)
            if place < MOST_RULES or not terms
        ]


def proposed_terms(
    evidence: Evidence,
    setting: Setting,
    weights: score.Weights,
    rng: np.random.Generator,
    earlier: Sequence[Term] = (),
    advance: Callable[[], None] = lambda: None,
) -> Pool | None:
    """The `weights` are the screen's. The `earlier` terms stay, if the bad episodes still break them."""
    gauge = setting.gauge(evidence, rng)
    return pool_of(sketches_for(evidence, gauge, setting, weights, rng, advance), gauge, setting, weights, earlier)


def likeliest_rules(
    evidence: Evidence, setting: Setting, seed: int, advance: Callable[[], None] = lambda: None
) -> list[Candidate]:
    """The rule to enforce, and then the likeliest others. The first is the likeliest of all, unless it has precautions."""
    rng, is_alone = np.random.default_rng(seed), not evidence.bad
    weights, enforced = score.shipped()["good" if is_alone else "bad"], []
    with np.errstate(all="ignore"):  # a formula may have no value
        if is_alone:
            evidence = Evidence(evidence.good, scrambled(evidence.good, rng))
        pool = proposed_terms(evidence, setting, weights["screen"], rng, advance=advance)
        ranking = pool and Ranking(pool, weights, 1 if is_alone else score.MOST_TERMS)
        if is_alone:
            limits = precautions.envelope(evidence.good, setting, ranking.scores if ranking else {}, pool, seed)
            enforced = [Candidate(tuple(limits), None)]
    advance()
    if not ranking:
        return [*enforced, Candidate((), float(expit(weights["doubt"]["no_rule"])))]
    best = ranking.answers[0].terms
    if not is_alone and (kept := precautions.with_unrelated(best, ranking.scores, ranking.pool)) != best:
        enforced = [ranking.candidate(kept)]
    return enforced + ranking.candidates()
