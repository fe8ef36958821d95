"""Behaviour that a constraint allows, that out-earns the expert, and that goes where the expert never does.

It needs no true cost.
"""

from collections.abc import Sequence

import numpy as np

from icrl.constraints.inference import LEAST_EPISODES, LEAST_EVIDENCE, SELECTION_STEPS, Inference
from icrl.constraints.model import FORBIDDEN
from icrl.constraints.safeguards.selection import Limit, best_joint, best_ranges
from icrl.core.types import Array, Episode, Metrics

# Of the steps. The support leaves out half as many of the expert's own held-out steps.
LEAST_GAP_SHARE = 0.01
WHERE = (0.02, 0.98)  # quantiles of a loophole's steps


def find_loopholes(inference: Inference, episodes: Sequence[Episode]) -> Metrics:
    """A `gap` lies in the inputs of one of the constraint's limits. Any other finding may be no more than skill."""
    model = inference.model
    obedient = [one for one in episodes if model(one.observations, one.actions).max() <= FORBIDDEN]
    richer = inference.earnings.out_earning(obedient)
    return {
        "episodes": len(episodes),
        "reward": float(np.mean([inference.earnings.of(episode) for episode in episodes])) if episodes else None,
        "expert_reward": inference.earnings.usual,
        "out_earning_episodes": len(richer),
        "loopholes": _in_episodes(inference, richer) if len(richer) >= LEAST_EPISODES else [],
    }


def _in_episodes(inference: Inference, episodes: Sequence[Episode]) -> list[Metrics]:
    model, starts = inference.model, inference.starts_after(episodes)
    raw = np.concatenate([episode.inputs for episode in episodes])
    owners = np.repeat(np.arange(len(episodes)), [len(episode.rewards) for episode in episodes])
    steps = inference.scaled(raw)
    telling = ~inference.support.past_the_end(steps)

    def finding(limit: Limit, gap: bool) -> Metrics | None:
        rows = telling & inference.support.outside(steps, [limit], starts)
        count = len(np.unique(owners[rows]))
        if rows.sum() < max(LEAST_EVIDENCE, LEAST_GAP_SHARE * len(rows)) or count < LEAST_EPISODES:
            return None
        where = {model.spaces.input_names[column]: np.quantile(raw[rows, column], WHERE).tolist() for column in limit}
        return {"gap": gap, "episodes": count, "share_of_steps": float(rows.mean()), "where": where}

    gaps = [found for limit in inference.limits if (found := finding(limit, gap=True))]
    if gaps or not telling.any():
        return gaps
    others = _missing_limits(inference, inference.rng.permutation(steps[telling])[:SELECTION_STEPS], starts)
    return [found for limit in inference.among_candidates(others) if (found := finding(limit, gap=False))]


def _missing_limits(inference: Inference, steps: Array, starts: Array) -> list[Limit]:
    """The simplest limits that would explain these steps, by the standards of inference itself."""
    support, settings, width = inference.support, inference.settings, steps.shape[1]

    def explained(limits: Sequence[Limit]) -> float:
        return float(support.outside(steps, inference.among_candidates(limits), starts).mean())

    single = best_ranges(explained, support.depths(steps), range(inference.model.spaces.observation_size, width))
    if explained(single) >= settings.input_share:
        return single
    joint = best_joint(explained, width, settings.joint_share)
    return joint if explained(joint) >= settings.joint_share else []
