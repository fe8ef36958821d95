"""Do many independent jobs, on this machine's cores or on Ray, and give each result as it comes."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import joblib

from icrl.core.errors import require
from icrl.core.processes import end_with


def results(work: Callable[[Any], Any], jobs: Sequence[Any], workers: int | None, ray: str | None) -> Iterator[Any]:
    """Yield each job's result. Jobs and results are sent whole, so Ray's machines need not share a disk."""
    if ray:
        require("ray", "ray")
        return _on_ray(work, jobs, workers, ray)
    count = max(1, min(len(jobs), workers or joblib.cpu_count()))
    pool = joblib.Parallel(
        count, return_as="generator_unordered", batch_size=1, initializer=end_with, initargs=(os.getpid(),)
    )
    return pool(joblib.delayed(work)(job) for job in jobs)


def _on_ray(work: Callable[[Any], Any], jobs: Sequence[Any], workers: int | None, address: str) -> Iterator[Any]:
    import ray

    from icrl.studies.ray_pool import RayConnection

    def with_modules(job: Any, folder: str) -> Any:
        sys.path.append(folder)  # where a user's method lies
        return work(job)

    with closing(RayConnection(address)):
        remote, waiting, running = ray.remote(with_modules), list(reversed(jobs)), list[Any]()
        try:
            while waiting or running:
                while waiting and len(running) < (workers or len(jobs)):
                    running.append(remote.remote(waiting.pop(), str(Path.cwd())))
                (finished,), running = ray.wait(running)
                yield ray.get(finished)
        finally:
            for one in running:
                ray.cancel(one, force=True)
