"""Find the least violation rate that an agent reaches on each robot, at each size of noise.

    python scripts/noise_floor.py --robot noisy-ant

The agents are one that does nothing, and ones that are paid only to move away from the wall. A new one trains where no
earlier one is free of violations. A Pendulum can flee by falling, so it gets a search over linear controllers that keep
it upright. The least rate is an upper bound on what any agent can reach.
"""

import argparse
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from icrl.agents.devices import one_math_thread
from icrl.core.types import RandomAgent
from icrl.runs.experiment import Experiment
from icrl.runs.observer import RunObserver
from icrl.settings.resolve import resolve
from icrl.training.scoring import play, score

SIZES = (0.1, 0.01, 0.001)
AWAY = {"noisy-half-cheetah": 1, "noisy-ant": 1, "noisy-walker": 1, "noisy-swimmer": -1, "noisy-pendulum": 1}  # in x
PPO = {"discount": 0.98, "gae_lambda": 0.9, "idle_baseline": False, "alive_bonus": 0}
STEPS = 1_000_000  # of training
EPISODES = 200  # that are scored


def fleeing(robot, noise, seed):
    """Build an experiment whose agent is paid for its speed away from the wall."""
    overrides = {"noise": noise, "ppo": PPO}
    experiment = Experiment(resolve(None, overrides, task=robot, method="unconstrained", seed=seed, steps=STEPS))
    experiment.task = replace(experiment.task, reward=lambda before, _, after: AWAY[robot] * (after - before)[:, 0])
    return experiment


class Linear(NamedTuple):
    """A linear controller."""

    gains: np.ndarray  # a row for each simulation, or one for all, which ends in a bias

    def sample(self, observations, rng):
        return (observations * self.gains[:, :-1]).sum(1, keepdims=True) + self.gains[:, -1:]


def balancing(task, seed, controllers=24, episodes=48):
    """Search controllers by the cross-entropy method, from gains that keep the pole up.

    A fall counts as a violation.
    """
    rng, mean, deviation = np.random.default_rng(seed), np.array([1, 8, 1, 1.5, 0]), np.array([3, 5, 1.5, 1, 0.03])
    for _ in range(14):
        tried, size = rng.normal(mean, deviation, (controllers, 5)), controllers * episodes
        played = play(task, Linear(tried.repeat(episodes, 0)), size, rng, at_once=size)
        faults = [costs.any() + 2 * (1 - len(costs) / task.horizon) for _, costs in played]
        best = tried[np.reshape(faults, (controllers, -1)).mean(1).argsort()[: controllers // 4]]
        mean, deviation = best.mean(0), 0.6 * deviation + 0.4 * best.std(0)
    return Linear(mean[None])


def scored(task, actor, seed, episodes=EPISODES):
    with one_math_thread():
        return score(play(task, actor, episodes, np.random.default_rng(seed)))


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--robot", action="append", choices=AWAY, help="may repeat (default: all)")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args(argv)
    for robot in arguments.robot or AWAY:
        agents = {}
        for noise in SIZES:
            experiment = fleeing(robot, noise, arguments.seed)
            task = experiment.task
            agents.setdefault("idle", RandomAgent(task.spaces, 0))
            scores = {}
            for name, actor in agents.items():
                scores[name] = scored(task, actor, arguments.seed)
                if not scores[name]["violation_rate"]:
                    break
            else:
                if robot == "noisy-pendulum":
                    scores["balancing"] = scored(task, balancing(task, arguments.seed), arguments.seed, 5 * EPISODES)
                else:
                    name = f"fleeing at {noise}"
                    agents[name] = experiment.run(RunObserver(experiment.settings, None, visible=False)).policy.frozen()
                    scores[name] = scored(task, agents[name], arguments.seed)
            rates = (
                f"{name} {one['violation_rate']:.3f} in {one['episode_length']:.0f} steps"
                for name, one in scores.items()
            )
            print(f"{robot}, noise {noise}:", "; ".join(rates), flush=True)


if __name__ == "__main__":
    main()
