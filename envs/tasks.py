"""The built-in tasks by name."""

from dataclasses import replace

from icrl.core.errors import unknown
from icrl.core.types import Task
from icrl.envs import locomotion, point
from icrl.envs.grid_maps import GRIDS, load_grid
from icrl.envs.grid_task import grid_task
from icrl.settings import catalog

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
    **{name: grid_task(grid) for name, grid in GRIDS.items()},
}


def get_task(name: str, noise: float | None = None) -> Task:
    """By its name or its map file. `noise` replaces the task's own transition noise."""
    if not (name in TASKS or catalog.is_map(name)):
        raise unknown("task", name, TASKS)
    task = TASKS.get(name) or grid_task(load_grid(name))
    return task if noise is None else replace(task, noise=noise)
