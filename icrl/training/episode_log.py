"""Piece episodes together from the rollouts of a batch of simulations."""

import math
from collections import deque

import numpy as np

from icrl.core.arrays import on_host
from icrl.core.types import Array, Episode, Rollout, Task
from icrl.training.scoring import ScoredEpisode

FOLLOWED = 256  # only this many simulations of a larger batch are logged, unless more episodes are wanted


class EpisodeLog:
    """Keeps the rollouts that running episodes began in, and the latest `keep` whole episodes."""

    remembered = ("_chunks", "_starts", "_clock", "_recent_columns")

    def __init__(self, task: Task, envs: int, keep: int) -> None:
        self._horizon = task.horizon
        self._followed = slice(None, None, math.ceil(envs / max(FOLLOWED, keep)))
        self._splits = np.cumsum([task.spaces.observation_size, task.spaces.action_size, 1, task.cost_count])
        self.recent: deque[Episode] = deque(maxlen=keep)  # whole episodes only
        self._finished: list[ScoredEpisode] = []
        self._chunks: list[tuple[int, Array]] = []  # a rollout's first step, and its rows
        self._starts = np.zeros(envs, int)[self._followed]  # the step at which each running episode began
        self._clock = 0  # steps of each simulation so far

    def add(self, rollout: Rollout, true_costs: Array, is_step: Array, ended_by_env: Array) -> None:
        """Log a rollout. `is_step` is false where a copy only restarted, and so took no step."""
        columns = rollout.observations, rollout.actions, rollout.rewards[..., None], true_costs, is_step[..., None]
        rows = np.concatenate([on_host(column[:, self._followed]) for column in columns], axis=-1)
        earliest, first = self._starts.min(), self._clock
        self._chunks = [(start, old) for start, old in self._chunks if start + len(old) > earliest]
        self._chunks.append((first, rows))
        self._clock += len(rows)
        ends, ended_by_env = (rollout.ended & is_step)[:, self._followed], ended_by_env[:, self._followed]
        for env, last in np.argwhere(ends.T).tolist():
            self._finish(env, first + last + 1, ended_by_env=ended_by_env[last, env])

    def abandon(self, which: Array) -> None:
        for env in np.flatnonzero(which[self._followed] & (self._starts < self._clock)).tolist():
            self._finish(env, self._clock, abandoned=True)

    def drop_unfinished(self) -> None:
        self._starts[:] = self._clock

    def take_finished(self) -> list[ScoredEpisode]:
        """Return the episodes that ended or were abandoned since the last call."""
        finished, self._finished = self._finished, []
        return finished

    def _finish(self, env: int, end: int, ended_by_env: bool = False, abandoned: bool = False) -> None:
        start, self._starts[env] = int(self._starts[env]), end
        spanned = ((first, rows) for first, rows in self._chunks if first + len(rows) > start)
        steps = np.concatenate([rows[max(0, start - first) : end - first, env] for first, rows in spanned])
        observations, actions, rewards, true_costs, _ = np.split(steps[steps[:, -1] > 0], self._splits, axis=1)
        episode = Episode(observations.copy(), actions.copy(), rewards[:, 0].copy())
        is_whole = ended_by_env or len(rewards) == self._horizon
        if is_whole:
            self.recent.append(episode)
        if is_whole or abandoned:
            self._finished.append(ScoredEpisode(episode, true_costs))

    @property
    def _recent_columns(self) -> list[Episode]:
        return list(self.recent)

    @_recent_columns.setter
    def _recent_columns(self, saved: list[Episode]) -> None:
        self.recent.extend(Episode(*columns) for columns in saved)
