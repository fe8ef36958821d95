"""Test the claims of Xu and Liu (2024) where each should show.

    python scripts/claims.py tail          # DLPO against PPO-Lagrangian, at the same reward
    python scripts/claims.py few --out DIR # dropout and generated trajectories, from 1, 2 and 5 demonstrations
    python scripts/claims.py flow          # what flow matching adds to behaviour cloning

Each prints means with 95% intervals, and paired t-tests with Holm's correction.
"""

import argparse
from pathlib import Path

import budget_results
import numpy as np
import torch

import icrl
from icrl.agents.devices import one_math_thread
from icrl.comparison.fitting import Case, experiment_of, nominal_episodes
from icrl.comparison.ranking import KINDS
from icrl.constraints.likelihood.ftg import TrajectoryGenerator
from icrl.core.types import Rollout
from icrl.reports.statistics import contest, spread
from icrl.training.scoring import play

STEPS = budget_results.STEPS
BURST = 2  # the cost of one burst
BOUND = 0.5  # on the CVaR
ABLATIONS = {
    "neither": "model: uaicrl\nsettings: {constraint.dropout: 0}",
    "dropout": "model: uaicrl",
    "trajectories": "model: uaicrl\nsettings: {constraint.dropout: 0, flow.enabled: true}",
    "both": "model: uaicrl\nsettings: {flow.enabled: true}",
}
IMITATION = {"flow matching": 0, "both": 1, "cloning": 1000}  # the weight of cloning, beside flow matching


def show(title, scores, lower_is_better=False):
    figures = {name: spread(values.values()) for name, values in scores.items()}
    print(f"{title}:", "; ".join(f"{name} {one.mean:.3f} ± {one.margin:.3f}" for name, one in figures.items()))
    for one in contest(scores, lower_is_better).pairs:
        print(f"  {one.better} - {one.worse}: {one.difference:.3f} ± {one.margin:.3f}, p = {one.p:.2g}", flush=True)


def two_gates(actor, count, rng):
    """Each gate pays its opening a, at a mean cost of a^2 an episode. One leaks steadily, and one in rare bursts."""
    times = np.broadcast_to(np.arange(STEPS, dtype=np.float32)[:, None, None] / STEPS, (STEPS, count, 1)).copy()
    samples, last = actor.sample(times, rng), times[..., 0] == times.max()
    steady, bursting = np.moveaxis((samples.clip(-1, 1) + 1) / 2, -1, 0)
    costs = steady**2 / STEPS + BURST * (rng.random(bursting.shape) < bursting**2 / STEPS / BURST)
    rollout = Rollout(times, samples, samples.clip(-1, 1), steady + bursting, times + 1 / STEPS, last, last)
    return rollout, np.float32(costs[..., None])


def tail(arguments):
    """Compare the tails of the cost. Under a CVaR of 0.5 the best reward is 7.9, whose cheapest policy has 0.78."""
    runs, task = {"DLPO": {}, "PPO-Lagrangian": {}}, {"played": two_gates, "gates": ("steady", "bursting")}
    for seed in range(arguments.seed, arguments.seed + (arguments.count or 10)):
        (runs["DLPO"][seed],) = budget_results.trained([BOUND], seed, agent="dlpo", **task)
        same_reward = runs["DLPO"][seed]["reward"] ** 2 / (2 * STEPS**2)
        (runs["PPO-Lagrangian"][seed],) = budget_results.trained([same_reward], seed, **task)
    for key in ("reward", "cost", "CVaR"):
        scores = {name: {seed: float(one[key]) for seed, one in theirs.items()} for name, theirs in runs.items()}
        show(key, scores, lower_is_better=key != "reward")


def few(arguments):
    arguments.out.mkdir(parents=True, exist_ok=True)
    methods = [arguments.out / f"{name}.yaml" for name in ABLATIONS]
    for file, text in zip(methods, ABLATIONS.values(), strict=True):
        file.write_text(text)
    for episodes in (1, 2, 5):
        options = {"count": arguments.count or 22, "seed": arguments.seed, "workers": arguments.workers}
        lines = icrl.compare(methods, episodes=episodes, progress=False, out=arguments.out / str(episodes), **options)
        for key in ("auroc", "iou"):
            scores = {name: {x["seed"]: x[key] for x in lines["scores"] if x["method"] == name} for name in ABLATIONS}
            show(f"{episodes} demonstrations, {key}", scores)


def flow(arguments):
    """Measure the generated trajectories that are meant to be expert-like, on episodes of 40 to 100 steps."""
    scores = {key: {name: {} for name in IMITATION} for key in ("unsafe steps", "distance from the expert's steps")}
    for at in range(arguments.count or 22):
        case = Case(f"generated-{KINDS[at % len(KINDS)]}-{arguments.seed + at // len(KINDS)}", arguments.seed + at)
        for name, weight in IMITATION.items():
            experiment = experiment_of(case, "uaicrl", {"flow.imitation": weight, "flow.trajectories": 16}, False)
            for theirs, value in zip(scores.values(), generated_by(experiment, case), strict=True):
                theirs[name][at] = value
    for key, theirs in scores.items():
        show(key, theirs, lower_is_better=True)


def generated_by(experiment, case):
    """Return the generated steps' unsafe share, and their distribution's distance from the expert's in its spreads."""
    task, played = experiment.task, []

    def player(actor, count):
        played.extend(play(task, actor, count, np.random.default_rng(case.seed)))
        return [one.episode for one in played]

    torch.manual_seed(case.seed)
    generator = TrajectoryGenerator(
        task.spaces, task.horizon, experiment.expert, player, experiment.settings.flow, "cpu"
    )
    made = generator.generate(nominal_episodes(experiment, case)).expert_like
    ours, theirs = (np.concatenate([one.inputs for one in some]) for some in (made, experiment.expert))
    levels, size = np.linspace(0.05, 0.95, 19), theirs.std(0) + 1e-9
    distance = np.median(np.abs(np.quantile(ours, levels, 0) - np.quantile(theirs, levels, 0)).mean(0) / size)
    return float(np.concatenate([one.true_costs.any(1) for one in played[: len(made)]]).mean()), float(distance)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("claim", choices=("tail", "few", "flow"))
    parser.add_argument("--seed", type=int, default=4000, help="the first")
    parser.add_argument("--count", type=int, help="seeds (default: 10), or generated tasks (22)")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--out", type=Path, default=Path("runs/claims"), help="a new folder for the tables of `few`")
    arguments = parser.parse_args(argv)
    with one_math_thread():
        {"tail": tail, "few": few, "flow": flow}[arguments.claim](arguments)


if __name__ == "__main__":
    main()
