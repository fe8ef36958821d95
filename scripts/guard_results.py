"""Measure the monitor and the shield.

    python scripts/guard_results.py generated --seeds 8000 8003 --out runs/guards.csv
    python scripts/guard_results.py robot point-obstacle runs/point    # trains the rule's run and a free agent there
    python scripts/guard_results.py cars FOLDER                        # with OpenACC's long.csv.gz

A generated task's rule comes from 20 bad episodes, and counts only where it is right.
"""

import argparse
import csv
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
from log_results import BAD, as_demos, read, violating

import icrl
from icrl.agents.devices import one_math_thread
from icrl.audit.planted import judge
from icrl.envs.generated import KINDS, draw
from icrl.guards.fitting import STEPS, fit_shield
from icrl.guards.shield import Shield
from icrl.guards.trial import has_passed

EPISODES = 100  # behind a shield
MONITORED_EXPERT = 240  # episodes
MONITORED_BOLD = 20  # episodes of each bold driver
GUARDS = ("simulator", "model", "masking")


def monitored(run, task, rng):
    driven = task.drive(1, MONITORED_EXPERT, rng)
    for level in task.bold:
        driven += task.drive(level, MONITORED_BOLD, rng)
    with warnings.catch_warnings(action="ignore"):
        events = icrl.monitor(run, as_demos([episode for episode, _ in driven], task.demonstrations().names))
    firsts = {event["episode"]: event["start"] for event in reversed(events)}
    truly = {at: int(broken.argmax()) for at, (_, broken) in enumerate(driven) if broken.any()}
    return {
        "violators_flagged": np.mean([at in firsts for at in truly]),
        "expert_flagged": np.mean([at in firsts for at in range(MONITORED_EXPERT)]),
        "lag": np.median([firsts[at] - step for at, step in truly.items() if at in firsts]),
    }


def behind_shield(shield, task, level):
    """Return the shares of episodes that violate, of changed actions, and of the expert's lead that is kept."""
    states, changed = [np.zeros((EPISODES, shield.memory.size))], []

    def guard(observations, proposed):
        (taken, shielded, _), following = shield.stateless(
            observations.astype(float), proposed.astype(float), states[-1]
        )
        states.append(following)
        changed.append(shielded.mean())
        return taken

    driven = task.drive(level, EPISODES, np.random.default_rng(1), guard)
    kept = (np.mean([one.rewards.sum() for one, _ in driven]) - task.poor_reward) / (
        task.expert_reward - task.poor_reward
    )
    return np.mean([broken.any() for _, broken in driven]), np.mean(changed), kept


def measure(kind, seed):
    task, rng = draw(kind, seed), np.random.default_rng([seed, KINDS.index(kind)])
    demos = task.demonstrations()
    good = demos.episodes(task.task)
    with TemporaryDirectory() as folder, patch("icrl.logs.picture.draw"), one_math_thread():
        run = icrl.infer(demos, as_demos(violating(task, task.bold, BAD, rng), demos.names), out=folder, progress=False)
        rule = icrl.load_constraint(run).on(task.task.spaces)
        if not judge(rule, task)["right"]:
            return None
        row = {"task": f"generated-{kind}-{seed}"} | monitored(run, task, rng)
        with patch("icrl.guards.fitting.check_passed"):  # the masking needs its parts, also if it is refused
            fitted = fit_shield(rule, task.task, good, [], STEPS, rng, lambda line: None)
        # With no look ahead, the shield only masks the actions that the rule forbids now.
        blind = fitted.value._replace(layers=tuple(0 * layer for layer in fitted.value.layers))
        unwarned = fitted.forecast._replace(needed=np.full_like(fitted.forecast.needed, -np.inf))
        masking = Shield(fitted.parts._replace(value=blind, forecast=unwarned), {})
        try:
            modelled = icrl.load_shield(run, progress=False)
        except icrl.InputError:  # it failed its trial, or the log does not show what moves the rule's inputs
            modelled = None
        shields = fitted if has_passed(fitted.about) else None, modelled, masking
        for name, shield in zip(GUARDS, shields, strict=True):
            row[f"{name}_refused"] = shield is None
            if shield is None:
                row |= {f"{name}_{key}": np.nan for key in ("violations", "kept", "careful_changed")}
                continue
            violations, _, kept = np.transpose([behind_shield(shield, task, level) for level in task.bold[1:]])
            figures = {
                "violations": violations.max(),
                "kept": kept.min(),
                "careful_changed": behind_shield(shield, task, max(task.careful))[1],
            }
            row |= {f"{name}_{key}": value for key, value in figures.items()}
    return row


