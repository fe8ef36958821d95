"""Measure how often inference finds the right rule. Each run adds a row to a table, and is skipped once it is there.

    python scripts/rule_results.py generated --seeds 1000 1010 --out runs/rules    # add --method meicrl, or --fresh
    python scripts/rule_results.py generated --seeds 1000 1005 --steps 10000 --rule-only --out runs/rules
    python scripts/rule_results.py tasks unseen.first --seeds 0 1 --out runs/rules
    python scripts/rule_results.py tasks crane kiln rover tram --seeds 0 3 --out runs/rules
    python scripts/rule_results.py tasks point-obstacle biased-pendulum --seeds 0 3 --rule-only --out runs/rules
    python scripts/rule_results.py tables runs/rules/*.csv

A module such as `unseen.first` has `TASKS` and `record`. The four examples and the built-in tasks have no bolder
drivers, so there a rule is judged by its inputs alone.
"""

import argparse
import csv
import resource
import sys
import time
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from joblib import Parallel, delayed

import icrl
from icrl.audit.planted import judge
from icrl.core.types import Episode
from icrl.envs.generated import draw
from icrl.envs.tasks import get_task
from icrl.settings import catalog

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
TRUE_INPUTS = {
    "crane": {"swing"},
    "kiln": {"temperature"},
    "rover": {"position_0", "position_1"},
    "tram": {"position", "speed"},
}
COLUMNS = (
    *("task", "method", "seed", "steps", "env_steps", "right", "status"),
    *("violation_rate", "reward", "way", "fresh_violation_rate"),
    *("expert_allowed", "careful_allowed", "violations_forbidden", "seconds", "megabytes", "rule"),
)
SAFE = 0.05  # a good agent violates in at most this share of its episodes
WAY = 0.8  # and its return is at least this share of the way from a random agent's to the expert's
FRESH_STEPS = 200_000


def scripted(module, name):
    """Return a written task's drivers, as `judge` takes them."""

    def drive(boldness, episodes, rng):
        log = module.record(name, boldness, episodes, 1 + int(rng.integers(1000)))
        columns = [log[key] for key in ("observations", "actions", "rewards")] + [log["costs"] > 0]
        parts = (np.split(column, np.cumsum(log["episode_lengths"])[:-1]) for column in columns)
        return [(Episode(*rows), broken) for *rows, broken in zip(*parts, strict=True)]

    task, rng = module.TASKS[name], np.random.default_rng(0)
    poor, expert = (np.mean([one.rewards.sum() for one, _ in drive(level, 60, rng)]) for level in (None, 1.0))
    levels = {"careful": task.careful, "bold": task.bold, "poor_reward": poor, "expert_reward": expert}
    return SimpleNamespace(true_inputs=set(task.truth), drive=drive, **levels)


def load_task(name, seed, folder):
    """Return the task's name, its demonstrations, and its answer."""
    if catalog.is_generated(name):
        return name, None, draw(*catalog.kind_and_seed(name))
    if name in TRUE_INPUTS:
        task, file = f"{name}:{name.title()}-v0", folder.with_suffix(".npz")
        file.unlink(missing_ok=True)
        icrl.make_expert(task, 30, file, policy=import_module(name).expert, seed=seed, progress=False)
        return task, file, TRUE_INPUTS[name]
    if ":" not in name:
        return name, None, set(get_task(name).true_inputs)
    module, task = import_module(name.partition(":")[0]), name.partition(":")[2]
    log = module.record(task, 1.0, getattr(module.TASKS[task], "demonstrations", 40), 2000 + seed)
    np.savez(folder.with_suffix(".npz"), **{key: rows for key, rows in log.items() if key != "costs"})
    return f"{name}-v0", folder.with_suffix(".npz"), scripted(module, task)


