"""Choose what to time for a task."""

from collections.abc import Mapping, Sequence
from typing import Any

from icrl.bench import robots, simulators
from icrl.core.arguments import as_path
from icrl.core.errors import InputError
from icrl.core.types import Metrics
from icrl.settings import catalog
from icrl.settings.resolve import resolve

ROBOT_STEPS = 1_000_000


def benchmark(
    task: str = "blocked-half-cheetah",
    steps: int | None = None,
    compare: Sequence[str] = (),
    hopper: bool = False,
    seed: Sequence[str] = (),
    target: float | None = None,
    out: str | None = None,
    config: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    device: str | None = None,
    threads: int | None = None,
) -> Metrics:
    """Time training against the bare physics and Stable-Baselines3.

    Args:
        task: A MuJoCo task, or your own environment.
        compare: Also time this method, or `all`.
        hopper: Time Hopper-v5 as your own environment, and as an MJCF model.
        seed: That of a run of the default method.
        target: On a robot, time the way to this feasible reward.
        out: On a robot, a new folder that keeps the runs.
    """
    task = catalog.task_name(task)
    flags: dict[str, Any] = {"steps": steps, "threads": threads, "device": device, "config": config}
    flags["overrides"] = overrides
    seeds: list[str | None] = [*seed] or [None]
    if catalog.is_generated(task):
        raise InputError("a generated task has no physics to compare with. Choose a MuJoCo task, or your own.")
    if hopper or catalog.is_environment(task):
        names = simulators.HOPPERS if hopper else {task: task}
        return {title: simulators.benchmark(flags | {"task": name}, seeds) for title, name in names.items()}
    if "all" in compare:
        compare = [name for name in catalog.names("method") if name != resolve(task=task).method]
    flags |= {"task": task, "inherited": {"steps": ROBOT_STEPS}}
    return robots.benchmark(flags, compare, seeds, target, None if out is None else as_path(out))
