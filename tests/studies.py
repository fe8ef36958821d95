"""A study small enough for tests, and what they ask of one."""

import csv
import time

import yaml

import icrl

TINY = {"steps": 4000, "ppo.envs": 16, "rounds.count": 2, "constraint.batches": 2, "eval_episodes": 4}
# Its first trial lasts a few seconds, so that a test can catch it under way.
INTERRUPTIBLE = {
    "tasks": ["point-obstacle"],
    "settings": TINY | {"steps": 60_000, "checkpoint_seconds": 0.2},
    "shifts": {"rich": {"reward_scale": 3, "steps": 4000}},
}
FIRST = "point-obstacle_meicrl_0"


def write_study(folder, **keys):
    (folder / "study.yaml").write_text(yaml.safe_dump(keys, sort_keys=False))
    return folder / "study.yaml"


def every_run(out):
    """With all digits, and without the timings."""
    icrl.report(out)
    with (out / "report" / "runs.csv").open() as file:
        return [line | {"seconds": None} for line in csv.DictReader(file)]


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
