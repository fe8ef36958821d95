"""The rule that the attacks so far support, and the rules that they leave open."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from icrl.constraints.rules.terms import Term
from icrl.constraints.synthesis.gains import LEAST_SKILL
from icrl.constraints.synthesis.ranking import MOST_RULES, Candidate, shares_covered
from icrl.search.attacks import Attack, attacks_on, outlines, share_left
from icrl.search.next_terms import RIVAL_ODDS, NextTermFinder, NextTerms

WHOLLY_COVERED = 0.97  # the share of a term's forbidden steps that another must forbid, to take its place


class NeighbourRule(NamedTuple):
    """A rule that has one term more or less than the belief's, or another in the place of one."""

    terms: tuple[Term, ...]
    odds: float  # against the belief's rule


class Belief:
    """A rule that grows and shrinks a term at a time. It follows from the attacks alone, so it is never stored."""

    def __init__(self, finder: NextTermFinder, attacks: Sequence[Attack], earlier: Sequence[Term]) -> None:
        self.finder, self.attacks, self.terms = finder, attacks, tuple(earlier)
        self.added, self.dropped = 0, list[Term]()
        # For each term, the ranking that last called for it. An earlier run has tested its terms against each other.
        self.support = {term.outline: self.next_terms(())._replace(kept=self.without(term)) for term in earlier}
        self._visited = {outlines(earlier)}

    def without(self, term: Term) -> tuple[Term, ...]:
        return tuple(one for one in self.terms if one.outline != term.outline)

    def next_terms(self, kept: Sequence[Term]) -> NextTerms:
        return self.finder.next_terms(kept, self.attacks)

    def grow(self) -> bool:
        """Add the term that the adversaries under the rule still break. Returns whether there was one."""
        ranked = self.next_terms(self.terms)
        if ranked.best is None:
            return False
        term, replaced = self._shortest_form(ranked, ranked.best)
        kept = [one for one in self.terms if one not in replaced]
        if not self._move_to((*kept, term)):
            return False
        self.support[term.outline] = ranked
        self.added += 1
        return True

    def _shortest_form(self, ranked: NextTerms, best: Term) -> tuple[Term, list[Term]]:
        """The `best` term, or a shorter way to say it and some of the rule's. Also gives the terms that it replaces."""
        context, terms = self.finder.context, (*self.terms, best)
        features = context.knowledge.features
        episodes = [*self.next_terms(()).counterexamples.episodes, *ranked.counterexamples.episodes]
        # Only an `abs`, a `max` or a `min` says several things at once, and only if the expert meets several of them.
        forms = [one for one in ranked.likely_terms if one is best or ranked.statistic("branch_diversity", one)]
        options = []
        for form, shares in zip(forms, shares_covered(terms, forms, episodes, context), strict=True):
            covered = compress(terms, shares >= WHOLLY_COVERED)
            replaced = [one for one in covered if one.inputs(features) <= form.inputs(features)]
            if best in replaced:
                added_length = form.length - sum(one.length for one in replaced)
                options.append((added_length, form, replaced))
        _, form, replaced = min(options, key=lambda option: option[0], default=(0, best, []))
        return form, replaced

    @property
    def untested(self) -> list[Term]:
        """The terms that were chosen before some of the others, which may do their work."""
        return [
            one for one in self.terms if not outlines(self.without(one)) <= outlines(self.support[one.outline].kept)
        ]

    def confirm_need_of(self, term: Term) -> bool:
        """Count a term as tested if adversaries under the other terms gain by breaking it. Returns whether it is."""
        ranked = self.next_terms(self.without(term))
        if ranked.score(term) > 0:
            # This ranking had all the other terms, so with it as its support the term is no longer `untested`.
            self.support[term.outline] = ranked
        return term not in self.untested

    def drop(self, term: Term) -> bool:
        """Drop a term, if a fair attack has shown that the others are enough. Returns whether it did."""
        if self._has_fair_attack(self.without(term)) and self._move_to(self.without(term)):
            self.dropped.append(term)
            return True
        return False

    def swap(self) -> bool:
        """Take a rival that leaves so much less of the gain that it is now the likelier. Returns whether it did."""
        for terms, odds in sorted(self._neighbours(), key=lambda one: -one.odds):
            # It must be likelier, put one term in the place of another, and leave less gain than the rule does.
            if odds <= 1 or len(terms) != len(self.terms) or self._factor_for_gain_left(terms) <= 1:
                continue
            (old,) = (term for term in self.terms if term not in terms)
            if self._move_to(terms):
                self.support[terms[-1].outline] = self.support[old.outline]
                self.dropped.append(old)
                return True
        return False

    def _has_fair_attack(self, terms: Sequence[Term]) -> bool:
        return any(attack.is_fair(self.finder.baseline.lead) for attack in attacks_on(terms, self.attacks))

    def _move_to(self, terms: tuple[Term, ...]) -> bool:
        """Take these terms as the rule, unless it has been there before. So the search cannot go round in circles."""
        if outlines(terms) in self._visited:
            return False
        self.terms = terms
        self._visited.add(outlines(terms))
        return True

    def candidates(self) -> list[Candidate]:
        """The rule, and then the likeliest of those that differ from it in one term."""
        of_terms = [self.support[term.outline].candidate(term) for term in self.terms]
        no_further_term = self.next_terms(self.terms).candidate(None)
        if not (self.terms or self.next_terms(()).ranking):
            return [Candidate((), None)]
        # An answer that was never ranked has no probability, and counts as 1.
        probability = float(np.prod([one.probability or 1 for one in (*of_terms, no_further_term)]))
        outliers = tuple(sorted({at for one in of_terms for at in one.outliers}))
        # Where two neighbours are the same rule, the later and likelier stays.
        neighbours = {outlines(one.terms): one for one in sorted(self._neighbours(), key=lambda one: one.odds)}
        neighbours.pop(outlines(self.terms), None)
        likeliest = sorted(neighbours.values(), key=lambda one: -one.odds)[:MOST_RULES]
        others = [Candidate(one.terms, probability * min(one.odds, 1)) for one in likeliest]
        return [Candidate(self.terms, probability, outliers), *others]

    def _neighbours(self) -> Iterator[NeighbourRule]:
        for further, odds in self.next_terms(self.terms).alternatives(None):
            yield NeighbourRule((*self.terms, *further), odds)
        for term in self.terms:
            for substitute, odds in self.support[term.outline].alternatives(term):
                if not substitute:
                    yield NeighbourRule(self.without(term), odds)
                elif not outlines(substitute) & outlines(self.terms):
                    rival = (*self.without(term), *substitute)
                    # An adversary that keeps the rival, and gains by breaking this term, tells against the rival.
                    chance_unrefuted = float(expit(-self.next_terms(rival).score(term)))
                    yield NeighbourRule(rival, odds * chance_unrefuted * self._factor_for_gain_left(rival))

    def _factor_for_gain_left(self, rival: Sequence[Term]) -> float:
        """A factor on a rival's odds. What the true rule leaves is skill, whose share has a log-uniform prior."""
        if not (self._has_fair_attack(rival) and self._has_fair_attack(self.terms)):
            return 1.0
        lead = self.finder.baseline.lead
        under_rule, under_rival = share_left(self.terms, self.attacks, lead), share_left(rival, self.attacks, lead)
        return (under_rule + LEAST_SKILL) / (under_rival + LEAST_SKILL)


def rivals_among(candidates: Sequence[Candidate]) -> list[Candidate]:
    """The candidates that are too likely beside the first to be ignored."""
    best, *others = candidates
    return [one for one in others if (one.probability or 0) >= RIVAL_ODDS * (best.probability or 1)]
