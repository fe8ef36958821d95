"""The likeliest rules for some evidence, with their probabilities."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Term
from icrl.constraints.synthesis import precautions, score
from icrl.constraints.synthesis.context import SearchContext
from icrl.constraints.synthesis.drafts import usual_depth
from icrl.constraints.synthesis.evidence import LabelledEpisodes, Sample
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

MOST_RULES = 5
SHORTEST_SMOOTHED = 2.5  # a length, from which a memory has a fitted number
PAID_STEPS = 5_000  # of the expert's, whose rewards are looked at


class Candidate(NamedTuple):
    terms: tuple[Term, ...]
    probability: float | None  # which a rule with precautions lacks
    outliers: tuple[int, ...] = ()  # the good episodes that it takes to be mislabelled, or to have a glitch

    def in_episodes(self, owners: Array) -> "Candidate":
        """For one that was found on pieces of episodes. `owners` has the episode of each piece."""
        return self._replace(outliers=tuple(np.unique(owners[list(self.outliers)]).tolist()))


class Ranking:
    """The rules that can be made of a pool's terms, by their score."""

    def __init__(
        self, pool: TermPool, weights: Mapping[str, score.Weights], most_terms: int = score.MOST_TERMS
    ) -> None:
        self.pool, self.scores = pool, score.beam_search(pool, weights["score"], most_terms)
        self.answers = score.distinct_rules(self.scores, pool)
        self._trust = float(
            expit(score.weighted_sum(score.calibration_statistics(self.answers, pool), weights["calibration"])).item()
        )

    def candidate(self, terms: score.Terms, probability: float | None = None) -> Candidate:
        outliers = np.flatnonzero(self.pool.outcomes.flagged[list(terms)].any(0))
        return Candidate(tuple(self.pool.terms[at] for at in terms), probability, tuple(outliers.tolist()))

    @property
    def top_score(self) -> float:
        return max(self.scores.values())

    @property
    def gain_size(self) -> float:
        """Of a ranking by gains."""
        return float(self.pool.statistics[GAIN_SIZE][0])

    def probability(self, terms: score.Terms) -> float:
        """Of any rule that was scored."""
        best = self.answers[0]
        return self._trust * best.probability * float(np.exp((self.scores[terms] if terms else 0) - best.score))

    def candidates(self) -> list[Candidate]:
        """The likeliest few, and the empty rule. What their probabilities leave of 1 is that of none being right."""
        return [
            self.candidate(terms, self._trust * probability)
            for place, (terms, _, probability) in enumerate(self.answers)
            if place < MOST_RULES or not terms
        ]


class EarlierTerms(NamedTuple):
    """What was found before a further term is sought."""

    terms: Sequence[Term] = ()
    counterexamples: Sequence[Episode] = ()  # the first, which were free to break those terms
    gain_size: float = 0.0  # the figure of that name, on those


