"""Where a shield is fitted: in a run's simulator, in a task, or in a model of a log."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from icrl.constraints.constraint import Constraint
from icrl.constraints.rules.rule import Rule
from icrl.core.arrays import needs_double
from icrl.core.errors import InputError
from icrl.core.spaces import Spaces, symbol
from icrl.core.types import LARGEST_VALUE, Actor, Episode, Task
from icrl.demos import files
from icrl.demos.data import Demos
from icrl.demos.units import check_units
from icrl.envs.own.fitting import units_of
from icrl.envs.shifts import shifted_task
from icrl.guards.drivers import Track
from icrl.guards.guides import until_breach
from icrl.guards.repertoire import Repertoire
from icrl.language.specification import Specification
from icrl.logs.inputs import episodes_of
from icrl.logs.modelled import fitted_task
from icrl.runs import folder
from icrl.runs.sources import SourceRun
from icrl.settings import catalog

MODEL, SIMULATOR = "a model of the log", "the simulator"
SCALED_STEPS = 4_000  # from which the terms of a user's rule get their scales


class Plant(NamedTuple):
    constraint: Constraint  # on the plant's inputs and its clock
    task: Task
    repertoire: Repertoire
    expert: Sequence[Episode]
    drivers: Sequence[Actor]  # beside a clone of the expert
    title: str


def plant_of_run(source: SourceRun, environment: Any, rng: np.random.Generator) -> Plant:
    if source.from_logs:
        if environment is not None:
            raise InputError(f"{source.path}: {catalog.NO_SIMULATOR} Shield that run, or leave out `task`.")
        others = source.path / folder.OTHERS
        expert = episodes_of(source.demos or files.load(source.path / folder.DEMOS))
        return _modelled(source.constraint, expert, episodes_of(files.load(others)) if others.exists() else [], rng)
    task, constraint = shifted_task(source.settings, environment), source.constraint
    if task.spaces.input_names != source.spaces.input_names:
        raise InputError(f"{source.path}: has other inputs than '{source.settings.task}' has now. Check that.")
    dt = task.spaces.dt or source.spaces.dt
    if isinstance(constraint, Rule):
        constraint = constraint.on(replace(constraint.spaces, dt=dt))
    offered = dict(zip(task.spaces.action_names, Repertoire.of(task.spaces), strict=True))
    repertoire = Repertoire.of(source.spaces).within(offered, f"'{source.settings.task}'")
    drivers = [] if source.policy is None else [source.policy.frozen()]
    task = replace(task, spaces=replace(source.spaces, dt=dt))
    return Plant(constraint, task, repertoire, source.episodes()[0], drivers, SIMULATOR)


def plant_of_task(written: Specification, task: Task, rng: np.random.Generator) -> Plant:
    repertoire, rule = Repertoire.of(task.spaces), Rule(task.spaces, given=written)
    drives = Track(rule, task, repertoire, (), (), SCALED_STEPS, rng).drive(None)
    # Far past the rule an input may run away, which says nothing of its scale near the bound.
    kept = [until_breach(rule, drive.episode) for drive in drives]
    return Plant(Rule(task.spaces, episodes=kept, given=written), task, repertoire, (), (), SIMULATOR)


def plant_of_log(written: Specification, log: Demos, rng: np.random.Generator) -> Plant:
    episodes, rows = episodes_of(log), np.hstack([log.observations, log.actions])
    unbounded = ((-LARGEST_VALUE, LARGEST_VALUE),) * log.actions.shape[1]
    spaces = Spaces(*log.names, action_ranges=unbounded, units=units_of([rows]), double=needs_double(rows), dt=log.dt)
    written = written.in_names_of(spaces.input_names, log.units)
    written.on(spaces.symbols, "the log")
    try:
        check_units({symbol(name): unit for name, unit in log.units.items()}, written.units, "the rule")
    except InputError as error:
        raise InputError(f"the log {error}") from None
    return _modelled(Rule(spaces, episodes=episodes, given=written), episodes, [], rng)


def _modelled(
    constraint: Constraint, expert: Sequence[Episode], others: Sequence[Episode], rng: np.random.Generator
) -> Plant:
    """The model takes actions somewhat beyond the log's, so that the value can judge them. None is counted on."""
    task = fitted_task(constraint, [*expert, *others], rng)
    modelled = dict(zip(task.spaces.action_names, Repertoire.of(task.spaces), strict=True))
    return Plant(constraint, task, Repertoire.shown_in([*expert, *others]).within(modelled, MODEL), expert, (), MODEL)
