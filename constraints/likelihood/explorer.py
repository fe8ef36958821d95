"""Judge the explorer, which is the agent that trains on the reward alone, by its latest episodes."""

from collections.abc import Sequence

import numpy as np

from icrl.constraints.likelihood.estimator import REWARD_STEPS_PER_UPDATE, LikelihoodEstimator
from icrl.core.types import Episode

NEAR = 0.1  # a competent explorer comes within this share of the expert's return


def has_seen_enough(estimator: LikelihoodEstimator, episodes: Sequence[Episode]) -> bool:
    """Whether it beats the expert, and so may stop exploring."""
    estimator.expert.learn_rewards(episodes, REWARD_STEPS_PER_UPDATE)
    return estimator.beats_expert(episodes)


def is_competent(estimator: LikelihoodEstimator, episodes: Sequence[Episode]) -> bool:
    """Whether its mean return comes near the expert's."""
    returns = estimator.expert.returns
    return bool(np.mean(list(map(returns.of, episodes))) >= returns.median - NEAR * abs(returns.median))


def is_within(estimator: LikelihoodEstimator, episodes: Sequence[Episode]) -> bool:
    """Whether it keeps to what the expert does, or else earns less the more it strays."""
    expert = estimator.expert
    steps, starts = estimator.steps_of(episodes), estimator.starts_after(episodes)
    rows, owners = steps.inputs.cpu().numpy(), steps.trajectories.cpu().numpy()
    if not len(rows):
        return True
    terms, _ = estimator.selection.simplest(expert.support, rows, starts, joint=True)
    if not terms:
        return True
    steps_outside = np.bincount(owners, expert.support.outside(rows, terms, starts), len(episodes))
    returns = [expert.returns.of(episode) for episode in episodes]
    return bool(np.cov(steps_outside, returns, bias=True)[0, 1] < 0)
