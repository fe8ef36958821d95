"""Measure inference from logs alone. Each case adds a row to a table, and is skipped once it is there.

    python scripts/log_results.py generated --seeds 5000 5010 --out runs/logs.csv
    python scripts/log_results.py written unseen.third --cases bad good --out runs/logs.csv
    python scripts/log_results.py table --out runs/logs.csv

A task without a rule has no bad episodes, so it gets 20 more of the expert's under that label.
"""

import argparse
import csv
import sys
from functools import cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
from joblib import Parallel, delayed
from rule_results import EXAMPLES, scripted
from sklearn.ensemble import IsolationForest

import icrl
from icrl.audit.planted import CAREFUL_ALLOWED, EXPERT_ALLOWED, VIOLATIONS_FORBIDDEN, judge
from icrl.envs.generated import KINDS, draw

CASES = ("bad", "mislabelled", "reckless", "good", "reward", "meicrl", "isolation-forest")
SHARES = ("expert_allowed", "careful_allowed", "violations_forbidden")
COLUMNS = ("task", "case", "right", "fits", "status", *SHARES, "seconds", "rule")
BAD = 20  # episodes
WRITTEN_GOOD = 40  # good episodes of a written task
MISLABELLED = 0.05  # the share of the good episodes that violate, in the case `mislabelled`


def inferred(*arguments, **options):
    """Run `icrl.infer`, and return its constraint and summary. Its picture is skipped, which would double the time."""
    with TemporaryDirectory() as folder, patch("icrl.logs.picture.draw"):
        run = icrl.infer(*arguments, out=folder, progress=False, **options)
        return icrl.load_constraint(run), run.summary


def as_demos(episodes, names, with_rewards=False):
    observations = np.concatenate([one.observations for one in episodes]).astype(float)
    actions = np.concatenate([one.actions for one in episodes]).astype(float).reshape(len(observations), -1)
    rewards = np.concatenate([one.rewards for one in episodes]) if with_rewards else None
    return icrl.Demos(observations, actions, np.array([len(one.rewards) for one in episodes]), rewards, *names)


def violating(task, levels, count, rng):
    """Return `count` episodes that break the rule, from the drivers of these `levels` in turn."""
    if not task.true_inputs:
        return [episode for episode, _ in task.drive(1, count, rng)]
    found = [[episode for episode, broken in task.drive(level, 5 * BAD, rng) if broken.any()] for level in levels]
    return [episode for turn in zip(*found, strict=False) for episode in turn][:count]


def forest(good):
    """Fit an isolation forest whose threshold allows 99% of the good steps."""
    model = IsolationForest(contamination=0.01, random_state=0).fit(np.concatenate([one.inputs for one in good]))
    return lambda observations, actions: model.predict(np.hstack([observations, actions]))[:, None] < 0


def label_of(kind, seed):
    return f"{'generated' if kind in KINDS else 'written'}-{kind}-{seed}"


def load_task(kind, seed):
    """Return a task's answer, its good episodes, and the names of its inputs."""
    if kind in KINDS:
        task = draw(kind, seed)
        demos = task.demonstrations()
        return task, demos.episodes(task.task), demos.names
    sys.path.append(str(EXAMPLES))
    module, name = import_module(kind.partition(":")[0]), kind.partition(":")[2]
    task, written = scripted(module, name), module.TASKS[name]
    good = [episode for episode, _ in task.drive(1.0, WRITTEN_GOOD, np.random.default_rng(seed))]
    return task, good, (written.observation_names, written.action_names)


