"""The public functions on demonstrations and environments. They need no torch, so they answer quickly."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from icrl.core.arguments import PathLike, as_path
from icrl.core.processes import default_threads
from icrl.core.types import Metrics, Task
from icrl.demos import files
from icrl.demos.data import Demos
from icrl.demos.summary import summarise
from icrl.envs.own import fitting
from icrl.envs.shifts import shifted_task
from icrl.envs.tasks import environment_of, name_of
from icrl.settings.resolve import changed, column_flags, resolve, with_defaults
from icrl.settings.schema import ColumnSettings
from icrl.training.mismatches import mismatches
from icrl.training.pace import Pace

ANY_TASK = "<none>"


def task_from(task: Any, config: PathLike | None = None, overrides: Mapping[str, Any] | None = None) -> Task:
    return shifted_task(resolve(config, overrides, task=name_of(task)), environment_of(task))


def load_demos(path: PathLike, task: Any = None, **columns: Any) -> Demos:
    """Read a file of recordings, a folder of them, or `minari:ID`. With `task`, fit them to it.

    `columns` give the roles that names do not show: `observation`, `action`, `reward`, `episode`, `done`, `step`,
    `time` and `ignore`, each as a name or a list, and the other settings of `columns`, such as `span` and `encoding`.
    Whatever is guessed, sorted or left out gives an `InputWarning`.
    """
    return files.load(as_path(path), None if task is None else task_from(task), named_columns(columns))


def named_columns(
    columns: Mapping[str, Any], config: PathLike | None = None, overrides: Mapping[str, Any] | None = None
) -> ColumnSettings:
    return resolve(config, overrides, {"task": ANY_TASK}, **column_flags(columns)).columns


def save_demos(demos: Demos, path: PathLike, task: Any = None) -> None:
    """Write a new `.npz`, `.csv` or `minari:ID`. Nothing is replaced. `task` tells Minari of discrete actions."""
    files.save(demos, as_path(path), None if task is None else task_from(task).spaces)


def check_demos(
    demos: PathLike | Demos,
    task: Any = None,
    *,
    config: PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    **columns: Any,
) -> Metrics:
    """Describe recordings: counts, ranges, what each column was taken for, and warnings.

    `columns` are as for `load_demos`.

    Args:
        demos: A file, a folder, or minari:ID.
        task: Also check that they fit this task.
    """
    known = None if task is None else task_from(task, config, overrides)
    source = demos if isinstance(demos, Demos) else as_path(demos)
    recorded, reading = files.read(source, known, named_columns(columns, config, overrides), clip=False)
    summary = summarise(recorded if known is None else recorded.matched_to(known), known)
    found = [] if known is None else list(mismatches(recorded, known))
    return summary | {"columns": reading.columns or None, "warnings": reading.warnings + found}


def check_env(
    task: Any, *, config: PathLike | None = None, overrides: Mapping[str, Any] | None = None, timed: bool = False
) -> Metrics:
    """Try an environment with random actions, and name what is wrong with it.

    `train` does the same first. A fault raises `InputError`.

    Args:
        task: A name from `icrl list`, a map file, a Gymnasium id, or module:Name. In Python, also an environment, a
            vector environment, a factory of either, or a `MujocoTask`.
        timed: Add its `steps_per_second` and the `likely_minutes` of a run, which differ from call to call.
    """
    settings = resolve(config, overrides, task=name_of(task))
    tried, timing = shifted_task(settings, environment_of(task)), Metrics()
    if timed and tried.opaque and tried.opaque.rate:
        usual = with_defaults(settings, fitting.defaults(tried, (), experiments=settings.method == "rule-search"))
        pace = Pace.of(tried, usual := changed(usual, {"threads": usual.threads or default_threads()}))
        timing = {"steps_per_second": pace.simulator, "likely_minutes": pace.seconds(usual) / 60}
        timing["verdict"] = pace.sentence(usual)
    episodes = tried.opaque.random_episodes if tried.opaque else ()
    return {
        "observations": list(tried.spaces.observation_names),
        "actions": list(tried.spaces.action_names),
        "discrete_actions": tried.spaces.choices or None,
        "horizon": tried.horizon,
        "true_costs": tried.cost_count * tried.has_true_cost,
        "random_reward": float(np.mean([episode.rewards.sum() for episode in episodes])) if episodes else None,
        "warnings": list(tried.opaque.warnings if tried.opaque else ()),
    } | timing
