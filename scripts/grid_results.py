"""Print a table of docs/gridworlds.md. `slides` trains its runs first, and keeps those that are finished."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import icrl
from icrl.runs.folder import read_summary

# The slides' settings 1, 2 and 3, at each slip.
CELLS = [(grid, slip) for slip in (0.01, 0.001) for grid in ("grid-3", "grid-4", "grid-1")]
# Feasible reward and violation rate, from the slides of Xu and Liu (2024).
PUBLISHED = {
    "oracle": [],
    "b2cl": [(0.451, 0.33), (0.716, 0.19), (0.125, 0.58), (0.647, 0.29), (0.602, 0.27), (0.192, 0.52)],
    "gacl": [(0.032, 0.43), (0.109, 0.29), (0.000, 0.78), (0.011, 0.67), (0.070, 0.11), (0.000, 0.84)],
    "meicrl": [(0.244, 0.53), (0.532, 0.33), (0.033, 0.63), (0.356, 0.36), (0.368, 0.27), (0.089, 0.73)],
    "vicrl": [(0.537, 0.35), (0.310, 0.33), (0.051, 0.45), (0.778, 0.19), (0.610, 0.28), (0.070, 0.53)],
    "uaicrl": [(0.650, 0.13), (0.683, 0.09), (0.359, 0.34), (0.797, 0.09), (0.739, 0.07), (0.401, 0.38)],
}
SEEDS, DEMONSTRATIONS, EPISODES = range(5, 10), 20, 1000
SCALES = (1, 1.2, 1.4, 1.6, 1.8, 2)


def table(header: list[str], rows: list[list[str]]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |")


def train_all(grid: str, slip: float, seed: int, out: Path) -> dict[str, dict]:
    place = out / f"{grid}_{slip}_{seed}"
    options = {"overrides": {"noise": slip, "eval_episodes": EPISODES}, "threads": 1, "progress": False}
    for method in PUBLISHED:
        if not (place / method / "summary.json").exists():
            demos = None if method == "oracle" else place / "demos.npz"
            icrl.train(grid, method, demos=demos, seed=seed, out=place / method, **options)
        if not (place / "demos.npz").exists():
            icrl.make_expert(grid, DEMONSTRATIONS, place / "demos.npz", run=place / "oracle", seed=seed, **options)
    return {method: read_summary(place / method) for method in PUBLISHED}


def slides(out: Path, jobs: int) -> None:
    with ProcessPoolExecutor(jobs, get_context("spawn")) as pool:
        runs = {(cell, seed): pool.submit(train_all, *cell, seed, out) for cell, seed in product(CELLS, SEEDS)}
    rows = []
    for method, published in PUBLISHED.items():
        summaries = [[runs[cell, seed].result()[method] for seed in SEEDS] for cell in CELLS]
        scores = np.array([[(one["feasible_reward"], one["violation_rate"]) for one in cell] for cell in summaries])
        rows.append([f"**{method}**", *(f"{reward:.3f} / {rate:.3f}" for reward, rate in scores.mean(axis=1))])
        rows[-1].append(f"{scores[..., 0].min():.3f}")
        if published:
            rows.append(["published", *(f"{reward:.3f} / {rate:.2f}" for reward, rate in published), ""])
    table(["", *(f"{grid}, slip {slip}" for grid, slip in CELLS), "least reward of a run"], rows)


def targets() -> None:
    rows = []
    for grid in ("grid-1", "grid-2", "grid-3", "grid-4", "corridor"):
        bans, correction = icrl.solve(grid, "icrl"), icrl.solve(grid, "irc")
        scores = (" / ".join(f"{value:.5f}" for value in one["target"].values()) for one in (bans, correction))
        rows.append([grid, f"{bans['target_reward_scale']:g}", f"{bans['expert']['target']['reward']:.5f}", *scores])
        rows[-1] += [
            f"{bans['unsafe_pairs_penalised']} of {bans['unsafe_pairs']}",
            f"{correction['least_unsafe_scale']:.2f}",
        ]
    table(["target", "reward scale", "safe optimum", "ICRL", "IRC", "unsafe moves banned", "IRC unsafe from"], rows)


def scales() -> None:
    rows = []
    for name, options in (("IRC", {"method": "irc"}), ("ICRL", {}), ("ICRL, `--budget 0.015`", {"budget": 0.015})):
        reports = (icrl.solve("grid-1", reward_scale=scale, target_slip=0.05, **options) for scale in SCALES)
        rows.append([name, *(f"{report['target']['cost']:.4f}" for report in reports)])
    table(["reward scale", *map(str, SCALES)], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=("targets", "scales", "slides"))
    parser.add_argument("--out", type=Path, default=Path("runs/grids"), help="for the runs (default: %(default)s)")
    parser.add_argument("--jobs", type=int, default=2, help="runs at once, on one thread each (default: 2)")
    arguments = parser.parse_args()
    {"targets": targets, "scales": scales, "slides": lambda: slides(arguments.out, arguments.jobs)}[arguments.table]()


if __name__ == "__main__":
    main()
