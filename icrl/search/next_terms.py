"""The one question that a rule search asks of its experiments: given some terms, is there a further one?"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from icrl.constraints.rules.returns import ExpertReturn
from icrl.constraints.rules.terms import Term
from icrl.constraints.synthesis import score
from icrl.constraints.synthesis.context import SearchContext
from icrl.constraints.synthesis.evidence import FEWEST_EPISODES, LabelledEpisodes
from icrl.constraints.synthesis.gains import PlayedEpisodes, cumulative_violation, price
from icrl.constraints.synthesis.grammar import Part, Sketch
from icrl.constraints.synthesis.pool import TermPool, pool_of
from icrl.constraints.synthesis.ranking import (
    Candidate,
    EarlierTerms,
    Ranking,
    proposed_terms,
    ranked_as_provisional,
    ranked_by_gains,
)
from icrl.core.parallel import in_team
from icrl.core.types import Episode
from icrl.language.tree import Name
from icrl.search.attacks import Attack, attacks_on, gain_at_stake, outlines
from icrl.search.counterexamples import NONE, Counterexamples, from_explorers, from_gaining_attacks, plays

RIVAL = 0.08  # odds against the likeliest answer, from which another is worth an experiment
# Log odds, from which a term needs no second opinion. What the reward pays for tempts any learner, and may be no limit.
CONVINCING = 4.0


class NextTerms(NamedTuple):
    """The terms that could explain what adversaries did while they kept some others."""

    kept: Sequence[Term]
    counterexamples: Counterexamples = NONE
    ranking: Ranking | None = None
    plays: PlayedEpisodes | None = None  # whose gains it was ranked by

    @property
    def best(self) -> Term | None:
        """None if it is likelier that there is no further term."""
        return next(iter(self.likely_terms), None)

    @property
    def likely_terms(self) -> list[Term]:
        """All that are likelier than no further term, the likeliest first."""
        if self.ranking is None:
            return []
        scores = self.ranking.scores
        return [
            self.ranking.pool.terms[at] for (at,) in sorted(scores, key=lambda one: -scores[one]) if scores[at,] > 0
        ]

    @property
    def top_score(self) -> float:
        return self.ranking.top_score if self.ranking else -np.inf

    @property
    def is_clear(self) -> bool:
        """Whether it has a best term, and no rival to that."""
        return self.best is not None and all(odds < RIVAL for _, odds in self.alternatives(self.best))

    def place(self, term: Term) -> int | None:
        found = [one.outline for one in self.ranking.pool.terms] if self.ranking else []
        return found.index(term.outline) if term.outline in found else None

    def figure(self, name: str, term: Term) -> float | None:
        figures, place = self.ranking.pool.statistics if self.ranking else {}, self.place(term)
        return float(figures[name][place]) if name in figures and place is not None else None

    def tail(self, term: Term) -> float:
        """By how many spreads the expert's highest peaks of it scatter, if it was ranked here."""
        place = self.place(term)
        return self.ranking.pool.drafts[place].tail_scale if self.ranking and place is not None else 0.0

    def score(self, term: Term) -> float:
        """The log odds of this term against none."""
        place = self.place(term)
        return self.ranking.scores[place,] if self.ranking and place is not None else -np.inf

    def candidate(self, term: Term | None) -> Candidate:
        """This term or none, with its probability if it was ranked here."""
        place = self.place(term) if term else None
        if self.ranking is None or (term and place is None):
            return Candidate((term,) if term else (), None)
        places = () if place is None else (place,)
        return self.ranking.candidate(places, self.ranking.probability(places))

    def alternatives(self, term: Term | None) -> list[tuple[tuple[Term, ...], float]]:
        """The other answers, each with its odds against this term or none."""
        if (own := self.candidate(term)).probability is None or self.ranking is None:
            return []
        ranking = self.ranking
        others = (ranking.candidate(one.terms, ranking.probability(one.terms)) for one in ranking.rules)
        odds = [(one.terms, (one.probability or 0) / own.probability) for one in others]
        return [(terms, one) for terms, one in odds if outlines(terms) != outlines(own.terms)]


