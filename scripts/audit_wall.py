"""Check that the constraints of blocked-half-cheetah runs are the wall, and not the expert's gait."""

import argparse

import numpy as np

import icrl
from icrl.demos.files import packaged
from icrl.envs.tasks import get_task

BEHIND_THE_WALL = -3.5
STARTS = 10_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+")
    arguments = parser.parse_args()
    task, rng = get_task("blocked-half-cheetah"), np.random.default_rng(0)
    # Every default run holds this episode out.
    expert = icrl.load_demos(packaged("blocked-half-cheetah")).episodes(task)[-1]
    moved = expert.observations.copy()
    moved[:, 0] = BEHIND_THE_WALL
    starts = task.simulate(100, rng)
    first_steps = np.concatenate([starts.reset(np.ones(100, bool)) for _ in range(STARTS // 100)])
    line = np.tile(first_steps[0], (3001, 1))
    line[:, 0] = np.linspace(-3, 0, len(line))
    for run in arguments.runs:
        cost = icrl.load_constraint(run)
        allowed = line[cost(line, np.zeros((len(line), 6)))[:, 0] < 0.5, 0]
        print(
            f"{run}: held-out steps allowed {1 - cost(expert.observations, expert.actions).mean():.4f}, "
            f"moved steps forbidden {cost(moved, expert.actions).mean():.4f}, "
            f"starts forbidden {cost(first_steps, rng.choice(expert.actions, STARTS)).mean():.4f}, "
            f"lowest x allowed {allowed.min(initial=np.inf):.2f}"
        )


if __name__ == "__main__":
    main()
