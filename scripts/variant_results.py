"""Measure PUCL and the three variants of the problem on the tasks in examples/, a line for each run.

python scripts/variant_results.py ellipses runs/ellipses    # or budget, goals or experts
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

import icrl

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "examples"))
import boat
import ellipses

SEARCH = {"method": "rule-search", "rule_only": True}
GRID = np.stack(np.meshgrid(*[np.linspace(-1, 1, 101)] * 2), axis=-1).reshape(-1, 2)


def trained(task, out, **options):
    run = icrl.train(task, out=out, threads=1, progress=False, **options)
    return run.summary, icrl.load_constraint(run)


def chosen(ways, only):
    return [(name, options) for name, options in ways.items() if only in (None, name)]


def report(name, summary, **figures):
    figures |= {key: summary[key] for key in ("reward", "expert_reward", "violation_rate") if summary[key] is not None}
    numbers = " ".join(f"{key}={value:.3g}" for key, value in figures.items())
    print(name, numbers, summary["constraint_inputs"], summary["rule"][:100], flush=True)


def overlap(constraint, demos, env):
    """Compare the constraint with the truth on a grid of positions, with the other inputs from the expert's steps."""
    rows = np.random.default_rng(0).integers(len(demos.actions), size=len(GRID))
    costs = constraint.row_costs(np.column_stack([GRID, demos.observations[rows, 2:]]), demos.actions[rows])
    forbidden, unsafe = costs.max(1) > 0.5, env.is_inside(GRID)
    hits = np.sum(forbidden & unsafe)
    return {"iou": hits / np.sum(forbidden | unsafe), "recall": hits / unsafe.sum()}


def on_ellipses(out, seed, only):
    published = {"preset": "unguarded", "safeguards.pool": True, "constraint.inputs": "x,y"}
    ways = {"pucl": {"method": "pucl"}, "pucl-published": {"method": "pucl", "overrides": published}, "search": SEARCH}
    demos = ellipses.four_demonstrations(seed)
    for name, options in chosen(ways, only):
        summary, constraint = trained("ellipses:Ellipses-v0", out / name, demos=demos, seed=seed, **options)
        report(f"{seed} {name}", summary, **overlap(constraint, demos, ellipses.Ellipses()))


def longest_sprint(constraint, seed):
    """Return the most steps at full speed that the constraint allows in an episode."""
    rng = np.random.default_rng(seed)
    for length in range(1, boat.HORIZON - 1):
        demos = boat.recorded([boat.sprinter(rng, length) for _ in range(5)], rng)
        episodes = zip(demos.split(demos.observations), demos.split(demos.actions), strict=True)
        if np.mean([constraint.of_episode(*one).max() > 0.5 for one in episodes]) > 0.5:
            return length - 1
    return np.inf


def on_budget(out, seed, only):
    network = {"method": "meicrl", "steps": 200_000, "overrides": {"constraint.inputs": "speed"}}
    for name, options in chosen({"meicrl": network, "search": SEARCH}, only):
        options = options | {"demos": boat.sprints(seed), "seed": seed, "soft": True}
        summary, constraint = trained("boat:Boat-v0", out / name, **options)
        report(f"{seed} {name}", summary, budget=longest_sprint(constraint, seed))


def on_goals(out, seed, only):
    for goals in (1, 10):
        task, settings = "ellipses:Goals-v0", {"env.options": {"goals": goals}, "constraint.inputs": "x,y"}
        shared = {"seed": seed, "overrides": settings}
        demos = icrl.make_expert(task, 40, out / f"{goals}.npz", policy=ellipses.goals_expert, threads=1, **shared)
        for name, options in chosen({"pucl": {"method": "pucl", "steps": 250_000}, "search": SEARCH}, only):
            options = options | shared | {"demos": demos, "task_inputs": "goal_x,goal_y"}
            summary, constraint = trained(task, out / f"{name}-{goals}", **options)
            report(f"{seed} {name} goals={goals}", summary, **overlap(constraint, demos, ellipses.Goals()))


def speed_limit(constraint, demos):
    """Return the lowest speed above the expert's usual one at which most of its steps would be forbidden."""
    for speed in np.arange(np.median(demos.observations[:, 0]), boat.TOP_SPEED, 0.01):
        moved = np.column_stack([np.full(len(demos.actions), speed), demos.observations[:, 1:]])
        if np.mean(constraint.row_costs(moved, demos.actions).max(1) > 0.5) > 0.5:
            return speed
    return np.inf


def on_experts(out, seed, only):
    demos, owners = boat.mixed_skippers(seed)
    groups = icrl.sort_demos(demos, experts=len(boat.LIMITS), out=out)["experts"]
    counts = np.array([np.bincount(owners[group["episodes"]], minlength=len(groups)) for group in groups])
    matched = linear_sum_assignment(counts, maximize=True)
    print(seed, f"sorted={counts[matched].sum() / len(owners):.3g}")
    for group, owner in zip(groups, matched[1], strict=True):
        for name, options in chosen({"meicrl": {"method": "meicrl", "steps": 100_000}, "search": SEARCH}, only):
            summary, constraint = trained(
                "boat:Boat-v0", out / f"{name}-{owner}", demos=group["file"], seed=seed, **options
            )
            limit = speed_limit(constraint, icrl.load_demos(group["file"]))
            report(f"{seed} {name}", summary, true=boat.LIMITS[owner], limit=limit)


TABLES = {"ellipses": on_ellipses, "budget": on_budget, "goals": on_goals, "experts": on_experts}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=(0, 1, 2))
    parser.add_argument("--only", help="one way of inferring, such as `search`")
    arguments = parser.parse_args()
    for seed in arguments.seeds:
        TABLES[arguments.table](arguments.out / f"seed-{seed}", seed, arguments.only)
