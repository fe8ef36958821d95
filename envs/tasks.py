"""The built-in tasks by name."""

from icrl.core.errors import unknown
from icrl.core.types import Task
from icrl.envs import locomotion, point

TASKS = {
    "blocked-half-cheetah": locomotion.BLOCKED_HALF_CHEETAH,
    "point-obstacle": point.POINT_OBSTACLE,
}


def get_task(name: str) -> Task:
    if name not in TASKS:
        raise unknown("task", name, TASKS)
    return TASKS[name]
