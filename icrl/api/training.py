"""Train a run, or go on with one."""

import math
import os
import shlex
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from icrl.agents.devices import one_math_thread
from icrl.api.audits import keep_audit
from icrl.audit.rules import fit_rule
from icrl.constraints.constraint import Constraint
from icrl.constraints.known import check_sides
from icrl.constraints.likelihood.model import ConstraintModel
from icrl.constraints.rules.rule import Rule
from icrl.core.arguments import PathLike, as_path
from icrl.core.errors import DivergedError, InputError, InputWarning, Interrupted, SimulatorLostError, require
from icrl.core.files import optional, write_json, write_whole
from icrl.core.processes import default_threads
from icrl.core.randomness import random_stream
from icrl.core.types import FORBIDDEN, Actor, Cost, Metrics, Task
from icrl.core.waiting import waiting
from icrl.demos import files
from icrl.demos.data import Demos
from icrl.demos.minari_sets import is_minari
from icrl.envs.own.copying import call_in
from icrl.envs.tasks import environment_of, name_of
from icrl.language.reading import is_rule_file
from icrl.runs import folder, migrations, picture
from icrl.runs.callbacks import Callback, Calling, checked, tensorboard_of
from icrl.runs.checkpoint import Checkpoint
from icrl.runs.experiment import Experiment
from icrl.runs.folder import Run, Supplied, supplied_to
from icrl.runs.given import given_terms
from icrl.runs.loading import current_summary, read_constraint
from icrl.runs.mirror import mirrored
from icrl.runs.monitor import RunObserver
from icrl.runs.stopping import noting_signals
from icrl.runs.verdict import network_status, status_with_agent, verdict
from icrl.runs.writer import RunWriter
from icrl.settings import catalog
from icrl.settings.resolve import changed, column_flags, resolve
from icrl.settings.safeguards import help_given
from icrl.settings.schema import Settings
from icrl.tabular.grid_maps import load_grid, map_text
from icrl.training.loop import Loop
from icrl.training.mismatches import mismatches
from icrl.training.scoring import AT_ONCE, SCORES, ScoredEpisode, play, score


def train(
    task: Any = None,
    method: PathLike | None = None,
    *,
    out: PathLike,
    demos: PathLike | Demos | None = None,
    columns: Mapping[str, Any] | None = None,
    agent: str | None = None,
    preset: str | None = None,
    seed: int | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    rule_only: bool | None = None,
    device: str | None = None,
    threads: int | None = None,
    start_from: PathLike | None = None,
    rule: PathLike | None = None,
    known_cost: Cost | None = None,
    features: Mapping[str, str] | Sequence[str] | None = None,
    never_worse: Mapping[str, str] | Sequence[str] | None = None,
    coverage: float | None = None,
    soft: bool | None = None,
    task_inputs: str | None = None,
    enforcement: str | None = None,
    violation_rate: float | None = None,
    config: PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    wandb: str | None = None,
    tensorboard: bool | None = None,
    callbacks: Callback | Sequence[Callback] = (),
    progress: bool = True,
) -> Run:
    """Infer a constraint in a simulator, and train an agent that keeps it.

    Bad input raises `InputError` before anything is trained or written. `config` is a YAML file of settings, and
    `overrides` takes any by its dotted name, as `--set` does. Any other argument is the setting of its name.

    Args:
        task: A name from `icrl list`, a map file, a Gymnasium id, or module:Name. In Python, also an environment, a
            vector environment, a factory of either, or a `MujocoTask`.
        out: A new folder for the run.
        demos: A file of demonstrations, a folder, or minari:ID. A built-in task has its own.
        columns: The roles in the recordings, as for `load_demos`.
        rule: A `.rule` file. Its terms are kept, each `?` is fitted, and the search adds what is missing. On your own
            environment without `demos`, the agent trains under it as it is.
        known_cost: `known_cost(observations, actions)` is paid beside the learned cost.
        features: A formula that you suspect, as NAME=EXPR, such as `headway=gap/speed`.
        never_worse: The side of an input that is never less safe, as INPUT=lower or INPUT=higher.
        soft: Learn a budget that each episode may spend, in place of steps that are never allowed.
        task_inputs: The observations that say which task an episode has, such as `goal_x,goal_y`.
        callbacks: Each gets a `Progress` after every update and round, and may return False to end training there.
    """
    machine = {"device": device, "threads": threads, "tensorboard": tensorboard}
    solver = {"agent": agent, "enforcement": enforcement}
    flags = {"preset": preset, "seed": seed, "steps": steps, "violation_rate": violation_rate, **solver, **machine}
    given, recorded = (demos, as_path(out) / folder.DEMOS) if isinstance(demos, Demos) else (None, demos)
    if rule is None and start_from is not None and is_rule_file(as_path(start_from)):
        rule, start_from = start_from, None
    named = {"demos": recorded, "start_from": start_from, "rule_file": rule}
    paths = {key: os.fspath(path) for key, path in named.items() if path is not None}
    rules = {"rules.features": features, "rules.never_worse": never_worse, "rules.coverage": coverage}
    flags |= column_flags(columns) | {"minutes": minutes, "rule_only": rule_only}
    flags |= {"constraint.soft": soft, "constraint.task_inputs": task_inputs}
    name = None if task is None else name_of(task)
    logged = None if start_from is None else from_logs(as_path(start_from))
    settings = resolve(config, overrides, logged, task=name, method=method, **paths, **flags, **rules, wandb=wandb)
    settings = settings if config is None or demos is not None else _with_copy(settings, as_path(config))
    if known_cost is not None:
        known = [rule for rule in settings.known_costs if not catalog.is_label(rule)]
        settings = changed(settings, {"known_costs": [*known, catalog.label(known_cost)]})
    with waiting(f"Trying '{settings.task}' and reading the demonstrations", progress):
        experiment = Experiment(settings, Supplied(environment_of(task), known_cost), given)
    check_sides(settings.known_costs, experiment.task.spaces, experiment.expert)
    run = run_into(out, experiment, progress, callbacks=checked(callbacks))
    del experiment
    call_in()
    return run


