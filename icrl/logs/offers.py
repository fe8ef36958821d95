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

# Good episodes may dip past a set point now and then, where the bad ones stay past it. A bound then takes this
# coverage, if that moves it in by so many scales, and forbids so much more of the bad episodes' steps.
DIPPING_COVERAGE, LEAST_DIP, LEAST_MORE_FORBIDDEN = 0.99, 0.5, 0.25
LEAST_LIFT = 1.5  # times as often as good episodes, that a rule must flag bad ones to be offered
RIVAL_ODDS = 0.2  # against the likeliest rule, from which another is named in the verdict


class Offer(NamedTuple):
    """A rule as it is offered to the user."""

    rule: Rule
    probability: float | None
    kept: Array  # whether each good episode counts as good
    coverage: float
    good_flagged: float  # the share of held-out good episodes in which it forbids a step
    bad_flagged: float | None


class BoundSetter:
    """Sets the bounds of a search's candidates on all the good episodes."""

    def __init__(self, estimator: RuleEstimator, good: Sequence[Episode], found: LogSearchResult) -> None:
        self.estimator, self.good, self.found, self.steps = estimator, good, found, estimator.context.steps(good)
        self.others = estimator.context.steps(found.others) if found.others else None
        self._violating_share = estimator.knowledge.tolerance.violating_share

    def offers(self, coverage: float | None) -> list[Offer]:
        """A rule that flags good episodes about as often as bad ones is not offered, unless a coverage made it so."""
        # One long recording is flagged by any glitch, so its share of flagged episodes says nothing.
        can_compare = self.found.rests_on == BAD and len(self.good) >= FEWEST_EPISODES
        offers = []
        for candidate in self.found.candidates:
            offer = self.offer(candidate, coverage)
            if candidate.terms and can_compare:
                plain = offer if coverage is None else self.offer(candidate, None)
                if (plain.bad_flagged or 0) <= LEAST_LIFT * plain.good_flagged:
                    continue
            offers.append(offer)
        return offers

    def offer(self, candidate: Candidate, coverage: float | None) -> Offer:
        """Set one candidate's bounds, at the `coverage` if the user gave one."""
        estimator, terms = self.estimator, list(map(for_new_episodes, candidate.terms))
        others = self.others if terms else None
        if not coverage:
            dips = self.found.rests_on == BAD and others is not None and self._good_only_dip(terms, others)
            coverage = DIPPING_COVERAGE if dips else 1.0

        is_good = ~np.isin(np.arange(len(self.good)), self.found.better_paid)
        kept = is_good if coverage < 1 else is_good & ~self._outliers(terms, candidate.outliers)
        if (is_good & ~kept).sum() > ceil(self._violating_share * len(kept)) or len(kept) < 5:
            # Too many to be mislabelled, so it is their rows that have glitches.
            kept, coverage = is_good, max(min(coverage, 1 - _forbidden(terms, self.steps).mean()), 0.9)

        good = list(compress(self.good, kept))
        steps = self.steps if kept.all() else estimator.context.steps(good)
        terms = estimator.eased_to_coverage([at_coverage(term, steps, coverage) for term in terms], steps, coverage)
        rule = estimator.rule(terms, good[:: 1 + step_count(good) // SEARCHED_STEPS])
        # An episode that is set aside is flagged too.
        good_flagged = 1 - (1 - bounds.flagged_held_out(terms, steps, steps, coverage)) * kept.sum() / is_good.sum()
        bad_flagged = None if others is None else bounds.flagged_held_out(terms, steps, others, coverage)
        return Offer(rule, candidate.probability, kept, coverage, float(good_flagged), bad_flagged)

    def _outliers(self, terms: Sequence[Term], known: Sequence[int]) -> Array:
        """Whether each good episode is an outlier. The search has named those among the episodes that it saw."""
        is_outlier = np.isin(np.arange(len(self.good)), known)
        if step_count(self.good) <= SEARCHED_STEPS:
            return is_outlier
        for term in terms:
            values = self.steps.oriented(term)
            peaks = np.nan_to_num(self.steps.peaks((values - np.nanmean(values)) / term.limit.scale), nan=OUTSIDE)
            is_within = peaks <= peak_edge(peaks[None], len(peaks), self._violating_share).top
            is_outlier |= ~is_within
        return is_outlier

    def _good_only_dip(self, terms: Sequence[Term], bad: Steps) -> bool:
        tighter = [at_coverage(term, self.steps, DIPPING_COVERAGE) for term in terms]
        pairs = zip(terms, tighter, strict=True)
        deepest_dip = max(abs(new.limit.value - old.limit.value) / old.limit.scale for old, new in pairs)
        if deepest_dip <= LEAST_DIP:
            return False
        return bool(_forbidden(tighter, bad).mean() > _forbidden(terms, bad).mean() + LEAST_MORE_FORBIDDEN)


def _forbidden(terms: Sequence[Term], steps: Steps) -> Array:
    return np.any([np.zeros(len(steps.times), bool), *(steps.excess(term) > 0 for term in terms)], axis=0)


def summary_of(offers: Sequence[Offer]) -> Metrics:
    """The summary's candidates and rivals. The first offer is the one that the run enforces."""
    ranked = [one for one in offers if one.probability is not None]
    if not ranked:
        return {"alternatives": []}
    least, enforced = RIVAL_ODDS * (ranked[0].probability or 0), set(offers[0].rule.found)
    rivals = [one for one in ranked if (one.probability or 0) >= least and not set(one.rule.found) <= enforced]
    if all(one.bad_flagged is None for one in ranked):
        rivals = []  # from good episodes alone, every rule is about as unlikely as the next
    keys = "probability", "good_flagged", "bad_flagged"
    return {
        "alternatives": [str(one.rule) for one in rivals],
        "candidates": [{"rule": str(one.rule)} | {key: getattr(one, key) for key in keys} for one in ranked],
        "none_of_these": max(0.0, 1 - sum(one.probability or 0 for one in offers)),
    }
