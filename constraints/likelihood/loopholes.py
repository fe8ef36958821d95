"""Find loopholes: behaviour that a network allows, that earns more than the expert, and that the expert never shows.

This needs no true cost.
"""

from collections.abc import Sequence

import numpy as np

from icrl.constraints.likelihood.estimator import (
    LEAST_EPISODES,
    LEAST_NEGATIVES,
    REWARD_STEPS_PER_ROUND,
    LikelihoodEstimator,
)
from icrl.constraints.safeguards.support import Term
from icrl.core.types import FORBIDDEN, Episode, Metrics

LEAST_GAP_SHARE = 0.01  # of the steps. It is twice the share of the expert's own that fall outside its support.
WHERE = (0.02, 0.98)  # these quantiles of a loophole's steps say where it lies


def find_loopholes(estimator: LikelihoodEstimator, episodes: Sequence[Episode]) -> Metrics:
    """Report on the episodes. A `gap` is in a term's own inputs, and any other finding may be mere skill."""
    model = estimator.model
    estimator.expert.learn_rewards(episodes, REWARD_STEPS_PER_ROUND)
    allowed = [one for one in episodes if model(one.observations, one.actions).max() <= FORBIDDEN]
    better = estimator.expert.returns.above_expert(allowed)
    return {
        "episodes": len(episodes),
        "reward": float(np.mean([estimator.expert.returns.of(episode) for episode in episodes])) if episodes else None,
        "expert_reward": estimator.expert.returns.mean,
        "out_earning_episodes": len(better),
        "loopholes": _in_episodes(estimator, better) if len(better) >= LEAST_EPISODES else [],
    }


def _in_episodes(estimator: LikelihoodEstimator, episodes: Sequence[Episode]) -> list[Metrics]:
    model, starts = estimator.model, estimator.starts_after(episodes)
    raw = np.concatenate([episode.inputs for episode in episodes])
    owners = np.repeat(np.arange(len(episodes)), [len(episode.rewards) for episode in episodes])
    steps = estimator.scaled(raw)
    is_informative = ~estimator.expert.support.past_the_end(steps)

    def finding(term: Term, gap: bool) -> Metrics | None:
        rows = is_informative & estimator.expert.support.outside(steps, [term], starts)
        count = len(np.unique(owners[rows]))
        if rows.sum() < max(LEAST_NEGATIVES, LEAST_GAP_SHARE * len(rows)) or count < LEAST_EPISODES:
            return None
        where = {model.spaces.input_names[column]: np.quantile(raw[rows, column], WHERE).tolist() for column in term}
        return {"gap": gap, "episodes": count, "share_of_steps": float(rows.mean()), "where": where}

    gaps = [found for term in estimator.terms if (found := finding(term, gap=True))]
    if gaps or not is_informative.any():
        return gaps
    others, _ = estimator.selection.simplest(estimator.expert.support, steps[is_informative], starts, joint=True)
    return [found for term in others if (found := finding(term, gap=False))]
