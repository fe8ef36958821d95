"""The likeliest rules for some evidence, with their probabilities."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from icrl.constraints.rules.terms import Term
from icrl.constraints.synthesis import precautions, score
from icrl.constraints.synthesis.evidence import Evidence
from icrl.constraints.synthesis.gains import LOG_ODDS
from icrl.constraints.synthesis.grammar import Sketch
from icrl.constraints.synthesis.pool import Pool, Setting, pool_of, sketches_for
from icrl.constraints.synthesis.scrambling import scrambled
from icrl.core.types import Array
from icrl.language import tree

MOST_RULES = 5
# Nats against a term that may only restate the expert's controller, and against one whose memory may only smooth a
# plainer term or describe the expert's rhythm. Adversaries break both kinds as readily as the true rule.
# The benchmark's stored drivers are planners with short episodes, so these cannot be fitted there.
MIMICS = {"control_law": -3.5, "smoothed": -2.5}
SHARP_TAIL = 0.1  # spreads
SHORTEST_LAW, SHORTEST_SMOOTHED = 3.0, 2.5  # lengths, from which a formula has a fitted number


class Candidate(NamedTuple):
    terms: tuple[Term, ...]
    probability: float | None  # which a rule with precautions lacks
    spared: tuple[int, ...] = ()  # the good episodes that it takes to be mislabelled, or to have a glitch

    def in_episodes(self, owners: Array) -> "Candidate":
        """For one that was found on pieces of episodes. `owners` has the episode of each piece."""
        return self._replace(spared=tuple(np.unique(owners[list(self.spared)]).tolist()))


class Ranking:
    """The rules that can be made of a pool's terms, by their score."""

    def __init__(self, pool: Pool, weights: Mapping[str, score.Weights], most_terms: int = score.MOST_TERMS) -> None:
        self.pool, self.scores = pool, score.searched(pool, weights["score"], most_terms)
        self.answers = score.answers(self.scores, pool)
        self._trust = float(expit(score.weighed(score.doubt_figures(self.answers, pool), weights["doubt"])).item())

    def candidate(self, terms: score.Terms, probability: float | None = None) -> Candidate:
        spared = np.flatnonzero(self.pool.outcomes.flagged[list(terms)].any(0))
        return Candidate(tuple(self.pool.terms[at] for at in terms), probability, tuple(spared.tolist()))

    def candidates(self) -> list[Candidate]:
        """The likeliest few, and the empty rule. What their probabilities leave of 1 is that of none being right."""
        return [
            self.candidate(terms, self._trust * probability)
            for place, (terms, _, probability) in enumerate(self.answers)
            if place < MOST_RULES or not terms
        ]


def ranked_by_gains(pool: Pool, setting: Setting, most_terms: int = score.MOST_TERMS) -> Ranking:
    """For a pool that has the figures of experiments."""
    fitted, actions = score.shipped()["gains"], set(setting.spaces.action_symbols)
    laws = [float(_may_be_a_law(draft.sketch, actions)) for draft in pool.drafts]
    # A rhythm has a blunt edge, where a limit has a sharp one.
    smoothed = [_may_be_smoothed(draft.sketch, actions) * max(1, draft.tail / SHARP_TAIL) for draft in pool.drafts]
    mimics = {"control_law": np.array(laws), "smoothed": np.array(smoothed)}
    weights = {**fitted["score"], **MIMICS, LOG_ODDS: 1.0}
    return Ranking(pool._replace(figures=pool.figures | mimics), fitted | {"score": weights}, most_terms)


def _may_be_smoothed(sketch: Sketch, actions: set[str]) -> bool:
    """A total of a state counts too, since it is often another state."""
    sums_a_state = tree.is_call(sketch.parts[0].formula, "integral", "total") and not sketch.names & actions
    has_flag = any(part.cut is not None for part in sketch.parts)
    return sums_a_state or (sketch.remembers and sketch.length >= SHORTEST_SMOOTHED and not has_flag)


def _may_be_a_law(sketch: Sketch, actions: set[str]) -> bool:
    """Whether it ties an action to a state by a fitted number, or says where a discrete action is chosen."""
    chooses = any(part.cut is not None and actions & set(tree.names(part.formula, {})) for part in sketch.parts)
    return bool(sketch.names & actions and sketch.names - actions) and (chooses or sketch.length >= SHORTEST_LAW)


def proposed_terms(
    evidence: Evidence,
    setting: Setting,
    rng: np.random.Generator,
    earlier: Sequence[Term] = (),
    advance: Callable[[], None] = lambda: None,
    kind: str = "bad",
) -> Pool | None:
    """The `earlier` terms stay, if the bad episodes still break them. `kind` names the weights of the screen."""
    gauge, weights = setting.gauge(evidence, rng), score.shipped()[kind]["screen"]
    return pool_of(sketches_for(evidence, gauge, setting, weights, rng, advance), gauge, setting, weights, earlier)


def likeliest_rules(
    evidence: Evidence, setting: Setting, seed: int, advance: Callable[[], None] = lambda: None
) -> list[Candidate]:
    """The rule to enforce, which is the likeliest unless it has precautions, and then the likeliest others."""
    rng, is_alone = np.random.default_rng(seed), not evidence.bad
    kind = "good" if is_alone else "bad"
    weights, enforced = score.shipped()[kind], []
    with np.errstate(all="ignore"):  # a formula may have no value
        if is_alone:
            evidence = Evidence(evidence.good, scrambled(evidence.good, rng))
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
