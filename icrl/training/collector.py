"""Step a batch of simulations for training, and piece their episodes together."""

from collections import deque
from typing import NamedTuple

import numpy as np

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
    def __init__(self, task: Task, envs: int, length: int, keep: int, rng: np.random.Generator, threads: int) -> None:
        self.task, self.rng = task, rng
        self.simulator = task.simulate(envs, rng, threads)
        self.recent: deque[Episode] = deque(maxlen=keep)  # whole episodes only
        self._finished: list[Scored] = []
        self._pieces: list[list[tuple[Array, ...]]] = [[] for _ in range(envs)]

        def storage(*width: int, dtype: type = np.float32) -> Array:
            return np.zeros((length, envs, *width), dtype)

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
        self._observations: Array = np.zeros((envs, observed))
        self._steps_left = np.zeros(envs, int)
        self.restart_all()

    def restart_all(self) -> None:
        envs = self.simulator.size
        self._reset(np.ones(envs, bool))
        self._pieces = [[] for _ in range(envs)]
        self.recent.clear()
        # First episodes of unequal length, so that every rollout holds both starts and ends.
        self._steps_left -= np.arange(envs) * self.task.horizon // envs

    def restart(self, which: Array) -> None:
        """Abandon the episodes of some simulations."""
        for env in np.flatnonzero(which).tolist():
            self._finish(env, abandoned=True)
        self._reset(which)

    def collect(self, actor: Actor) -> Collected:
        """The arrays are overwritten by the next call."""
        rollout, limit = self._rollout, self.task.spaces.action_limit
        for t in range(len(rollout.rewards)):
            rollout.observations[t] = self._observations
            rollout.samples[t] = actor.sample(rollout.observations[t], self.rng)
            step = self.simulator.step(rollout.samples[t].clip(-limit, limit, out=rollout.actions[t]))
            _, rollout.rewards[t], self._true_costs[t], rollout.terminated[t] = step
            rollout.next_observations[t] = self._observations = self.task.sense(step.observations, self.rng)
            self._steps_left -= 1
            rollout.ended[t] = step.terminated | (self._steps_left == 0)
            if rollout.ended[t].any():
                self._reset(rollout.ended[t])
        self._cut_episodes()
        return Collected(rollout, self._true_costs)

    def take_finished(self) -> list[Scored]:
        """The episodes that ended or were abandoned since the last call, for the record."""
        finished, self._finished = self._finished, []
        return finished

    def _reset(self, which: Array) -> None:
        self._observations[which] = self.task.sense(self.simulator.reset(which)[which], self.rng)
        self._steps_left[which] = self.task.horizon

    def _cut_episodes(self) -> None:
        rollout = self._rollout
        columns = (rollout.observations, rollout.actions, rollout.rewards, self._true_costs)
        for env, pieces in enumerate(self._pieces):
            start = 0
            for last in np.flatnonzero(rollout.ended[:, env]).tolist():
                pieces.append(tuple(column[start : last + 1, env] for column in columns))
                self._finish(env, terminated=rollout.terminated[last, env])
                start = last + 1
            if start < len(rollout.ended):
                pieces.append(tuple(column[start:, env].copy() for column in columns))

    def _finish(self, env: int, terminated: bool = False, abandoned: bool = False) -> None:
        if not self._pieces[env]:
            return
        observations, actions, rewards, true_costs = map(np.concatenate, zip(*self._pieces[env], strict=True))
        self._pieces[env].clear()
        episode = Episode(observations, actions, rewards)
        whole = terminated or len(rewards) == self.task.horizon
        if whole:
            self.recent.append(episode)
        if whole or abandoned:
            self._finished.append(Scored(episode, true_costs))
