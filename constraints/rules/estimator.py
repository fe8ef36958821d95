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
from icrl.core.types import Episode, Metrics

MOST_BAD = 100  # episodes
POLICY_SIZE = 4  # episodes of like gain count as one policy, where nobody says which played them


class RuleEstimator:
    """Builds rules for one task. `update` also finds one, from episodes that are given."""

    def __init__(self, spaces: Spaces, knowledge: Knowledge | None = None, seed: int = 0) -> None:
        self.spaces, self.knowledge, self.seed = spaces, knowledge or Knowledge(), seed
        self.context, self.metrics = SearchContext(spaces, self.knowledge, {}), Metrics()

    def update(self, expert: Sequence[Episode], others: Sequence[Episode]) -> Rule:
        """Find a rule from fixed episodes, as the networks are fitted. The `others` need rewards.

        It adds a term at a time, each from the episodes that keep the earlier ones and still gain.
        """
        gains = gains_by_start(expert, others) / least_lead(expert)
        self.metrics = {"counterexamples": int(np.sum(gains > 0))}
        earlier, outliers = EarlierTerms(), set[int]()
        with np.errstate(all="ignore"):  # a formula may have no value
            while len(earlier.terms) < MOST_TERMS and np.sum(gains > 0) >= FEWEST_EPISODES:
                gaining = LabelledEpisodes((), list(compress(others, gains > 0))).fewer(0, MOST_BAD, SEARCHED_STEPS).bad
                pool = proposed_terms(LabelledEpisodes(expert, gaining), self.context, np.random.default_rng(self.seed))
                ranks = np.argsort(np.argsort(gains))
                played = PlayedEpisodes(others, gains, CONTROL + 1 + ranks // POLICY_SIZE, expert)
                ranking = ranked_by_gains(pool, played, self.context, earlier) if pool else None
                if ranking is None or not ranking.rules[0].terms:
                    break
                best = ranking.candidates()[0]
                if not earlier.terms:
                    earlier = EarlierTerms((), gaining, ranking.gain_size)
                earlier = earlier._replace(terms=(*earlier.terms, *best.terms))
                outliers |= set(best.outliers)
                keeps = keeps_terms(best.terms, self.context.steps(others))
                others, gains = list(compress(others, keeps)), gains[keeps]
        return self.rule_at_coverage(earlier.terms, expert, sorted(outliers))[0]

    def rule(self, terms: Sequence[Term], expert: Sequence[Episode]) -> Rule:
        """The rule that has the terms that the user gave, and then these."""
        return Rule(self.spaces, terms, self.knowledge.features, expert, self.knowledge.given)

    def rule_at_coverage(
        self, terms: Sequence[Term], expert: Sequence[Episode], outliers: Sequence[int]
    ) -> tuple[Rule, Sequence[int]]:
        """A rule with the coverage that was asked for, and those of the `outliers` that it sets aside."""
        coverage, violating_share = self.knowledge.tolerance
        set_aside = outliers[: math.ceil(violating_share * len(expert) - 1e-9)]
        steps = self.context.steps([episode for at, episode in enumerate(expert) if at not in set_aside])
        if coverage < 1:
            terms = [at_coverage(term, steps, coverage) for term in terms]
        return self.rule(self.eased_to_coverage(terms, steps, coverage), expert), set_aside

    def eased_to_coverage(self, terms: Sequence[Term], steps: Steps, coverage: float) -> list[Term]:
        """Move out terms that each have the coverage alone, until they have it together."""
        if not terms:
            return []
        excesses = [steps.excess(term) for term in terms]
        for quantile in np.linspace(coverage, 1, 11):
            moves = [float(np.quantile(excess, quantile, method="higher")) for excess in excesses]
            eased = [term.eased(move) for term, move in zip(terms, moves, strict=True)]
            if np.mean(np.max([steps.excess(term) for term in eased], axis=0) <= 0) >= coverage:
                break
        return eased
