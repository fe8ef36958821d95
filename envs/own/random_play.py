"""Random actions in a simulator, to time it and to see its episodes."""

import time

import numpy as np

from icrl.core.types import Array, Episode, RandomAgent, Simulator, Task

# A trial takes the most of these steps that fit its time. There are few sizes, so that load seldom changes a run.
TRIAL_STEPS = (2_000, 120, 24, 4)
TRIAL_SECONDS = 8.0
TIMED_STEPS = 100  # a timing ends after this many steps,
TIMED_SECONDS = 0.5  # or after this long
USUAL_HORIZON = 1_000  # of an environment that shows no time limit


def timed(task: Task, simulator: Simulator) -> tuple[float, float]:
    """Steps a second under random actions, resets included, and the seconds of the slowest call."""
    agent, size, seconds = RandomAgent(task.spaces), simulator.size, list[float]()
    began = time.perf_counter()
    observations = simulator.reset(np.ones(size, bool))
    first = time.perf_counter() - began
    # The first step may compile something, so it does not count in the rate.
    while len(seconds) < 2 or (len(seconds) < min(TIMED_STEPS, task.horizon) and sum(seconds[1:]) < TIMED_SECONDS):
        actions, began = task.spaces.executed(agent.sample(observations, simulator.rng)), time.perf_counter()
        step = simulator.step(actions)
        if (ended := step.terminated | step.truncated).any():
            simulator.reset(ended)
        seconds.append(time.perf_counter() - began)
    return size * (len(seconds) - 1) / sum(seconds[1:]), max(first, *seconds)


def random_episodes(
    task: Task, simulator: Simulator, limit: int | None, steps: int
) -> tuple[list[Episode], list[int], bool]:
    """Return random episodes, the lengths of those that the environment truncated, and whether any ended."""
    assert task.opaque is not None
    agent, size, rng = RandomAgent(task.spaces), simulator.size, simulator.rng
    episodes, truncated_lengths = [], []
    running: list[list[tuple[Array, ...]]] = [[] for _ in range(size)]
    observations = simulator.reset(np.ones(size, bool))
    for taken in range(1, USUAL_HORIZON + 1):
        actions = task.spaces.executed(agent.sample(observations, rng))
        step = simulator.step(actions)
        task.spaces.check_discrete(step.observations)
        truncated, idle = np.broadcast_to(step.truncated, size), np.broadcast_to(step.idle, size)
        over = np.zeros(size, bool)
        for index in np.flatnonzero(~idle).tolist():
            rows = running[index]
            rows.append((observations[index], actions[index], step.rewards[index]))
            if truncated[index]:
                truncated_lengths.append(len(rows))
            if step.terminated[index] or truncated[index] or (len(rows) == limit and task.opaque.interruptible):
                episodes.append(rows)
                over[index], running[index] = True, []
        observations = simulator.reset(over) if over.any() else step.observations
        if taken * size >= steps and (episodes or steps < TRIAL_STEPS[0]):
            break
    return (
        [Episode(*map(np.array, zip(*rows, strict=True))) for rows in episodes + running if rows],
        truncated_lengths,
        bool(episodes),
    )
