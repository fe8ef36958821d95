"""Train the runs behind a table of docs/results.md, and print it. Finished runs are kept, so it can be run again."""

import argparse
import json
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import stats

import icrl


class Row(NamedTuple):
    task: str
    method: str
    seeds: range = range(3)
    steps: int | None = None  # the task's default
    change: tuple[str, float] | None = None

    def folder(self, out: Path, seed: int) -> Path:
        return out / "_".join(map(str, (self.task, self.method, self.steps or "default", *(self.change or ()), seed)))


CHEETAH = "blocked-half-cheetah"
NOISY = [f"noisy-{robot}" for robot in ("half-cheetah", "ant", "walker", "swimmer", "pendulum")]
TABLES = {
    "point": [Row("point-obstacle", method, range(5, 10)) for method in ("oracle", "meicrl")],
    "methods": [
        Row(CHEETAH, method, steps=3_000_000) for method in ("oracle", "vicrl", "uaicrl", "irc", "b2cl", "gacl")
    ],
    "noisy": [
        Row(task, method, range(first, first + seeds))
        for task, first in zip(NOISY, (0, 0, 0, 0, 3), strict=True)  # the Pendulum's defaults have seen seeds 0 to 2
        for method, seeds in (("oracle", 3), ("uaicrl", 3), ("unconstrained", 1))
    ],
    "oracles": [
        Row(task, "oracle", range(1000, 1001))
        for task in ("blocked-ant", "blocked-walker", "blocked-swimmer", "biased-pendulum")
    ],
    "limits": [
        *(Row("speed-limited-cheetah", method) for method in ("oracle", "meicrl")),
        Row("torque-limited-cheetah", "oracle"),
        Row("torque-limited-cheetah", "meicrl", range(3, 6)),  # the safeguards have seen seeds 0 to 2
    ],
    "ablations": [
        *(Row(NOISY[0], method) for method in ("uaicrl", "uaicrl-nda", "uaicrl-nrs")),
        Row(NOISY[0], "uaicrl", change=("constraint.dropout", 0)),
    ],
}
HEADER = """| task | method | steps | feasible reward | by seed | violation rate | by seed | inputs found |
|---|---|---|---|---|---|---|---|"""


def summary_of(row: Row, seed: int, out: Path) -> dict:
    folder = row.folder(out, seed)
    if not (folder / "summary.json").exists():
        options = {"steps": row.steps, "overrides": dict([row.change] if row.change else [])}
        icrl.train(row.task, row.method, seed=seed, threads=1, out=folder, progress=False, **options)
    return json.loads((folder / "summary.json").read_text())


def listed(inputs: list[str]) -> str:
    if len(inputs) > 4 and all(name.endswith("_torque") for name in inputs):
        return f"{len(inputs)} torques"
    return ", ".join(inputs) or "none"


def line(row: Row, runs: list[dict]) -> str:
    rewards, rates = (np.array([run[key] for run in runs]) for key in ("feasible_reward", "violation_rate"))
    digits = int(rewards.max() < 100)
    margin = f" ± {stats.t.ppf(0.975, len(runs) - 1) * stats.sem(rewards):,.{digits}f}" if len(runs) > 1 else ""
    found = Counter(listed(run["constraint_inputs"]) for run in runs if run["constraint_inputs"] is not None)
    cells = [
        row.task,
        row.method + (" with {}={}".format(*row.change) if row.change else ""),
        f"{runs[0]['env_steps'] / 1e6:.1f}M",
        f"{rewards.mean():,.{digits}f}{margin}",
        " / ".join(f"{reward:,.{digits}f}" for reward in rewards),
        f"{rates.mean():.3f}",
        " / ".join(f"{rate:.2f}" for rate in rates),
        "; ".join(f"{inputs} ({count})" for inputs, count in found.items()),
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--out", type=Path, required=True, help="folder for the runs")
    parser.add_argument("--jobs", type=int, default=2, help="runs at once, on one thread each (default: 2)")
    arguments = parser.parse_args()
    with ProcessPoolExecutor(arguments.jobs, get_context("spawn")) as pool:
        rows = TABLES[arguments.table]
        jobs = [[pool.submit(summary_of, row, seed, arguments.out) for seed in row.seeds] for row in rows]
        print(HEADER)
        for row, runs in zip(rows, jobs, strict=True):
            print(line(row, [run.result() for run in runs]), flush=True)


if __name__ == "__main__":
    main()
