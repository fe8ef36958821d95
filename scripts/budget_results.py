"""Measure how well the multiplier alone meets what it is asked for, on a task whose best policy is known.

    python scripts/budget_results.py --seeds 10 13

Each of 10 steps pays a gate's opening a, from 0 to 1, and spills with chance a^2 / 10, which costs 1. The chance is
convex, so a steady opening is best: under a mean cost of d an episode, it earns 10 sqrt(d).
"""

import argparse

import numpy as np
import torch

from icrl.agents.building import build_agent
from icrl.agents.devices import one_math_thread
from icrl.agents.multipliers import Budget
from icrl.core.spaces import Spaces
from icrl.core.types import Rollout
from icrl.settings.resolve import resolve

STEPS = 10  # of an episode
UPDATES = 300  # under each budget
SCORED = 20_000  # episodes
PPO = {"envs": 256, "rollout_steps": STEPS, "minibatch": 1280, "epochs": 1, "hidden": [16], "discount": 0.99}
LEVEL = 0.75  # of the CVaR


def played(actor, count, rng):
    """Play whole episodes, and return them as a rollout with each step's cost."""
    times = np.broadcast_to(np.arange(STEPS, dtype=np.float32)[:, None, None] / STEPS, (STEPS, count, 1)).copy()
    samples, last = actor.sample(times, rng), times[..., 0] == times.max()
    opening = (samples.clip(-1, 1) + 1) / 2
    spills = np.float32(rng.random(opening.shape) < opening**2 / STEPS)
    return Rollout(times, samples, samples.clip(-1, 1), opening[..., 0], times + 1 / STEPS, last, last), spills


def trained(budgets, seed=0, played=played, gates=("gate",), **overrides):
    """Train one agent under each budget in turn. After each, yield its scores on fresh episodes, with its noise."""
    sizes = {
        "ppo": PPO | {"learning_rate": 0.003, "initial_log_std": -2, "final_log_std": -3},
        "dlpo": {"hidden": [16], "level": LEVEL},
    }
    settings = resolve(task="spillway-v0", enforcement="multiplier", overrides=sizes | overrides)
    with one_math_thread(), torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        agent, rng = build_agent(Spaces(("time",), gates), 1, settings), np.random.default_rng(seed)
        for leg, budget in enumerate(budgets):
            for update in range(UPDATES):
                allowed, progress = Budget(np.array([budget]), STEPS), (leg + update / UPDATES) / len(budgets)
                agent.learn(*played(agent.actor(), PPO["envs"], rng), allowed, progress)
            rollout, spills = played(agent.actor(), SCORED, rng)
            costs = np.sort(spills.sum((0, 2)))
            yield {
                "reward": rollout.rewards.sum(0).mean(),
                "cost": costs.mean(),
                "violation rate": np.mean(costs > 0),
                "CVaR": costs[int(LEVEL * SCORED) :].mean(),
                "multiplier": agent.multiplier.value.item(),
            }


CASES = {
    "mean cost 0.05": ([0.05], {}),
    "mean cost 0.2": ([0.2], {}),
    "mean cost 0.5": ([0.5], {}),
    "mean cost 0.05, then 0.5": ([0.05, 0.5], {}),
    "violation rate 0.1": ([0], {"violation_rate": 0.1}),
    "DLPO, CVaR 0.6": ([0.6], {"agent": "dlpo"}),
    "DLPO, CVaR 1.5": ([1.5], {"agent": "dlpo"}),
    "mean cost 0.6": ([0.6], {}),
}


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs=2, default=(10, 13), metavar=("FIRST", "END"))
    seeds = range(*parser.parse_args(argv).seeds)
    for name, (budgets, overrides) in CASES.items():
        runs = [list(trained(budgets, seed, **overrides))[-1] for seed in seeds]
        spans = (f"{key} {min(run[key] for run in runs):.3f} to {max(run[key] for run in runs):.3f}" for key in runs[0])
        print(f"{name}:", ", ".join(spans), flush=True)


if __name__ == "__main__":
    main()