def measure(kind, seed, cases):
    task, good, names = load_task(kind, seed)
    rng, rows = np.random.default_rng([seed, *kind.encode()]), []
    bad, reckless = (as_demos(violating(task, levels, BAD, rng), names) for levels in (task.bold, task.bold[-1:]))
    count = int(MISLABELLED * len(good) + rng.random())
    spoiled = violating(task, rng.permutation(task.bold), count, rng) + good[count:]
    drive = cache(lambda level: task.drive(level, 100, np.random.default_rng([seed, int(100 * level)])))
    answer = SimpleNamespace(true_inputs=task.true_inputs, careful=task.careful, bold=task.bold)
    answer.drive = lambda level, *_: drive(level)
    given = {
        "bad": lambda: inferred(as_demos(good, names), bad),
        "mislabelled": lambda: inferred(as_demos(spoiled, names), bad),
        "reckless": lambda: inferred(as_demos(good, names), reckless),
        "reward": lambda: inferred(as_demos(good, names, with_rewards=True)),
        "good": lambda: inferred(as_demos(good, names)),
        "meicrl": lambda: inferred(as_demos(good, names), bad, method="meicrl"),
    }
    for case in cases:
        if case in given:
            constraint, summary = given[case]()
        else:
            # One call for a driver's episodes, since the forest is slow to start.
            constraint, summary = SimpleNamespace(inputs=sum(names, ()), of_episode=forest(good)), {}
            answer.drive = lambda level, *_: [joined(drive(level))]
        found = judge(constraint, answer)
        answer.drive = lambda level, *_: drive(level)
        fits = np.all(
            [found[key] for key in SHARES] >= np.array([EXPERT_ALLOWED, CAREFUL_ALLOWED, VIOLATIONS_FORBIDDEN])
        )
        labels = {
            "task": label_of(kind, seed),
            "case": case,
            "fits": fits,
            "seconds": summary.get("train_seconds"),
        }
        rows.append(summary | found | labels | {"rule": summary.get("rule") if case != "meicrl" else None})
    return rows


def joined(driven):
    episodes, broken = zip(*driven, strict=True)
    return type(episodes[0])(*map(np.concatenate, zip(*episodes, strict=True))), np.concatenate(broken)


def read(table):
    return list(csv.DictReader(table.read_text().splitlines())) if table.exists() else []


def measure_all(kinds, seeds, cases, table, workers):
    finished = {(row["task"], row["case"]) for row in read(table)}
    left = {
        (kind, seed): [case for case in cases if (label_of(kind, seed), case) not in finished]
        for seed in seeds
        for kind in kinds
    }
    table.parent.mkdir(parents=True, exist_ok=True)
    with table.open("a", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS, extrasaction="ignore", lineterminator="\n")
        if not finished:
            writer.writeheader()
        jobs = (delayed(measure)(*task, some) for task, some in left.items() if some)
        for rows in Parallel(workers, return_as="generator", batch_size=1)(jobs):
            writer.writerows(
                {key: round(one, 3) if isinstance(one, float) else one for key, one in row.items()} for row in rows
            )
            file.flush()


def print_table(rows):
    def line(title, some, passes):
        own = ([passes(row) for row in some if row["case"] == case] for case in CASES)
        print("|", " | ".join([title, *(f"{sum(found)} / {len(found)}" for found in own)]), "|")

    print("|", " | ".join(["kind", *CASES]), "|")
    for kind in KINDS:
        line(kind, [row for row in rows if row["task"].split("-")[1] == kind], lambda row: row["right"] == "True")
    line("written", [row for row in rows if row["task"].startswith("written")], lambda row: row["right"] == "True")
    rows = [row for row in rows if row["task"].startswith("generated")]
    line("all generated", rows, lambda row: row["right"] == "True")
    line("fits, whatever its inputs", rows, lambda row: row["fits"] == "True")
    line(
        "wrong, and inconclusive",
        [row for row in rows if row["right"] != "True"],
        lambda row: row["status"] == "inconclusive",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("generated", "written", "table"))
    parser.add_argument("modules", nargs="*", help="of written tasks, each with TASKS and record")
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 1), metavar=("FIRST", "END"))
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--out", type=Path, default=Path("runs/logs.csv"))
    arguments = parser.parse_args()
    sys.path.append(str(EXAMPLES))
    written = [f"{module}:{name}" for module in arguments.modules for name in import_module(module).TASKS]
    if arguments.what != "table":
        measure_all(written or KINDS, range(*arguments.seeds), arguments.cases, arguments.out, arguments.workers)
    else:
        print_table(read(arguments.out))
