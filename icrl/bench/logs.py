"""Time the work on logs, from a CSV file to the result."""

import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from timeit import repeat
from typing import Any

import numpy as np
import pandas as pd

from icrl.agents.devices import one_math_thread
from icrl.api.inferring import infer
from icrl.api.shielding import load_shield
from icrl.bench.memory import peak_memory_mb
from icrl.core.types import Metrics
from icrl.reports.monitoring import monitor

ROWS, LENGTH, BAD_EPISODES = 300_000, 100, 20
OUTSIDE, WIDE = 7, 47  # signals that no action moves, in a log of ten columns and in one of fifty


def benchmark(rows: int) -> Metrics:
    """Each in a process of its own, so that its peak memory is its own."""
    results = {}
    with (
        tempfile.TemporaryDirectory() as name,
        ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as pool,
    ):
        good, bad = Path(name, "good.csv"), Path(name, "bad.csv")
        _write(bad, BAD_EPISODES, 1.3)
        for size in (rows, 10 * rows):
            pool.submit(_write, good, max(1, size // LENGTH), 1.0).result()
            cases: dict[str, dict[str, Any]] = {"bad episodes": {"bad": bad}, "a reward": {"reward": "level"}}
            for title, options in cases.items():
                options |= {"out": Path(name, f"{title} {size}"), "progress": False}
                results[f"{size:,} rows with {title}"] = pool.submit(_timed, _rule, good, **options).result()
            run = options["out"]
            results[f"{size:,} rows monitored"] = pool.submit(_timed, _events, run, good).result()
        results["a shielded step"] = pool.submit(_shielded_step, run).result()
        _write(bad, BAD_EPISODES, 1.3, WIDE)
        pool.submit(_write, good, max(1, rows // LENGTH), 1.0, WIDE).result()
        cases = {"bad episodes": {"bad": bad}, "good episodes alone": {}}
        for title, options in cases.items():
            options |= {"out": Path(name, f"wide {title}"), "progress": False}
            results[f"{rows:,} rows of 50 columns with {title}"] = pool.submit(_timed, _rule, good, **options).result()
    return results


def _events(run: Path, log: Path) -> Metrics:
    return {"events": len(monitor(run, log))}


def _shielded_step(run: Path) -> Metrics:
    started, shield, seen = time.perf_counter(), load_shield(run, progress=False), np.zeros(1 + OUTSIDE)
    found, seen[0] = {"seconds_to_fit": time.perf_counter() - started}, 0.9
    with one_math_thread():
        for name, action in (("passed", -1.0), ("replaced", 2.0)):
            assert shield(seen, [action]).shielded == (name == "replaced")
            found[f"median_ms_if_{name}"] = 1e3 * median(
                repeat(partial(shield, seen, [action]), number=1, repeat=2_000)
            )
    return found


def _rule(log: Path, **options: Any) -> Metrics:
    return {"rule": infer(log, **options).summary["rule"]}


def _timed(function: Callable[..., Metrics], *arguments: Any, **options: Any) -> Metrics:
    started = time.perf_counter()
    found = function(*arguments, **options)
    return {"seconds": time.perf_counter() - started, "peak_memory_mb": peak_memory_mb()} | found


def _write(path: Path, episodes: int, ceiling: float, signals: int = OUTSIDE) -> None:
    """A controller holds a level under a ceiling that falls with the first of several outside signals."""
    rng, steps = np.random.default_rng(episodes), []
    level, outside = rng.uniform(-1, 0, episodes), rng.normal(0, 0.3, (episodes, signals))
    for _ in range(LENGTH):
        push = 2 * (ceiling - 0.5 * outside[:, 0] - level) + rng.uniform(-0.2, 0.2, episodes)
        steps.append(np.column_stack([np.arange(episodes), level, outside, push]))
        level, outside = level + 0.3 * push, 0.99 * outside + rng.uniform(-0.07, 0.07, outside.shape)
    names = ["episode", "level", *(f"signal_{at}" for at in range(signals)), "action"]
    pd.DataFrame(np.stack(steps, 1).reshape(-1, len(names)), columns=names).to_csv(
        path, index=False, float_format="%.5g"
    )
