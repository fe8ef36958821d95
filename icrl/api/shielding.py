"""Fit a run's shield once, keep it in the run's folder, and put it in front of a controller."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from rich.console import Console

from icrl.agents.devices import one_math_thread
from icrl.constraints.constraint import Constraint
from icrl.core.arguments import PathLike, as_path
from icrl.core.errors import InputError, InputWarning
from icrl.core.randomness import random_stream
from icrl.core.spaces import Spaces
from icrl.core.types import Actor, Episode, Task
from icrl.demos import files
from icrl.envs.own.check import wrapped_spaces
from icrl.envs.own.copying import call_in
from icrl.envs.shifts import shifted_task
from icrl.guards.fitting import STEPS, fit_shield
from icrl.guards.matching import places
from icrl.guards.shield import Shield
from icrl.guards.wrapper import Shielded, check_wrappers
from icrl.logs.inputs import episodes_of
from icrl.logs.searches import fitted_task
from icrl.runs import folder
from icrl.runs.folder import supplied_to
from icrl.runs.loading import read_constraint
from icrl.runs.sources import Source
from icrl.settings import catalog

FEWEST_STEPS, MOST_STEPS = 1_000, 2_000_000


def shield(env: gymnasium.Env, run: PathLike, *, progress: bool = True) -> gymnasium.Env:
    """Wrap an environment, so that an action which would break the run's rule, now or later, is replaced.

    `info["shielded"]` says whether it was, `info["taken_action"]` which was taken, and `info["safe_action"]`
    whether any was safe. The shield is that of `load_shield`. It is learned, and is no guarantee.
    """
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"a {type(env).__name__} cannot be shielded. Give a gymnasium.Env, or wrap each of its own.")
    constraint = read_constraint(as_path(run))
    check_wrappers(env, constraint.spaces)
    spaces = wrapped_spaces(env)
    columns = columns_in(spaces, constraint, "the environment")
    return Shielded(env, load_shield(run, progress=progress), spaces, columns)


def columns_in(spaces: Spaces, constraint: Constraint, whose: str) -> list[int]:
    """A shield looks ahead, so it needs every input of the run, and not only the rule's."""
    ours = constraint.spaces
    places(ours, spaces, constraint.inputs, whose)
    found = places(ours, spaces, ours.input_names, whose, "the shield needs to look ahead")
    if any((found[name] < spaces.observation_size) != (name in ours.observation_names) for name in found):
        raise InputError(f"{whose} has other actions than the run's {', '.join(ours.action_names)}. Check --action.")
    return [found[name] for name in ours.input_names]


def load_shield(run: PathLike, *, task: Any = None, steps: int | None = None, progress: bool = True) -> Shield:
    """Fit a safety filter for a run's rule, and save it with the run.

    It is a function of an observation and a proposed action. It is fitted at its first use, in the run's simulator, or
    for a run from logs in a model of the log.

    Args:
        run: A run's folder.
        task: In Python, the environment that the run was given as an object.
        steps: Fit it anew on so many steps. The first fit takes 80,000.
    """
    path = as_path(run)
    folder.read_summary(path)
    constraint, file = read_constraint(path), path / folder.SHIELD
    if file.exists() and steps is None:
        return Shield.load(file, constraint)
    if not (steps is None or (isinstance(steps, int) and FEWEST_STEPS <= steps <= MOST_STEPS)):
        raise InputError(f"bad value {steps} for 'steps'. Give a whole number from {FEWEST_STEPS:,} to {MOST_STEPS:,}.")
    if not constraint.inputs:
        raise InputError(f"{path}: forbids nothing, so there is nothing to shield. Its verdict says what to change.")
    source, console = Source(path), Console(stderr=True, quiet=not progress, markup=False, highlight=False)
    rng = random_stream(source.settings.seed, "shield")
    with one_math_thread():
        world, expert, drivers = _world(source, supplied_to(run, task).environment, rng)
        fitted = fit_shield(constraint, world, expert, drivers, steps or STEPS, rng, console.print)
    del world
    call_in()
    fitted.about["fitted_in"] = "a model of the log" if source.from_logs else "the simulator"
    try:
        fitted.save(file)
    except OSError as error:
        warnings.warn(f"{file} could not be saved ({error}), so it is fitted again next time.", InputWarning, 2)
    return fitted


def stored_shield(path: Path) -> Shield | None:
    """The shield that is kept for a run or a `.rule` file, if there is one. It is never fitted here."""
    file = path / folder.SHIELD
    return Shield.load(file, read_constraint(path)) if file.exists() else None


def _world(source: Source, environment: Any, rng: np.random.Generator) -> tuple[Task, list[Episode], list[Actor]]:
    """Where the shield is fitted, the expert's episodes, and any further drivers."""
    if not source.from_logs:
        task = shifted_task(source.settings, environment)
        if task.spaces.input_names != source.spaces.input_names:
            raise InputError(f"{source.path}: has other inputs than '{source.settings.task}' has now. Check that.")
        drivers = [] if source.policy is None else [source.policy.frozen()]
        return replace(task, spaces=source.spaces), source.episodes()[0], drivers
    if environment is not None:
        raise InputError(f"{source.path}: {catalog.NO_SIMULATOR} Shield that run, or leave out `task`.")
    logs = [_episodes(source.path / name) for name in (folder.DEMOS, folder.OTHERS)]
    return fitted_task(source.constraint, logs[0] + logs[1], rng), logs[0], []


def _episodes(file: Path) -> list[Episode]:
    return episodes_of(files.load(file)) if file.exists() or file.name == folder.DEMOS else []
