"""Infer a constraint from recordings alone, and write it as a run."""

import os
import time
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

from rich.console import Console
from threadpoolctl import threadpool_limits

from icrl.constraints.synthesis.pool import STAGES
from icrl.core.arguments import PathLike, as_path
from icrl.core.errors import InputError
from icrl.core.files import optional, write_json
from icrl.core.types import Metrics
from icrl.demos import files
from icrl.demos.data import Demos
from icrl.logs.choosing import inference_for
from icrl.logs.inputs import read_logs, sampled_steps
from icrl.logs.verdict import verdict
from icrl.runs import folder
from icrl.runs.folder import Run
from icrl.runs.writer import RunWriter
from icrl.settings import catalog
from icrl.settings.resolve import check_method_is_named, column_flags, resolve, with_defaults
from icrl.settings.safeguards import USUAL_VIOLATING_SHARE, help_given
from icrl.settings.schema import Settings
from icrl.training.scoring import SCORES

Log = PathLike | Demos
QUIET_SECONDS = 5  # before which a search shows no progress


def infer(
    log: Log,
    bad: Log | None = None,
    reward: str | None = None,
    features: Mapping[str, str] | Sequence[str] | None = None,
    coverage: float | None = None,
    *,
    out: PathLike,
    rule: PathLike | None = None,
    method: PathLike | None = None,
    others: Log | None = None,
    group: str | None = None,
    by: str | None = None,
    never_worse: Mapping[str, str] | Sequence[str] | None = None,
    soft: bool | None = None,
    task_inputs: str | None = None,
    columns: Mapping[str, Any] | None = None,
    seed: int | None = None,
    config: PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    progress: bool = True,
) -> Run:
    """Infer a rule from logs alone, with no simulator.

    With neither `bad` nor `reward`, the rule rests only on where the data stop short. Any other argument is the setting
    of its name.

    Args:
        log: A file or folder of episodes that keep the rule.
        bad: A log of episodes that each break the rule somewhere, or a column that marks them or their rows.
        reward: What the expert seeks: a column, a formula such as `-gap`, or `none`.
        features: A formula that you suspect, as NAME=EXPR, such as `headway=gap/speed`.
        out: A new folder for the run.
        rule: A `.rule` file. Its terms are kept, each `?` is fitted, and the search adds what is missing.
        never_worse: The side of an input that is never less safe, as INPUT=lower or INPUT=higher.
        soft: Learn a budget that each episode may spend, in place of steps that are never allowed.
        task_inputs: The observations that say which task an episode has, such as `goal_x,goal_y`.
        columns: The roles in the recordings, as for `load_demos`.
    """
    started, path = time.perf_counter(), as_path(out)
    is_unfinished = folder.is_unfinished_inference(path)
    if not is_unfinished:
        folder.check_free(path)
    if not isinstance(reward, str | None):
        raise InputError(f"'reward' is a {type(reward).__name__}. Give a column's name or a formula, as text.")
    given = {"demos": log, "logs.bad": bad, "logs.others": others, "rule_file": rule}
    flags: dict[str, Any] = {key: os.fspath(one) for key, one in given.items() if isinstance(one, str | os.PathLike)}
    flags |= {"logs.reward": reward, "logs.group": group, "logs.by": by, **column_flags(columns)}
    flags |= {"rules.features": features, "rules.never_worse": never_worse, "rules.coverage": coverage}
    flags |= {"constraint.soft": soft, "constraint.task_inputs": task_inputs}
    settings = settings_of(config, overrides, method=method, seed=seed, **flags)
    console = Console(stderr=True, quiet=not progress, markup=False, highlight=False, soft_wrap=True)
    logs = read_logs(log, bad or settings.logs.bad, others or settings.logs.others, settings)
    for line in logs.reading.lines():
        console.print(line)
    rows: list[Metrics] = []

    def record(metrics: Metrics, share: float) -> None:
        rows.append({"kind": "round", **metrics, "seconds": round(time.perf_counter() - started, 3)})
        console.print(
            f"{share:4.0%}  In the model, an adversary gains {metrics['gain']:.3g} where {metrics['attacked']}."
        )

    stages = count(1)

    def advance() -> None:
        stage = next(stages) % STAGES or STAGES
        if time.perf_counter() - started > QUIET_SECONDS:
            console.print(f"{stage / STAGES:4.0%}  of the search for a formula is done.")

    inference = inference_for(logs, settings, record, advance)
    with RunWriter(path) as writer, threadpool_limits(1, "blas"):
        console.print(f"Searching {len(logs.good.actions):,} steps of {len(inference.good):,} episodes.")
        constraint, found, findings = inference.run()
        summary: Metrics = {"task": settings.task, "method": inference.method.name, "seed": settings.seed}
        summary |= {"help": help_given(settings), "env_steps": 0, **dict.fromkeys(SCORES), **findings}
        writer.begin(settings, again=is_unfinished)
        writer.go_back_to(None)
        for row in rows:
            writer.record(row)
        for name, demos in ((folder.DEMOS, logs.good), (folder.OTHERS, logs.bad or logs.others)):
            (path / name).unlink(missing_ok=True)
            if demos is not None:
                files.save(demos, path / name)
        writer.write_constraint(constraint)
        if found.others:
            writer.write_visited(sampled_steps(found.others))
        seconds = round(time.perf_counter() - started, 2)
        summary = write_json(path / folder.SUMMARY, summary | {"train_seconds": seconds, "verdict": verdict(summary)})
        with optional(path / folder.PICTURE):
            from icrl.logs import picture  # which loads Matplotlib

            picture.draw(path, summary, constraint, inference.offers[1:], inference.good, found.others)
    return Run(path, summary)


def settings_of(config: PathLike | None, overrides: Mapping[str, Any] | None, **flags: Any) -> Settings:
    """The settings of inference from logs. No episode is held out, since the bounds are cross-validated."""
    flags |= {"task": catalog.LOGS_ALONE, "held_out": 0}
    settings = resolve(config, overrides, **flags)
    check_method_is_named(settings)
    if (preset := catalog.method(settings.method).bare_preset) is not None:
        # Our safeguards are made for an agent's episodes, and generated trajectories need a simulator.
        flags |= {"preset": settings.preset or preset, "flow.enabled": False}
        settings = resolve(config, overrides, **flags)
    return with_defaults(settings, {"safeguards.violating_share": USUAL_VIOLATING_SHARE})
