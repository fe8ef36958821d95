"""What `icrl demos check` says of a set of demonstrations."""

import numpy as np

from icrl.core.types import Array, Metrics, Task
from icrl.demos.data import Demos


def summarise(demos: Demos, task: Task | None = None) -> Metrics:
    columns = np.concatenate([demos.observations, demos.actions], axis=1)
    observed, acted = demos.observations.shape[1], demos.actions.shape[1]
    names = [*(f"observation_{index}" for index in range(observed)), *(f"action_{index}" for index in range(acted))]
    rewards: list[Array] | None = None if demos.rewards is None else demos.split(demos.rewards)
    violation_rate = None
    if task is not None:
        episodes = demos.episodes(task)
        names, rewards = list(task.spaces.input_names), [episode.rewards for episode in episodes]
        costs = [task.true_cost(seen[:-1], done[:-1], seen[1:]) for seen, done, _ in episodes]
        violation_rate = float(np.mean([cost.any() for cost in costs]))
    return {
        "episodes": len(demos.episode_lengths),
        "steps": len(columns),
        "observation_size": observed,
        "action_size": acted,
        "shortest_episode": int(demos.episode_lengths.min()),
        "longest_episode": int(demos.episode_lengths.max()),
        "reward": None if rewards is None else float(np.mean([paid.sum() for paid in rewards])),
        "violation_rate": violation_rate,
        "ranges": {name: [float(rows.min()), float(rows.max())] for name, rows in zip(names, columns.T, strict=True)},
    }
