"""The one question that a rule search asks of its experiments: given some terms, is there a further one?"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from icrl.constraints.rules.returns import ExpertReturn
from icrl.constraints.rules.terms import Term
from icrl.constraints.synthesis import score
from icrl.constraints.synthesis.evidence import FEWEST_EPISODES, Evidence
from icrl.constraints.synthesis.gains import price, violation
from icrl.constraints.synthesis.grammar import Part, Sketch
from icrl.constraints.synthesis.pool import Setting, pool_of
from icrl.constraints.synthesis.ranking import (
    Candidate,
    Earlier,
    Ranking,
    proposed_terms,
    ranked_by_gains,
    ranked_by_temptation,
)
from icrl.core.types import Episode
from icrl.language.tree import Name
from icrl.search.counterexamples import NONE, Counterexamples, of_explorers, of_gains, plays
from icrl.search.trials import Trial, attacks_on, outlines

RIVAL = 0.08  # odds against the likeliest answer, from which another is worth an experiment
# Log odds, from which a term needs no second opinion. What the reward pays for tempts any learner, and may be no limit.
CONVINCING = 8.0


class Stage(NamedTuple):
    """The terms that could explain what adversaries did while they kept some others."""

    kept: Sequence[Term]
    counterexamples: Counterexamples = NONE
    ranking: Ranking | None = None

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
        figures, place = self.ranking.pool.figures if self.ranking else {}, self.place(term)
        return float(figures[name][place]) if name in figures and place is not None else None

    def tail(self, term: Term) -> float:
        """By how many spreads the expert's highest peaks of it scatter, if it was ranked here."""
        place = self.place(term)
        return self.ranking.pool.drafts[place].tail if self.ranking and place is not None else 0.0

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
        """The likeliest other answers, each with its odds against this term or none."""
        if (own := self.candidate(term)).probability is None or self.ranking is None:
            return []
        others = (one for one in self.ranking.candidates() if outlines(one.terms) != outlines(own.terms))
        return [(one.terms, (one.probability or 0) / own.probability) for one in others]


class Stages:
    """A search of the grammar takes seconds, so it is not made twice for the same experiments."""

    def __init__(
        self, setting: Setting, seed: int, good: Sequence[Episode], baseline: ExpertReturn, cloned: Sequence[Episode]
    ) -> None:
        self.setting, self.baseline, self._seed, self._good, self._cloned = setting, baseline, seed, good, cloned
        self.known: dict[tuple[object, int], Stage] = {}

    def given(self, kept: Sequence[Term], trials: Sequence[Trial]) -> Stage:
        """From those of the `trials` that attacked exactly these terms."""
        attacks = attacks_on(kept, trials)
        if (key := (outlines(kept), len(attacks))) not in self.known:
            self.known[key] = self._ruled(kept, attacks, trials) if kept else self._free(attacks)
        return self.known[key]

    def prices(self, terms: Sequence[Term], trials: Sequence[Trial], otherwise: float) -> list[float]:
        """What the free adversaries gain for a unit of each term's violation, if any of them breaks it."""
        episodes, gains, _ = self.given((), trials).counterexamples
        if not episodes:
            return [otherwise] * len(terms)
        steps = self.setting.steps(episodes)
        violations = (steps.sums(violation(steps.excess(term))) for term in terms)
        return [float(price(gains, own, np.sqrt(gains))) if own.any() else otherwise for own in violations]

    def _free(self, attacks: Sequence[Trial]) -> Stage:
        """Gains over the expert are the first evidence. Where the reward led the explorers is the second."""
        gaining = of_gains(attacks, self.baseline, max(one.gain.value for one in attacks))
        explored = of_explorers(attacks, self.baseline)
        searched = self._searched((), gaining if gaining.episodes else explored, attacks, attacks)
        if searched.top_score >= CONVINCING:
            return searched
        return max(searched, self._walls(explored), key=lambda stage: stage.top_score)

    def _ruled(self, kept: Sequence[Term], attacks: Sequence[Trial], trials: Sequence[Trial]) -> Stage:
        obedient = [one.within_its_terms(self.setting.steps(one.episodes)) for one in attacks if one.episodes]
        # What came later is left out, so that a resumed run finds the same.
        last = max((at for at, one in enumerate(trials) if outlines(one.plan.terms) == outlines(kept)), default=0)
        so_far = trials[: last + 1]
        found = of_gains(obedient, self.baseline, max(one.gain.value for one in so_far))
        return self._searched(kept, found, obedient, so_far)

    def _searched(
        self, kept: Sequence[Term], found: Counterexamples, attacks: Sequence[Trial], so_far: Sequence[Trial]
    ) -> Stage:
        """The terms that were attacked `so_far` are ranked among the new ones."""
        if len(found.episodes) < FEWEST_EPISODES:
            return Stage(kept, found)
        attacked = {term.outline: term for trial in so_far for term in trial.plan.terms}
        rng = np.random.default_rng([self._seed, len(so_far)])
        pool = proposed_terms(Evidence(self._good, found.episodes), self.setting, rng, list(attacked.values()))
        played = plays(attacks, self.baseline, self._cloned)
        earlier = Earlier()
        if kept:
            free = self.given((), so_far)
            earlier = Earlier(kept, free.counterexamples.episodes, free.top_score)
        return Stage(kept, found, pool and ranked_by_gains(pool, played, self.setting, earlier))

    def _walls(self, explored: Counterexamples) -> Stage:
        """Plain bounds alone, since any longer formula finds something in the way of a learner that is still clumsy."""
        if len(explored.episodes) < FEWEST_EPISODES:
            return Stage((), explored)
        gauge = self.setting.gauge(Evidence(self._good, explored.episodes), np.random.default_rng(self._seed))
        bounds = [Sketch((Part(Name(atom), sign),), 1.0) for atom in gauge.atoms for sign in (1, -1)]
        pool = pool_of(bounds, gauge, self.setting, score.shipped()["bad"]["screen"])
        return Stage((), explored, pool and ranked_by_temptation(pool, self.setting.steps(explored.episodes)))
