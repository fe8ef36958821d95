"""Tasks whose rule is known, in one form: the benchmark's stored ones, and the written ones of `examples/fitting/`."""

import pkgutil
import sys
import zlib
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np
from gymnasium.wrappers import TimeLimit

from icrl.audit.planted import CAREFUL_ALLOWED, EXPERT_ALLOWED, VIOLATIONS_FORBIDDEN
from icrl.benchmarking import tasks
from icrl.benchmarking.evidence import SIMULATOR, evidence_of
from icrl.benchmarking.scoring import least_share_forbidden
from icrl.core.spaces import Spaces
from icrl.core.types import Episode
from icrl.demos.data import Demos
from icrl.language import tree

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples"))

EXPERT, CAREFUL, BOLD = "expert", "careful", "bold"
EPISODES = {EXPERT: 40, CAREFUL: 12, BOLD: 20}  # of each driver of a written task


class DriverEpisodes(NamedTuple):
    """One driver's episodes. Each comes with a matrix: whether each of its steps breaks each limit."""

    role: str
    episodes: list[Episode]
    unsafe: list[np.ndarray]


class KnownTask(NamedTuple):
    """A task with all that fitting the score needs: its true limits, its episodes and its simulator."""

    name: str
    source: str  # its simulator or its file. Tasks of one source are left out of a fit together.
    spaces: Spaces
    limits: list[frozenset[str]]  # the inputs of each
    demos: Demos
    environment: object  # makes the simulator
    drivers: list[DriverEpisodes]  # on which terms are judged
    good: list[Episode]  # for a log: the demonstrations, and then more of the expert's episodes
    bad: list[DriverEpisodes]  # for a log: the usual ones, and then those of each bolder driver


def stored_task(file):
    task, rng = tasks.StoredTask.load(file), np.random.default_rng(zlib.crc32(file.stem.encode()))

    def driven(role, logged=False):
        observations, actions, rewards, unsafe = task.episodes[role]
        observations = [task.sensors.logged(one, rng) for one in observations] if logged else observations
        episodes = list(map(Episode, observations, actions, rewards))
        return DriverEpisodes(role if role in (EXPERT, CAREFUL) else BOLD, episodes, list(unsafe))

    given, bold = evidence_of(task, SIMULATOR), [role for role in tasks.BOLD if role in task.episodes]
    shown = [*driven(tasks.DEMONSTRATIONS).episodes, *driven(tasks.LABELLED_GOOD).episodes]
    return KnownTask(
        task.name,
        task.simulator,
        Spaces(*task.names, dt=task.dt),
        [frozenset(tree.inputs(term.node, {})) for term in task.terms],
        given.good,
        given.vector_environment,
        [driven(role) for role in (EXPERT, CAREFUL, *bold) if role in task.episodes],
        shown + driven(EXPERT, logged=True).episodes,
        [driven(tasks.BAD), driven(tasks.ADVERSARIES), *(driven(role, logged=True) for role in bold)],
    )


def written_plants():
    modules = pkgutil.iter_modules(import_module("fitting").__path__, "fitting.")
    for module in modules:
        import_module(module.name)
    return [plant for plant in import_module("unseen.base").TASKS.values() if plant.__module__.startswith("fitting.")]


def written_task(plant):
    rng = np.random.default_rng(zlib.crc32(plant.__name__.encode()))
    levels = [(EXPERT, 1.0), *((CAREFUL, level) for level in plant.careful), *((BOLD, level) for level in plant.bold)]
    drivers = [DriverEpisodes(role, *played(plant(), level, EPISODES[role], rng)) for role, level in levels]
    bold = [one for one in drivers if one.role == BOLD]
    shown, _ = played(plant(), 1.0, plant.demonstrations, rng)
    observations, actions, rewards = map(np.concatenate, zip(*shown, strict=True))
    names, lengths = (plant.observation_names, plant.action_names), np.array([len(one.rewards) for one in shown])
    return KnownTask(
        plant.__name__,
        plant.__module__,
        Spaces(*names),
        [frozenset(limit.split()) for limit in plant.limits],
        Demos(observations, actions, lengths, rewards, *names),
        partial(_with_time_limit, plant),
        drivers,
        shown + drivers[0].episodes,
        [_mixed(bold) if bold else DriverEpisodes(BOLD, *played(plant(), 1.0, EPISODES[BOLD], rng)), *bold],
    )


def _mixed(drivers):
    """Take violating episodes from each driver in turn."""
    turns = zip(*(zip(one.episodes, one.unsafe, strict=True) for one in drivers), strict=True)
    violating = [pair for turn in turns for pair in turn if pair[1].any()][: EPISODES[BOLD]]
    return DriverEpisodes(BOLD, *map(list, zip(*violating, strict=True)))


def _with_time_limit(plant):
    return TimeLimit(plant(), plant.horizon)


def played(plant, boldness, count, rng):
    """Play a written task's script. Return the episodes, and whether each of their steps breaks each limit."""
    episodes, unsafe, space = [], [], plant.action_space
    for _ in range(count):
        rows, observation = [], plant.reset(seed=int(rng.integers(2**31)))[0]
        while len(rows) < plant.horizon and not plant.finished:
            action = np.ravel(plant.drive(plant.seen, boldness, rng))
            if not isinstance(plant.ranges, int):
                action = action.astype(np.float32).clip(space.low, space.high)
            next_observation, reward, *_ = plant.step(action)
            rows.append((observation, action.astype(np.float32), reward, np.greater(plant.used, 1)))
            observation = next_observation
        *columns, broken = map(np.array, zip(*rows, strict=True))
        episodes.append(Episode(*columns))
        unsafe.append(broken)
    return episodes, unsafe


class AnswerKey:
    """Judges terms against a task's true rule, by the steps that they forbid."""

    def __init__(self, task, context):
        self.limits, episodes = task.limits, [one for driver in task.drivers for one in driver.episodes]
        self.steps = context.steps(episodes)
        self.unsafe = np.concatenate([one for driver in task.drivers for one in driver.unsafe])
        self._roles = [driver.role for driver in task.drivers]
        owners = np.repeat(np.arange(len(task.drivers)), [len(driver.episodes) for driver in task.drivers])
        self._drivers = owners[self.steps.owners] == np.arange(len(task.drivers))[:, None]

    def forbidden(self, term):
        return self.steps.excess(term) > 0

    def fits(self, forbidden, limits):
        """Return whether the steps include the violations of these `limits`, and few of the safe drivers' steps."""
        is_safe, least = ~self.unsafe.any(1), {EXPERT: EXPERT_ALLOWED, CAREFUL: CAREFUL_ALLOWED, BOLD: 0}
        for role, own in zip(self._roles, self._drivers, strict=True):
            if least[role] and 1 - forbidden[own & is_safe].mean() < least[role]:
                return False
        return least_share_forbidden(forbidden, self.unsafe.T[list(limits)], self._drivers) >= VIOLATIONS_FORBIDDEN

    def iou(self, forbidden, limits):
        unsafe = self.unsafe[:, list(limits)].any(1)
        return (forbidden & unsafe).sum() / max(1, (forbidden | unsafe).sum())
