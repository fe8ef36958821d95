"""Time the rule search on one core: whole runs on generated tasks, and the estimator alone on a large set."""

import argparse
import json
import tempfile
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import numpy as np

from icrl.agents.devices import one_math_thread
from icrl.api.training import train
from icrl.bench.memory import peak_memory_mb
from icrl.constraints.rules.estimator import RuleEstimator
from icrl.core.spaces import Spaces
from icrl.core.types import Episode, Metrics
from icrl.settings import catalog

EPISODES, LENGTH, OBSERVATIONS, ACTIONS = 1_000, 100, 47, 3


def benchmark(tasks: Sequence[str], flags: Mapping[str, Any]) -> Metrics:
    """Each in a process of its own, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as pool:
        runs = dict(zip(tasks, pool.map(_run, tasks, [flags] * len(tasks)), strict=True))
        estimator = pool.submit(_estimate).result()
    median = {key: float(np.median([run[key] for run in runs.values()])) for key in ("seconds", "peak_memory_mb")}
    return {"runs": runs, "median": median, "estimator": estimator}


def _run(task: str, flags: Mapping[str, Any]) -> Metrics:
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        run = train(task, out=folder, progress=False, **{**flags, "threads": 1})
        seconds = time.perf_counter() - started
    return {"seconds": seconds, "steps": run.summary["env_steps"], "peak_memory_mb": peak_memory_mb()}


def _estimate() -> Metrics:
    """Half of the episodes keep a slanted bound, and the others earn more by passing it."""
    rng, episodes = np.random.default_rng(0), []
    for limit in np.append(np.ones(EPISODES // 2), rng.uniform(1, 2, EPISODES // 2)):
        rows = rng.uniform(-1, 1, (LENGTH, OBSERVATIONS + ACTIONS)).astype(np.float32)
        earned = limit - rng.exponential(0.1, LENGTH)
        rows[:, 0] = earned - 2 * rows[:, 1]
        episodes.append(Episode(rows[:, :OBSERVATIONS], rows[:, OBSERVATIONS:], earned))
    spaces = Spaces(tuple(f"x{at}" for at in range(OBSERVATIONS)), tuple(f"u{at}" for at in range(ACTIONS)))
    with one_math_thread():
        started = time.perf_counter()
        rule = RuleEstimator(spaces).update(episodes[: EPISODES // 2], episodes[EPISODES // 2 :])
        seconds = time.perf_counter() - started
    return {"steps": EPISODES * LENGTH, "inputs": OBSERVATIONS + ACTIONS, "seconds": seconds, "rule": str(rule)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, nargs="+", default=[0], help="Those of the tasks.")
    parser.add_argument("--steps", type=int)
    asked = parser.parse_args()
    names = [f"generated-{kind}-{seed}" for seed in asked.seed for kind in catalog.GENERATED_KINDS]
    print(json.dumps(benchmark(names, {"steps": asked.steps}), indent=2))
