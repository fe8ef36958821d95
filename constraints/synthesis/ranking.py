"""The likeliest rules for some evidence, with their probabilities."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Term
from icrl.constraints.synthesis import precautions, score
from icrl.constraints.synthesis.drafts import usual_depth
from icrl.constraints.synthesis.evidence import LabelledEpisodes, Sample
from icrl.constraints.synthesis.gains import GAIN_SIZE, TEMPTATION, Plays, gain_figures, paying, temptation
from icrl.constraints.synthesis.grammar import Sketch
from icrl.constraints.synthesis.pool import Setting, TermPool, pool_of, sketches_for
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
    spared: tuple[int, ...] = ()  # the good episodes that it takes to be mislabelled, or to have a glitch

    def in_episodes(self, owners: Array) -> "Candidate":
        """For one that was found on pieces of episodes. `owners` has the episode of each piece."""
        return self._replace(spared=tuple(np.unique(owners[list(self.spared)]).tolist()))


class Ranking:
    """The rules that can be made of a pool's terms, by their score."""

    def __init__(
        self, pool: TermPool, weights: Mapping[str, score.Weights], most_terms: int = score.MOST_TERMS
    ) -> None:
        self.pool, self.scores = pool, score.searched(pool, weights["score"], most_terms)
        self.answers = score.answers(self.scores, pool)
        self._trust = float(expit(score.weighed(score.doubt_figures(self.answers, pool), weights["doubt"])).item())

    def candidate(self, terms: score.Terms, probability: float | None = None) -> Candidate:
        spared = np.flatnonzero(self.pool.outcomes.flagged[list(terms)].any(0))
        return Candidate(tuple(self.pool.terms[at] for at in terms), probability, tuple(spared.tolist()))

    @property
    def top_score(self) -> float:
        return max(self.scores.values())

    @property
    def gain_size(self) -> float:
        """Of a ranking by gains."""
        return float(self.pool.figures[GAIN_SIZE][0])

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


class Earlier(NamedTuple):
    """What was found before a further term is sought."""

    terms: Sequence[Term] = ()
    counterexamples: Sequence[Episode] = ()  # the first, which were free to break those terms
    gain_size: float = 0.0  # the figure of that name, on those


def with_gains(pool: TermPool, plays: Plays, setting: Setting, earlier: Earlier) -> TermPool:
    """With the figures of each term as the further one, which the `plays` break while they keep the `earlier` ones."""
    paid = LabelledEpisodes(plays.expert[:: 1 + step_count(plays.expert) // PAID_STEPS])
    sample, expert = (
        Sample(one, setting.spaces, setting.knowledge) for one in (LabelledEpisodes(plays.episodes), paid)
    )
    figures = gain_figures(plays, sample, pool.drafts, list(map(usual_depth, pool.outcomes.depths)))
    actions, each = set(setting.spaces.action_symbols), np.ones(len(pool.terms))
    is_further = each * bool(earlier.terms)
    figures |= {
        "pays": np.array(team_map(lambda draft: paying(draft, expert), pool.drafts)),
        "smoothed": np.array([float(_may_be_smoothed(draft.sketch, actions)) for draft in pool.drafts]),
        "tried": each * np.log(len(pool.terms)),  # among many terms, some fit by chance
        "is_further": is_further,
        # Under a true limit, the expert's commands have edges of their own.
        "further_acts": is_further * pool.figures["acts"],
        "gain_share": is_further * (figures[GAIN_SIZE] - min(earlier.gain_size, 0)).clip(-4, 1),
        "covers": covered(earlier.terms, pool.terms, earlier.counterexamples, setting).max(1, initial=0),
    }
    return pool._replace(figures=pool.figures | figures)


def ranked_by_gains(pool: TermPool, plays: Plays, setting: Setting, earlier: Earlier) -> Ranking | None:
    """Single terms, but for the `earlier` ones."""
    kept = {term.outline for term in earlier.terms}
    if not (is_new := np.array([term.outline not in kept for term in pool.terms])).any():
        return None
    return Ranking(with_gains(pool.only(is_new), plays, setting, earlier), score.shipped()["gains"], most_terms=1)


def ranked_by_temptation(pool: TermPool, explored: Steps) -> Ranking:
    odds = np.array([temptation(term, explored) for term in pool.terms])
    return Ranking(pool._replace(figures=pool.figures | {TEMPTATION: odds}), score.shipped()["gains"], most_terms=1)


def covered(these: Sequence[Term], by: Sequence[Term], episodes: Sequence[Episode], setting: Setting) -> Array:
    """A row for each term of `by`: the share that it forbids of the steps which each of `these` forbids."""
    if not (these and episodes):
        return np.zeros((len(by), len(these)))
    steps = setting.steps(episodes)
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
    setting: Setting,
    rng: np.random.Generator,
    earlier: Sequence[Term] = (),
    advance: Callable[[], None] = lambda: None,
    kind: str = "bad",
) -> TermPool | None:
    """The `earlier` terms stay, if the bad episodes still break them. `kind` names the weights of the screen."""
    gauge, weights = setting.gauge(evidence, rng), score.shipped()[kind]["screen"]
    return pool_of(sketches_for(evidence, gauge, setting, weights, rng, advance), gauge, setting, weights, earlier)


def likeliest_rules(
    evidence: LabelledEpisodes, setting: Setting, seed: int, advance: Callable[[], None] = lambda: None
) -> list[Candidate]:
    """The rule to enforce, which is the likeliest unless it has precautions, and then the likeliest others."""
    rng, is_alone = np.random.default_rng(seed), not evidence.bad
    kind = "good" if is_alone else "bad"
    weights, enforced = score.shipped()[kind], []
    with np.errstate(all="ignore"):  # a formula may have no value
        if is_alone:
            evidence = LabelledEpisodes(evidence.good, scrambled(evidence.good, rng))
        pool = proposed_terms(evidence, setting, rng, (), advance, kind)
        ranking = pool and Ranking(pool, weights, 1 if is_alone else score.MOST_TERMS)
        if is_alone:
            limits = precautions.envelope(evidence.good, setting, ranking.scores if ranking else {}, pool, seed)
            enforced = [Candidate(tuple(limits), None)]
    advance()
    if not ranking:
        return [*enforced, Candidate((), float(expit(weights["doubt"]["no_rule"])))]
    best = ranking.answers[0].terms
    if not is_alone and (kept := precautions.with_unrelated(best, ranking.scores, ranking.pool)) != best:
        enforced = [ranking.candidate(kept)]
    return enforced + ranking.candidates()