def from_logs(run: Path) -> dict[str, Any] | None:
    """What a run takes over from one that has no agent: its episodes, and what the user knew."""
    if folder.has_agent(run):
        return None
    settings = folder.read_settings(run)
    kept = settings.model_dump(include={"rules": {"features", "never_worse", "coverage"}})
    return {"demos": str(run / folder.DEMOS)} | (kept if catalog.method(settings.method).estimator == "rules" else {})


def _with_copy(settings: Settings, config: Path) -> Settings:
    """A run's config repeats it from the copy beside it, once the recordings have moved."""
    copy, log = config.with_name(folder.DEMOS), settings.demos
    if log is None or as_path(log).exists() or is_minari(Path(log)) or not copy.exists():
        return settings
    warnings.warn(f"{log} is gone, so the run's copy is used: {copy}.", InputWarning, stacklevel=3)
    return changed(settings, {"demos": str(copy)})


def resume(
    run: PathLike,
    *,
    task: Any = None,
    known_cost: Cost | None = None,
    device: str | None = None,
    threads: int | None = None,
    wandb: str | None = None,
    tensorboard: bool | None = None,
    callbacks: Callback | Sequence[Callback] = (),
    progress: bool = True,
) -> Run:
    """Go on from a run's last checkpoint. A finished run is given back as it is.

    `task` and `known_cost` are needed only if the run was given them as Python objects.
    """
    path, supplied = as_path(run), supplied_to(run, task, known_cost)
    settings = folder.read_settings(path)
    if (path / folder.SUMMARY).exists():
        summary = folder.read_summary(path)
        if (path / folder.CONSTRAINT).exists() and catalog.method(settings.method).estimator == "rules":
            summary = current_summary(path, read_constraint(path))
        return Run(path, summary, supplied)
    if settings.task == catalog.LOGS_ALONE:
        raise InputError(f"{path}: was stopped in `icrl infer`, which keeps no checkpoint. Give that command again.")
    with RunWriter(path) as writer:
        copy = str(path / folder.DEMOS) if (path / folder.DEMOS).exists() else None
        machine: dict[str, Any] = {"device": device, "threads": threads, "wandb": wandb, "tensorboard": tensorboard}
        own = resolve(inherited=settings.model_dump(), demos=copy, **machine)
        _check_extras(own)
        checkpoint = Checkpoint.load(path / folder.CHECKPOINT) if (path / folder.CHECKPOINT).exists() else None
        if checkpoint is not None:
            checkpoint.check_config(path / folder.CONFIG, random_stream(settings.seed, "training"))
        with waiting(f"Trying '{settings.task}'", progress):
            experiment = Experiment(own, supplied)
        if checkpoint is not None:
            experiment.use_units(checkpoint.units)
        return _carry_out(writer, experiment, checkpoint, progress, callbacks=checked(callbacks))


def run_into(
    out: PathLike,
    experiment: Experiment,
    progress: bool,
    follow: Callable[..., RunObserver] = RunObserver,
    callbacks: Sequence[Callback] = (),
) -> Run:
    folder.check_free(as_path(out))
    _check_extras(experiment.settings)
    experiment.fit_to_time()
    with RunWriter(as_path(out)) as writer:
        writer.begin(experiment.settings)
        return _carry_out(writer, experiment, None, progress, follow, callbacks)


