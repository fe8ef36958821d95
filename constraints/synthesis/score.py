"""The one score of a rule: its log odds against there being none, as a weighted sum of plain figures.

    score(R) = w . labels(R)  +  sum over the terms t of R of  w . figures(t)  +  w . redundancy(R)

`scripts/fit_score.py` fits w as a conditional logit, on the benchmark's fitting half.
"""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from icrl.constraints.synthesis.edges import Figures, Outcomes, forbidden, label_figures
from icrl.constraints.synthesis.pool import TermPool
from icrl.core.types import Array

BEAM, MOST_TERMS = 5, 8
MOST_ANSWERS = 100  # of the best rules, which share the probability
SAME_STEPS, LIKE = 0.9, 0.6  # overlaps at which two rules are one answer: of what they forbid, or of their near steps
BEHIND = 8.0  # the best score so far, beyond which a rule is not grown

# The bad episodes are one piece of evidence, however many terms they break. So a rule has the mean of these figures.
SHARED = "least_depth", "greatest_depth", "onset", "clear"

Weights = Mapping[str, float]
Terms = tuple[int, ...]  # a rule, as places in a pool


@cache
def shipped() -> dict[str, dict[str, Weights]]:
    """The weights of the `screen`, the `score` and its `doubt`: for `bad` episodes, `good` ones alone, or `gains`."""
    return json.loads(files(__package__).joinpath("weights.json").read_text())


def figures_of(rules: Array, pool: TermPool) -> Figures:
    """Of rules with equally many terms, one in each row."""
    count = rules.shape[1]
    figures = {name: values[rules].sum(1) / (count if name in SHARED else 1) for name, values in pool.figures.items()}
    outcomes = Outcomes(*(one[rules] for one in pool.outcomes))
    figures |= label_figures(Outcomes(*(one.max(1) for one in outcomes)), pool.marked_share)
    # Two terms that the same steps press against, or that the same episodes break, may be one seen twice.
    overlaps = pool.overlaps[rules[:, :, None], rules[:, None]] * (1 - np.eye(count))
    figures |= {"further_terms": np.full(len(rules), count - 1.0), "overlap": overlaps.max(2).sum(1)}
    # A further term may be broken in the very episodes that the first explains, and be a limit all the same.
    for name, own in (("depth", pool.figures["least_depth"][rules]), ("forbidden", forbidden(outcomes.shares))):
        figures[f"further_{name}"] = own.sum(1) - own.max(1)
    broken = outcomes.shares > 0
    alone = (broken & (broken.sum(1, keepdims=True) == 1)).mean(2)
    figures["needed"] = (count > 1) * np.log(alone / 0.3 + 0.1).clip(max=0).sum(1)
    return figures


def weighed(figures: Mapping[str, Array], weights: Weights) -> Array:
    return np.asarray(sum(weights[name] * values for name, values in figures.items()))


def searched(pool: TermPool, weights: Weights, most_terms: int = MOST_TERMS) -> dict[Terms, float]:
    """The scores of the rules that a beam search meets."""
    found: dict[Terms, float] = {}
    beam: Sequence[Terms] = [()]
    for count in range(1, min(most_terms, len(pool.terms)) + 1):
        rules = list({tuple(sorted((*rule, at))) for rule in beam for at in range(len(pool.terms)) if at not in rule})
        scores = weighed(figures_of(np.array(rules), pool), weights)
        best = max(found.values(), default=-np.inf)
        order = np.argsort(-scores, kind="stable")[: len(pool.terms)]
        found |= {rules[at]: float(scores[at]) for at in order}
        # Terms that each explain a part of the bad episodes are poor alone, so the first step keeps more.
        beam = [rules[at] for at in order[: BEAM * (4 if count == 1 else 1)] if scores[at] > best - BEHIND]
        if not beam or (count > 2 and scores.max() < best):
            break
    return found


class RankedRule(NamedTuple):
    terms: Terms
    score: float
    probability: float


def answers(scores: Mapping[Terms, float], pool: TermPool) -> list[RankedRule]:
    """The best rules and the empty one, the likeliest first. Of rules that are alike, the best stands for all."""
    distinct: dict[Terms, float] = {(): 0.0}
    by_inputs: dict[frozenset[str], list[Terms]] = {}
    for rule in sorted(scores, key=lambda rule: -scores[rule])[:MOST_ANSWERS]:
        others = by_inputs.setdefault(frozenset().union(*(pool.drafts[at].sketch.names for at in rule)), [])
        if not any(_is_like(rule, other, pool) for other in others):
            distinct[rule] = scores[rule]
            others.append(rule)
    found = map(RankedRule, distinct, distinct.values(), softmax(list(distinct.values())).tolist())
    return sorted(found, key=lambda one: -one.score)


def _is_like(rule: Terms, other: Terms, pool: TermPool) -> bool:
    """Of rules on the same inputs: whether they forbid as much of each bad episode, or are near the same good steps."""
    shares = np.array([pool.outcomes.shares[list(one)].max(0) for one in (rule, other)])
    if shares.min(0).sum() >= SAME_STEPS * shares.max(0).sum():
        return True
    return bool(min(pool.overlaps[np.ix_(*pair)].max(1).min() for pair in ((rule, other), (other, rule))) >= LIKE)


def doubt_figures(found: Sequence[RankedRule], pool: TermPool) -> Figures:
    """Of the likeliest answer, and of the likeliest rule. They tell whether the right one was proposed at all."""
    best = next(one for one in found if one.terms)
    own = figures_of(np.array([best.terms]), pool)
    figures = {name: own[name] for name in ("length", "unbroken", "spared", "marks_matched")}
    figures |= {"episodes": own["episodes"] / len(best.terms), "score": np.arcsinh([best.score])}
    figures = {name: values * bool(found[0].terms) for name, values in figures.items()}
    rest = {"rule": bool(found[0].terms), "no_rule": not found[0].terms, "probability": np.log(found[0].probability)}
    return figures | {name: np.array([value], float) for name, value in rest.items()}
