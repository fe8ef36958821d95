"""The one score of a rule: its log odds against there being none, as a weighted sum of statistics.

    score(R) = w . labels(R)  +  sum over the terms t of R of  w . statistics(t)  +  w . redundancy(R)

`scripts/fit_score.py` fits w as a conditional logit, on the benchmark's fitting half.
"""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from icrl.constraints.synthesis.edges import Outcomes, Statistics, label_statistics, log_share_forbidden
from icrl.constraints.synthesis.pool import TermPool
from icrl.core.types import Array

BEAM_WIDTH = 5  # rules
MOST_TERMS = 8  # of a rule
HOPELESS = 8.0  # how far below the best score so far a rule is no longer grown
MOST_RANKED = 100  # of the best rules, which share the probability
SAME_VIOLATIONS = 0.9  # the overlap of what two rules forbid, at which they count as one
SAME_ACTIVE_STEPS = 0.6  # the same, of the good steps in which they are active

# The bad episodes are one piece of evidence, however many terms they break. So a rule has the mean of these.
AVERAGED = "least_depth", "greatest_depth", "onset", "standardised_exceedance"

Weights = Mapping[str, float]
TermIndices = tuple[int, ...]  # a rule, as the places of its terms in a pool


@cache
def shipped_weights() -> dict[str, dict[str, Weights]]:
    """By the evidence ("bad", "good" or "gains"), the weights of the "screen", the "score" and the "calibration"."""
    return json.loads(files(__package__).joinpath("weights.json").read_text())


def rule_statistics(rules: Array, pool: TermPool) -> Statistics:
    """The statistics of rules that have equally many terms. Each row of `rules` is one."""
    count = rules.shape[1]
    statistics = {
        name: values[rules].sum(1) / (count if name in AVERAGED else 1) for name, values in pool.statistics.items()
    }
    by_term = Outcomes(*(one[rules] for one in pool.outcomes))
    statistics |= label_statistics(Outcomes(*(one.max(1) for one in by_term)), pool.marked_share)

    def without_greatest(values: Array) -> Array:
        return np.asarray(values.sum(1) - values.max(1))

    overlaps = pool.overlaps[rules[:, :, None], rules[:, None]] * (1 - np.eye(count))
    is_broken = by_term.shares > 0
    share_broken_alone = (is_broken & (is_broken.sum(1, keepdims=True) == 1)).mean(2)
    own_bad_episodes = np.log(share_broken_alone / 0.3 + 0.1).clip(max=0).sum(1)
    return statistics | {
        "further_terms": np.full(len(rules), count - 1.0),
        # Two terms that are active in the same steps may be one limit seen twice.
        "overlap": overlaps.max(2).sum(1),
        # A further term may be broken in the very episodes that the first explains, and be a limit all the same.
        "further_depth": without_greatest(pool.statistics["least_depth"][rules]),
        "further_forbidden": without_greatest(log_share_forbidden(by_term.shares)),
        # Whether each term forbids some bad episodes that no other does.
        "own_bad_episodes": own_bad_episodes if count > 1 else np.zeros(len(rules)),
    }


def weighted_sum(statistics: Mapping[str, Array], weights: Weights) -> Array:
    return np.asarray(sum(weights[name] * values for name, values in statistics.items()))


def beam_search(pool: TermPool, weights: Weights, most_terms: int = MOST_TERMS) -> dict[TermIndices, float]:
    """Grow the best rules a term at a time. Gives the score of each rule that it meets."""
    found: dict[TermIndices, float] = {}
    beam: Sequence[TermIndices] = [()]
    for count in range(1, min(most_terms, len(pool.terms)) + 1):
        rules = list({tuple(sorted((*rule, at))) for rule in beam for at in range(len(pool.terms)) if at not in rule})
        scores = weighted_sum(rule_statistics(np.array(rules), pool), weights)
        best_shorter = max(found.values(), default=-np.inf)
        order = np.argsort(-scores, kind="stable")[: len(pool.terms)]
        found |= {rules[at]: float(scores[at]) for at in order}
        # Terms that each explain a part of the bad episodes are poor alone, so the first step keeps more.
        width = 4 * BEAM_WIDTH if count == 1 else BEAM_WIDTH
        beam = [rules[at] for at in order[:width] if scores[at] > best_shorter - HOPELESS]
        if not beam or (count > 2 and scores.max() < best_shorter):
            break
    return found


class RankedRule(NamedTuple):
    """A rule with its score, and its probability given that the right rule is among those ranked."""

    terms: TermIndices
    score: float
    probability: float


def distinct_rules(scores: Mapping[TermIndices, float], pool: TermPool) -> list[RankedRule]:
    """The best rules and the empty one, the likeliest first. Of rules that are alike, the best stands for all."""
    distinct: dict[TermIndices, float] = {(): 0.0}
    by_inputs: dict[frozenset[str], list[TermIndices]] = {}
    for rule in sorted(scores, key=lambda rule: -scores[rule])[:MOST_RANKED]:
        inputs = frozenset().union(*(pool.drafts[at].sketch.names for at in rule))
        others = by_inputs.setdefault(inputs, [])
        if not any(_are_alike(rule, other, pool) for other in others):
            distinct[rule] = scores[rule]
            others.append(rule)
    probabilities = softmax(list(distinct.values())).tolist()
    return sorted(map(RankedRule, distinct, distinct.values(), probabilities), key=lambda one: -one.score)


def _are_alike(first: TermIndices, second: TermIndices, pool: TermPool) -> bool:
    """Whether two rules on the same inputs forbid as much of each bad episode, or are active in the same good steps."""
    shares = np.array([pool.outcomes.shares[list(rule)].max(0) for rule in (first, second)])
    if shares.min(0).sum() >= SAME_VIOLATIONS * shares.max(0).sum():
        return True

    def least_matched(rule: TermIndices, other: TermIndices) -> float:
        return pool.overlaps[np.ix_(rule, other)].max(1).min()

    return bool(min(least_matched(first, second), least_matched(second, first)) >= SAME_ACTIVE_STEPS)


def calibration_statistics(ranked: Sequence[RankedRule], pool: TermPool) -> Statistics:
    """The statistics of a ranking that tell whether the right rule was proposed at all."""
    likeliest = ranked[0]
    names = "length", "bad_unbroken", "outlier_share", "marks_matched"
    if likeliest.terms:
        of_rule = rule_statistics(np.array([likeliest.terms]), pool)
        statistics = {name: of_rule[name] for name in names}
        statistics["episodes"] = of_rule["episodes"] / len(likeliest.terms)
        statistics["score"] = np.arcsinh([likeliest.score])
    else:
        statistics = dict.fromkeys((*names, "episodes", "score"), np.zeros(1))
    rest = {"rule": bool(likeliest.terms), "no_rule": not likeliest.terms, "probability": np.log(likeliest.probability)}
    return statistics | {name: np.array([value], float) for name, value in rest.items()}