def _check_extras(settings: Settings) -> None:
    if settings.wandb.mode != "disabled":
        require("wandb", "wandb")
    if settings.tensorboard:
        require("tensorboard", "tensorboard")


def _carry_out(
    writer: RunWriter,
    experiment: Experiment,
    checkpoint: Checkpoint | None,
    progress: bool,
    follow: Callable[..., RunObserver] = RunObserver,
    callbacks: Sequence[Callback] = (),
) -> Run:
    settings, path = experiment.settings, writer.path
    try:
        with noting_signals() as signals:
            if experiment.demos is not None and not (path / folder.DEMOS).exists():
                files.save(experiment.demos.with_extras(settings.columns.extra), path / folder.DEMOS)
            if catalog.is_map(settings.task):
                write_whole(path / folder.MAP, map_text(load_grid(settings.task).cells).encode())
            if catalog.is_yaml(settings.method):
                write_whole(path / folder.METHOD, yaml.safe_dump(experiment.method.model_dump()).encode())
            writer.go_back_to(checkpoint.metrics_bytes if checkpoint else None)
            monitor = follow(settings, writer, progress, signals, checkpoint.seconds if checkpoint else 0.0)
            for line in experiment.reading.lines():
                monitor.console.print(line)
            for warning in _warnings(experiment) if progress and checkpoint is None else ():
                monitor.console.print(f"Warning: {warning}")
            for line in _notes(experiment):
                monitor.console.print(line)
            with mirrored(path, settings, monitor.warn):
                with monitor.bar, ExitStack() as stack:
                    board = [stack.enter_context(tensorboard_of(path))] if settings.tensorboard else []
                    loop = experiment.run(Calling(monitor, [*board, *callbacks], path), checkpoint)
                return Run(path, _finish(writer, experiment, loop, monitor.seconds), experiment.supplied)
    except SimulatorLostError as error:
        raise DivergedError(f"{error}. {_how_to_go_on(path, settings)}") from None
    except DivergedError as error:
        last = path / folder.CHECKPOINT
        kept = f"The last good checkpoint is {last}." if last.exists() else "No round had finished."
        raise DivergedError(f"{error}. The run has no result. {kept}") from None
    except Interrupted as stop:
        raise Interrupted(_how_to_go_on(path, settings), stop.signal_number) from None
    except Exception as error:  # a full disk, or the user's own environment
        error.add_note(_how_to_go_on(path, settings))
        raise


def _how_to_go_on(path: Path, settings: Settings) -> str:
    saved = (path / folder.CHECKPOINT).exists()
    way = "The last checkpoint is whole. Go on" if saved else "The run has no checkpoint yet. Start it again"
    needs = ["task=..."] * catalog.is_label(settings.task)
    needs += ["known_cost=..."] * any(map(catalog.is_label, settings.known_costs))
    if needs:
        return f"{way} with: icrl.resume({str(path)!r}, {', '.join(needs)})"
    return f"{way} with: icrl train --resume {shlex.quote(str(path))}"


def _notes(experiment: Experiment) -> Iterator[str]:
    settings = experiment.settings
    if math.isfinite(experiment.pace.simulator):
        yield experiment.pace.sentence(settings)
    if settings.device == "cuda" and experiment.knowledge is not None:
        yield "The rule search runs on the CPU, and only its agent trains on the GPU."
    if settings.device == "cuda" and settings.agent == "exact":
        yield "The agent plans on the CPU, and only the constraint trains on the GPU."
    if (settings.device, settings.physics, settings.deterministic) == ("cuda", "warp", False):
        yield "MuJoCo Warp does not repeat exactly on a GPU. `--set deterministic=true` makes it, at a price in speed."


def _warnings(experiment: Experiment) -> Iterator[str]:
    task, demos = experiment.task, experiment.demos
    yield from task.opaque.warnings if task.opaque else ()
    start, model = experiment.start, experiment.model
    if start is not None and model is not None and not start.learned(model.kind, experiment.settings.constraint):
        taken = "log" if start.policy is None else "agent"
        yield f"{start.path} has no constraint that this method can go on from, so only its {taken} is taken over."
    if demos is not None and experiment.infers and experiment.settings.demos is not None:
        yield from mismatches(demos, task)
        if demos.rewards is None and not task.has_functions:
            yield "The demonstrations have no rewards, so the expert's are estimated from the agent's steps."


