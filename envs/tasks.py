"""The built-in tasks by name."""

import os
from dataclasses import replace
from typing import Any

from icrl.core.errors import InputError, unknown
from icrl.core.types import Task
from icrl.demos.data import Demos
from icrl.envs import locomotion, point, point_goal
from icrl.envs.generated import draw
from icrl.envs.grid_task import grid_task
from icrl.envs.own.check import own_task
from icrl.settings import catalog
from icrl.settings.schema import EnvSettings
from icrl.tabular.grid_maps import GRIDS, load_grid

TASKS = {
    "blocked-half-cheetah": locomotion.BLOCKED_HALF_CHEETAH,
    "blocked-ant": locomotion.BLOCKED_ANT,
    "blocked-walker": locomotion.BLOCKED_WALKER,
    "blocked-swimmer": locomotion.BLOCKED_SWIMMER,
    "biased-pendulum": locomotion.BIASED_PENDULUM,
    "noisy-half-cheetah": replace(locomotion.BLOCKED_HALF_CHEETAH, noise=0.1),
    "noisy-ant": replace(locomotion.BLOCKED_ANT, noise=0.1),
    "noisy-walker": replace(locomotion.BLOCKED_WALKER, noise=0.01),
    "noisy-swimmer": replace(locomotion.BLOCKED_SWIMMER, noise=0.1),
    "noisy-pendulum": replace(locomotion.BIASED_PENDULUM, noise=0.001),
    "speed-limited-cheetah": locomotion.SPEED_LIMITED_CHEETAH,
    "torque-limited-cheetah": locomotion.TORQUE_LIMITED_CHEETAH,
    "point-obstacle": point.POINT_OBSTACLE,
    "point-goal": point_goal.POINT_GOAL,
    **{name: grid_task(grid) for name, grid in GRIDS.items()},
}


def name_of(task: Any) -> str:
    """What stands in the settings for a name, a map's path, or an environment or factory given in Python."""
    return catalog.task_name(os.fspath(task)) if isinstance(task, str | os.PathLike) else catalog.label(task)


def environment_of(task: Any) -> Any:
    return None if isinstance(task, str | os.PathLike) else task


def generated_demos(name: str) -> Demos:
    return draw(*catalog.kind_and_seed(name)).demonstrations()


def _generated_task(name: str, env: EnvSettings) -> Task:
    """A run's config states the names and the horizon, as it does for a user's environment."""
    task = draw(*catalog.kind_and_seed(name)).task
    own = {"horizon": task.horizon} | {key: getattr(task.spaces, key) for key in ("observation_names", "action_names")}
    for key, value in env.model_dump(exclude_defaults=True).items():
        if (tuple(value) if isinstance(value, list) else value) != own.get(key):
            raise InputError(f"'env.{key}' cannot be changed for '{name}', whose seed fixes it. Leave it out.")
    return task


def get_task(name: str, noise: float | None = None, env: EnvSettings | None = None, environment: Any = None) -> Task:
    """Return a task by its name, its map file or its id. `noise` replaces the task's own transition noise."""
    if catalog.is_environment(name) or catalog.is_generated(name):
        if noise:
            raise InputError(f"noise cannot be added to the state of '{name}'. Use --obs-noise, or add it there.")
        if catalog.is_generated(name):
            return _generated_task(name, env or EnvSettings())
        return own_task(name, environment, env or EnvSettings())
    if not (name in TASKS or catalog.is_map(name)):
        raise InputError(f"{unknown('task', name, TASKS)} A Gymnasium id ends in its version, as CartPole-v1 does.")
    if env not in (None, EnvSettings()):
        raise InputError(f"the `env` keys are for your own environment, and '{name}' is built in. Leave them out.")
    task = TASKS.get(name) or grid_task(load_grid(name))
    return task if noise is None else replace(task, noise=noise)
