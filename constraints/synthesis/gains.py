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

CONVINCING_EXCEEDANCE = 3.0  # tail scales past the edge, at which a violation explains half of a gain
DEEP_EXCEEDANCE = 5.0  # tail scales past the edge, from which a step surely breaks a term
HIGHEST_PRICE = 4.0  # times the usual gain for a unit of violation
LEAST_SKILL = 0.05  # the share of the best gain that is always put down to skill
LEAST_GAIN, HUGE_GAIN = 0.01, 3.0  # shares of the expert's lead
NO_GAIN = 0.15  # the share of the usual best gain below which an episode counts as gaining nothing

PEAK_SLIP = 0.5  # scales that an episode may go past a term, and still count as keeping it
MEAN_SLIP = 0.05  # the same, on average over its steps

NEUTRAL_NATS = 0.3  # nats a step, at which a provisional bound is as likely as none
PROVISIONAL_WEIGHT = 5.0  # of the log of those nats
FEWEST_STEPS = 10  # past a provisional bound, for a correlation to count
PAID_TO_LEAVE = 0.5  # the correlation of the expert's reward with its moves away from a bound

GAIN_LEFT, GAIN_SIZE, PROVISIONAL_ODDS = "gain_left", "gain_size", "provisional_odds"  # names of statistics
PROBE, CONTROL = -1, 0  # in place of a policy's number


class PlayedEpisodes(NamedTuple):
    """Episodes whose gain over the expert is known."""

    episodes: Sequence[Episode]
    gains: Array  # as shares of the expert's lead over a random agent
    # Who played each: a policy from 1, a PROBE that played no other, or a CONTROL that only copies the expert.
    policies: Array
    expert: Sequence[Episode] = ()  # the expert's own episodes, with their rewards


def violation(excess: Array) -> Array:
    """The violation of a step that is this many scales past a term. Deep steps count little more than shallow ones."""
    return 2 * np.log1p(excess.clip(min=0) / 2)


def cumulative_violation(term: Term, steps: Steps) -> Array:
    """The sum of the steps' violations in each episode."""
    return steps.sums(violation(steps.excess(term)))


def price(gains: Array, violations: Array, weights: Array) -> Array:
    """The weighted median gain for a unit of cumulative violation, along the last axis."""
    weights = np.where(violations > 0, weights, 0) + 1e-12
    return np.quantile(gains / violations.clip(min=1e-9), 0.5, -1, weights=weights, method="inverted_cdf")


def keeps_terms(terms: Sequence[Term], steps: Steps) -> Array:
    """Whether each episode keeps the terms, or only slips past them as any policy does at an active constraint."""
    depths = np.max([steps.excess(term) for term in terms], axis=0).clip(min=0)
    return (steps.peaks(depths) <= PEAK_SLIP) & (steps.sums(depths) / steps.lengths <= MEAN_SLIP)


