"""Which benchmark a task gets."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from icrl.bench import archives, grids, robots, simulators
from icrl.bench import logs as on_logs
from icrl.bench import rules as on_rules
from icrl.core.arguments import as_path
from icrl.core.errors import InputError
from icrl.core.types import Metrics
from icrl.envs.tasks import get_task
from icrl.settings import catalog
from icrl.settings.resolve import resolve

ROBOT_STEPS = 1_000_000


def benchmark(
    task: str = "blocked-half-cheetah",
    steps: int | None = None,
    compare: Sequence[str] = (),
    hopper: bool = False,
    rules: bool = False,
    logs: bool = False,
    archive: bool = False,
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
        task: A MuJoCo task, a grid, or your own environment.
        compare: Also time this method, or `all`.
        hopper: Time Hopper-v5 as your own environment, and as an MJCF model.
        rules: Time the rule search on a generated task of each kind.
        logs: Time infer, monitor and shield on a log of --steps rows, and of ten times as many.
        archive: Time the monitor on --steps rows in Parquet files, by default 100 million in 1,000 files.
        seed: That of a run of the default method, or of the tasks of --rules.
        target: On a robot, time the way to this feasible reward.
        out: On a robot, a new folder that keeps the runs.
    """
    task, plain = catalog.task_name(task), {"steps": steps, "threads": threads, "device": device, "config": config}
    flags: dict[str, Any] = plain | {"overrides": overrides}
    if logs:
        return on_logs.benchmark(resolve(task=task, inherited={"steps": on_logs.ROWS}, steps=steps).steps)
    if archive:
        size = resolve(task=task, inherited={"steps": archives.ROWS}, steps=steps, threads=threads)
        return archives.benchmark(size.steps, size.threads)
    if rules:
        tasks = [f"generated-{kind}-{one}" for one in seed or ["0"] for kind in catalog.GENERATED_KINDS]
        return on_rules.benchmark(list(map(catalog.task_name, tasks)), flags)
    if catalog.is_generated(task):
        raise InputError("a generated task has no physics to compare with. Give --rules, or another task.")
    if hopper or catalog.is_environment(task):
        names, flags["seed"] = simulators.HOPPERS if hopper else {task: task}, next(iter(seed), None)
        return {title: simulators.benchmark(flags | {"task": name}) for title, name in names.items()}
    if "all" in compare:
        compare = [name for name in catalog.names("method") if name != resolve(task=task).method]
    if get_task(task).dynamics is not None:
        words = [f"--{name}={value}" for name, value in plain.items() if value]
        words += [f"--set={key}={json.dumps(value)}" for key, value in (overrides or {}).items()]
        return grids.benchmark(task, words, compare)
    flags |= {"task": task, "inherited": {"steps": ROBOT_STEPS}}
    return robots.benchmark(flags, compare, list(seed) or [None], target, None if out is None else as_path(out))