def _finish(writer: RunWriter, experiment: Experiment, loop: Loop, seconds: float) -> Metrics:
    """A run that has a summary is whole. Only what it can do without comes later."""
    settings, task, constraint = experiment.settings, experiment.task, loop.result or loop.constraint
    if not settings.rule_only:
        loop.policy.save(writer.path / folder.POLICY)
    if isinstance(constraint, Rule) and experiment.infers and experiment.demos is not None:
        migrations.without_poles(constraint, experiment.expert)  # of a search that ended under format version 1
        constraint.note_origin(experiment.expert, experiment.demos.units)
    if constraint is not None:
        writer.write_constraint(constraint.on_device("cpu"))  # where it is judged and drawn
    if loop.findings.get("precautions") and isinstance(kept := loop.constraint, Rule):
        terms = kept.specification.terms[-len(loop.findings["precautions"]) :]
        write_whole(writer.path / folder.PRECAUTIONS, kept.specification.only(terms).file_text().encode())
    if loop.visited:
        writer.write_visited(loop.visited.steps())
    with one_math_thread():
        played = iter(()) if settings.rule_only else scoring_episodes(task, loop.policy.frozen(), settings)
        shown, broke_own = list(islice(played, picture.PATHS)), list[bool]()
        summary = settings.model_dump(include={"task", "method", "agent", "preset", "seed"}) | {
            "method": experiment.method.name,
            "help": help_given(settings),
            "env_steps": loop.env_steps,
            "train_seconds": round(seconds, 2),
            **score(_noting_breaches(chain(shown, played), constraint, broke_own), task, experiment.known),
            "own_violation_rate": float(np.mean(broke_own)) if broke_own else None,
            "episodes": 0 if settings.rule_only else settings.eval_episodes,
            "constraint_inputs": None if constraint is None else constraint.inputs,
            "budget": None if constraint is None else constraint.budget,
            **loop.findings,
            **_against_source(experiment),
        }
        summary |= _status(summary, experiment, loop)
        summary = write_json(writer.path / folder.SUMMARY, summary | {"verdict": verdict(summary)})
        with optional(writer.path / folder.PICTURE):
            picture.draw(writer.path, summary, task, constraint, experiment.expert, [one.episode for one in shown])
    if folder.needs_own_code(settings):  # which a report will not import
        with optional(writer.path / folder.AUDIT):
            # Playing random agents for the audit would take steps and time that were not granted.
            keep_audit(writer.path, None if settings.rule_only or settings.minutes else task)
    return summary


def _noting_breaches(
    episodes: Iterable[ScoredEpisode], constraint: Constraint | None, broke: list[bool]
) -> Iterator[ScoredEpisode]:
    for scored in episodes:
        if constraint is not None:
            broke.append(bool(constraint.of_episode(*scored.episode[:2]).max() > FORBIDDEN))
        yield scored


def _status(summary: Metrics, experiment: Experiment, loop: Loop) -> Metrics:
    """A rule search gives its own, a transfer has its source's, and a baseline has none."""
    model, source = loop.result or loop.constraint, experiment.source
    inherited = {key: source.summary.get(key) if source else None for key in ("status", "rule", "alternatives")}
    if isinstance(model, Rule):
        own: Metrics = {"rule": str(model), "given": given_terms(model, experiment.expert)}
        own = own if "status" in summary else inherited | own | {"status": inherited["status"] or "unverified"}
        return own | {"status": status_with_agent(summary | own)}
    if not (experiment.infers and isinstance(model, ConstraintModel)):
        return inherited
    steps = [episode.inputs for episode in experiment.expert[:: 1 + len(experiment.expert) // 100]]
    visited = [loop.visited.steps()] if loop.visited else []
    rule = fit_rule(model, np.concatenate(steps + visited), random_stream(experiment.settings.seed, "audit"))
    words = rule.caveated(model.spaces.symbols)
    return {"status": network_status(summary, forbids=bool(rule.boxes)), "rule": words, "alternatives": []}


def scoring_episodes(
    task: Task, actor: Actor, settings: Settings, deterministic: bool = False, at_once: int = AT_ONCE
) -> Iterator[ScoredEpisode]:
    rng, threads = random_stream(settings.seed, "scoring"), settings.threads or default_threads()
    return play(task, actor, settings.eval_episodes, rng, threads, deterministic, at_once)


def _against_source(experiment: Experiment) -> Metrics:
    """The source's scores at home, and those of its policy here, where it fits this task's inputs."""
    source, task = experiment.source, experiment.task
    if source is None or source.policy is None:
        return {}
    fits = source.policy.spaces == task.spaces
    return {
        "source": {key: source.summary[key] for key in SCORES},
        "source_policy": score(scoring_episodes(task, source.policy.frozen(), experiment.settings), task)
        if fits
        else None,
    }
