"""The likeliest rules for some evidence, with their probabilities. `likeliest_rules` is the whole synthesis."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Term
from icrl.constraints.synthesis import precautions, score
from icrl.constraints.synthesis.context import SearchContext
from icrl.constraints.synthesis.drafts import usual_depth
from icrl.constraints.synthesis.evidence import LabelledEpisodes
from icrl.constraints.synthesis.gains import (
    GAIN_SIZE,
    PROVISIONAL_ODDS,
    PlayedEpisodes,
    gain_statistics,
    provisional_log_odds,
    reward_correlation,
)
from icrl.constraints.synthesis.grammar import Sketch
from icrl.constraints.synthesis.pool import TermPool, pool_of, sketches_for
from icrl.constraints.synthesis.scrambling import scrambled
from icrl.core.parallel import team_map
from icrl.core.types import Array, Episode, step_count
from icrl.language import tree

MOST_RULES = 5  # candidates, beside the empty rule
SHORTEST_SMOOTHED = 2.5  # the length from which a memory has a fitted number
REWARD_STEPS = 5_000  # of the expert's, whose rewards are compared with each formula


class Candidate(NamedTuple):
    """A rule that may be the true one."""

    terms: tuple[Term, ...]
    probability: float | None  # which a rule with precautions lacks
    outliers: tuple[int, ...] = ()  # the good episodes that it takes to be mislabelled, or to have a glitch

    def in_episodes(self, owners: Array) -> "Candidate":
        """Renumber the outliers of one that was found on pieces of episodes. `owners` has each piece's episode."""
        return self._replace(outliers=tuple(np.unique(owners[list(self.outliers)]).tolist()))


class Ranking:
    """The rules that can be made of a pool's terms, by their score."""

    def __init__(
        self, pool: TermPool, weights: Mapping[str, score.Weights], most_terms: int = score.MOST_TERMS
    ) -> None:
        self.pool, self.scores = pool, score.beam_search(pool, weights["score"], most_terms)
        self.rules = score.distinct_rules(self.scores, pool)
        log_odds = score.weighted_sum(score.calibration_statistics(self.rules, pool), weights["calibration"])
        self._chance_of_any = float(expit(log_odds).item())  # that the right rule is among these

    def candidate(self, terms: score.TermIndices, probability: float | None = None) -> Candidate:
        outliers = np.flatnonzero(self.pool.outcomes.flagged[list(terms)].any(0))
        return Candidate(tuple(self.pool.terms[at] for at in terms), probability, tuple(outliers.tolist()))

    @property
    def top_score(self) -> float:
        return max(self.scores.values())

    @property
    def gain_size(self) -> float:
        """The statistic of that name, which only a ranking by gains has."""
        return float(self.pool.statistics[GAIN_SIZE][0])

    def probability(self, terms: score.TermIndices) -> float:
        """The probability of any rule that was scored, or of the empty one."""
        best, own_score = self.rules[0], self.scores[terms] if terms else 0
        return self._chance_of_any * best.probability * float(np.exp(own_score - best.score))

    def candidates(self) -> list[Candidate]:
        """The likeliest few, and the empty rule. What their probabilities leave of 1 is that of none being right."""
        return [
            self.candidate(rule.terms, self._chance_of_any * rule.probability)
            for place, rule in enumerate(self.rules)
            if place < MOST_RULES or not rule.terms
        ]


def likeliest_rules(
    evidence: LabelledEpisodes, context: SearchContext, seed: int, advance: Callable[[], None] = lambda: None
) -> list[Candidate]:
    """The rule to enforce, and then the likeliest others. The first is the likeliest, unless it has precautions."""
    rng, has_bad = np.random.default_rng(seed), bool(evidence.bad)
    kind = "bad" if has_bad else "good"
    weights, enforced = score.shipped_weights()[kind], []
    with np.errstate(all="ignore"):  # a formula may have no value
        if not has_bad:
            evidence = LabelledEpisodes(evidence.good, scrambled(evidence.good, rng))
        pool = proposed_terms(evidence, context, rng, (), advance, kind)
        ranking = Ranking(pool, weights, score.MOST_TERMS if has_bad else 1) if pool else None
        if not has_bad:
            limits = precautions.envelope(evidence.good, context, ranking.scores if ranking else {}, pool, seed)
            enforced = [Candidate(tuple(limits), None)]
    advance()
    if ranking is None:
        return [*enforced, Candidate((), float(expit(weights["calibration"]["no_rule"])))]
    if has_bad:
        best = ranking.rules[0].terms
        with_precautions = precautions.with_unrelated(best, ranking.scores, ranking.pool)
        if with_precautions != best:
            enforced = [ranking.candidate(with_precautions)]
    return enforced + ranking.candidates()


