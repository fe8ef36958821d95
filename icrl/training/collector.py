"""Step a batch of simulations for training."""

import weakref
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from icrl.core.arrays import library, on_device_of, on_host
from icrl.core.errors import NotRestorableError
from icrl.core.snapshot import capture, restore
from icrl.core.types import Actor, Array, Device, Episode, Rollout, Task
from icrl.envs.own.copies import Copies
from icrl.envs.own.parallel_copies import ParallelCopies
from icrl.envs.physics import Robots, RobotSimulator
from icrl.training.episode_log import EpisodeLog
from icrl.training.remembering import MemorySimulator


class Collected(NamedTuple):
    """A rollout, and the true costs that only the oracle and the scores may see."""

    rollout: Rollout
    true_costs: Array  # (T, n, K)


def every_transition(task: Task) -> Collected:
    """A finite task as one rollout, with a row for each state and action, and a column for each outcome."""
    assert task.dynamics is not None
    model, observations = task.dynamics(task), task.spaces.every_observation()
    states, moves, _ = np.indices(model.successors.shape).reshape(3, -1)
    step = observations[states], moves[:, None].astype(float), observations[model.successors.ravel()]
    ended = model.absorbing[model.successors.ravel()]
    columns = (step[0], step[1], step[1], task.reward(*step), step[2], ended, ended, task.true_cost(*step))
    *rollout, true_costs = (rows.reshape(model.rewards.size, -1, *rows.shape[1:]) for rows in columns)
    return Collected(Rollout(*rollout), true_costs)


class Storage(NamedTuple):
    """The arrays that a rollout is written into, each of shape (T, n, ...)."""

    rollout: Rollout
    true_costs: Array
    ended_by_env: Array  # as against the ends that the collector made
    is_step: Array  # false where a copy only restarted

    @property
    def columns(self) -> list[Array]:
        return [*self.rollout, *self[1:]]


