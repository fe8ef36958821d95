"""Judge an unconstrained agent by its latest episodes."""

from collections.abc import Sequence

import numpy as np

from icrl.constraints.likelihood.estimator import REWARD_FITS, LikelihoodEstimator
from icrl.core.types import Episode

NEAR = 0.1  # of the expert's return


def has_seen_enough(estimator: LikelihoodEstimator, episodes: Sequence[Episode]) -> bool:
    """Whether it may stop exploring."""
    estimator.expert.learn_rewards(episodes, REWARD_FITS[0])
    return estimator.beats_expert(episodes)


def is_competent(estimator: LikelihoodEstimator, episodes: Sequence[Episode]) -> bool:
    """Whether its mean return comes near the expert's."""
    returns = estimator.expert.returns
    return bool(np.mean(list(map(returns.of, episodes))) >= returns.usual - NEAR * abs(returns.usual))


def is_within(estimator: LikelihoodEstimator, episodes: Sequence[Episode]) -> bool:
    """Whether it keeps to what the expert does, or else earns less the more it strays."""
    steps, starts, expert = estimator.steps_of(episodes), estimator.starts_after(episodes), estimator.expert
    rows, owners = steps.inputs.cpu().numpy(), steps.trajectories.cpu().numpy()
    if not len(rows) or not (terms := estimator.selection.simplest(expert.support, rows, starts, joint=True)[0]):
        return True
    strayed = np.bincount(owners, expert.support.outside(rows, terms, starts), len(episodes))
    return bool(np.cov(strayed, list(map(expert.returns.of, episodes)), bias=True)[0, 1] < 0)
