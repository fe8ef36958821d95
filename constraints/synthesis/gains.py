"""What experiments tell the score: whether the gains over the expert come from breaking a rule.

If the expert does its best under a rule, then any policy's gain over it is at most a price for each unit of violation,
plus what the expert lacks in skill. That is weak duality. So the true rule leaves little of any gain to skill.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Term
from icrl.constraints.synthesis.drafts import Draft
from icrl.constraints.synthesis.edges import BLUR, OUTSIDE, Statistics
from icrl.constraints.synthesis.evidence import Sample
from icrl.core.parallel import team_map
from icrl.core.types import Array, Episode

CONVINCING = 3.0  # tails past the edge, at which a violation explains half of a gain
HIGHEST_PRICE = 4.0  # times the usual gain for a unit of violation
LEAST_SKILL = 0.05  # of the best gain
LEAST_GAIN, HUGE_GAIN = 0.01, 3.0  # of the expert's lead
PRESSING, MEAN_PRESSING = 0.5, 0.05  # scales past a term that still count as keeping it: at most, and on average
TEMPTING, TEMPTATION_WEIGHT = 0.3, 5.0  # nats a step at which a temptation says nothing, and the weight of their log
FEWEST_STEPS = 10
PAID_TO_LEAVE = 0.5  # a correlation
IDLE, DEEP = 0.15, 5.0  # of the usual best gain, that counts as none; tails past the edge
GAIN_LEFT, GAIN_SIZE, PROVISIONAL_ODDS = "gain_left", "gain_size", "provisional_odds"  # figures
PROBE, CONTROL = -1, 0  # in place of a policy's number


class PlayedEpisodes(NamedTuple):
    """Episodes whose gain over the expert is known."""

    episodes: Sequence[Episode]
    gains: Array  # as shares of the expert's lead over a random agent
    # Who played each: a policy from 1, a PROBE that played no other, or a CONTROL that only copies the expert.
    policies: Array
    expert: Sequence[Episode] = ()  # its own, with their rewards


def violation(excess: Array) -> Array:
    """Of a step that is this many scales past a term. Deep steps count for little more than shallow ones."""
    return 2 * np.log1p(excess.clip(min=0) / 2)


def cumulative_violation(term: Term, steps: Steps) -> Array:
    """Of each episode."""
    return steps.sums(violation(steps.excess(term)))


def price(gains: Array, violations: Array, weights: Array) -> Array:
    """The usual gain for a unit of cumulative violation, along the last axis."""
    weights = weights * (violations > 0) + 1e-12
    return np.quantile(gains / violations.clip(min=1e-9), 0.5, -1, weights=weights, method="inverted_cdf")


def keeps_terms(terms: Sequence[Term], steps: Steps) -> Array:
    """Whether each episode keeps the terms, or only presses against them."""
    depths = np.max([steps.excess(term) for term in terms], axis=0).clip(min=0)
    return (steps.peaks(depths) <= PRESSING) & (steps.sums(depths) / steps.lengths <= MEAN_PRESSING)


def gain_statistics(
    plays: PlayedEpisodes, sample: Sample, drafts: Sequence[Draft], scales: Sequence[float]
) -> Statistics:
    """Of each draft. The `sample` has the plays' rows. The `scales` are the usual depths of a violation, in spreads."""

    def by_episode(at: int) -> tuple[Array, Array]:
        excess = np.nan_to_num(drafts[at].excess(sample) - BLUR).clip(0, -OUTSIDE)
        depths = np.maximum.reduceat(excess, sample.starts) / drafts[at].tail
        return np.add.reduceat(violation(excess / scales[at]), sample.starts), depths

    violations, depths = np.stack(team_map(by_episode, range(len(drafts))), axis=1, dtype=float)
    controls = plays.policies == CONTROL
    is_idle = (abs(plays.gains) < IDLE * np.quantile(plays.gains, 0.9).clip(min=LEAST_GAIN)) & ~controls
    # The expert stays right at a true limit, so even a policy that gains nothing slips past it.
    broken_idly = (depths[:, is_idle] > DEEP).sum(1) / (is_idle.sum() + 2)

    # What the controls do too is no cause of a gain.
    usual = controls[:, None] / max(1, controls.sum())
    violations, depths = (violations - violations @ usual).clip(min=0), (depths - depths @ usual).clip(min=0)

    wins = plays.gains.clip(min=0) * ~controls
    convincing = depths**3 / (depths**3 + CONVINCING**3)
    prices = price(wins, violations, wins * convincing)[:, None]
    explained = wins * convincing * (HIGHEST_PRICE * prices * violations / wins.clip(min=1e-9)).clip(max=1)

    members = plays.policies[:, None] == np.unique(plays.policies[plays.policies > CONTROL])
    means = members / members.sum(0)
    errors = np.sqrt((plays.gains**2 @ means - (plays.gains @ means) ** 2).clip(min=0) / members.sum(0))
    best = max(float((plays.gains @ means).max(initial=0)), 1e-9)
    # The most that any policy surely gains without breaking the term.
    left = ((plays.gains - explained) @ means - errors).max(1, initial=0) / best
    return {
        # The expert may lack any share of the gain in skill, and each factor of ten is as likely as the next.
        GAIN_LEFT: np.log(left + LEAST_SKILL),
        GAIN_SIZE: np.full(len(drafts), np.log(min(best, HUGE_GAIN) + LEAST_GAIN)),
        "broken_without_gain": broken_idly,
    }


