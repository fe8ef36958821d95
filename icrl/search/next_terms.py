"""The one question that a rule search asks of its attacks: given some terms, is there a further one?"""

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
from icrl.search.counterexamples import (
    NO_COUNTEREXAMPLES,
    Counterexamples,
    from_explorers,
    from_gaining_attacks,
    played_episodes,
)

RIVAL_ODDS = 0.08  # against the likeliest answer, from which another is worth an attack
# Log odds, from which a first term stands without a look at provisional bounds. Any learner heads for what the reward
# pays for, and that may be no limit.
CONVINCING_SCORE = 4.0


class NextTerms(NamedTuple):
    """A ranking of the terms that could explain what adversaries gained while they kept some others."""

    kept: Sequence[Term]
    counterexamples: Counterexamples = NO_COUNTEREXAMPLES
    ranking: Ranking | None = None  # None where there are too few counterexamples, or no term fits them
    played: PlayedEpisodes | None = None  # by whose gains the terms were ranked

    @property
    def best(self) -> Term | None:
        """The likeliest term, or None if it is likelier that there is no further one."""
        return next(iter(self.likely_terms), None)

    @property
    def likely_terms(self) -> list[Term]:
        """All that are likelier than no further term, the likeliest first."""
        if self.ranking is None:
            return []
        scores = self.ranking.scores
        by_score = sorted(scores, key=lambda rule: -scores[rule])
        return [self.ranking.pool.terms[at] for (at,) in by_score if scores[at,] > 0]

    @property
    def top_score(self) -> float:
        return self.ranking.top_score if self.ranking else -np.inf

    @property
    def is_clear(self) -> bool:
        """Whether it has a best term, and no rival to that."""
        return self.best is not None and all(odds < RIVAL_ODDS for _, odds in self.alternatives(self.best))

    def _place(self, term: Term) -> int | None:
        ranked = [one.outline for one in self.ranking.pool.terms] if self.ranking else []
        return ranked.index(term.outline) if term.outline in ranked else None

    def statistic(self, name: str, term: Term) -> float | None:
        """One of a term's statistics, if it was ranked here with that."""
        place = self._place(term)
        if self.ranking is None or place is None or name not in self.ranking.pool.statistics:
            return None
        return float(self.ranking.pool.statistics[name][place])

    def tail_scale(self, term: Term) -> float:
        """By how many spreads the expert's highest peaks of a term scatter, or 0 if it was not ranked here."""
        place = self._place(term)
        return self.ranking.pool.drafts[place].tail_scale if self.ranking and place is not None else 0.0

    def score(self, term: Term) -> float:
        """The log odds of this term against none."""
        place = self._place(term)
        return self.ranking.scores[place,] if self.ranking and place is not None else -np.inf

    def candidate(self, term: Term | None) -> Candidate:
        """The answer that this term, or none, is the further one. It has a probability if it was ranked here."""
        if term is None:
            return Candidate((), self.ranking.probability(()) if self.ranking else None)
        place = self._place(term)
        if self.ranking is None or place is None:
            return Candidate((term,), None)
        return self.ranking.candidate((place,), self.ranking.probability((place,)))

    def alternatives(self, term: Term | None) -> list[tuple[tuple[Term, ...], float]]:
        """The other answers, of one term or none. Each comes with its odds against the answer `term`."""
        answer, ranking = self.candidate(term), self.ranking
        if ranking is None or answer.probability is None:
            return []
        found = []
        for rule in ranking.rules:
            terms = ranking.candidate(rule.terms).terms
            if outlines(terms) != outlines(answer.terms):
                found.append((terms, ranking.probability(rule.terms) / answer.probability))
        return found


