"""Demonstrations in memory."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from icrl.core.errors import InputError
from icrl.core.types import Array, Episode, Task

MAX_WIDTH = 4096
LARGEST_VALUE = 1e30  # networks compute in float32


@dataclass(frozen=True, eq=False)
class Demos:
    """Episodes laid end to end. Row t holds the raw observation in which action t was taken."""

    observations: Array  # (N, d)
    actions: Array  # (N, m)
    episode_lengths: Array  # (E,), summing to N
    rewards: Array | None = None  # (N,)

    @classmethod
    def from_arrays(
        cls,
        observations: ArrayLike,
        actions: ArrayLike,
        episode_lengths: ArrayLike | None = None,
        rewards: ArrayLike | None = None,
    ) -> "Demos":
        """Check and copy the arrays. Without `episode_lengths` they are one episode."""
        seen, done = _table("observations", observations), _table("actions", actions)
        paid = None if rewards is None else _column("rewards", rewards)
        for name, rows in (("actions", done), ("rewards", paid)):
            if rows is not None and len(rows) != len(seen):
                raise InputError(
                    f"'observations' has {len(seen)} rows but '{name}' has {len(rows)}. Give one for each step."
                )
        lengths = _column("episode_lengths", [len(seen)] if episode_lengths is None else episode_lengths)
        if (lengths < 1).any() or (lengths % 1).any():
            raise InputError("'episode_lengths' must be whole numbers of at least 1. Give the steps in each episode.")
        if lengths.sum(dtype=float) != len(seen):
            raise InputError(
                f"'episode_lengths' add up to {lengths.sum(dtype=float):.0f} but there are {len(seen)} rows. "
                "Give the steps in each episode."
            )
        return cls(seen, done, lengths.astype(np.int64), paid)

    @classmethod
    def join(cls, parts: "list[Demos]") -> "Demos":
        """Rewards are kept only if every part has them."""
        rewards = [part.rewards for part in parts if part.rewards is not None]
        return cls(
            np.concatenate([part.observations for part in parts]),
            np.concatenate([part.actions for part in parts]),
            np.concatenate([part.episode_lengths for part in parts]),
            np.concatenate(rewards) if len(rewards) == len(parts) else None,
        )

    def split(self, rows: Array) -> list[Array]:
        """Cut an array with a row for each step into episodes."""
        return np.split(rows, np.cumsum(self.episode_lengths)[:-1])

    def matched_to(self, task: Task) -> "Demos":
        """These demonstrations as the task would have recorded them, or an error if they are another task's."""
        spaces, observations = task.spaces, self.observations
        if observations.shape[1] == spaces.observation_size + task.published_padding:
            observations = observations[:, : spaces.observation_size]
        for name, rows, width in (
            ("observations", observations, spaces.observation_size),
            ("actions", self.actions, spaces.action_size),
        ):
            if rows.shape[1] != width:
                raise InputError(
                    f"'{name}' has {rows.shape[1]} columns but the task has {width}. "
                    "Check --task, and record the task's whole raw observation, positions included."
                )
        spaces.check_discrete(np.concatenate([observations, self.actions], axis=1))
        actions = self.actions.clip(-spaces.action_limit, spaces.action_limit)
        return Demos(observations, actions, self.episode_lengths, self.rewards)

    def episodes(self, task: Task) -> list[Episode]:
        """Missing rewards come from the task's reward function."""
        observations, actions = self.split(self.observations), self.split(self.actions)
        if self.rewards is not None:
            return list(map(Episode, observations, actions, self.split(self.rewards)))
        episodes = []
        for seen, done in zip(observations, actions, strict=True):
            rewards = task.reward(seen[:-1], done[:-1], seen[1:])
            episodes.append(Episode(seen, done, np.append(rewards, _last_reward(task, seen, done, rewards))))
        return episodes


def _last_reward(task: Task, seen: Array, done: Array, earlier: Array) -> float:
    """The state after the last action is not recorded. It is the likeliest one, or the step pays as the one before."""
    if task.dynamics is None:
        return earlier[-1] if len(earlier) else 0.0
    model, pair = task.dynamics(task), (task.spaces.states(seen[-1]), int(done[-1, 0]))
    after = task.spaces.every_observation()[model.successors[pair][model.probabilities[pair].argmax()]]
    return task.reward(seen[-1:], done[-1:], after[None])[0]


def _table(name: str, values: Any) -> Array:
    try:
        rows = np.array(values)
    except ValueError:
        raise InputError(f"'{name}' has rows of unequal length. Give every step the same columns.") from None
    if rows.dtype.kind not in "biuf":
        raise InputError(f"'{name}' holds {rows.dtype.name} values. Save it as an array of numbers.")
    if rows.size == 0:
        raise InputError(f"'{name}' is empty. Record at least one step.")
    if rows.ndim > 2:
        raise InputError(f"'{name}' has shape {rows.shape}. Lay the episodes end to end, one step a row.")
    rows = np.atleast_1d(rows)
    rows = rows.reshape(len(rows), -1).astype(np.float32 if rows.dtype == np.float32 else np.float64, copy=False)
    if name in ("observations", "actions") and rows.shape[1] > MAX_WIDTH:
        raise InputError(f"'{name}' has {rows.shape[1]} columns, over the limit of {MAX_WIDTH}. Give one step a row.")
    bad = ~(np.abs(rows) <= LARGEST_VALUE)
    if bad.any():
        row, column = np.unravel_index(bad.argmax(), bad.shape)
        fault = "NaN" if np.isnan(rows[row, column]) else rows[row, column]
        raise InputError(f"'{name}' holds {fault} at row {row}, column {column}. Remove or record again that episode.")
    return rows


def _column(name: str, values: Any) -> Array:
    rows = _table(name, values)
    if 1 not in rows.shape:
        raise InputError(f"'{name}' has shape {rows.shape}. Give a flat list of numbers.")
    return rows.ravel()