def reward_correlation(draft: Draft, expert: Sample) -> float:
    """The correlation of the expert's reward with its formula. Any gain breaks a cap on what is paid for."""
    values, rewards = draft.excess(expert).clip(min=-4), expert.steps.rewards
    return float(np.nan_to_num(np.corrcoef(values, rewards)[0, 1]))


def provisional_log_odds(term: Term, steps: Steps) -> float:
    """The log odds of a term, from a learner that has not come up to the expert: is it paid to go past the bound?

    They rise with the share of the steps that are past it, and with how exactly the reward there follows how far out a
    step ends or moves. That is judged within episodes, since a better one may also be further out for no reason.
    """
    excess, owners, rewards = steps.excess(term), steps.owners[:-1], steps.rewards[:-1]
    moves, past = np.diff(excess), (excess[:-1] > 0) & (steps.times[1:] > 0)

    def correlation(values: Array, which: Array) -> float:
        if which.sum() < FEWEST_STEPS:
            return 0.0
        own, counts = owners[which], np.bincount(owners[which])
        first, second = (one[which] - (np.bincount(own, one[which]) / counts)[own] for one in (values, rewards))
        return float(np.mean(first * second) / max(first.std(), 1e-9) / (second.std() or 1))

    follows = max(correlation(excess[1:], past), correlation(moves, past & (moves > 0)), 0)
    # A step out may pay at once and cost more later, as saving fuel does. Then the episodes that go furthest earn less.
    depths, returns = steps.sums(excess.clip(min=0)) / steps.lengths, steps.sums(steps.rewards)
    if np.mean((depths - depths.mean()) * (returns - returns.mean())) < 0:
        follows = 0
    nats = -past.mean() * np.log(1.01 - follows**2) / 2
    return float(TEMPTATION_WEIGHT * np.log((nats + 0.02) / TEMPTING))


def is_paid_to_leave(term: Term, expert: Steps) -> bool:
    """Whether the expert earns by moving away from the bound. It then chose between two ways, and took the other.

    Otherwise the bound may only close one of many directions that pay alike, and that the expert happened not to take.
    """
    within = expert.times[1:] > 0
    moves, rewards = np.diff(expert.excess(term))[within], expert.rewards[:-1][within]
    return bool(moves.std() and rewards.std() and np.corrcoef(moves, rewards)[0, 1] < -PAID_TO_LEAVE)
