"""Time the monitor on a folder of Parquet files that is far larger than the memory it may use."""

import argparse
import json
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from icrl import monitor
from icrl.bench.memory import peak_memory_mb
from icrl.core.types import Metrics

ROWS, FILE_ROWS = 100_000_000, 100_000
TICK = 0.1  # seconds
RULE = "speed <= 0.648*gap\nabs(rate(speed)) <= 50\nduration(amps > 100) <= 10\n"
SURGE = 60  # rows of high current at each end of a file. Only two together last too long.


def benchmark(rows: int, threads: int | None) -> Metrics:
    """The same rows as separate drives, and as one recording whose clock and memory run on from file to file."""
    if rows < 10 * SURGE:
        raise SystemExit(f"Give at least {10 * SURGE} rows.")
    count, results = max(2, rows // FILE_ROWS), {}
    for title, runs_on in (("separate drives", False), ("one recording", True)):
        with (
            tempfile.TemporaryDirectory() as name,
            ProcessPoolExecutor(1, get_context("forkserver")) as pool,  # so that the peak memory is the monitor's own
        ):
            rule, folder = Path(name, "van.rule"), Path(name, "log")
            rule.write_text(RULE)
            folder.mkdir()
            for number in range(count):
                parquet.write_table(drive(number, rows // count, runs_on), folder / f"{number}.parquet")
            found = pool.submit(_timed, rule, folder, threads).result()
        planted = count + (count - 1) * runs_on
        results[f"{found['rows']:,} rows in {count:,} files, as {title}"] = found | {"events_planted": planted}
    return results


def drive(number: int, rows: int, runs_on: bool) -> pa.Table:
    """A van tailgates once in each file."""
    rng, steps = np.random.default_rng(number), np.arange(rows)
    speed = 20 + 5 * np.sin((number * rows + steps) / 500) + rng.uniform(-0.1, 0.1, rows)
    gap = speed * np.where(abs(steps - rows // 2) < 10, 1.2, rng.uniform(2, 2.5, rows))
    amps = np.where((steps < SURGE) | (steps >= rows - SURGE), 120, rng.uniform(20, 80, rows))
    signals = {"speed": speed, "gap": gap, "amps": amps, "volts": rng.normal(400, 5, rows)}
    clock = {"time": TICK * (number * rows * runs_on + steps)}
    return pa.table(clock | {name: values.astype(np.float32) for name, values in signals.items()})


def _timed(rule: Path, folder: Path, threads: int | None) -> Metrics:
    started, used = time.perf_counter(), time.process_time()
    events = monitor(rule, folder, threads=threads)
    seconds = time.perf_counter() - started
    return {
        "rows": events.steps,
        "seconds": seconds,
        "cpu_seconds": time.process_time() - used,
        "rows_per_second": events.steps / seconds,
        "peak_memory_mb": peak_memory_mb(),
        "events": len(events),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=ROWS)
    parser.add_argument("--threads", type=int)
    asked = parser.parse_args()
    print(json.dumps(benchmark(asked.rows, asked.threads), indent=2))
