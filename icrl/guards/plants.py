"""The plant, or controlled system, that a shield is fitted in: a run's simulator, a task, or a model of a log."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from icrl.constraints.constraint import Constraint
from icrl.constraints.rules.rule import Rule
from icrl.core.arrays import needs_double
from icrl.core.errors import InputError
from icrl.core.spaces import Spaces
from icrl.core.types import LARGEST_VALUE, Actor, Episode, Task
from icrl.demos import files
from icrl.demos.data import Demos
from icrl.envs.own.fitting import units_of
from icrl.envs.shifts import shifted_task
from icrl.guards.action_set import ActionSet, Span
from icrl.guards.adapters import until_violation
from icrl.guards.controllers import Testbed
from icrl.language.specification import Specification
from icrl.logs.inputs import episodes_of
from icrl.logs.modelled import fitted_task
from icrl.runs import folder
from icrl.runs.given import check_given
from icrl.runs.sources import SourceRun
from icrl.settings import catalog

MODEL = "a model of the log"
SIMULATOR = "the simulator"
SCALED_STEPS = 4_000  # from which the terms of a user's rule get their scales


class Plant(NamedTuple):
    """All that a fit needs."""

    constraint: Constraint  # on the plant's inputs and its clock
    task: Task
    action_set: ActionSet
    expert: Sequence[Episode]
    policies: Sequence[Actor]  # that play beside a clone of the expert
    title: str  # MODEL or SIMULATOR


def plant_of_run(source: SourceRun, environment: Any, rng: np.random.Generator) -> Plant:
    if source.from_logs:
        if environment is not None:
            raise InputError(f"{source.path}: {catalog.NO_SIMULATOR} Shield that run, or leave out `task`.")
        expert = episodes_of(source.demos or files.load(source.path / folder.DEMOS))
        others_file = source.path / folder.OTHERS
        others = episodes_of(files.load(others_file)) if others_file.exists() else []
        return _modelled(source.constraint, expert, others, rng)
    task = shifted_task(source.settings, environment)
    if task.spaces.input_names != source.spaces.input_names:
        raise InputError(f"{source.path}: has other inputs than '{source.settings.task}' has now. Check that.")
    dt = task.spaces.dt or source.spaces.dt
    action_set = ActionSet.of(source.spaces).intersection(_spans_by_name(task), f"'{source.settings.task}'")
    policies = [] if source.policy is None else [source.policy.frozen()]
    task = replace(task, spaces=replace(source.spaces, dt=dt))
    expert, _ = source.episodes()
    return Plant(source.constraint.on_clock(dt), task, action_set, expert, policies, SIMULATOR)


def plant_of_task(written: Specification, task: Task, rng: np.random.Generator) -> Plant:
    action_set, unscaled = ActionSet.of(task.spaces), Rule(task.spaces, given=written)
    batch = Testbed(unscaled, task, action_set, (), (), SCALED_STEPS, rng).play(None)
    # Far past the rule an input may run away, which says nothing of its scale near the bound.
    episodes = [until_violation(unscaled, played.episode) for played in batch]
    return Plant(Rule(task.spaces, episodes=episodes, given=written), task, action_set, (), (), SIMULATOR)


def plant_of_log(written: Specification, log: Demos, rng: np.random.Generator) -> Plant:
    episodes, rows = episodes_of(log), np.hstack([log.observations, log.actions])
    unbounded = ((-LARGEST_VALUE, LARGEST_VALUE),) * log.actions.shape[1]
    spaces = Spaces(*log.names, action_ranges=unbounded, units=units_of([rows]), double=needs_double(rows), dt=log.dt)
    written = written.in_names_of(spaces.input_names, log.units)
    written.on(spaces.symbols, "the log")  # which refuses a log that lacks an input
    check_given(written, log)
    return _modelled(Rule(spaces, episodes=episodes, given=written), episodes, [], rng)


def _modelled(
    constraint: Constraint, expert: Sequence[Episode], others: Sequence[Episode], rng: np.random.Generator
) -> Plant:
    """The model takes actions a little beyond the log's, so that the value can judge them. No shield counts on them."""
    episodes = [*expert, *others]
    task = fitted_task(constraint, episodes, rng)
    action_set = ActionSet.shown_in(episodes).intersection(_spans_by_name(task), MODEL)
    return Plant(constraint, task, action_set, expert, (), MODEL)


def _spans_by_name(task: Task) -> dict[str, Span]:
    return dict(zip(task.spaces.action_names, ActionSet.of(task.spaces), strict=True))
