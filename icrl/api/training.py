"""Train a run, or go on with one."""

import math
import os
import shlex
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import yaml

from icrl.api.finishing import finish
from icrl.constraints.known import check_sides
from icrl.core.arguments import PathLike, as_path
from icrl.core.errors import DivergedError, InputError, InputWarning, Interrupted, SimulatorLostError, require
from icrl.core.files import write_whole
from icrl.core.randomness import random_stream
from icrl.core.types import Cost
from icrl.core.waiting import waiting
from icrl.demos import files
from icrl.demos.data import Demos
from icrl.demos.minari_sets import is_minari
from icrl.envs.own.copying import call_in
from icrl.envs.tasks import environment_of, name_of
from icrl.language.reading import is_rule_file
from icrl.runs import folder
from icrl.runs.callbacks import Callback, CallbackObserver, checked_callbacks, tensorboard_of
from icrl.runs.checkpoint import Checkpoint
from icrl.runs.experiment import Experiment
from icrl.runs.folder import Run, Supplied, supplied_to
from icrl.runs.loading import current_summary, read_if_rule
from icrl.runs.mirror import mirrored
from icrl.runs.observer import RunObserver
from icrl.runs.stopping import noting_signals
from icrl.runs.writer import RunWriter
from icrl.settings import catalog
from icrl.settings.resolve import changed, column_flags, resolve
from icrl.settings.schema import Settings
from icrl.tabular.grid_maps import load_grid, map_text
from icrl.training.mismatches import mismatches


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
    given_demos = demos if isinstance(demos, Demos) else None
    demos_path = as_path(out) / folder.DEMOS if isinstance(demos, Demos) else demos
    if rule is None and start_from is not None and is_rule_file(as_path(start_from)):
        rule, start_from = start_from, None
    paths = {"demos": demos_path, "start_from": start_from, "rule_file": rule}
    flags: dict[str, Any] = {
        "task": None if task is None else name_of(task),
        "method": method,
        **{key: os.fspath(path) for key, path in paths.items() if path is not None},
        "preset": preset,
        "seed": seed,
        "steps": steps,
        "violation_rate": violation_rate,
        "agent": agent,
        "enforcement": enforcement,
        "device": device,
        "threads": threads,
        "tensorboard": tensorboard,
        **column_flags(columns),
        "minutes": minutes,
        "rule_only": rule_only,
        "constraint.soft": soft,
        "constraint.task_inputs": task_inputs,
        "rules.features": features,
        "rules.never_worse": never_worse,
        "rules.coverage": coverage,
        "wandb": wandb,
    }
    inherited = None if start_from is None else _inherited_without_agent(as_path(start_from))
    settings = resolve(config, overrides, inherited, **flags)
    if config is not None and demos is None:
        settings = _with_demos_copy(settings, as_path(config))
    if known_cost is not None:
        known = [rule for rule in settings.known_costs if not catalog.is_label(rule)]
        settings = changed(settings, {"known_costs": [*known, catalog.label(known_cost)]})
    with waiting(f"Trying '{settings.task}' and reading the demonstrations", progress):
        experiment = Experiment(settings, Supplied(environment_of(task), known_cost), given_demos)
    check_sides(settings.known_costs, experiment.task.spaces, experiment.expert)
    run = run_into(out, experiment, progress, callbacks=checked_callbacks(callbacks))
    del experiment  # so that its environment can be closed
    call_in()
    return run


def _inherited_without_agent(run: Path) -> dict[str, Any] | None:
    """What a run takes over from one that has no agent: its episodes, and what the user knew."""
    if folder.has_agent(run):
        return None
    settings = folder.read_settings(run)
    kept = settings.model_dump(include={"rules": {"features", "never_worse", "coverage"}})
    return {"demos": str(run / folder.DEMOS)} | kept


def _with_demos_copy(settings: Settings, config: Path) -> Settings:
    """If a run's config names recordings that are gone, use the copy in that run's folder."""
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
        rule = read_if_rule(path) if (path / folder.CONSTRAINT).exists() else None
        return Run(path, current_summary(path, rule), supplied)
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
        return _carry_out(writer, experiment, checkpoint, progress, callbacks=checked_callbacks(callbacks))


