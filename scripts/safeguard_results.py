"""Flip each switch of inference in turn, for MEICRL on generated tasks. A run that is in the table is skipped.

python scripts/safeguard_results.py --seeds 5000 5003 --out runs/switches.csv
"""

import argparse
import csv
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from icrl.audit.planted import judge
from icrl.envs.generated import draw
from icrl.runs.experiment import Experiment
from icrl.settings import catalog
from icrl.settings.resolve import resolve
from icrl.settings.schema import SafeguardSettings
from icrl.training.scoring import play, score

FLIPPED = {"none": {}} | {
    name: {f"safeguards.{name}": not default} for name, default in SafeguardSettings() if isinstance(default, bool)
}
KINDS = [kind for kind in catalog.GENERATED_KINDS if kind not in ("change", "budget")]  # a network has no memory
STEPS = 400_000  # of training
EPISODES = 50  # that are scored
FIGURES = ("right", "inputs_right", "violations_forbidden", "careful_allowed", "violation_rate", "way")
SILENT = SimpleNamespace(record=lambda row: None, between_updates=lambda loop, round_over: None)


def measure(flipped, task):
    experiment = Experiment(resolve(None, FLIPPED[flipped], task=task, method="meicrl", steps=STEPS, threads=1))
    loop, answer = experiment.run(SILENT), draw(*catalog.kind_and_seed(task))
    row = score(play(experiment.task, loop.policy.frozen(), EPISODES, np.random.default_rng(1), 1), experiment.task)
    row["way"] = (row["reward"] - answer.poor_reward) / (answer.expert_reward - answer.poor_reward)
    row |= judge(loop.constraint, answer, EPISODES)
    return [flipped, task, *(round(float(row[name]), 3) for name in FIGURES)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("switches", nargs="*", help=f"default: {', '.join(FLIPPED)}")
    parser.add_argument("--seeds", type=int, nargs=2, required=True, metavar=("FIRST", "END"))
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    if not arguments.out.exists():
        arguments.out.write_text(",".join(("flipped", "task", *FIGURES)) + "\n")
    finished = pd.read_csv(arguments.out, index_col=[0, 1]).index
    tasks = [f"generated-{kind}-{seed}" for seed in range(*arguments.seeds) for kind in KINDS]
    runs = [(one, task) for one in arguments.switches or FLIPPED for task in tasks if (one, task) not in finished]
    with arguments.out.open("a", buffering=1) as file:
        rows = Parallel(arguments.workers, return_as="generator", batch_size=1)(delayed(measure)(*run) for run in runs)
        csv.writer(file, lineterminator="\n").writerows(rows)
    table = pd.read_csv(arguments.out).eval("good_agent = violation_rate <= 0.05 and way >= 0.8")
    print(table.drop(columns=["task", "way"]).groupby("flipped", sort=False).mean().round(2).to_string())


if __name__ == "__main__":
    main()
