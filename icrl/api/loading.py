"""Read demonstrations, constraints and policies."""

import os

from icrl.agents.policy import Policy
from icrl.constraints.model import ConstraintModel
from icrl.core.arguments import PathLike, as_path
from icrl.demos import files
from icrl.demos.data import Demos
from icrl.envs.tasks import get_task
from icrl.parts import read_constraint
from icrl.runs import folder
from icrl.settings import catalog


def load_demos(path: PathLike, task: str | None = None) -> Demos:
    """Read an `.npz` file, a published pickle, or a folder of them. With `task`, check that they fit it."""
    return files.load(as_path(path), None if task is None else get_task(catalog.task_name(os.fspath(task))))


def save_demos(demos: Demos, path: PathLike) -> None:
    """Write a new `.npz` file. An existing file is never replaced."""
    files.save(demos, as_path(path))


def load_constraint(run: PathLike) -> ConstraintModel:
    """From a run folder or its constraint file: cost(observations, actions) -> (n, K), 0 feasible and 1 forbidden."""
    return read_constraint(as_path(run))


def load_policy(run: PathLike) -> Policy:
    """From a run folder or its policy file: policy.predict(observation), as in Stable-Baselines3."""
    path = as_path(run)
    return Policy.load(path / folder.POLICY if path.is_dir() else path)