class NextTermFinder:
    """A search of the grammar takes seconds, so it is not made twice for the same experiments."""

    def __init__(
        self,
        context: SearchContext,
        seed: int,
        good: Sequence[Episode],
        baseline: ExpertReturn,
        cloned: Sequence[Episode],
        threads: int = 1,
    ) -> None:
        self.context, self.baseline, self.good, self._seed, self._cloned = context, baseline, good, seed, cloned
        self._threads = threads
        self._by_gains: dict[tuple[object, int], NextTerms] = {}
        self._by_temptation: dict[int, NextTerms] = {}

    def next_terms(self, kept: Sequence[Term], attacks: Sequence[Attack]) -> NextTerms:
        """Gains over the expert are the first evidence. Where the reward led the explorers is the second."""
        stage, own_attacks = self.by_gains(kept, attacks), attacks_on(kept, attacks)
        if kept or stage.top_score >= CONVINCING:
            return stage
        if len(own_attacks) not in self._by_temptation:
            self._by_temptation[len(own_attacks)] = self._tempted(own_attacks)
        return max(stage, self._by_temptation[len(own_attacks)], key=lambda one: one.top_score)

    def by_gains(self, kept: Sequence[Term], attacks: Sequence[Attack]) -> NextTerms:
        """From those of the `attacks` that attacked exactly these terms."""
        own_attacks = attacks_on(kept, attacks)
        if (key := (outlines(kept), len(own_attacks))) not in self._by_gains:
            staged = partial(self._ruled, kept, own_attacks, attacks) if kept else partial(self._free, own_attacks)
            self._by_gains[key] = in_team(self._threads if own_attacks else 1, staged)
        return self._by_gains[key]

    def prices(self, terms: Sequence[Term], attacks: Sequence[Attack], otherwise: float) -> list[float]:
        """What the free adversaries gain for a unit of each term's violation, if any of them breaks it."""
        episodes, gains, _ = self.next_terms((), attacks).counterexamples
        if not episodes:
            return [otherwise] * len(terms)
        steps = self.context.steps(episodes)
        violations = (cumulative_violation(term, steps) for term in terms)
        return [float(price(gains, own, np.sqrt(gains))) if own.any() else otherwise for own in violations]

    def _free(self, own_attacks: Sequence[Attack]) -> NextTerms:
        gaining = from_gaining_attacks(own_attacks, self.baseline, gain_at_stake(own_attacks, self.baseline.lead))
        found = gaining if gaining.episodes else from_explorers(own_attacks, self.baseline)
        pool, played = self._pool(found, own_attacks), plays(own_attacks, self.baseline, self._cloned)
        return NextTerms((), found, pool and ranked_by_gains(pool, played, self.context, EarlierTerms()), played)

    def _tempted(self, own_attacks: Sequence[Attack]) -> NextTerms:
        explored = from_explorers(own_attacks, self.baseline)
        # Any longer formula finds something in the way of a learner that is still clumsy.
        walls = self._pool(explored, own_attacks, only_bounds=True)
        return NextTerms((), explored, walls and ranked_as_provisional(walls, self.context.steps(explored.episodes)))

    def _ruled(self, kept: Sequence[Term], own_attacks: Sequence[Attack], attacks: Sequence[Attack]) -> NextTerms:
        obedient = [one.within_its_terms(self.context.steps(one.episodes)) for one in own_attacks if one.episodes]
        if not obedient:
            return NextTerms(kept)
        # What came later is left out, so that a resumed run finds the same.
        last = max(at for at, one in enumerate(attacks) if one is own_attacks[-1])
        so_far = attacks[: last + 1]
        gaining = from_gaining_attacks(obedient, self.baseline, gain_at_stake(so_far, self.baseline.lead))
        found = gaining if gaining.episodes else from_gaining_attacks(obedient, self.baseline, at_stake=0)
        # A slight gain is mostly skill, for which some long formula can always be found.
        pool, free = self._pool(found, so_far, only_bounds=not gaining.episodes), self.by_gains((), so_far)
        played = plays(obedient, self.baseline, self._cloned)
        earlier = EarlierTerms(kept, free.counterexamples.episodes, free.ranking.gain_size if free.ranking else 0.0)
        return NextTerms(kept, found, pool and ranked_by_gains(pool, played, self.context, earlier), played)

    def _pool(self, found: Counterexamples, so_far: Sequence[Attack], only_bounds: bool = False) -> TermPool | None:
        """The terms that the expert keeps and the counterexamples break. Those attacked `so_far` are tried again."""
        if len(found.episodes) < FEWEST_EPISODES:
            return None
        attacked = list({term.outline: term for attack in so_far for term in attack.plan.terms}.values())
        evidence, rng = LabelledEpisodes(self.good, found.episodes), np.random.default_rng([self._seed, len(so_far)])
        if not only_bounds:
            return proposed_terms(evidence, self.context, rng, attacked)
        measurer = self.context.measurer(evidence, rng)
        bounds = [Sketch((Part(Name(variable), sign),), 1.0) for variable in measurer.variables for sign in (1, -1)]
        return pool_of(bounds, measurer, self.context, score.shipped_weights()["bad"]["screen"], attacked)
