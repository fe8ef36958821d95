"""What the experiments so far make of each rule."""

from collections.abc import Sequence

import numpy as np

from icrl.constraints.rules.returns import ExpertReturn
from icrl.constraints.rules.terms import Term
from icrl.constraints.synthesis import score
from icrl.constraints.synthesis.evidence import FEWEST_EPISODES, Evidence
from icrl.constraints.synthesis.gains import LOG_ODDS, price, temptation, violation
from icrl.constraints.synthesis.grammar import Part, Sketch
from icrl.constraints.synthesis.pool import Pool, Setting, pool_of
from icrl.constraints.synthesis.ranking import Candidate, Ranking, proposed_terms, ranked_by_gains
from icrl.core.types import Episode
from icrl.language.tree import Name
from icrl.search.counterexamples import Counterexamples, of_explorers, of_gains, plays
from icrl.search.trials import Trial

RIVAL = 0.08  # odds against the likeliest answer, from which another is worth an experiment


class Proposer:
    """Searches the grammar. That takes seconds, so it does not do so twice for the same counterexamples."""

    def __init__(self, setting: Setting, seed: int, good: Sequence[Episode], earlier: Sequence[Term]) -> None:
        self.setting, self._seed, self._good, self._earlier = setting, seed, good, earlier
        self._pools: dict[tuple[int, ...], Pool | None] = {}

    def pool(self, found: Counterexamples, trials: Sequence[Trial]) -> Pool | None:
        """It has the terms that were attacked before the last of the counterexamples was played."""
        if len(found.episodes) < FEWEST_EPISODES:
            return None
        if found.sources not in self._pools:
            attacked = [*self._earlier, *(term for one in trials[: max(found.sources) + 1] for term in one.plan.terms)]
            kept = list({term.outline: term for term in attacked}.values())
            rng = np.random.default_rng([self._seed, *found.sources])
            self._pools[found.sources] = proposed_terms(Evidence(self._good, found.episodes), self.setting, rng, kept)
        return self._pools[found.sources]

    def walls(self, explored: Counterexamples) -> Ranking | None:
        """Plain bounds alone, since any longer formula finds something in the way of a learner that is still clumsy."""
        if len(explored.episodes) < FEWEST_EPISODES:
            return None
        gauge = self.setting.gauge(Evidence(self._good, explored.episodes), np.random.default_rng(self._seed))
        bounds = [Sketch((Part(Name(atom), sign),), 1.0) for atom in gauge.atoms for sign in (1, -1)]
        if (pool := pool_of(bounds, gauge, self.setting, score.shipped()["bad"]["screen"])) is None:
            return None
        steps = self.setting.steps(explored.episodes)
        odds = np.array([temptation(term, steps) for term in pool.terms])
        return ranked_by_gains(pool._replace(figures=pool.figures | {LOG_ODDS: odds}), self.setting, most_terms=1)


class Belief:
    """It follows from the trials alone, so it needs no saving.

    Gains over the expert are the first evidence. Where no rule explains them, or no explorer came near the expert, it
    also asks where the reward led the explorers, and goes by whichever gives the likelier rule.
    """

    def __init__(
        self, trials: Sequence[Trial], baseline: ExpertReturn, cloned: Sequence[Episode], proposer: Proposer
    ) -> None:
        self.setting, self.ranking = proposer.setting, None
        self.counterexamples = of_gains(trials, baseline)
        if pool := proposer.pool(self.counterexamples, trials):
            self.ranking = ranked_by_gains(pool.with_gains(plays(trials, baseline, cloned), self.setting), self.setting)
        best = self.ranking.answers[0].score if self.ranking else -np.inf
        if best <= 0 or not any(one.plan.is_exploring and one.is_competent(baseline.lead) for one in trials):
            explored = of_explorers(trials, baseline)
            tempted = proposer.walls(explored)
            if tempted and tempted.answers[0].score > best:
                self.ranking, self.counterexamples = tempted, explored
        self.candidates = self.ranking.candidates() if self.ranking else [Candidate((), None)]  # the likeliest first

    @property
    def best(self) -> Candidate:
        return self.candidates[0]

    def odds(self, candidate: Candidate) -> float:
        """Against the likeliest."""
        return (candidate.probability or 0) / (self.best.probability or 1)

    @property
    def rivals(self) -> list[Candidate]:
        return [one for one in self.candidates[1:] if self.odds(one) >= RIVAL]

    def prices(self, terms: Sequence[Term], otherwise: float) -> list[float]:
        """What the counterexamples gain for a unit of each term's violation, if any of them breaks it."""
        episodes, gains, *_ = self.counterexamples
        if not episodes:
            return [otherwise] * len(terms)
        steps = self.setting.steps(episodes)
        violations = (steps.sums(violation(steps.excess(term))) for term in terms)
        return [float(price(gains, own, np.sqrt(gains))) if own.any() else otherwise for own in violations]
