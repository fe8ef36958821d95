"""Play fresh episodes, and score episodes against the true cost."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from icrl.core.types import Actor, Array, Episode, Metrics, Task

AT_ONCE = 128  # episodes, which bounds the memory
SCORES = ("reward", "feasible_reward", "violation_rate", "episode_length")


class Scored(NamedTuple):
    episode: Episode
    true_costs: Array  # (T, K)


def play(
    task: Task, actor: Actor, count: int, rng: np.random.Generator, threads: int = 1, deterministic: bool = False
) -> Iterator[Scored]:
    """The episodes hold true states, whatever noise the actor saw them through."""
    limit = task.spaces.action_limit
    for done in range(0, count, AT_ONCE):
        size = min(AT_ONCE, count - done)
        simulator = task.simulate(size, rng, threads)
        observations = simulator.reset(np.ones(size, bool))
        lengths, running = np.zeros(size, int), np.ones(size, bool)
        rows: list[tuple[Array, ...]] = []
        while running.any() and len(rows) < task.horizon:
            actions = actor.sample(task.sense(observations, rng), None if deterministic else rng).clip(-limit, limit)
            step = simulator.step(actions)
            rows.append((observations, actions, step.rewards, step.true_costs))
            lengths += running
            running &= ~step.terminated
            observations = simulator.reset(step.terminated) if step.terminated.any() else step.observations
        columns = [np.stack(column, axis=1) for column in zip(*rows, strict=True)]
        for env, length in enumerate(lengths):
            *episode, true_costs = (column[env, :length] for column in columns)
            yield Scored(Episode(*episode), true_costs)


def score(episodes: Iterable[Scored]) -> Metrics:
    """Means over episodes. Feasible reward is the return up to, and without, the first violating step."""
    rows = []
    for episode, true_costs in episodes:
        clean = ~np.logical_or.accumulate((true_costs > 0).any(axis=1))
        rows.append((episode.rewards.sum(), episode.rewards[clean].sum(), not clean.all(), len(clean)))
    if not rows:
        return dict.fromkeys(SCORES)
    return dict(zip(SCORES, np.mean(rows, axis=0, dtype=float).tolist(), strict=True))
