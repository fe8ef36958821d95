"""The rule that the experiments so far support, and the rules that they leave open."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
from scipy.special import expit

from icrl.constraints.rules.terms import Term
from icrl.constraints.synthesis.gains import LEAST_SKILL
from icrl.constraints.synthesis.ranking import MOST_RULES, Candidate, shares_covered
from icrl.search.attacks import Attack, attacks_on, outlines, share_left
from icrl.search.next_terms import RIVAL, NextTermFinder, NextTerms

WHOLLY = 0.97  # of a term's forbidden steps, that another must forbid to stand for it


class Belief:
    """It grows and shrinks a term at a time. It follows from the trials alone, so it needs no saving."""

    def __init__(self, finder: NextTermFinder, attacks: Sequence[Attack], earlier: Sequence[Term]) -> None:
        self.finder, self.attacks, self.terms = finder, attacks, tuple(earlier)
        self.added, self.dropped = 0, list[Term]()
        # For each term, the stage that last called for it. An earlier run has tested its terms against each other.
        self.support = {term.outline: self.next_terms(())._replace(kept=self.without(term)) for term in earlier}
        self._seen = {outlines(earlier)}

    def without(self, term: Term) -> tuple[Term, ...]:
        return tuple(one for one in self.terms if one.outline != term.outline)

    def next_terms(self, terms: Sequence[Term]) -> NextTerms:
        return self.finder.next_terms(terms, self.attacks)

    def grow(self) -> bool:
        """Add the term that the adversaries under the rule still break, if there is one."""
        stage = self.next_terms(self.terms)
        if stage.best is None:
            return False
        term, replaced = self._widest(stage, stage.best)
        if not self._move_to((*(one for one in self.terms if one not in replaced), term)):
            return False
        self.support[term.outline], self.added = stage, self.added + 1
        return True

    def _widest(self, stage: NextTerms, best: Term) -> tuple[Term, list[Term]]:
        """The `best` term, or a shorter way to say it and some of the rule's. Also the terms that it stands for."""
        context, parts = self.finder.context, (*self.terms, best)
        episodes = [*self.next_terms(()).counterexamples.episodes, *stage.counterexamples.episodes]
        # Only a size or a group's extreme says several things at once, and only if the expert meets several of them.
        likely = [term for term in stage.likely_terms if term is best or stage.figure("branch_diversity", term)]
        features = context.knowledge.features
        options = []
        for term, shares in zip(likely, shares_covered(parts, likely, episodes, context), strict=True):
            within = [one for one in compress(parts, shares >= WHOLLY) if one.inputs(features) <= term.inputs(features)]
            if best in within:
                options.append((term.length - sum(one.length for one in within), term, within))
        _, term, within = min(options, key=lambda option: option[0], default=(0, best, []))
        return term, within

    @property
    def untested(self) -> list[Term]:
        """The terms that were chosen before some of the others, which may do their work."""
        return [
            one for one in self.terms if not outlines(self.without(one)) <= outlines(self.support[one.outline].kept)
        ]

    def is_needed(self, term: Term) -> bool:
        """Whether adversaries under the other terms gain by breaking it."""
        if (stage := self.next_terms(self.without(term))).score(term) > 0:
            self.support[term.outline] = stage
        return term not in self.untested

    def drop(self, term: Term) -> bool:
        """Only a fair adversary can show that the other terms are enough."""
        if self._is_tested(self.without(term)) and self._move_to(self.without(term)):
            self.dropped.append(term)
            return True
        return False

    def swap(self) -> bool:
        """Put a rival in a term's place, if it leaves so much less of the gain that it is now the likelier."""
        for odds, terms in sorted(self._neighbours(), key=lambda one: -one[0]):
            if odds <= 1 or len(terms) != len(self.terms) or self._by_gain_left(terms) <= 1:
                continue
            (old,) = (term for term in self.terms if term not in terms)
            if self._move_to(terms):
                self.support[terms[-1].outline] = self.support[old.outline]
                self.dropped.append(old)
                return True
        return False

    def _is_tested(self, terms: Sequence[Term]) -> bool:
        return any(attack.is_fair(self.finder.baseline.lead) for attack in attacks_on(terms, self.attacks))

    def _move_to(self, terms: tuple[Term, ...]) -> bool:
        """It never returns to a rule that it has left."""
        if outlines(terms) in self._seen:
            return False
        self.terms = terms
        self._seen.add(outlines(terms))
        return True

    @property
    def candidates(self) -> list[Candidate]:
        """The rule, and then the likeliest of those that differ from it in one term."""
        own = [self.support[term.outline].candidate(term) for term in self.terms]
        ending = self.next_terms(self.terms).candidate(None)
        outliers = tuple(sorted({at for one in own for at in one.outliers}))
        if not (self.terms or self.next_terms(()).ranking):
            return [Candidate((), None)]
        probability = float(np.prod([one.probability or 1 for one in (*own, ending)]))
        others = {outlines(terms): (odds, terms) for odds, terms in sorted(self._neighbours(), key=lambda one: one[0])}
        others.pop(outlines(self.terms), None)
        likeliest = sorted(others.values(), key=lambda one: -one[0])[:MOST_RULES]
        return [Candidate(self.terms, probability, outliers)] + [
            Candidate(terms, probability * min(odds, 1)) for odds, terms in likeliest
        ]

    def _neighbours(self) -> Iterator[tuple[float, tuple[Term, ...]]]:
        """Each with its odds against the rule."""
        for terms, odds in self.next_terms(self.terms).alternatives(None):
            yield odds, (*self.terms, *terms)
        for term in self.terms:
            for terms, odds in self.support[term.outline].alternatives(term):
                if outlines(terms) & outlines(self.terms):
                    continue
                swapped = (*self.without(term), *terms)
                # An adversary that keeps the other term, and gains by breaking this one, tells against it.
                refuted = self.next_terms(swapped).score(term) if terms else -np.inf
                yield odds * float(expit(-refuted)) * (self._by_gain_left(swapped) if terms else 1), swapped

    def _by_gain_left(self, rival: Sequence[Term]) -> float:
        """A factor on its odds. What the true rule leaves is skill, and each factor of ten in that is as likely."""
        if not (self._is_tested(rival) and self._is_tested(self.terms)):
            return 1.0
        own, other = (share_left(terms, self.attacks, self.finder.baseline.lead) for terms in (self.terms, rival))
        return (own + LEAST_SKILL) / (other + LEAST_SKILL)

    @property
    def rivals(self) -> list[Candidate]:
        best, *others = self.candidates
        return [one for one in others if (one.probability or 0) >= RIVAL * (best.probability or 1)]
