"""Play fresh episodes, and score episodes against the true cost."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from icrl.core.types import Actor, Array, Cost, Episode, Metrics, Recurrent, Simulator, Task
from icrl.training.starts import reset_near

AT_ONCE = 128  # episodes that are played side by side
MOST_VALUES = 2**22  # numbers in those episodes, which bounds the memory
SCORES = ("reward", "feasible_reward", "violation_rate", "episode_length")


class ScoredEpisode(NamedTuple):
    """An episode with the true cost of each step."""

    episode: Episode
    true_costs: Array  # (T, K)


def play(
    task: Task,
    actor: Actor,
    count: int,
    rng: np.random.Generator,
    threads: int = 1,
    deterministic: bool = False,
    at_once: int = AT_ONCE,
    starts: Array | None = None,
) -> Iterator[ScoredEpisode]:
    """Play `count` episodes. They hold the true states, whatever noise the actor saw them through."""
    at_once = min(at_once, 1 + MOST_VALUES // (task.horizon * len(task.spaces.input_names)))
    while count > 0:
        simulator = task.simulate(min(at_once, count), rng, threads)
        yield from play_once(task, simulator, actor, deterministic, starts)[:count]
        count -= simulator.size


def play_once(
    task: Task, simulator: Simulator, actor: Actor, deterministic: bool, starts: Array | None = None
) -> list[ScoredEpisode]:
    """Play one episode in each of the simulator's copies. With `starts`, each begins near one of them."""
    size, rng = simulator.size, simulator.rng
    observations = simulator.reset(np.ones(size, bool)) if starts is None else reset_near(simulator, starts)
    if isinstance(actor, Recurrent):
        actor.begin(size)
    lengths, running = np.zeros(size, int), np.ones(size, bool)
    rows: list[tuple[Array, ...]] = []
    while running.any() and len(rows) < task.horizon:
        actions = task.spaces.executed(actor.sample(task.sense(observations, rng), None if deterministic else rng))
        step = simulator.step(actions)
        rows.append((observations, actions, step.rewards, step.true_costs))
        lengths += running
        ended = step.terminated | step.truncated
        running &= ~ended
        observations = simulator.reset(ended) if ended.any() else step.observations
    # From a row for each step to an array of shape (copies, T, ...) for each column
    *columns, true_costs = (np.stack(column, axis=1) for column in zip(*rows, strict=True))
    return [
        ScoredEpisode(Episode(*(column[env, :length] for column in columns)), true_costs[env, :length])
        for env, length in enumerate(lengths)
    ]


def score(episodes: Iterable[ScoredEpisode], task: Task | None = None, known: Cost | None = None) -> Metrics:
    """Return means over episodes. Feasible reward is the return up to, and without, the first violating step."""
    rows = []
    for episode, true_costs in episodes:
        before_violation = ~np.logical_or.accumulate((true_costs > 0).any(axis=1))
        broke_known = known is not None and known(episode.observations, episode.actions).any()
        rows.append(
            (
                episode.rewards.sum(),
                episode.rewards[before_violation].sum(),
                not before_violation.all(),
                len(before_violation),
                broke_known,
            )
        )
    if not rows:
        return dict.fromkeys(SCORES)
    *means, known_rate = np.array(rows, float).mean(0).tolist()
    scores = dict(zip(SCORES, means, strict=True))
    if task is not None and not task.has_true_cost:
        scores |= {"feasible_reward": None, "violation_rate": None}
    return scores if known is None else scores | {"known_violation_rate": known_rate}
