"""Run the methods whose figures the manual gives on the benchmark, and print its tables. Finished rows are skipped.

    icrl benchmark make runs/tasks
    python scripts/benchmark_results.py runs/tasks             # add --tables to run nothing

It writes docs/results/benchmark.csv, and the facts of each task to docs/results/benchmark-tasks.csv.
"""

import argparse
from pathlib import Path

import pandas as pd

import icrl
from icrl.benchmarking.simulators import HELD_OUT, SPLITS
from icrl.benchmarking.table import read_table, summary
from icrl.benchmarking.tasks import StoredTask
from icrl.language import tree
from icrl.language.structure import memories
from icrl.reports.formats import ReportTable, as_csv, as_markdown

RESULTS = Path(__file__).resolve().parents[1] / "docs" / "results"
NETWORKS = ("meicrl", "vicrl", "uaicrl", "irc", "pucl")
# A method, its evidence, its settings, and its tasks. The cheapest come first.
RUNS = [
    *((name, "bad", {}, "all") for name in ("extremes", "tree", "rule-search")),
    *((name, "good", {}, "all") for name in ("extremes", "clone", "rule-search")),
    *((name, "adversaries", {}, "all") for name in ("extremes", "tree", *NETWORKS)),
    ("pucl", "adversaries", {"preset": "guarded"}, "all"),
    ("rule-search", "simulator", {}, "all"),
]


def facts(task):
    """Describe a task. A held-out task's rule is left out, so that nobody tunes a method by reading it."""
    about, sensors = task.about, task.sensors
    return {
        "task": task.name,
        "simulator": task.simulator,
        "split": task.split,
        "kind": about["kind"],
        "terms": len(task.terms),
        "with_condition": sum(bool(term.conditions) for term in task.terms),
        "with_memory": sum(bool(memories(term.node, {})) for term in task.terms),
        "on_one_input": sum(
            len(tree.inputs(term.node, {})) == 1 and not memories(term.node, {}) for term in task.terms
        ),
        "least_gain": min(about["gains"], default=None),
        "least_broken_without": min(about["broken_without"], default=None),
        **{key: about[key] for key in ("expert_episodes", "expert_violating", "demonstrations", "bad_way")},
        "wrong_labels": about["bad_ways"].get("wrong label", 0),
        **{key: about[key] for key in ("samples", "delay", "noise", "margin")},
        "sensor_noise": sensors.noise,
        "resolution": sensors.resolution,
        "glitches": sensors.glitches,
        "idle_channels": len(sensors.idle),
        "rule": None if task.split == HELD_OUT else task.rule,
    }


def print_tables(rows, tasks):
    for split in SPLITS:
        print(as_markdown(ReportTable.of(line for line in summary(rows) if line["split"] == split)))
    # Only the open splits are broken down, for the same reason.
    scores = pd.DataFrame(rows).merge(pd.DataFrame(tasks), on=["task", "split", "kind"])
    scores = scores[(scores.split != HELD_OUT) & scores.method.str.startswith("rule-search")]
    scores["plain"] = (scores.terms == 1) & (scores.on_one_input == 1)
    for key in ("kind", "terms", "plain", "bad_way"):
        print(
            scores.pivot_table("right", key, "method", lambda right: f"{right.sum()} / {len(right)}").to_string(), "\n"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", action="store_true")
    parser.add_argument("--out", type=Path, default=RESULTS / "benchmark.csv")
    arguments = parser.parse_args()
    for method, evidence, overrides, only in () if arguments.tables else RUNS:
        icrl.run_benchmark(
            arguments.folder, method, evidence=evidence, overrides=overrides, only=only, out=arguments.out
        )
    tasks = [facts(StoredTask.load(file)) for file in sorted(arguments.folder.glob("*.npz"))]
    arguments.out.with_name("benchmark-tasks.csv").write_text(as_csv(ReportTable.of(tasks)))
    print_tables(read_table(arguments.out), tasks)
