"""Remake the packaged demonstrations: train each task's oracle, and record episodes without a violation."""

import argparse
from pathlib import Path

import icrl

SEED = 1000  # no reported run has it
# Steps of training, and episodes recorded.
EXPERTS = {
    "point-obstacle": (1_000_000, 50),
    "point-goal": (3_000_000, 30),
    "blocked-half-cheetah": (6_000_000, 10),
    "blocked-ant": (1_000_000, 20),
    "blocked-walker": (6_000_000, 20),
    "blocked-swimmer": (1_200_000, 30),
    "biased-pendulum": (800_000, 50),
    "noisy-half-cheetah": (8_000_000, 20),
    "noisy-ant": (400_000, 30),
    "noisy-walker": (1_200_000, 20),
    "noisy-swimmer": (600_000, 30),
    "noisy-pendulum": (800_000, 50),
    "speed-limited-cheetah": (3_000_000, 10),
    "torque-limited-cheetah": (3_000_000, 10),
    **dict.fromkeys(("grid-1", "grid-2", "grid-3", "grid-4", "corridor"), (32_000, 20)),
}
# This expert is bolder than the task's default oracle, and earns more in the episodes that it keeps safe.
OVERRIDES = {"point-goal": {"ppo.cost_gae_lambda": 0.92, "ppo.final_log_std": None, "multiplier.maximum": 10}}


def expert_run(task: str, out: Path) -> Path:
    run = out / f"expert-{task}"
    if not (run / "summary.json").exists():
        icrl.train(task, "oracle", seed=SEED, steps=EXPERTS[task][0], out=run, overrides=OVERRIDES.get(task))
    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", action="append", choices=EXPERTS, help="may repeat (default: all)")
    parser.add_argument("--out", type=Path, required=True, help="folder for the runs and the .npz files")
    arguments = parser.parse_args()
    for task in arguments.task or EXPERTS:
        file = arguments.out / f"{task}.npz"
        if not file.exists():
            icrl.make_expert(task, EXPERTS[task][1], file, run=expert_run(task, arguments.out), seed=SEED)
        print(file)


if __name__ == "__main__":
    main()