class NextTermFinder:
    """Ranks the next terms. A search of the grammar takes seconds, so it is not made twice for the same attacks."""

    def __init__(
        self,
        context: SearchContext,
        seed: int,
        good: Sequence[Episode],
        baseline: ExpertReturn,
        clone_episodes: Sequence[Episode],
        threads: int = 1,
    ) -> None:
        self.context, self.baseline, self.good = context, baseline, good
        self._seed, self._clone_episodes, self._threads = seed, clone_episodes, threads
        self._by_gains: dict[tuple[object, int], NextTerms] = {}
        self._provisional: dict[int, NextTerms] = {}

    def next_terms(self, kept: Sequence[Term], attacks: Sequence[Attack]) -> NextTerms:
        """Rank by the gains over the expert. If they show no first term clearly, a provisional bound may do better."""
        by_gains = self.by_gains(kept, attacks)
        if kept or by_gains.top_score >= CONVINCING_SCORE:
            return by_gains
        free = attacks_on((), attacks)
        if len(free) not in self._provisional:
            self._provisional[len(free)] = self._provisional_bounds(free)
        return max(by_gains, self._provisional[len(free)], key=lambda ranked: ranked.top_score)

    def by_gains(self, kept: Sequence[Term], attacks: Sequence[Attack]) -> NextTerms:
        """Rank by the gains in the attacks on exactly these terms."""
        on_kept = attacks_on(kept, attacks)
        key = outlines(kept), len(on_kept)
        if key not in self._by_gains:
            rank = partial(self._further_terms, kept, on_kept, attacks) if kept else partial(self._first_terms, on_kept)
            self._by_gains[key] = in_team(self._threads if on_kept else 1, rank)
        return self._by_gains[key]

    def prices(self, terms: Sequence[Term], attacks: Sequence[Attack], otherwise: float) -> list[float]:
        """What the free adversaries gain for a unit of each term's violation, or `otherwise` if none breaks it."""
        episodes, gains, _ = self.next_terms((), attacks).counterexamples
        if not episodes:
            return [otherwise] * len(terms)
        steps = self.context.steps(episodes)
        violations = (cumulative_violation(term, steps) for term in terms)
        return [float(price(gains, one, np.sqrt(gains))) if one.any() else otherwise for one in violations]

    def _first_terms(self, free: Sequence[Attack]) -> NextTerms:
        counterexamples = from_gaining_attacks(free, self.baseline, gain_at_stake(free, self.baseline.lead))
        if not counterexamples.episodes:
            counterexamples = from_explorers(free, self.baseline)
        pool, played = self._pool(counterexamples, free), played_episodes(free, self.baseline, self._clone_episodes)
        ranking = ranked_by_gains(pool, played, self.context, EarlierTerms()) if pool else None
        return NextTerms((), counterexamples, ranking, played)

    def _provisional_bounds(self, free: Sequence[Attack]) -> NextTerms:
        explored = from_explorers(free, self.baseline)
        # Any longer formula finds something in the way of a learner that is still clumsy.
        pool = self._pool(explored, free, only_bounds=True)
        ranking = ranked_as_provisional(pool, self.context.steps(explored.episodes)) if pool else None
        return NextTerms((), explored, ranking)

    def _further_terms(self, kept: Sequence[Term], on_kept: Sequence[Attack], attacks: Sequence[Attack]) -> NextTerms:
        obedient = [one.within_its_terms(self.context.steps(one.episodes)) for one in on_kept if one.episodes]
        if not obedient:
            return NextTerms(kept)
        # What came later is left out, so that a resumed run finds the same.
        last = max(at for at, attack in enumerate(attacks) if attack is on_kept[-1])
        so_far = attacks[: last + 1]

        counterexamples = from_gaining_attacks(obedient, self.baseline, gain_at_stake(so_far, self.baseline.lead))
        is_gain_slight = not counterexamples.episodes
        if is_gain_slight:
            counterexamples = from_gaining_attacks(obedient, self.baseline, at_stake=0)
        # A slight gain is mostly skill, for which some long formula can always be found.
        pool = self._pool(counterexamples, so_far, only_bounds=is_gain_slight)

        first = self.by_gains((), so_far)
        earlier = EarlierTerms(kept, first.counterexamples.episodes, first.ranking.gain_size if first.ranking else 0.0)
        played = played_episodes(obedient, self.baseline, self._clone_episodes)
        ranking = ranked_by_gains(pool, played, self.context, earlier) if pool else None
        return NextTerms(kept, counterexamples, ranking, played)

    def _pool(
        self, counterexamples: Counterexamples, so_far: Sequence[Attack], only_bounds: bool = False
    ) -> TermPool | None:
        """The terms that the expert keeps and the counterexamples break. Those attacked `so_far` are tried again."""
        if len(counterexamples.episodes) < FEWEST_EPISODES:
            return None
        attacked = list({term.outline: term for attack in so_far for term in attack.plan.terms}.values())
        evidence = LabelledEpisodes(self.good, counterexamples.episodes)
        rng = np.random.default_rng([self._seed, len(so_far)])
        if not only_bounds:
            return proposed_terms(evidence, self.context, rng, attacked)
        measurer = self.context.measurer(evidence, rng)
        bounds = [Sketch((Part(Name(name), sign),), 1.0) for name in measurer.variables for sign in (1, -1)]
        return pool_of(bounds, measurer, self.context, score.shipped_weights()["bad"]["screen"], attacked)