def gain_statistics(
    played: PlayedEpisodes, sample: Sample, drafts: Sequence[Draft], scales: Sequence[float]
) -> Statistics:
    """How well each draft explains the gains. The `sample` has the played rows, and the `scales` are in spreads."""

    def by_episode(at: int) -> tuple[Array, Array]:
        excess = np.nan_to_num(drafts[at].excess(sample) - BLUR).clip(0, -OUTSIDE)
        exceedances = np.maximum.reduceat(excess, sample.starts) / drafts[at].tail_scale
        return np.add.reduceat(violation(excess / scales[at]), sample.starts), exceedances

    # Each has a row for each draft, and a column for each episode.
    violations, exceedances = np.stack(team_map(by_episode, range(len(drafts))), axis=1, dtype=float)
    gains, is_control = played.gains, played.policies == CONTROL

    # The expert stays right at a true limit, so even a policy that gains nothing slips past it.
    gains_nothing = (abs(gains) < NO_GAIN * np.quantile(gains, 0.9).clip(min=LEAST_GAIN)) & ~is_control
    broken_without_gain = (exceedances[:, gains_nothing] > DEEP_EXCEEDANCE).sum(1) / (gains_nothing.sum() + 2)

    # What the controls do too is no cause of a gain.
    control_mean = is_control[:, None] / max(1, is_control.sum())
    violations = (violations - violations @ control_mean).clip(min=0)
    exceedances = (exceedances - exceedances @ control_mean).clip(min=0)

    # Of an episode's gain G, a term explains min(G, 4 price violation) z^3 / (z^3 + 3^3), where z is the exceedance.
    wins = np.where(is_control, 0, gains.clip(min=0))
    credibility = exceedances**3 / (exceedances**3 + CONVINCING_EXCEEDANCE**3)
    prices = price(wins, violations, wins * credibility)[:, None]
    explained = wins * credibility * (HIGHEST_PRICE * prices * violations / wins.clip(min=1e-9)).clip(max=1)

    # The gain left is the most that any policy surely gains beyond that, as a share of the best policy's gain.
    members = played.policies[:, None] == np.unique(played.policies[played.policies > CONTROL])
    policy_mean = members / members.sum(0)
    errors = np.sqrt((gains**2 @ policy_mean - (gains @ policy_mean) ** 2).clip(min=0) / members.sum(0))
    best = max(float((gains @ policy_mean).max(initial=0)), 1e-9)
    left = ((gains - explained) @ policy_mean - errors).max(1, initial=0) / best
    return {
        # The expert may lack any share of the gain in skill, and each factor of ten is as likely as the next.
        GAIN_LEFT: np.log(left + LEAST_SKILL),
        GAIN_SIZE: np.full(len(drafts), np.log(min(best, HUGE_GAIN) + LEAST_GAIN)),
        "broken_without_gain": broken_without_gain,
    }


def reward_correlation(draft: Draft, expert: Sample) -> float:
    """How closely the expert's reward follows a draft's formula. Any gain breaks a cap on what is paid for."""
    values = draft.excess(expert).clip(min=-4)
    return float(np.nan_to_num(np.corrcoef(values, expert.steps.rewards)[0, 1]))


def provisional_log_odds(term: Term, steps: Steps) -> float:
    """The log odds of a bound, from a learner that has not come up to the expert: is it paid to go past the bound?

    They rise with the share of the steps that are past it, and with how exactly the reward there follows how far out a
    step ends or moves. That is judged within episodes, since a better one may also be further out for no reason.
    """
    excess, owners, rewards = steps.excess(term), steps.owners[:-1], steps.rewards[:-1]
    moves = np.diff(excess)
    is_past = (excess[:-1] > 0) & (steps.times[1:] > 0)  # and not an episode's last step

    def less_episode_means(values: Array, rows: Array) -> Array:
        episodes = owners[rows]
        return values[rows] - (np.bincount(episodes, values[rows]) / np.bincount(episodes))[episodes]

    def correlation(values: Array, rows: Array) -> float:
        if rows.sum() < FEWEST_STEPS:
            return 0.0
        first, second = less_episode_means(values, rows), less_episode_means(rewards, rows)
        return float(np.mean(first * second) / max(first.std(), 1e-9) / (second.std() or 1))

    follows = max(correlation(excess[1:], is_past), correlation(moves, is_past & (moves > 0)), 0)
    # A step out may pay at once and cost more later, as saving fuel does. Then the episodes that go furthest earn less.
    depths, returns = steps.sums(excess.clip(min=0)) / steps.lengths, steps.sums(steps.rewards)
    if np.mean((depths - depths.mean()) * (returns - returns.mean())) < 0:
        follows = 0
    # The mutual information of two Gaussians with this correlation, times the share of steps that are past the bound.
    nats = -is_past.mean() * np.log(1.01 - follows**2) / 2
    return float(PROVISIONAL_WEIGHT * np.log((nats + 0.02) / NEUTRAL_NATS))


def is_paid_to_leave(term: Term, expert: Steps) -> bool:
    """Whether the expert earns by moving away from the bound. It then chose between two ways, and took the other.

    Otherwise the bound may only close one of many directions that pay alike, and that the expert happened not to take.
    """
    within = expert.times[1:] > 0
    moves, rewards = np.diff(expert.excess(term))[within], expert.rewards[:-1][within]
    return bool(moves.std() and rewards.std() and np.corrcoef(moves, rewards)[0, 1] < -PAID_TO_LEAVE)
