"""Gymnasium ids for the built-in tasks. No simulator is imported until one is made."""

from types import ModuleType


def gymnasium_id(task: str) -> str:
    """`point-obstacle` is `icrl/PointObstacle-v0`."""
    return f"icrl/{task.title().replace('-', '')}-v0"


def register_all(gymnasium: ModuleType) -> None:
    from icrl.settings import catalog  # which `import icrl` need not wait for

    for task in catalog.names("task"):
        gymnasium.register(gymnasium_id(task), "icrl.envs.gymnasium_env:TaskEnv", kwargs={"task": task})
    gymnasium.register("icrl/Grid-v0", "icrl.envs.gymnasium_env:TaskEnv")  # its `task` is a map file
