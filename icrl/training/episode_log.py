"""Piece episodes together from the rollouts of a batch of simulations."""

import math
from collections import deque

import numpy as np

from icrl.core.arrays import on_host
from icrl.core.types import Array, Episode, Rollout, Task
from icrl.training.scoring import ScoredEpisode

FOLLOWED = 256  # simulations of a larger batch, unless more episodes than that are wanted


class EpisodeLog:
    remembered = ("_chunks", "_starts", "_clock", "_recent_columns")

    def __init__(self, task: Task, envs: int, keep: int) -> None:
        self._horizon, self._followed = task.horizon, slice(None, None, math.ceil(envs / max(FOLLOWED, keep)))
        self._splits = np.cumsum([task.spaces.observation_size, task.spaces.action_size, 1, task.cost_count])
        self.recent: deque[Episode] = deque(maxlen=keep)  # whole episodes only
        self._finished: list[ScoredEpisode] = []
        self._chunks: list[tuple[int, Array]] = []  # a rollout's first step, and its rows
        self._starts, self._clock = np.zeros(envs, int)[self._followed], 0

    def add(self, rollout: Rollout, true_costs: Array, real: Array, whole: Array) -> None:
        """`real` marks the rows that are steps, and `whole` the ends that the environment itself made."""
        columns = rollout.observations, rollout.actions, rollout.rewards[..., None], true_costs, real[..., None]
        rows = np.concatenate([on_host(column[:, self._followed]) for column in columns], axis=-1)
        earliest, first = self._starts.min(), self._clock
        self._chunks = [*((start, old) for start, old in self._chunks if start + len(old) > earliest), (first, rows)]
        self._clock += len(rows)
        ends, whole = (rollout.ended & real)[:, self._followed], whole[:, self._followed]
        for env, last in np.argwhere(ends.T).tolist():
            self._finish(env, first + last + 1, over=whole[last, env])

    def abandon(self, which: Array) -> None:
        for env in np.flatnonzero(which[self._followed] & (self._starts < self._clock)).tolist():
            self._finish(env, self._clock, abandoned=True)

    def drop_unfinished(self) -> None:
        self._starts[:] = self._clock

    def take_finished(self) -> list[ScoredEpisode]:
        """The episodes that ended or were abandoned since the last call, for the record."""
        finished, self._finished = self._finished, []
        return finished

    def _finish(self, env: int, end: int, over: bool = False, abandoned: bool = False) -> None:
        start, self._starts[env] = int(self._starts[env]), end
        spanned = ((first, rows) for first, rows in self._chunks if first + len(rows) > start)
        steps = np.concatenate([rows[max(0, start - first) : end - first, env] for first, rows in spanned])
        observations, actions, rewards, true_costs, _ = np.split(steps[steps[:, -1] > 0], self._splits, axis=1)
        episode = Episode(observations.copy(), actions.copy(), rewards[:, 0].copy())
        whole = over or len(rewards) == self._horizon
        if whole:
            self.recent.append(episode)
        if whole or abandoned:
            self._finished.append(ScoredEpisode(episode, true_costs))

    @property
    def _recent_columns(self) -> list[Episode]:
        return list(self.recent)

    @_recent_columns.setter
    def _recent_columns(self, saved: list[Episode]) -> None:
        self.recent.extend(Episode(*columns) for columns in saved)
