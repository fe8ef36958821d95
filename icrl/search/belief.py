"""What the experiments so far make of each rule."""

from collections.abc import Sequence

import numpy as np

from icrl.constraints.rules.returns import ExpertReturn
from icrl.constraints.rules.terms import Term
from icrl.constraints.synthesis import score
from icrl.constraints.synthesis.evidence import FEWEST_EPISODES, Evidence
from icrl.constraints.synthesis.gains import LOG_ODDS, price, temptation, violation
from icrl.constraints.synthesis.pool import Pool, Setting
from icrl.constraints.synthesis.ranking import Candidate, proposed_terms, ranked_by_gains
from icrl.core.types import Episode
from icrl.search.counterexamples import Counterexamples, counterexamples, plays
from icrl.search.trials import Trial

RIVAL = 0.08  # odds against the likeliest answer, from which another is worth an experiment


class Proposer:
    """Searches the grammar. That takes seconds, so it does not do so twice for the same counterexamples."""

    def __init__(self, setting: Setting, seed: int, good: Sequence[Episode], earlier: Sequence[Term]) -> None:
        self.setting, self._seed, self._good, self._earlier = setting, seed, good, earlier
        self._latest: tuple[tuple[int, ...], Pool | None] = (), None

    def pool(self, found: Counterexamples, trials: Sequence[Trial]) -> Pool | None:
        """It has the terms that were attacked before the last of the counterexamples was played."""
        if len(found.episodes) < FEWEST_EPISODES:
            return None
        if found.sources != self._latest[0]:
            attacked = [*self._earlier, *(term for one in trials[: max(found.sources) + 1] for term in one.plan.terms)]
            kept = list({term.outline: term for term in attacked}.values())
            evidence, rng = (
                Evidence(self._good, found.episodes),
                np.random.default_rng([self._seed, *found.sources]),
            )
            self._latest = found.sources, proposed_terms(evidence, self.setting, rng, kept)
        return self._latest[1]


class Belief:
    """It follows from the trials alone, so it needs no saving."""

    def __init__(
        self, trials: Sequence[Trial], baseline: ExpertReturn, cloned: Sequence[Episode], proposer: Proposer
    ) -> None:
        self.counterexamples = found = counterexamples(trials, baseline)
        self.setting, self.ranking = proposer.setting, None
        self.candidates = [Candidate((), None)]  # the likeliest first
        if (pool := proposer.pool(found, trials)) is None:
            return
        if found.out_earn:
            pool = pool.with_gains(plays(trials, baseline, cloned), self.setting)
        else:
            steps = self.setting.steps(found.episodes)
            odds = np.array([temptation(term, steps) for term in pool.terms])
            pool = pool._replace(figures=pool.figures | {LOG_ODDS: odds})
        # A learner that is only on its way shows one wall at most.
        self.ranking = ranked_by_gains(pool, self.setting, score.MOST_TERMS if found.out_earn else 1)
        self.candidates = self.ranking.candidates()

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
