"""The public functions on demonstrations and environments. They need no torch, so they answer quickly."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from icrl.core.arguments import PathLike, as_path
from icrl.core.types import Metrics, Task
from icrl.demos import files
from icrl.demos.data import Demos
from icrl.demos.summary import summarise
from icrl.envs.shifts import shifted_task
from icrl.envs.tasks import environment_of, name_of
from icrl.settings.resolve import resolve
from icrl.training.mismatches import mismatches


def task_from(task: Any, config: PathLike | None = None, overrides: Mapping[str, Any] | None = None) -> Task:
    return shifted_task(resolve(config, overrides, task=name_of(task)), environment_of(task))


def load_demos(path: PathLike, task: Any = None) -> Demos:
    """Read an `.npz`, a CSV file, a published pickle, a folder of them, or `minari:ID`. With `task`, fit them to it."""
    return files.load(as_path(path), None if task is None else task_from(task))


def save_demos(demos: Demos, path: PathLike, task: Any = None) -> None:
    """Write a new `.npz`, `.csv` or `minari:ID`. Nothing is replaced. `task` tells Minari of discrete actions."""
    files.save(demos, as_path(path), None if task is None else task_from(task).spaces)


def check_demos(
    demos: PathLike | Demos,
    task: Any = None,
    *,
    config: PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Metrics:
    """Counts, ranges and constant columns. With `task`, also `warnings` of what does not fit it."""
    known = None if task is None else task_from(task, config, overrides)
    recorded = demos if isinstance(demos, Demos) else files.load(as_path(demos), known, clip=False)
    if known is None:
        return summarise(recorded) | {"warnings": []}
    return summarise(recorded.matched_to(known), known) | {"warnings": list(mismatches(recorded, known))}


def check_env(task: Any, *, config: PathLike | None = None, overrides: Mapping[str, Any] | None = None) -> Metrics:
    """Try an environment with random actions, as `train` does first. A fault raises `InputError`, which names it."""
    tried = task_from(task, config, overrides)
    episodes = tried.opaque.random_episodes if tried.opaque else ()
    return {
        "observations": list(tried.spaces.observation_names),
        "actions": list(tried.spaces.action_names),
        "discrete_actions": tried.spaces.choices or None,
        "horizon": tried.horizon,
        "true_costs": tried.cost_count * tried.has_true_cost,
        "random_reward": float(np.mean([episode.rewards.sum() for episode in episodes])) if episodes else None,
        "warnings": list(tried.opaque.warnings if tried.opaque else ()),
    }
