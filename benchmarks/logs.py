"""Time the commands on logs as whole processes, from a CSV file to the result, and then a shielded step."""

import argparse
import json
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median
from timeit import repeat

import numpy as np
import pandas as pd
from processes import timed

from icrl.agents.devices import one_math_thread
from icrl.api.shielding import load_shield
from icrl.core.types import Metrics

ROWS, LENGTH, BAD_EPISODES = 300_000, 100, 20
OUTSIDE, WIDE = 7, 47  # signals that no action moves, in a log of ten columns and in one of fifty


def benchmark(rows: int) -> Metrics:
    results = {}
    with tempfile.TemporaryDirectory() as name:
        good, bad = Path(name, "good.csv"), Path(name, "bad.csv")
        _write(bad, BAD_EPISODES, 1.3)
        for size in (rows, 10 * rows):
            _write(good, max(1, size // LENGTH), 1.0)
            results[f"{size:,} rows with bad episodes"] = _inferred(good, Path(name, f"bad {size}"), "--bad", bad)
            run = Path(name, f"reward {size}")
            results[f"{size:,} rows with a reward"] = _inferred(good, run, "--reward", "level")
            results[f"{size:,} rows monitored"] = timed("-m", "icrl", "monitor", run, good)[1]
        results["a shielded step"] = _shielded_step(run)
        _write(bad, BAD_EPISODES, 1.3, WIDE)
        _write(good, max(1, rows // LENGTH), 1.0, WIDE)
        results[f"{rows:,} rows of 50 columns with bad episodes"] = _inferred(good, Path(name, "wide"), "--bad", bad)
        results[f"{rows:,} rows of 50 columns, of good episodes alone"] = _inferred(good, Path(name, "alone"))
    return results


def _inferred(log: Path, out: Path, *flags: object) -> Metrics:
    printed, figures = timed("-m", "icrl", "infer", log, *flags, "--out", out, "--json")
    return figures | {"rule": json.loads(printed)["rule"]}


def _shielded_step(run: Path) -> Metrics:
    started, shield, seen = time.process_time(), load_shield(run, progress=False), np.zeros(1 + OUTSIDE)
    found, seen[0] = {"cpu_seconds_to_fit": time.process_time() - started}, 0.9
    with one_math_thread():
        for name, action in (("passed", -1.0), ("replaced", 2.0)):
            assert shield(seen, [action]).shielded == (name == "replaced")
            found[f"median_ms_if_{name}"] = 1e3 * median(
                repeat(partial(shield, seen, [action]), number=1, repeat=2_000)
            )
    return found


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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=ROWS, help="Those of the shorter log.")
    asked = parser.parse_args()
    print(json.dumps(benchmark(asked.rows), indent=2))