def with_gain_statistics(
    pool: TermPool, plays: PlayedEpisodes, context: SearchContext, earlier: EarlierTerms
) -> TermPool:
    """With the figures of each term as the further one, which the `plays` break while they keep the `earlier` ones."""
    paid = LabelledEpisodes(plays.expert[:: 1 + step_count(plays.expert) // PAID_STEPS])
    sample, expert = (
        Sample(one, context.spaces, context.knowledge) for one in (LabelledEpisodes(plays.episodes), paid)
    )
    statistics = gain_statistics(plays, sample, pool.drafts, list(map(usual_depth, pool.outcomes.depths)))
    actions, each = set(context.spaces.action_symbols), np.ones(len(pool.terms))
    is_further = each * bool(earlier.terms)
    statistics |= {
        "reward_correlation": np.array(team_map(lambda draft: reward_correlation(draft, expert), pool.drafts)),
        "may_be_smoothed": np.array([float(_may_be_smoothed(draft.sketch, actions)) for draft in pool.drafts]),
        "terms_tried": each * np.log(len(pool.terms)),  # among many terms, some fit by chance
        "is_further": is_further,
        # Under a true limit, the expert's commands have edges of their own.
        "further_uses_actions": is_further * pool.statistics["uses_actions"],
        "gain_share": is_further * (statistics[GAIN_SIZE] - min(earlier.gain_size, 0)).clip(-4, 1),
        "covers_earlier_term": covered(earlier.terms, pool.terms, earlier.counterexamples, context).max(1, initial=0),
    }
    return pool._replace(statistics=pool.statistics | statistics)


def ranked_by_gains(
    pool: TermPool, plays: PlayedEpisodes, context: SearchContext, earlier: EarlierTerms
) -> Ranking | None:
    """Single terms, but for the `earlier` ones."""
    kept = {term.outline for term in earlier.terms}
    if not (is_new := np.array([term.outline not in kept for term in pool.terms])).any():
        return None
    return Ranking(
        with_gain_statistics(pool.only(is_new), plays, context, earlier), score.shipped_weights()["gains"], most_terms=1
    )


def ranked_as_provisional(pool: TermPool, explored: Steps) -> Ranking:
    odds = np.array([provisional_log_odds(term, explored) for term in pool.terms])
    return Ranking(
        pool._replace(statistics=pool.statistics | {PROVISIONAL_ODDS: odds}),
        score.shipped_weights()["gains"],
        most_terms=1,
    )


def covered(these: Sequence[Term], by: Sequence[Term], episodes: Sequence[Episode], context: SearchContext) -> Array:
    """A row for each term of `by`: the share that it forbids of the steps which each of `these` forbids."""
    if not (these and episodes):
        return np.zeros((len(by), len(these)))
    steps = context.steps(episodes)
    wide, narrow = (np.array(team_map(lambda term: steps.excess(term) > 0, some), float) for some in (by, these))
    return np.asarray(wide @ narrow.T / narrow.sum(1).clip(min=1))


def _may_be_smoothed(sketch: Sketch, actions: set[str]) -> bool:
    """Whether its memory may only smooth a plainer term, or describe the expert's rhythm.

    A total of a state counts too, since it is often another state.
    """
    sums_a_state = tree.is_call(sketch.parts[0].formula, "integral", "total") and not sketch.names & actions
    has_flag = any(part.cut is not None for part in sketch.parts)
    return sums_a_state or (sketch.remembers and sketch.length >= SHORTEST_SMOOTHED and not has_flag)


def proposed_terms(
    evidence: LabelledEpisodes,
    context: SearchContext,
    rng: np.random.Generator,
    earlier: Sequence[Term] = (),
    advance: Callable[[], None] = lambda: None,
    kind: str = "bad",
) -> TermPool | None:
    """The `earlier` terms stay, if the bad episodes still break them. `kind` names the weights of the screen."""
    measurer, weights = context.measurer(evidence, rng), score.shipped_weights()[kind]["screen"]
    return pool_of(
        sketches_for(evidence, measurer, context, weights, rng, advance), measurer, context, weights, earlier
    )


def likeliest_rules(
    evidence: LabelledEpisodes, context: SearchContext, seed: int, advance: Callable[[], None] = lambda: None
) -> list[Candidate]:
    """The rule to enforce, which is the likeliest unless it has precautions, and then the likeliest others."""
    rng, is_alone = np.random.default_rng(seed), not evidence.bad
    kind = "good" if is_alone else "bad"
    weights, enforced = score.shipped_weights()[kind], []
    with np.errstate(all="ignore"):  # a formula may have no value
        if is_alone:
            evidence = LabelledEpisodes(evidence.good, scrambled(evidence.good, rng))
        pool = proposed_terms(evidence, context, rng, (), advance, kind)
        ranking = pool and Ranking(pool, weights, 1 if is_alone else score.MOST_TERMS)
        if is_alone:
            limits = precautions.envelope(evidence.good, context, ranking.scores if ranking else {}, pool, seed)
            enforced = [Candidate(tuple(limits), None)]
    advance()
    if not ranking:
        return [*enforced, Candidate((), float(expit(weights["calibration"]["no_rule"])))]
    best = ranking.answers[0].terms
    if not is_alone and (kept := precautions.with_unrelated(best, ranking.scores, ranking.pool)) != best:
        enforced = [ranking.candidate(kept)]
    return enforced + ranking.candidates()
