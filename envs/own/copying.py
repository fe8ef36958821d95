"""Copies of a user's environment, and the tests that they are the same task and apart from each other."""

import gc
import random
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from itertools import combinations, product
from typing import Any

import numpy as np
from gymnasium.utils import EzPickle

from icrl.core.types import Array, RandomAgent, Simulator, Task

REPEATS = 4  # of each trial, to measure the environment's own noise
CLEARLY = 3  # two trials differ if they lie this many times as far apart as the repeats of one do


def copied(env: Any) -> Any:
    """Copy an environment. `deepcopy` would rebuild an EzPickle one from its arguments, and lose later changes."""
    inner, memo = getattr(env, "unwrapped", env), dict[int, Any]()
    if isinstance(inner, EzPickle):
        duplicate = memo[id(inner)] = object.__new__(type(inner))
        vars(duplicate).update(deepcopy(vars(inner), memo))
    return deepcopy(env, memo)


class Borrowed:
    """An environment that its borrower cannot close."""

    def __init__(self, env: Any) -> None:
        self.reset, self.step, self.action_space = env.reset, env.step, env.action_space


_LENT: "weakref.WeakSet[Borrowed]" = weakref.WeakSet()


def lent(env: Any) -> Borrowed:
    """Wrap an environment so that it is closed when the last borrower lets go."""
    _LENT.add(borrowed := Borrowed(env))
    weakref.finalize(borrowed, close, [env])
    return borrowed


def call_in() -> None:
    """Close any lent environment that only a finished run's garbage holds, since it may exist only once."""
    if _LENT:
        gc.collect()


def close(envs: Iterable[Any]) -> None:
    for env in envs:
        if hasattr(env, "close"):
            env.close()


def are_coupled(task: Task, simulator: Simulator, steps: int) -> bool:
    """Whether the first copy's path depends on the actions of the others."""
    return _differ(lambda: _path(task, simulator, steps, others=1), lambda: _path(task, simulator, steps, others=2))


def act_apart(task: Task, first: Simulator, second: Simulator, steps: int) -> bool:
    """Whether the same seed and actions lead to other observations or rewards."""
    return _differ(lambda: _path(task, first, steps), lambda: _path(task, second, steps))


def _differ(*trials: Callable[[], Array]) -> bool:
    """An environment may have noise that no seed fixes, so repeats of each trial give the measure."""
    groups = [[trial()] for trial in trials]
    if np.array_equal(groups[0][0], groups[1][0]):
        return False
    for group, trial in zip(groups, trials, strict=True):
        group += [trial() for _ in range(REPEATS - 1)]
    length = min(len(path) for group in groups for path in group)

    def distances(pairs: Any) -> Array:
        return np.array([np.abs(one[:length] - other[:length]).sum(0) for one, other in pairs])

    within = np.concatenate([distances(combinations(group, 2)) for group in groups]).max(0)
    return bool((distances(product(*groups)).min(0) > CLEARLY * within).any())


def _path(task: Task, simulator: Simulator, steps: int, others: int = 1) -> Array:
    """The first copy's observations and rewards, until any copy ends. `others` seeds the actions of the rest."""
    simulator.rng = np.random.default_rng(0)
    streams = np.random.default_rng(3), np.random.default_rng(others)
    rows = []
    with _same_global_draws():
        observations = simulator.reset(np.ones(simulator.size, bool))
        for _ in range(steps):
            own, theirs = (RandomAgent(task.spaces).sample(observations, rng) for rng in streams)
            step = simulator.step(task.spaces.executed(np.concatenate([own[:1], theirs[1:]])))
            rows.append([*step.observations[0], step.rewards[0]])
            if np.any(step.terminated | step.truncated):
                break
    return np.array(rows)


@contextmanager
def _same_global_draws() -> Iterator[None]:
    before = random.getstate(), np.random.get_state()
    random.seed(0)
    np.random.seed(0)
    try:
        yield
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])
