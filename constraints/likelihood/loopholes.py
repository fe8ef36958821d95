"""Behaviour that a constraint allows, that out-earns the expert, and that goes where the expert never does.

It needs no true cost.
"""

from collections.abc import Sequence

import numpy as np

from icrl.constraints.likelihood.estimator import LEAST_EPISODES, LEAST_NEGATIVES, REWARD_FITS, LikelihoodEstimator
from icrl.constraints.safeguards.support import Term
from icrl.core.types import FORBIDDEN, Episode, Metrics

# Of the steps. The support leaves out half as many of the expert's own held-out steps.
LEAST_GAP_SHARE = 0.01
WHERE = (0.02, 0.98)  # quantiles of a loophole's steps


def find_loopholes(estimator: LikelihoodEstimator, episodes: Sequence[Episode]) -> Metrics:
    """A `gap` lies in the inputs of one of the constraint's terms. Any other finding may be no more than skill."""
    model = estimator.model
    estimator.expert.learn_rewards(episodes, REWARD_FITS[1])
    obedient = [one for one in episodes if model(one.observations, one.actions).max() <= FORBIDDEN]
    richer = estimator.expert.returns.above_expert(obedient)
    return {
        "episodes": len(episodes),
        "reward": float(np.mean([estimator.expert.returns.of(episode) for episode in episodes])) if episodes else None,
        "expert_reward": estimator.expert.returns.mean,
        "out_earning_episodes": len(richer),
        "loopholes": _in_episodes(estimator, richer) if len(richer) >= LEAST_EPISODES else [],
    }


def _in_episodes(estimator: LikelihoodEstimator, episodes: Sequence[Episode]) -> list[Metrics]:
    model, starts = estimator.model, estimator.starts_after(episodes)
    raw = np.concatenate([episode.inputs for episode in episodes])
    owners = np.repeat(np.arange(len(episodes)), [len(episode.rewards) for episode in episodes])
    steps = estimator.scaled(raw)
    telling = ~estimator.expert.support.past_the_end(steps)

    def finding(term: Term, gap: bool) -> Metrics | None:
        rows = telling & estimator.expert.support.outside(steps, [term], starts)
        count = len(np.unique(owners[rows]))
        if rows.sum() < max(LEAST_NEGATIVES, LEAST_GAP_SHARE * len(rows)) or count < LEAST_EPISODES:
            return None
        where = {model.spaces.input_names[column]: np.quantile(raw[rows, column], WHERE).tolist() for column in term}
        return {"gap": gap, "episodes": count, "share_of_steps": float(rows.mean()), "where": where}

    gaps = [found for term in estimator.terms if (found := finding(term, gap=True))]
    if gaps or not telling.any():
        return gaps
    others, _ = estimator.selection.simplest(estimator.expert.support, steps[telling], starts, joint=True)
    return [found for term in others if (found := finding(term, gap=False))]