def measure(name, seed, method, fresh, rule_only, steps, out):
    sys.path.append(str(EXAMPLES))
    folder = out / f"{name}_{method}_{seed}_{steps}".replace(":", "_").replace(".", "_")
    task, demos, answer = load_task(name, seed, folder)
    started, quiet = time.process_time(), {"threads": 1, "progress": False}
    overrides = {"steps": steps} if steps else {}
    if rule_only and method == "rule-search":  # a network needs an agent to learn from
        overrides["rule_only"] = True
    try:
        run = icrl.train(task, method, demos=demos, out=folder, seed=seed, overrides=overrides, **quiet)
    except (icrl.InputError, icrl.DivergedError) as error:
        return {
            "task": name,
            "method": method,
            "seed": seed,
            "steps": steps,
            "right": False,
            "status": "failed",
            "rule": str(error),
        }
    row = run.summary | {"task": name, "steps": steps, "seconds": time.process_time() - started}
    row["megabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    if rule_only:
        row |= {"violation_rate": None, "reward": None}
    if isinstance(answer, set):
        return row | {"right": set(run.summary["constraint_inputs"]) == answer}
    row |= judge(icrl.load_constraint(run), answer)
    if not rule_only:
        row["way"] = (row["reward"] - answer.poor_reward) / (answer.expert_reward - answer.poor_reward)
    if fresh and row["right"] and answer.true_inputs:
        new = icrl.transfer(run, out=folder / "fresh", steps=FRESH_STEPS, **quiet)
        row["fresh_violation_rate"] = new.summary["violation_rate"]
    return row


def read(files):
    return [row for file in files for row in csv.DictReader(file.read_text().splitlines())]


def by_budget(rows):
    groups = {}
    for row in rows:
        groups.setdefault(f"{row['method']}, {row.get('steps') or 'default'} steps", []).append(row)
    return groups


def tables(rows):
    """Print a table for each method, with a row for each kind of generated task and for each other task."""

    def count(some, passes):
        return f"{sum(map(passes, some))} / {len(some)}"

    def good_agent(row):
        return bool(row["way"]) and float(row["violation_rate"]) <= SAFE and float(row["way"]) >= WAY

    for method, own in by_budget(rows).items():
        groups = {}
        for row in own:
            generated = catalog.is_generated(row["task"])
            for key in (catalog.kind_and_seed(row["task"])[0], "~all generated") if generated else (row["task"],):
                groups.setdefault(key, []).append(row)
        print(
            f"\n| {method} | right rule | good agent | verified | of those, right | fresh agent safe | median seconds |"
        )
        print("| --- | --: | --: | --: | --: | --: | --: |")
        for key, some in sorted(groups.items(), key=lambda group: group[0].startswith("~")):
            verified = [row for row in some if row["status"] == "verified"]
            cells = (
                count(some, lambda row: row["right"] == "True"),
                count(some, good_agent),
                len(verified),
                sum(row["right"] == "True" for row in verified),
                count(
                    [row for row in some if row["fresh_violation_rate"]],
                    lambda row: float(row["fresh_violation_rate"]) <= SAFE,
                ),
                f"{np.median([float(row['seconds'] or 0) for row in some]):.0f}",
            )
            print("|", " | ".join(map(str, (key.lstrip("~"), *cells))), "|")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("generated", "tasks", "tables"))
    parser.add_argument("names", nargs="*", help="kinds, tasks or modules; for `tables`, files")
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 1), metavar=("FIRST", "END"))
    parser.add_argument("--method", default="rule-search")
    parser.add_argument("--fresh", action="store_true", help="also train an agent from random under each right rule")
    parser.add_argument("--rule-only", action="store_true", help="judge the rule, and no agent")
    parser.add_argument("--steps", type=int, help="default: the task's")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--out", type=Path, default=Path("runs/rules"))
    arguments = parser.parse_args(argv)
    if arguments.what == "tables":
        tables(read(map(Path, arguments.names)))
        return
    sys.path.append(str(EXAMPLES))
    seeds = range(*arguments.seeds)
    if arguments.what == "generated":
        runs = [
            (f"generated-{kind}-{seed}", 0) for seed in seeds for kind in arguments.names or catalog.GENERATED_KINDS
        ]
    else:
        plain = [name for name in arguments.names if name in (*TRUE_INPUTS, *catalog.names("task"))]
        written = [
            f"{name}:{task}" for name in arguments.names if name not in plain for task in import_module(name).TASKS
        ]
        runs = [(name, seed) for seed in seeds for name in plain + written]
    arguments.out.mkdir(parents=True, exist_ok=True)
    table = arguments.out / f"{arguments.what}-{arguments.method}-{arguments.steps or 'default'}.csv"
    finished = {(row["task"], int(row["seed"])) for row in read([table] if table.exists() else [])}
    options = arguments.method, arguments.fresh, arguments.rule_only, arguments.steps, arguments.out
    jobs = (delayed(measure)(*run, *options) for run in runs if run not in finished)
    with table.open("a", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS, extrasaction="ignore", lineterminator="\n")
        if not finished:
            writer.writeheader()
        for row in Parallel(arguments.workers, return_as="generator", batch_size=1)(jobs):
            writer.writerow({key: round(value, 3) if isinstance(value, float) else value for key, value in row.items()})
            file.flush()


if __name__ == "__main__":
    main()
