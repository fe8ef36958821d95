"""Behaviour that a constraint allows, that out-earns the expert, and that goes where the expert never does.

It needs no true cost.
"""

from collections.abc import Sequence

import numpy as np

from icrl.constraints.constraint import FORBIDDEN
from icrl.constraints.inference import LEAST_EPISODES, LEAST_EVIDENCE, REWARD_FITS, Inference
from icrl.constraints.safeguards.selection import Limit
from icrl.core.types import Episode, Metrics

# Of the steps. The support leaves out half as many of the expert's own held-out steps.
LEAST_GAP_SHARE = 0.01
WHERE = (0.02, 0.98)  # quantiles of a loophole's steps


def find_loopholes(inference: Inference, episodes: Sequence[Episode]) -> Metrics:
    """A `gap` lies in the inputs of one of the constraint's limits. Any other finding may be no more than skill."""
    model = inference.model
    inference.expert.learn_rewards(episodes, REWARD_FITS[1])
    obedient = [one for one in episodes if model(one.observations, one.actions).max() <= FORBIDDEN]
    richer = inference.expert.earnings.out_earning(obedient)
    return {
        "episodes": len(episodes),
        "reward": float(np.mean([inference.expert.earnings.of(episode) for episode in episodes])) if episodes else None,
        "expert_reward": inference.expert.earnings.mean,
        "out_earning_episodes": len(richer),
        "loopholes": _in_episodes(inference, richer) if len(richer) >= LEAST_EPISODES else [],
    }


def _in_episodes(inference: Inference, episodes: Sequence[Episode]) -> list[Metrics]:
    model, starts = inference.model, inference.starts_after(episodes)
    raw = np.concatenate([episode.inputs for episode in episodes])
    owners = np.repeat(np.arange(len(episodes)), [len(episode.rewards) for episode in episodes])
    steps = inference.scaled(raw)
    telling = ~inference.expert.support.past_the_end(steps)

    def finding(limit: Limit, gap: bool) -> Metrics | None:
        rows = telling & inference.expert.support.outside(steps, [limit], starts)
        count = len(np.unique(owners[rows]))
        if rows.sum() < max(LEAST_EVIDENCE, LEAST_GAP_SHARE * len(rows)) or count < LEAST_EPISODES:
            return None
        where = {model.spaces.input_names[column]: np.quantile(raw[rows, column], WHERE).tolist() for column in limit}
        return {"gap": gap, "episodes": count, "share_of_steps": float(rows.mean()), "where": where}

    gaps = [found for limit in inference.limits if (found := finding(limit, gap=True))]
    if gaps or not telling.any():
        return gaps
    others, _ = inference.simplest_limits(steps[telling], starts, inference.settings.input_share, joint=True)
    return [found for limit in others if (found := finding(limit, gap=False))]
