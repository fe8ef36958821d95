"""Time the commands on a grid, start-up included, and exact planning on a large map."""

import argparse
import json
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from processes import timed

from icrl.bench.memory import peak_memory_mb
from icrl.core.types import Metrics
from icrl.tabular.grid import FREE, GOAL, START, UNSAFE, Conditions, Grid
from icrl.tabular.occupancy import solve_constrained
from icrl.tabular.planning import policy_iteration, soft_value_iteration

SIDE, DISCOUNT, BUDGET, TEMPERATURE = 70, 0.99, 0.05, 1e-4


def benchmark(task: str, flags: Sequence[str] = (), compare: Sequence[str] = ()) -> Metrics:
    """All times are seconds. `flags` go to `icrl train`."""
    solved = {method: _seconds("solve", "--task", task, "--method", method) for method in ("icrl", "irc")}
    trained = {}
    for method in ("meicrl", *compare):
        with tempfile.TemporaryDirectory() as folder:
            trained[method] = _seconds("train", "--task", task, "--method", method, *flags, "--out", folder)
    # In a process of its own, so that the peak memory is the planning's alone.
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return {"task": task, "solve": solved, "train": trained, f"{SIDE}x{SIDE}": pool.submit(_plan).result()}


def _seconds(*arguments: str) -> float:
    return timed("-m", "icrl", *arguments)[1]["seconds"]


def _plan() -> Metrics:
    cells = np.full((SIDE, SIDE), FREE)
    cells[10::20, :-5] = cells[20::20, 5:] = UNSAFE
    cells[0, 0], cells[-1, -1] = START, GOAL
    grid = Grid(cells, Conditions(0.05, 1), Conditions(0.05, 1), DISCOUNT)
    model, cost, seconds = grid.model(), grid.deliberate_cost(), {}
    for name, plan in {
        "policy_iteration": lambda: policy_iteration(model, cost > 0),
        "soft_value_iteration": lambda: soft_value_iteration(model, TEMPERATURE, cost > 0),
        "hard_constraint": lambda: solve_constrained(model, cost),
        "budget": lambda: solve_constrained(model, grid.entry_cost(model), BUDGET),
    }.items():
        started = time.perf_counter()
        plan()
        seconds[name] = time.perf_counter() - started
    return seconds | {"peak_memory_mb": peak_memory_mb()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", default="grid-1")
    parser.add_argument("--compare", action="append", default=[], help="Also train this method.")
    asked, flags = parser.parse_known_args()
    print(json.dumps(benchmark(asked.task, flags, asked.compare), indent=2))
