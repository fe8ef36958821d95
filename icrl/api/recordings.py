"""The public functions on demonstrations. They load a simulator only if they are given a task."""

from collections.abc import Mapping
from typing import Any

from icrl.core.arguments import PathLike, as_path
from icrl.core.types import Metrics, Task
from icrl.demos import files
from icrl.demos.data import Demos
from icrl.demos.summary import summarise
from icrl.settings.columns import named_columns
from icrl.settings.resolve import column_flags, resolve
from icrl.training.mismatches import mismatches

ANY_TASK = "<none>"


def task_from(task: Any, config: PathLike | None = None, overrides: Mapping[str, Any] | None = None) -> Task:
    from icrl.envs.shifts import shifted_task
    from icrl.envs.tasks import environment_of, name_of

    return shifted_task(resolve(config, overrides, task=name_of(task)), environment_of(task))


def load_demos(path: PathLike, task: Any = None, **columns: Any) -> Demos:
    """Read a file of recordings, a folder of them, or `minari:ID`. With `task`, fit them to it.

    `columns` give the roles that names do not show: `observation`, `action`, `reward`, `episode`, `done`, `step`,
    `time` and `ignore`, each as a name or a list, and the other settings of `columns`, such as `span` and `encoding`.
    Whatever is guessed, sorted or left out gives an `InputWarning`.
    """
    return files.load(as_path(path), None if task is None else task_from(task), named_columns(columns))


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
    roles = resolve(config, overrides, {"task": ANY_TASK}, **column_flags(columns)).columns
    recorded, reading = files.read(source, known, roles, clip=False)
    summary = summarise(recorded if known is None else recorded.matched_to(known), known)
    found = [] if known is None else list(mismatches(recorded, known))
    return summary | {"columns": reading.columns or None, "warnings": reading.warnings + found}