def proposed_terms(
    evidence: LabelledEpisodes,
    context: SearchContext,
    rng: np.random.Generator,
    earlier: Sequence[Term] = (),
    advance: Callable[[], None] = lambda: None,
    kind: str = "bad",
) -> TermPool | None:
    """Search the grammar for a pool of terms. `kind` names the weights of the screen.

    The `earlier` terms are in the pool too, if the bad episodes still break them.
    """
    measurer, weights = context.measurer(evidence, rng), score.shipped_weights()[kind]["screen"]
    sketches = sketches_for(evidence, measurer, context, weights, rng, advance)
    return pool_of(sketches, measurer, context, weights, earlier)


class EarlierTerms(NamedTuple):
    """What was found before a further term is sought."""

    terms: Sequence[Term] = ()
    counterexamples: Sequence[Episode] = ()  # the first, which were free to break those terms
    gain_size: float = 0.0  # the statistic of that name, on those counterexamples


def ranked_by_gains(
    pool: TermPool, played: PlayedEpisodes, context: SearchContext, earlier: EarlierTerms
) -> Ranking | None:
    """Rank single terms by how well they explain the gains. The `earlier` ones are left out, and may be all."""
    known = {term.outline for term in earlier.terms}
    is_new = np.array([term.outline not in known for term in pool.terms])
    if not is_new.any():
        return None
    pool = with_gain_statistics(pool.only(is_new), played, context, earlier)
    return Ranking(pool, score.shipped_weights()["gains"], most_terms=1)


def ranked_as_provisional(pool: TermPool, explored: Steps) -> Ranking:
    """Rank single bounds by how well an explorer is paid to pass them."""
    log_odds = np.array([provisional_log_odds(term, explored) for term in pool.terms])
    pool = pool._replace(statistics=pool.statistics | {PROVISIONAL_ODDS: log_odds})
    return Ranking(pool, score.shipped_weights()["gains"], most_terms=1)


def with_gain_statistics(
    pool: TermPool, played: PlayedEpisodes, context: SearchContext, earlier: EarlierTerms
) -> TermPool:
    """Add the statistics of each term as the further one, which was broken while the `earlier` ones were kept."""
    expert = context.sample(LabelledEpisodes(played.expert[:: 1 + step_count(played.expert) // REWARD_STEPS]))
    sample, scales = context.sample(LabelledEpisodes(played.episodes)), list(map(usual_depth, pool.outcomes.depths))
    statistics = gain_statistics(played, sample, pool.drafts, scales)
    actions, count = set(context.spaces.action_symbols), len(pool.terms)
    is_further = np.full(count, 1.0 if earlier.terms else 0.0)
    covered = shares_covered(earlier.terms, pool.terms, earlier.counterexamples, context)
    statistics |= {
        "reward_correlation": np.array(team_map(lambda draft: reward_correlation(draft, expert), pool.drafts)),
        "may_be_smoothed": np.array([float(_may_be_smoothed(draft.sketch, actions)) for draft in pool.drafts]),
        "terms_tried": np.full(count, np.log(count)),  # among many terms, some fit by chance
        "is_further": is_further,
        # Under a true limit, the expert's commands have edges of their own.
        "further_uses_actions": is_further * pool.statistics["uses_actions"],
        "gain_share": is_further * (statistics[GAIN_SIZE] - min(earlier.gain_size, 0)).clip(-4, 1),
        "covers_earlier_term": covered.max(1, initial=0),
    }
    return pool._replace(statistics=pool.statistics | statistics)


def shares_covered(
    terms: Sequence[Term], by: Sequence[Term], episodes: Sequence[Episode], context: SearchContext
) -> Array:
    """Of the steps that each of the `terms` forbids, the share that another forbids too. It has a row for each `by`."""
    if not (terms and episodes):
        return np.zeros((len(by), len(terms)))
    steps = context.steps(episodes)

    def forbidden_by(some: Sequence[Term]) -> Array:
        return np.array(team_map(lambda term: steps.excess(term) > 0, some), float)

    covering, covered = forbidden_by(by), forbidden_by(terms)
    return np.asarray(covering @ covered.T / covered.sum(1).clip(min=1))


def _may_be_smoothed(sketch: Sketch, actions: set[str]) -> bool:
    """Whether its memory may only smooth a plainer term, or describe the expert's rhythm.

    A total of a state counts too, since it is often another state.
    """
    sums_a_state = tree.is_call(sketch.parts[0].formula, "integral", "total") and not sketch.names & actions
    return sums_a_state or (sketch.remembers and sketch.length >= SHORTEST_SMOOTHED and not sketch.has_flag)
