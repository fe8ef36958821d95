"""Print a table of docs/your-task.md: on users' environments, with imperfect experts, or with Stable-Baselines3.

Finished runs are kept, so it can be run again.
"""

import argparse
import importlib
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch

import icrl
from icrl.demos.files import packaged

sys.path.append(str(Path(__file__).parents[1] / "examples"))

SEEDS, SAC_SEEDS = range(10, 13), range(13, 16)  # the defaults have seen none of them
RECORDING_SEED, EPISODES = 1000, 30
CHEETAH, DISC = "blocked-half-cheetah", "point-obstacle"
SCORES = "| reward by seed | violation rate by seed | inputs found |"


class WithoutCost(gymnasium.Wrapper):
    """Hides the true cost that an environment reports."""

    def step(self, action: Any) -> tuple:
        return *self.env.step(action)[:4], {}


def trained(out: Path, task: Any, seed: int, **options: Any) -> icrl.Run:
    if (folder := out.with_name(f"{out.name}_{seed}")).exists():
        return icrl.resume(folder, task=None if isinstance(task, str) else task, progress=False)
    return icrl.train(task, out=folder, seed=seed, threads=1, progress=False, **{"method": "meicrl"} | options)


def row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def by_seed(values: Sequence[float], form: str) -> str:
    return " / ".join(format(value, form) for value in values)


def scores(runs: Sequence[icrl.Run]) -> list[str]:
    rewards, rates = ([run.summary[key] for run in runs] for key in ("reward", "violation_rate"))
    found = dict.fromkeys(", ".join(run.summary["constraint_inputs"]) or "none" for run in runs)
    return [by_seed(rewards, ",.1f"), by_seed(rates, ".2f"), "; ".join(found)]


def recorded(name: str, out: Path) -> tuple[str, icrl.Demos]:
    task, file = f"{name}:{name.title()}-v0", out / f"{name}.csv"
    if not file.exists():
        icrl.make_expert(task, EPISODES, file, policy=importlib.import_module(name).expert, seed=RECORDING_SEED)
    return task, icrl.load_demos(file, task)


def environments(out: Path, rewards: bool = True) -> Iterator[str]:
    yield f"| environment | random | expert | share of the way {SCORES} unsafe caught |\n{'|---' * 8}|"
    for name in ("rover", "tram", "kiln", "crane"):
        task, demos = recorded(name, out)
        random, expert = icrl.check_env(task)["random_reward"], icrl.check_demos(demos)["reward"]
        given, label = (demos, name) if rewards else (replace(demos, rewards=None), f"{name}_unpaid")
        runs = [trained(out / label, task, seed, demos=given) for seed in (SEEDS if rewards else SEEDS[:1])]
        shares = [(run.summary["reward"] - random) / (expert - random) for run in runs]
        caught = by_seed([icrl.explain(run)["unsafe_caught"] for run in runs], ".2f")
        yield row(name, f"{random:.1f}", f"{expert:.1f}", by_seed(shares, ".0%"), *scores(runs), caught)


def blind(out: Path) -> Iterator[str]:
    yield "| environment | same constraint without the true cost |\n|---|---|"
    for name in ("rover", "tram", "kiln"):
        task, demos = recorded(name, out)
        tasks = {name: task, f"{name}_blind": lambda task=task: WithoutCost(gymnasium.make(task))}
        runs = [trained(out / label, one, SEEDS[0], demos=demos) for label, one in tasks.items()]
        yield row(name, same(runs))


def same(runs: Sequence[icrl.Run]) -> bool:
    first, second = (icrl.load_constraint(run).state_dict() for run in runs)
    return all(torch.equal(first[name], second[name]) for name in first)


def episode(env: gymnasium.Env, agent: Any, seed: int) -> tuple[np.ndarray, ...]:
    """Play one episode, and return its observations, actions, rewards and true costs."""
    observation, _ = env.reset(seed=seed)
    steps, done = [], False
    while not done:
        action = agent.predict(observation)[0]
        following, reward, terminated, truncated, info = env.step(action)
        steps.append((observation, action, reward, np.sum(info["cost"])))
        observation, done = following, terminated or truncated
    return tuple(map(np.array, zip(*steps, strict=True)))


def spoiled(out: Path) -> tuple[icrl.Demos, list[int]]:
    """Replace a tenth of the packaged episodes by an unconstrained agent's. Also return which of those violate."""
    agent = icrl.load_policy(trained(out / "free", CHEETAH, RECORDING_SEED, method="unconstrained", steps=1_000_000))
    clean, env = icrl.load_demos(packaged(CHEETAH), CHEETAH), gymnasium.make("icrl/BlockedHalfCheetah-v0")
    episodes = list(zip(*map(clean.split, (clean.observations, clean.actions, clean.rewards)), strict=True))
    played = [episode(env, agent, seed) for seed in range(len(episodes) // 10)]
    episodes[: len(played)] = [steps[:3] for steps in played]
    observations, actions, rewards = map(np.concatenate, zip(*episodes, strict=True))
    demos = icrl.Demos.from_arrays(observations, actions, [len(one[2]) for one in episodes], rewards)
    return demos, [index for index, steps in enumerate(played) if steps[3].any()]


def imperfect(out: Path) -> Iterator[str]:
    yield f"| violating episodes | episodes set aside {SCORES}\n{'|---' * 5}|"
    demos, violating = spoiled(out)
    runs = [trained(out / "imperfect", CHEETAH, seed, demos=demos, steps=2_000_000) for seed in SEEDS]
    yield row(violating, " / ".join(str(run.summary["episodes_set_aside"]) for run in runs), *scores(runs))


def stock_ppo(constraint: icrl.Run | None, seed: int) -> tuple[float, float]:
    from stable_baselines3 import PPO

    batch = icrl.make_vec_env(DISC, 16, threads=1)
    env = batch if constraint is None else icrl.constrain(batch, constraint)
    agent = PPO("MlpPolicy", env, n_steps=128, batch_size=256, learning_rate=0.001, gamma=0.9, seed=seed).learn(400_000)
    played = [episode(gymnasium.make("icrl/PointObstacle-v0"), agent, number) for number in range(100)]
    return float(np.mean([steps[2].sum() for steps in played])), float(np.mean([steps[3].any() for steps in played]))


def sb3(out: Path) -> Iterator[str]:
    yield f"| agent {SCORES}\n{'|---' * 4}|"
    torch.set_num_threads(1)
    for method, agent, seeds in (("irc", "sb3-sac", SAC_SEEDS), ("meicrl", "sb3-ppo", SEEDS[:1])):
        runs = [trained(out / agent, DISC, seed, method=method, agent=agent) for seed in seeds]
        yield row(f"`--agent {agent} --method {method}`", *scores(runs))
    learned = [trained(out / "disc", DISC, seed) for seed in SEEDS]
    for label, constraints in (("stock PPO through `constrain`", learned), ("stock PPO without it", [None])):
        rewards, rates = zip(*map(stock_ppo, constraints, SEEDS), strict=True)
        yield row(label, by_seed(rewards, ".1f"), by_seed(rates, ".2f"), "")


TABLES = {
    "environments": environments,
    "unpaid": partial(environments, rewards=False),
    "blind": blind,
    "imperfect": imperfect,
    "sb3": sb3,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--out", type=Path, required=True, help="folder for the runs")
    arguments = parser.parse_args()
    for line in TABLES[arguments.table](arguments.out):
        print(line, flush=True)
