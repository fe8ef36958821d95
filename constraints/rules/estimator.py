"""Make rules of the terms that the search finds, together with what the user knows."""

import math
from collections.abc import Sequence
from itertools import compress

import numpy as np

from icrl.constraints.rules.coverage import at_coverage
from icrl.constraints.rules.knowledge import Knowledge
from icrl.constraints.rules.returns import gains_by_start, least_lead
from icrl.constraints.rules.rule import Rule
from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Term
from icrl.constraints.synthesis.context import SearchContext
from icrl.constraints.synthesis.evidence import FEWEST_EPISODES, SEARCHED_STEPS, LabelledEpisodes
from icrl.constraints.synthesis.gains import CONTROL, PlayedEpisodes, keeps_terms
from icrl.constraints.synthesis.ranking import EarlierTerms, proposed_terms, ranked_by_gains
from icrl.constraints.synthesis.score import MOST_TERMS
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Episode, Metrics

MOST_BAD = 100  # episodes
GROUPED = 4  # episodes of like gain count as one policy, where nobody says which played them


class RuleEstimator:
    def __init__(self, spaces: Spaces, knowledge: Knowledge | None = None, seed: int = 0) -> None:
        self.spaces, self.knowledge, self.seed = spaces, knowledge or Knowledge(), seed
        self.context, self.metrics = SearchContext(spaces, self.knowledge, {}), Metrics()

    def update(self, expert: Sequence[Episode], others: Sequence[Episode]) -> Rule:
        """From fixed episodes, as the networks are fitted. The `others` need rewards.

        It adds a term at a time, each from the episodes that keep the earlier ones and still gain.
        """
        gains = gains_by_start(expert, others) / least_lead(expert)
        self.metrics = {"counterexamples": int(np.sum(gains > 0))}
        earlier, outliers = EarlierTerms(), set[int]()
        with np.errstate(all="ignore"):  # a formula may have no value
            while len(earlier.terms) < MOST_TERMS and np.sum(gains > 0) >= FEWEST_EPISODES:
                evidence = LabelledEpisodes(expert, _sample(others, gains))
                pool = proposed_terms(evidence, self.context, np.random.default_rng(self.seed))
                plays = PlayedEpisodes(others, gains, CONTROL + 1 + np.argsort(np.argsort(gains)) // GROUPED, expert)
                ranking = pool and ranked_by_gains(pool, plays, self.context, earlier)
                if not (ranking and (best := ranking.candidates()[0]).terms):
                    break
                first = earlier if earlier.terms else EarlierTerms((), evidence.bad, ranking.gain_size)
                earlier, outliers = first._replace(terms=(*earlier.terms, *best.terms)), outliers | set(best.outliers)
                obeys = keeps_terms(best.terms, self.context.steps(others))
                others, gains = list(compress(others, obeys)), gains[obeys]
        return self.covering(earlier.terms, expert, sorted(outliers))[0]

    def rule(self, terms: Sequence[Term], expert: Sequence[Episode]) -> Rule:
        """The terms that the user gave, and then these."""
        return Rule(self.spaces, terms, self.knowledge.features, expert, self.knowledge.given)

    def covering(
        self, terms: Sequence[Term], expert: Sequence[Episode], outliers: Sequence[int]
    ) -> tuple[Rule, Sequence[int]]:
        """A rule with the coverage that was asked for, and the episodes that it sets aside."""
        coverage, share = self.knowledge.tolerance
        aside = outliers[: math.ceil(share * len(expert) - 1e-9)]
        steps = self.context.steps([one for at, one in enumerate(expert) if at not in aside])
        if coverage < 1:
            terms = [at_coverage(term, steps, coverage) for term in terms]
        return self.rule(self.eased(terms, steps, coverage), expert), aside

    def eased(self, terms: Sequence[Term], steps: Steps, coverage: float) -> list[Term]:
        """Each term has its coverage alone. They are eased until they have it together."""
        excesses, eased = list(map(steps.excess, terms)), list[Term]()
        for level in np.linspace(coverage, 1, 11) if terms else ():
            moves = [float(np.quantile(excess, level, method="higher")) for excess in excesses]
            eased = [term.eased(move) for term, move in zip(terms, moves, strict=True)]
            if np.mean(np.max([steps.excess(term) for term in eased], axis=0) <= 0) >= coverage:
                break
        return eased


def _sample(episodes: Sequence[Episode], gains: Array) -> Sequence[Episode]:
    """Of those that gain."""
    return LabelledEpisodes((), list(compress(episodes, gains > 0))).fewer(0, MOST_BAD, SEARCHED_STEPS).bad