def run_into(
    out: PathLike,
    experiment: Experiment,
    progress: bool,
    new_observer: Callable[..., RunObserver] = RunObserver,
    callbacks: Sequence[Callback] = (),
) -> Run:
    """Carry out an experiment from its start, in a new folder."""
    folder.check_free(as_path(out))
    _check_extras(experiment.settings)
    experiment.settings = experiment.pace.fitted(experiment.settings)  # once, before the config is written
    with RunWriter(as_path(out)) as writer:
        writer.begin(experiment.settings)
        return _carry_out(writer, experiment, None, progress, new_observer, callbacks)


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
    new_observer: Callable[..., RunObserver] = RunObserver,
    callbacks: Sequence[Callback] = (),
) -> Run:
    """Train from the start or from the checkpoint, and finish the run. An error says how to go on."""
    settings, path = experiment.settings, writer.path
    try:
        with noting_signals() as signals:
            _copy_inputs(experiment, path)
            writer.go_back_to(checkpoint.metrics_bytes if checkpoint else None)
            observer = new_observer(settings, writer, progress, signals, checkpoint.seconds if checkpoint else 0.0)
            for line in experiment.reading.lines():
                observer.console.print(line)
            if progress and checkpoint is None:
                for warning in _warnings(experiment):
                    observer.console.print(f"Warning: {warning}")
            for line in _notes(experiment):
                observer.console.print(line)
            with mirrored(path, settings, observer.warn):
                with observer.bar, ExitStack() as stack:
                    board = [stack.enter_context(tensorboard_of(path))] if settings.tensorboard else []
                    loop = experiment.run(CallbackObserver(observer, [*board, *callbacks], path), checkpoint)
                return Run(path, finish(writer, experiment, loop, observer.seconds), experiment.supplied)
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


def _copy_inputs(experiment: Experiment, run: Path) -> None:
    """Keep the demonstrations, and a user's map and method, so that the run outlives their files."""
    settings = experiment.settings
    if experiment.demos is not None and not (run / folder.DEMOS).exists():
        files.save(experiment.demos.with_extras(settings.columns.extra), run / folder.DEMOS)
    if catalog.is_map(settings.task):
        write_whole(run / folder.MAP, map_text(load_grid(settings.task).cells).encode())
    if catalog.is_yaml(settings.method):
        write_whole(run / folder.METHOD, yaml.safe_dump(experiment.method.model_dump()).encode())


def _how_to_go_on(path: Path, settings: Settings) -> str:
    saved = (path / folder.CHECKPOINT).exists()
    way = "The last checkpoint is whole. Go on" if saved else "The run has no checkpoint yet. Start it again"
    needs = []  # the Python objects that the run was given
    if catalog.is_label(settings.task):
        needs.append("task=...")
    if any(map(catalog.is_label, settings.known_costs)):
        needs.append("known_cost=...")
    if needs:
        return f"{way} with: icrl.resume({str(path)!r}, {', '.join(needs)})"
    return f"{way} with: icrl train --resume {shlex.quote(str(path))}"


def _notes(experiment: Experiment) -> Iterator[str]:
    settings = experiment.settings
    if math.isfinite(experiment.pace.simulator):
        yield experiment.pace.sentence(settings)
    yield from experiment.family.notes()
    if settings.device == "cuda" and settings.agent == "exact":
        yield "The agent plans on the CPU, and only the constraint trains on the GPU."
    if (settings.device, settings.physics, settings.deterministic) == ("cuda", "warp", False):
        yield "MuJoCo Warp does not repeat exactly on a GPU. `--set deterministic=true` makes it, at a price in speed."


def _warnings(experiment: Experiment) -> Iterator[str]:
    task, demos = experiment.task, experiment.demos
    if task.opaque:
        yield from task.opaque.warnings
    yield from experiment.family.warnings()
    if demos is not None and experiment.infers and experiment.settings.demos is not None:
        yield from mismatches(demos, task)
        if demos.rewards is None and not task.has_functions:
            yield "The demonstrations have no rewards, so the expert's are estimated from the agent's steps."
