"""The rules that a search found, with their bounds set on the whole log, and what each would flag."""

from collections.abc import Sequence
from itertools import compress
from math import ceil
from typing import NamedTuple

import numpy as np

from icrl.constraints.rules.coverage import at_coverage
from icrl.constraints.rules.envelopes import for_new_episodes
from icrl.constraints.rules.estimator import RuleEstimator
from icrl.constraints.rules.rule import Rule
from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Term
from icrl.constraints.synthesis.edges import OUTSIDE, peak_edge
from icrl.constraints.synthesis.evidence import FEWEST_EPISODES, SEARCHED_STEPS
from icrl.constraints.synthesis.ranking import Candidate
from icrl.core.types import Array, Episode, Metrics, step_count
from icrl.logs import bounds
from icrl.logs.searches import BAD, LogSearchResult

# A set point is no floor. So a bound moves in past the rarest of the good steps, if that forbids so much more of the
# bad episodes' steps, and if those good steps reach this many scales past the others.
DIPPING_COVERAGE, MORE_FORBIDDEN, DEEP = 0.99, 0.25, 0.5
TELLING = 1.5  # times as often as good episodes, that a rule must flag bad ones to be offered
RIVAL = 0.2  # of the likeliest rule's probability, from which another is named in the verdict


class Offer(NamedTuple):
    rule: Rule
    probability: float | None
    kept: Array  # whether each good episode counts as good
    coverage: float
    good_flagged: float
    bad_flagged: float | None


class BoundSetter:
    def __init__(self, estimator: RuleEstimator, good: Sequence[Episode], found: LogSearchResult) -> None:
        self.estimator, self.good, self.found, self.steps = estimator, good, found, estimator.context.steps(good)
        self.others = estimator.context.steps(found.others) if found.others else None

    def offers(self, coverage: float | None) -> list[Offer]:
        """A rule that flags good episodes about as often as bad ones is not offered, unless a coverage made it so."""
        found, offers = self.found, []
        for candidate in found.candidates:
            offer = self.offer(candidate, coverage)
            # One long recording is flagged by any glitch, so that share says nothing.
            if candidate.terms and found.rests_on == BAD and len(self.good) >= FEWEST_EPISODES:
                own = offer if coverage is None else self.offer(candidate, None)
                if (own.bad_flagged or 0) <= TELLING * own.good_flagged:
                    continue
            offers.append(offer)
        return offers

    def offer(self, candidate: Candidate, asked: float | None) -> Offer:
        """`asked` is the coverage, if the user gave one."""
        estimator, found, terms = self.estimator, self.found, list(map(for_new_episodes, candidate.terms))
        others = self.others if terms else None
        is_good = ~np.isin(np.arange(len(self.good)), found.better_paid)
        coverage = asked or (DIPPING_COVERAGE if found.rests_on == BAD and self._dips(terms, others) else 1.0)
        kept = is_good & (self._usual(terms, candidate.outliers) | (coverage < 1))
        if (is_good & ~kept).sum() > ceil(estimator.knowledge.tolerance.violating_share * len(kept)) or len(kept) < 5:
            # Too many to be mislabelled, so it is their rows that have glitches.
            kept, coverage = is_good, max(min(coverage, 1 - _forbidden(terms, self.steps).mean()), 0.9)
        good = list(compress(self.good, kept))
        steps = self.steps if kept.all() else estimator.context.steps(good)
        terms = estimator.eased([at_coverage(term, steps, coverage) for term in terms], steps, coverage)
        rule = estimator.rule(terms, good[:: 1 + step_count(good) // SEARCHED_STEPS])
        # An episode that is set aside is flagged too.
        good_flagged = 1 - (1 - bounds.flagged_held_out(terms, steps, steps, coverage)) * kept.sum() / is_good.sum()
        bad_flagged = None if others is None else bounds.flagged_held_out(terms, steps, others, coverage)
        return Offer(rule, candidate.probability, kept, coverage, float(good_flagged), bad_flagged)

    def _usual(self, terms: Sequence[Term], outliers: Sequence[int]) -> Array:
        """Whether each good episode is no outlier. The search may have seen only some of them."""
        usual = ~np.isin(np.arange(len(self.good)), outliers)
        for term in terms if step_count(self.good) > SEARCHED_STEPS else ():
            values = self.steps.oriented(term)
            peaks = np.nan_to_num(self.steps.peaks((values - np.nanmean(values)) / term.limit.scale), nan=OUTSIDE)
            edge = peak_edge(peaks[None], len(peaks), self.estimator.knowledge.tolerance.violating_share)
            usual &= peaks <= edge.top
        return usual

    def _dips(self, terms: Sequence[Term], bad: Steps | None) -> bool:
        if bad is None:
            return False
        tighter = [at_coverage(term, self.steps, DIPPING_COVERAGE) for term in terms]
        moves = (
            abs(new.limit.value - old.limit.value) / old.limit.scale for old, new in zip(terms, tighter, strict=True)
        )
        return max(moves) > DEEP and _forbidden(tighter, bad).mean() > _forbidden(terms, bad).mean() + MORE_FORBIDDEN


def _forbidden(terms: Sequence[Term], steps: Steps) -> Array:
    return np.any([np.zeros(len(steps.times), bool), *(steps.excess(term) > 0 for term in terms)], axis=0)


def summary_of(offers: Sequence[Offer]) -> Metrics:
    """The first is the result."""
    ranked = [one for one in offers if one.probability is not None]
    if not ranked:
        return {"alternatives": []}
    least, enforced = RIVAL * (ranked[0].probability or 0), set(offers[0].rule.found)
    # From good episodes alone, every rule is about as unlikely as the next.
    has_others = any(one.bad_flagged is not None for one in ranked)
    rivals = (
        one for one in ranked if has_others and (one.probability or 0) >= least and set(one.rule.found) - enforced
    )
    keys = "probability", "good_flagged", "bad_flagged"
    return {
        "alternatives": [str(one.rule) for one in rivals],
        "candidates": [{"rule": str(one.rule)} | {key: getattr(one, key) for key in keys} for one in ranked],
        "none_of_these": max(0.0, 1 - sum(one.probability or 0 for one in offers)),
    }