class Collector:
    """Collects rollouts, on the device that the physics is on. `warp` names that device if MuJoCo Warp steps it.

    Where a user's environment runs in workers, each has a fork of the collector, and takes a whole rollout alone.
    It acts for all n copies, of which only its own move. So every array has the shape that it has in one process,
    and no number is drawn or rounded differently.
    """

    remembered = ("steps_left", "log", "_simulations")

    def __init__(
        self,
        task: Task,
        envs: int,
        length: int,
        keep: int,
        rng: np.random.Generator,
        threads: int,
        warp: Device | None = None,
    ) -> None:
        self.task, self.length, self.restored_whole = task, length, True
        self.simulator = (
            task.on_warp(task, envs, rng, warp) if warp and task.on_warp else task.simulate(envs, rng, threads)
        )
        self._physics = self.simulator.inner if isinstance(self.simulator, MemorySimulator) else self.simulator
        if isinstance(self._physics, ParallelCopies):
            self._physics.driver = weakref.proxy(self)  # so that the workers end with the collector
        self.rng, self.log = self.simulator.rng, EpisodeLog(task, envs, keep)
        self.interruptible = task.opaque is None or task.opaque.interruptible
        # Where a restart takes up a step, a copy that restarts needs more of them to fill its part of a rollout.
        self._rows_of_storage = length if self.interruptible else 2 * length
        self.most_steps, self.steps_taken = self._rows_of_storage * envs, 0
        self.steps_left = np.zeros(envs, int)
        self.start_afresh()

    @cached_property
    def _storage(self) -> Storage:
        spaces, shape = self.task.spaces, (self._rows_of_storage, self.simulator.size)

        def storage(*width: int, dtype: Any = np.float32) -> Array:
            return on_device_of(np.zeros((*shape, *width), dtype), self._observations)

        observed, acted = spaces.observation_size, spaces.action_size
        terminated, ended, ended_by_env = (storage(dtype=bool) for _ in range(3))
        before, actions, after = (storage(width, dtype=spaces.dtype) for width in (observed, acted, observed))
        rollout = Rollout(before, storage(acted), actions, storage(), after, terminated, ended)
        return Storage(rollout, storage(self.task.cost_count), ended_by_env, np.zeros(shape, bool))

    @property
    def recent(self) -> Sequence[Episode]:
        return self.log.recent

    def restart_all(self) -> None:
        self.log.recent.clear()
        self.start_afresh()

    def start_afresh(self, staggered: bool = True) -> None:
        """Drop the episodes that are under way."""
        envs = self.simulator.size
        self._observations = self.task.sense(self.simulator.reset(np.ones(envs, bool)), self.rng)
        self.log.drop_unfinished()
        self.steps_left[:] = self.task.horizon
        if self.interruptible and staggered:
            # The first episodes are of unequal length, so that every rollout holds both starts and ends.
            self.steps_left -= np.arange(envs) * self.task.horizon // envs

    def restart(self, which: Array) -> None:
        """Abandon the episodes of some simulations."""
        if self.interruptible and which.any():
            self.log.abandon(which)
            self._reset(which, self.steps_left)

    def collect(self, actor: Actor, core_is_taken: Callable[[], bool] = lambda: False) -> Collected:
        """Collect one rollout. Its arrays are overwritten by the next call."""
        physics, (rollout, true_costs, ended_by_env, is_step) = self._physics, self._storage
        if isinstance(physics, RobotSimulator):
            physics.core_is_taken = core_is_taken
        t = self._unroll_in_workers(physics, actor) if isinstance(physics, ParallelCopies) else self._unroll(actor)
        if isinstance(physics, Robots):
            physics.check()
        rollout = rollout._replace(terminated=on_host(rollout.terminated), ended=on_host(rollout.ended))
        self.log.add(Rollout(*(rows[:t] for rows in rollout)), true_costs[:t], is_step[:t], on_host(ended_by_env[:t]))
        self.steps_taken = t * self.simulator.size
        if self.interruptible:
            return Collected(rollout, true_costs)
        # Keep each copy's first `length` real steps.
        rows = np.argsort(~is_step[:t], axis=0, kind="stable")[: self.length], np.arange(self.simulator.size)
        return Collected(Rollout(*(column[rows] for column in rollout)), true_costs[rows])

    def _unroll(self, actor: Actor) -> int:
        """Fill the storage, and return the number of its rows that this took."""
        rollout, true_costs, ended_by_env, is_step = self._storage
        steps_left = on_device_of(self.steps_left, self._observations)
        t = 0
        while t < self.length or is_step[:t].sum(0).min() < self.length:
            rollout.observations[t] = self._observations
            rollout.samples[t] = actor.sample(rollout.observations[t], self.rng)
            rollout.actions[t] = self.task.spaces.executed(rollout.samples[t])
            step = self.simulator.step(rollout.actions[t])
            rollout.rewards[t], true_costs[t] = step.rewards, step.true_costs
            rollout.terminated[t] = on_device_of(step.terminated, steps_left)
            ended_by_env[t], is_step[t] = rollout.terminated[t] | step.truncated, np.logical_not(step.idle)
            rollout.next_observations[t] = self._observations = self.task.sense(step.observations, self.rng)
            steps_left -= int(self.interruptible)
            rollout.ended[t] = ended_by_env[t] | (steps_left == 0)
            self._reset(rollout.ended[t], steps_left)
            t += 1
        self.steps_left[:] = on_host(steps_left)
        return t

    def _unroll_in_workers(self, copies: ParallelCopies, actor: Actor) -> int:
        stored, carried, actors = zip(*copies.drive(actor, self._carried), strict=True)
        for column, *parts in zip(self._storage.columns, *stored, strict=True):
            np.concatenate(parts, axis=1, out=column)
        self._carried = [np.concatenate(parts) for parts in zip(*carried, strict=True)]
        restore(actor, actors[0])
        return self.length

    def drive(self, part: Copies, actor: Actor, carried: list[Array]) -> tuple[list[Array], list[Array], Any]:
        """Collect in a worker. Return its part of the storage and of `_carried`, and the actor's state."""
        if isinstance(self.simulator, MemorySimulator):
            self.simulator.inner = part
        else:
            self.simulator = part
        self._carried = carried
        self._unroll(actor)
        stored = [column[:, part.own] for column in self._storage.columns]
        return stored, [rows[part.own] for rows in self._carried], capture(actor)

    @property
    def _carried(self) -> list[Array]:
        """The arrays that pass from one rollout to the next, with a row for each copy."""
        memory = [self.simulator.states, self.simulator.sensed] if isinstance(self.simulator, MemorySimulator) else []
        return [self._observations, self.steps_left, *memory]

    @_carried.setter
    def _carried(self, arrays: list[Array]) -> None:
        self._observations, self.steps_left, *memory = arrays
        if isinstance(self.simulator, MemorySimulator):
            self.simulator.states, self.simulator.sensed = memory

    def _reset(self, which: Array, steps_left: Array) -> None:
        xp = library(self._observations)
        # To ask whether any is to restart would wait for a device, and would make workers draw unlike numbers.
        if xp is np and not isinstance(self._physics, Copies) and not which.any():
            return
        fresh, chosen = self.task.sense(self.simulator.reset(which), self.rng), on_device_of(which, self._observations)
        self._observations = xp.where(chosen[:, None], fresh, self._observations)
        steps_left[:] = library(steps_left).where(which, self.task.horizon, steps_left)

    @property
    def _simulations(self) -> tuple[Any, Array]:
        return capture(self.simulator), self._observations

    @_simulations.setter
    def _simulations(self, saved: tuple[Any, Array]) -> None:
        self._observations = on_device_of(saved[1], self._observations)
        try:
            restore(self.simulator, saved[0])
        except NotRestorableError:
            self.restored_whole = False
            self.start_afresh()
