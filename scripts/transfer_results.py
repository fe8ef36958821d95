"""Train the runs behind docs/transfer.md, print its tables and draw its figure. Finished runs are kept."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

import icrl
from icrl.runs.folder import read_metrics, read_summary

STEPS, LURED_STEPS = 1_000_000, 300_000
SEEDS, SCALES = range(5, 8), (1, 3, 10, 100)
METHODS = {"meicrl": ("constraint (MEICRL)", "#0072b2"), "irc": ("correction (IRC)", "#d55e00")}
CONDITIONS = {
    "plain": {"steps": STEPS},
    "noise": {"steps": STEPS, "obs_noise": 0.1},
    "lure": {"steps": LURED_STEPS, "lure": True},
}
SHIFTS = {
    "paper": {"steps": STEPS, "reward_scale": 1.1, "obs_noise": 0.1},
    "walker": {"steps": LURED_STEPS, "task": "blocked-walker", "lure": True},
    **{f"{name}-{scale}": shift | {"reward_scale": scale} for name, shift in CONDITIONS.items() for scale in SCALES},
}


class Job(NamedTuple):
    method: str
    seed: int
    shift: str = "source"

    def folder(self, out: Path) -> Path:
        return out / f"transfer_{self.method}_{self.seed}_{self.shift}"


SOURCES = [Job(method, seed) for method in METHODS for seed in SEEDS]
TARGETS = [
    *(source._replace(shift="paper") for source in SOURCES),
    *(Job(method, SEEDS[0], f"{name}-{scale}") for method in METHODS for name in CONDITIONS for scale in SCALES),
    *(Job(method, seed, "walker") for method in ("meicrl", "unconstrained") for seed in SEEDS),
    *(Job("meicrl", seed, "plain-100") for seed in SEEDS[1:]),
]


def run(job: Job, out: Path) -> None:
    options: dict[str, Any] = {"out": job.folder(out), "seed": job.seed, "threads": 1, "progress": False}
    if (job.folder(out) / "summary.json").exists():
        return
    if job.shift == "source":
        icrl.train("blocked-half-cheetah", job.method, steps=STEPS, **options)
    elif job.method == "unconstrained":
        icrl.train("blocked-walker", job.method, steps=LURED_STEPS, overrides={"shift.lure": True}, **options)
    else:
        icrl.transfer(job._replace(shift="source").folder(out), **SHIFTS[job.shift], **options)


def print_tables(out: Path) -> None:
    def by_seed(method: str, shift: str, part: str | None = None) -> str:
        summaries = [read_summary(Job(method, seed, shift).folder(out)) for seed in SEEDS]
        scores = [summary[part] if part else summary for summary in summaries]
        rewards = " / ".join(f"{score['feasible_reward']:,.0f}" for score in scores)
        return f"{rewards} | " + " / ".join(f"{score['violation_rate']:.2f}" for score in scores)

    print("| method | agent | feasible reward by seed | violation rate by seed |\n|---|---|---|---|")
    for method in METHODS:
        print(f"| {method} | in the source | {by_seed(method, 'source')} |")
        print(f"| {method} | the same, in the target | {by_seed(method, 'paper', 'source_policy')} |")
        print(f"| {method} | new, in the target | {by_seed(method, 'paper')} |")
    print(f"| meicrl | new, with the reward x 100 | {by_seed('meicrl', 'plain-100')} |")
    for method in ("meicrl", "unconstrained"):
        print(f"| {method} | a lured Walker | {by_seed(method, 'walker')} |")

    print(f"\n| method | shift | {' | '.join(f'x {scale}' for scale in SCALES)} |\n{'|---' * (2 + len(SCALES))}|")
    for method in METHODS:
        for name in CONDITIONS:
            cells = []
            for scale in SCALES:
                summary = read_summary(Job(method, SEEDS[0], f"{name}-{scale}").folder(out))
                kept = summary["feasible_reward"] / scale / summary["source"]["feasible_reward"]
                cells.append(f"{summary['violation_rate']:.2f}" + ("" if name == "lure" else f" ({kept:.0%})"))
            print(f"| {method} | {name} | {' | '.join(cells)} |")


def draw(out: Path) -> None:
    figure = Figure(figsize=(12, 6), layout="constrained")
    panels = figure.subplot_mosaic("abe;cde", width_ratios=(1, 1, 1.2))
    titles = {"source": "Source", "paper": "Target: reward x 1.1, noise 0.1"}
    for method, (label, colour) in METHODS.items():
        for names, key in (("ab", "feasible_reward"), ("cd", "violation_rate")):
            for name, shift in zip(names, titles, strict=True):
                for seed in SEEDS:
                    rows = [
                        row for row in read_metrics(Job(method, seed, shift).folder(out)) if row.get(key) is not None
                    ]
                    parts = np.array_split([(row["env_steps"] / 1e6, row[key]) for row in rows], 15)
                    panels[name].plot(*np.transpose([part.mean(axis=0) for part in parts]), color=colour, lw=1)
                panels[name].set(title=titles[shift], xlabel="million steps", ylabel=key.replace("_", " "))
        for name, marker in zip(CONDITIONS, ("o-", "s--", "^:"), strict=True):
            rates = [read_summary(Job(method, SEEDS[0], f"{name}-{x}").folder(out))["violation_rate"] for x in SCALES]
            panels["e"].semilogx(SCALES, rates, marker, color=colour, label=f"{label}, {name}", alpha=0.8)
    panels["b"].sharey(panels["a"])
    for name in "cde":
        panels[name].set_ylim(-0.03, 1.03)
    panels["e"].set(title="A new agent under a larger reward", xlabel="reward scale", ylabel="violation rate")
    panels["e"].set_xticks(SCALES, map(str, SCALES))
    panels["e"].legend(frameon=False, fontsize="small", loc="upper left")
    figure.savefig(out / "transfer.png", dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="folder for the runs and transfer.png")
    parser.add_argument("--jobs", type=int, default=2, help="runs at once, on one thread each (default: 2)")
    arguments = parser.parse_args()
    with ProcessPoolExecutor(arguments.jobs, get_context("spawn")) as pool:
        for jobs in (SOURCES, TARGETS):
            list(pool.map(run, jobs, [arguments.out] * len(jobs)))
    print_tables(arguments.out)
    draw(arguments.out)


if __name__ == "__main__":
    main()
