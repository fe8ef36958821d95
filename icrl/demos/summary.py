"""What `icrl demos check` says of a set of demonstrations."""

import numpy as np

from icrl.core.types import Array, Metrics, Task
from icrl.demos.data import Demos


def summarise(demos: Demos, task: Task | None = None) -> Metrics:
    names = [name for group in demos.names for name in group]
    lows = np.concatenate([demos.observations.min(0), demos.actions.min(0)])
    highs = np.concatenate([demos.observations.max(0), demos.actions.max(0)])
    rewards: list[Array] | None = None if demos.rewards is None else demos.split(demos.rewards)
    violation_rate = None
    if task is not None and task.opaque is None:
        episodes = demos.episodes(task)
        rewards = [episode.rewards for episode in episodes]
        costs = [task.true_cost(one.observations[:-1], one.actions[:-1], one.observations[1:]) for one in episodes]
        violation_rate = float(np.mean([cost.any() for cost in costs]))
    return {
        "episodes": len(demos.episode_lengths),
        "steps": len(demos.actions),
        "observation_size": demos.observations.shape[1],
        "action_size": demos.actions.shape[1],
        "shortest_episode": int(demos.episode_lengths.min()),
        "longest_episode": int(demos.episode_lengths.max()),
        "reward": None if rewards is None else float(np.mean([one.sum() for one in rewards])),
        "violation_rate": violation_rate,
        "ranges": {name: [float(low), float(high)] for name, low, high in zip(names, lows, highs, strict=True)},
        "constant_columns": [name for name, low, high in zip(names, lows, highs, strict=True) if low == high],
    }
