"""Step a batch of simulations for training, and piece their episodes together."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from icrl.core.errors import NotRestorableError
from icrl.core.snapshot import capture, restore
from icrl.core.types import Actor, Array, Episode, Rollout, Task
from icrl.training.scoring import Scored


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
    remembered = ("steps_left", "episodes")

    def __init__(self, task: Task, envs: int, length: int, keep: int, rng: np.random.Generator, threads: int) -> None:
        self.task, self.rng = task, rng
        self.simulator = task.simulate(envs, rng, threads)
        self.length, self.restored_whole = length, True
        self.interruptible = task.opaque is None or task.opaque.interruptible
        # Where a restart takes up a step, a copy that restarts needs more of them to fill its part of a rollout.
        room = length if self.interruptible else 2 * length
        self.most_steps, self.steps_taken = room * envs, 0
        self.recent: deque[Episode] = deque(maxlen=keep)  # whole episodes only
        self._finished: list[Scored] = []
        self._pieces: list[list[tuple[Array, ...]]] = [[] for _ in range(envs)]

        def storage(*width: int, dtype: type = np.float32) -> Array:
            return np.zeros((room, envs, *width), dtype)

        observed, acted = task.spaces.observation_size, task.spaces.action_size
        self._rollout = Rollout(
            observations=storage(observed),
            samples=storage(acted),
            actions=storage(acted),
            rewards=storage(),
            next_observations=storage(observed),
            terminated=storage(dtype=bool),
            ended=storage(dtype=bool),
        )
        self._true_costs = storage(task.cost_count)
        self._real, self._whole = storage(dtype=bool), storage(dtype=bool)
        self._observations: Array = np.zeros((envs, observed))
        self.steps_left = np.zeros(envs, int)
        self.restart_all()

    def restart_all(self) -> None:
        self.recent.clear()
        self.start_afresh()

    def start_afresh(self) -> None:
        """Drop the episodes that are under way."""
        envs = self.simulator.size
        self._reset(np.ones(envs, bool))
        self._pieces = [[] for _ in range(envs)]
        # First episodes of unequal length, so that every rollout holds both starts and ends.
        self.steps_left -= self.interruptible * np.arange(envs) * self.task.horizon // envs

    def restart(self, which: Array) -> None:
        """Abandon the episodes of some simulations."""
        if not self.interruptible:
            return
        for env in np.flatnonzero(which).tolist():
            self._finish(env, abandoned=True)
        self._reset(which)

    def collect(self, actor: Actor) -> Collected:
        """The arrays are overwritten by the next call."""
        rollout, t = self._rollout, 0
        while t < self.length or self._real[:t].sum(0).min() < self.length:
            rollout.observations[t] = self._observations
            rollout.samples[t] = actor.sample(rollout.observations[t], self.rng)
            rollout.actions[t] = self.task.spaces.executed(rollout.samples[t])
            step = self.simulator.step(rollout.actions[t])
            rollout.rewards[t], self._true_costs[t] = step.rewards, step.true_costs
            rollout.terminated[t], self._whole[t] = step.terminated, step.terminated | step.truncated
            self._real[t] = np.logical_not(step.idle)
            rollout.next_observations[t] = self._observations = self.task.sense(step.observations, self.rng)
            self.steps_left -= self.interruptible
            rollout.ended[t] = self._whole[t] | (self.steps_left == 0)
            if rollout.ended[t].any():
                self._reset(rollout.ended[t])
            t += 1
        self._cut_episodes(t)
        self.steps_taken = t * self.simulator.size
        if self.interruptible:
            return Collected(rollout, self._true_costs)
        rows = np.argsort(~self._real[:t], axis=0, kind="stable")[: self.length], np.arange(self.simulator.size)
        return Collected(Rollout(*(column[rows] for column in rollout)), self._true_costs[rows])

    def take_finished(self) -> list[Scored]:
        """The episodes that ended or were abandoned since the last call, for the record."""
        finished, self._finished = self._finished, []
        return finished

    def _reset(self, which: Array) -> None:
        self._observations[which] = self.task.sense(self.simulator.reset(which)[which], self.rng)
        self.steps_left[which] = self.task.horizon

    def _cut_episodes(self, count: int) -> None:
        rollout = self._rollout
        for env, pieces in enumerate(self._pieces):
            rows = slice(count) if self.interruptible else np.flatnonzero(self._real[:count, env])
            columns = [one[rows, env] for one in (rollout.observations, rollout.actions, rollout.rewards)]
            columns.append(self._true_costs[rows, env])
            start, whole = 0, self._whole[rows, env]
            for last in np.flatnonzero(rollout.ended[rows, env]).tolist():
                pieces.append(tuple(column[start : last + 1] for column in columns))
                self._finish(env, over=whole[last])
                start = last + 1
            if start < len(whole):
                pieces.append(tuple(column[start:].copy() for column in columns))

    def _finish(self, env: int, over: bool = False, abandoned: bool = False) -> None:
        if not self._pieces[env]:
            return
        observations, actions, rewards, true_costs = map(np.concatenate, zip(*self._pieces[env], strict=True))
        self._pieces[env].clear()
        episode = Episode(observations, actions, rewards)
        whole = over or len(rewards) == self.task.horizon
        if whole:
            self.recent.append(episode)
        if whole or abandoned:
            self._finished.append(Scored(episode, true_costs))

    @property
    def episodes(self) -> tuple[Any, ...]:
        """Those that are under way, in the simulator and on record, and the recent ones."""
        begun = [tuple(map(np.concatenate, zip(*pieces, strict=True))) for pieces in self._pieces]
        return capture(self.simulator), self._observations, begun, list(self.recent)

    @episodes.setter
    def episodes(self, saved: tuple[Any, ...]) -> None:
        simulator, self._observations, begun, recent = saved
        self._pieces = [[piece] if piece else [] for piece in begun]
        self.recent.extend(Episode(*columns) for columns in recent)
        try:
            restore(self.simulator, simulator)
        except NotRestorableError:
            self.restored_whole = False
            self.start_afresh()
