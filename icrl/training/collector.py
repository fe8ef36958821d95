"""Step a batch of simulations for training."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from icrl.core.arrays import beside, library, on_host
from icrl.core.errors import NotRestorableError
from icrl.core.snapshot import capture, restore
from icrl.core.types import Actor, Array, Device, Episode, Rollout, Task
from icrl.envs.physics import Robots, RobotSimulator
from icrl.training.episode_log import EpisodeLog


class Collected(NamedTuple):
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


class Collector:
    """Its storage is where the physics is. `warp` names the device of MuJoCo Warp, where that takes the steps."""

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
        self.rng, self.log = self.simulator.rng, EpisodeLog(task, envs, keep)
        self.interruptible = task.opaque is None or task.opaque.interruptible
        # Where a restart takes up a step, a copy that restarts needs more of them to fill its part of a rollout.
        room = length if self.interruptible else 2 * length
        self.most_steps, self.steps_taken = room * envs, 0
        self.steps_left = np.zeros(envs, int)
        self.start_afresh()

        def storage(*width: int, dtype: Any = np.float32) -> Array:
            return beside(np.zeros((room, envs, *width), dtype), self._observations)

        observed, acted = task.spaces.observation_size, task.spaces.action_size
        self._real = np.zeros((room, envs), bool)
        terminated, ended, self._whole = (storage(dtype=bool) for _ in range(3))
        before, done, after = (storage(width, dtype=task.spaces.dtype) for width in (observed, acted, observed))
        self._rollout = Rollout(before, storage(acted), done, storage(), after, terminated, ended)
        self._true_costs = storage(task.cost_count)

    @property
    def recent(self) -> Sequence[Episode]:
        return self.log.recent

    def restart_all(self) -> None:
        self.log.recent.clear()
        self.start_afresh()

    def start_afresh(self) -> None:
        """Drop the episodes that are under way."""
        envs = self.simulator.size
        self._observations = self.task.sense(self.simulator.reset(np.ones(envs, bool)), self.rng)
        self.log.drop_unfinished()
        # First episodes of unequal length, so that every rollout holds both starts and ends.
        self.steps_left[:] = self.task.horizon - self.interruptible * np.arange(envs) * self.task.horizon // envs

    def restart(self, which: Array) -> None:
        """Abandon the episodes of some simulations."""
        if self.interruptible and which.any():
            self.log.abandon(which)
            self._reset(which, self.steps_left)

    def collect(self, actor: Actor, core_is_taken: Callable[[], bool] = lambda: False) -> Collected:
        """The arrays are overwritten by the next call."""
        physics = getattr(self.simulator, "inner", self.simulator)
        if isinstance(physics, RobotSimulator):
            physics.core_is_taken = core_is_taken
        rollout, t, left = self._rollout, 0, beside(self.steps_left, self._observations)
        while t < self.length or self._real[:t].sum(0).min() < self.length:
            rollout.observations[t] = self._observations
            rollout.samples[t] = actor.sample(rollout.observations[t], self.rng)
            rollout.actions[t] = self.task.spaces.executed(rollout.samples[t])
            step = self.simulator.step(rollout.actions[t])
            rollout.rewards[t], self._true_costs[t] = step.rewards, step.true_costs
            rollout.terminated[t] = beside(step.terminated, left)
            self._whole[t], self._real[t] = rollout.terminated[t] | step.truncated, np.logical_not(step.idle)
            rollout.next_observations[t] = self._observations = self.task.sense(step.observations, self.rng)
            left -= int(self.interruptible)
            rollout.ended[t] = self._whole[t] | (left == 0)
            self._reset(rollout.ended[t], left)
            t += 1
        if isinstance(physics, Robots):
            physics.check()
        self.steps_left[:], whole = on_host(left), on_host(self._whole[:t])
        rollout = rollout._replace(terminated=on_host(rollout.terminated), ended=on_host(rollout.ended))
        self.log.add(Rollout(*(rows[:t] for rows in rollout)), self._true_costs[:t], self._real[:t], whole)
        self.steps_taken = t * self.simulator.size
        if self.interruptible:
            return Collected(rollout, self._true_costs)
        rows = np.argsort(~self._real[:t], axis=0, kind="stable")[: self.length], np.arange(self.simulator.size)
        return Collected(Rollout(*(column[rows] for column in rollout)), self._true_costs[rows])

    def _reset(self, which: Array, left: Array) -> None:
        """On a device, asking whether any simulation is to restart would wait for the device."""
        if (xp := library(self._observations)) is not np:
            fresh, chosen = self.task.sense(self.simulator.reset(which), self.rng), beside(which, self._observations)
            self._observations = xp.where(chosen[:, None], fresh, self._observations)
            left[:] = library(left).where(which, self.task.horizon, left)
        elif which.any():
            self._observations[which] = self.task.sense(self.simulator.reset(which)[which], self.rng)
            left[which] = self.task.horizon

    @property
    def _simulations(self) -> tuple[Any, Array]:
        return capture(self.simulator), self._observations

    @_simulations.setter
    def _simulations(self, saved: tuple[Any, Array]) -> None:
        self._observations = beside(saved[1], self._observations)
        try:
            restore(self.simulator, saved[0])
        except NotRestorableError:
            self.restored_whole = False
            self.start_afresh()