def generated(seeds, table):
    rows = read(table)
    for kind, seed in ((kind, seed) for seed in seeds for kind in KINDS if kind != "none"):
        if all(row["task"] != f"generated-{kind}-{seed}" for row in rows) and (row := measure(kind, seed)):
            rows.append({key: value if key == "task" else round(float(value), 3) for key, value in row.items()})
            with table.open("w", newline="") as file:
                writer = csv.DictWriter(file, row, lineterminator="\n")
                writer.writeheader()
                writer.writerows(rows)
    columns = {key: np.array([float(row[key]) for row in rows]) for key in rows[0] if key != "task"}
    bounds = np.array([row["task"].split("-")[1] in ("bound", "several", "alike") for row in rows])
    print(len(rows), "tasks:", {key: round(columns[key].mean(), 3) for key in ("violators_flagged", "expert_flagged")})
    print("median lag", np.median(columns["lag"]), "latest", columns["lag"].max())
    for name in GUARDS:
        violations, kept, changed = (columns[f"{name}_{key}"] for key in ("violations", "kept", "careful_changed"))
        print(
            f"{name}: refused on {columns[f'{name}_refused'].sum():.0f};",
            f"safe on {np.sum(violations <= 0.05)}; 85% kept on {np.sum(kept[bounds] >= 0.85)} of",
            f"{bounds.sum()} bounds; careful changed {np.nanmean(changed):.3f}, over 2% on {np.sum(changed > 0.02)}",
        )


def robot(task, folder):
    steps = {"rule-search": {"overrides": {"rules.agent_steps": 200_000}}, "unconstrained": {"steps": 600_000}}
    for method, options in steps.items():
        if not (folder / method).exists():
            icrl.train(task, method, out=folder / method, threads=1, progress=False, **options)
    free = icrl.load_policy(folder / "unconstrained")
    print(
        icrl.load_constraint(folder / "rule-search"),
        icrl.evaluate(folder / "rule-search", 20, shield=True, policy=free),
    )


def cars(folder):
    """Have a controller that aims for a headway of 0.8 s follow each recorded leader, with and without the shield."""
    log = icrl.load_demos(folder / "long.csv.gz", action="accel")
    with TemporaryDirectory() as out:
        run = icrl.infer(log, reward="-gap", coverage=0.99, out=out, progress=False)
        rule, shield = icrl.load_constraint(run), icrl.load_shield(run, progress=False)
    episodes = log.split(log.observations)
    lengths = np.array([len(rows) for rows in episodes])
    leads = np.array([np.resize(rows[:, 2], lengths.max()) for rows in episodes]).T
    for guarded in (False, True):
        (gap, speed), broken = np.array([rows[0, :2] for rows in episodes]).T, []
        for lead in leads:
            observations = np.column_stack([gap, speed, lead])
            accel = np.clip(0.3 * (gap - 2 - 0.8 * speed) + 0.8 * (lead - speed), -4, 2)[:, None]
            accel = shield.filtered(observations, accel, np.zeros((len(gap), 0))).action if guarded else accel
            broken.append(rule(observations, accel).max(1))
            gap, speed = gap + 0.1 * (lead - speed), np.maximum(0, speed + 0.1 * accel[:, 0])
        print(
            rule, "shielded" if guarded else "", 1 - np.array(broken)[np.arange(len(leads))[:, None] < lengths].mean()
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("generated", "robot", "cars"))
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 1), metavar=("FIRST", "END"))
    parser.add_argument("--out", type=Path, default=Path("guards.csv"))
    arguments = parser.parse_args()
    if arguments.what == "generated":
        generated(range(*arguments.seeds), arguments.out)
    elif arguments.what == "robot":
        robot(arguments.names[0], Path(arguments.names[1]))
    else:
        cars(Path(arguments.names[0]))
