"""Demonstrations in memory."""

import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from icrl.core.errors import InputError
from icrl.core.spaces import MAX_WIDTH, input_name, numbered_names, part_names
from icrl.core.types import Array, Episode, Task

MAX_VALUES = 2**26  # numbers in a set of demonstrations
LARGEST_VALUE = 1e30  # networks compute in float32


def check_count(values: int) -> None:
    if values > MAX_VALUES:
        raise InputError(f"holds more than the limit of {MAX_VALUES:,} numbers. Use fewer episodes.")


@dataclass(frozen=True, eq=False)
class Demos:
    """Episodes laid end to end. Row t holds the raw observation in which action t was taken."""

    observations: Array  # (N, d)
    actions: Array  # (N, m)
    episode_lengths: Array  # (E,), summing to N
    rewards: Array | None = None  # (N,)
    observation_names: tuple[str, ...] | None = None
    action_names: tuple[str, ...] | None = None

    @classmethod
    def from_arrays(
        cls,
        observations: ArrayLike | Mapping[str, ArrayLike] | Sequence[Mapping[str, ArrayLike]],
        actions: ArrayLike,
        episode_lengths: ArrayLike | None = None,
        rewards: ArrayLike | None = None,
        observation_names: Sequence[str] | None = None,
        action_names: Sequence[str] | None = None,
    ) -> "Demos":
        """Check and copy the arrays. Without `episode_lengths` they are one episode.

        Dict observations may be a dict of arrays, or a list with a dict for each step.
        """
        return deepcopy(checked(observations, actions, episode_lengths, rewards, observation_names, action_names))

    @classmethod
    def join(cls, parts: "list[Demos]") -> "Demos":
        """Rewards are kept only if every part has them."""
        if len(parts) == 1:
            return parts[0]
        rewards = [part.rewards for part in parts if part.rewards is not None]
        return cls(
            np.concatenate([part.observations for part in parts]),
            np.concatenate([part.actions for part in parts]),
            np.concatenate([part.episode_lengths for part in parts]),
            np.concatenate(rewards) if len(rewards) == len(parts) else None,
            parts[0].observation_names,
            parts[0].action_names,
        )

    @property
    def names(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Of the observations and of the actions. Numbers stand in where none were recorded."""
        return (
            self.observation_names or numbered_names("observation", self.observations.shape[1]),
            self.action_names or numbered_names("action", self.actions.shape[1]),
        )

    def split(self, rows: Array) -> list[Array]:
        """Cut an array with a row for each step into episodes."""
        return np.split(rows, np.cumsum(self.episode_lengths)[:-1])

    def matched_to(self, task: Task, clip: bool = True) -> "Demos":
        """These demonstrations as the task would have recorded them, or an error if they are another task's."""
        spaces, observations = task.spaces, self.observations
        if observations.shape[1] == spaces.observation_size + task.published_padding:
            observations = observations[:, : spaces.observation_size]
        observations, seen = _arranged(
            "observations", observations, self.observation_names, spaces.observation_names, part_names(spaces.parts)
        )
        actions, done = _arranged("actions", self.actions, self.action_names, spaces.action_names)
        spaces.check_discrete(observations)
        spaces.check_discrete(actions, first_column=spaces.observation_size)
        return Demos(
            observations, spaces.clipped(actions) if clip else actions, self.episode_lengths, self.rewards, seen, done
        )

    def episodes(self, task: Task) -> list[Episode]:
        """Missing rewards come from the task's reward function. A user's environment has none, so they are NaN."""
        observations, actions = self.split(self.observations), self.split(self.actions)
        if self.rewards is not None or task.opaque is not None:
            paid = np.full(len(self.actions), np.nan) if self.rewards is None else self.rewards
            return list(map(Episode, observations, actions, self.split(paid)))
        episodes = []
        for seen, done in zip(observations, actions, strict=True):
            rewards = task.reward(seen[:-1], done[:-1], seen[1:])
            episodes.append(Episode(seen, done, np.append(rewards, _last_reward(task, seen, done, rewards))))
        return episodes


def checked(
    observations: Any,
    actions: Any,
    episode_lengths: Any = None,
    rewards: Any = None,
    observation_names: Any = None,
    action_names: Any = None,
) -> Demos:
    """`Demos.from_arrays` without the copy, for arrays that nothing else holds."""
    lengths = None if episode_lengths is None else _column("episode_lengths", episode_lengths)
    steps = None if lengths is None else lengths.sum(dtype=float)
    (seen, keyed), done = _observed(observations, steps), _table("actions", actions, steps)
    check_count(seen.size + done.size)
    seen_names = _names("observation_names", keyed if observation_names is None else observation_names, seen)
    paid = None if rewards is None else _column("rewards", rewards)
    for name, rows in (("actions", done), ("rewards", paid)):
        if rows is not None and len(rows) != len(seen):
            raise InputError(
                f"'observations' has {len(seen)} rows but '{name}' has {len(rows)}. Give one for each step."
            )
    lengths = np.array([len(seen)]) if lengths is None else lengths
    if (lengths < 1).any() or (lengths % 1).any():
        raise InputError("'episode_lengths' must be whole numbers of at least 1. Give the steps in each episode.")
    if lengths.sum(dtype=float) != len(seen):
        raise InputError(
            f"'episode_lengths' add up to {lengths.sum(dtype=float):.0f} but there are {len(seen)} rows. "
            "Give the steps in each episode."
        )
    return Demos(seen, done, lengths.astype(np.int64), paid, seen_names, _names("action_names", action_names, done))


def _last_reward(task: Task, seen: Array, done: Array, earlier: Array) -> float:
    """The state after the last action is not recorded. It is the likeliest one, or the step pays as the one before."""
    if task.dynamics is None:
        return earlier[-1] if len(earlier) else 0.0
    model, pair = task.dynamics(task), (task.spaces.states(seen[-1]), int(done[-1, 0]))
    after = task.spaces.every_observation()[model.successors[pair][model.probabilities[pair].argmax()]]
    return task.reward(seen[-1:], done[-1:], after[None])[0]


def is_numbered(names: Sequence[str]) -> bool:
    """Whether these names say no more than the order does."""
    return all(re.fullmatch(r"(observation|action)_\d+", name) for name in names)


def _arranged(
    kind: str, rows: Array, names: tuple[str, ...] | None, wanted: tuple[str, ...], keyed: tuple[str, ...] = ()
) -> tuple[Array, tuple[str, ...]]:
    """The columns in the task's order, and their names. Where both sides name them, the names must agree."""
    if rows.shape[1] != len(wanted):
        listed = f" ({', '.join(names[:30])})" if names else ""
        raise InputError(
            f"'{kind}' has {rows.shape[1]} columns{listed} but the task has {len(wanted)}. "
            "Check --task, and record the task's whole raw observation, positions included."
        )
    if names is None or is_numbered(names) or names == wanted:
        return rows, wanted
    for order in (wanted, keyed):
        if set(order) == set(names):
            return rows[:, [names.index(name) for name in order]], wanted
    if is_numbered(wanted):
        return rows, names
    raise InputError(
        f"'{kind}' has the columns {', '.join(sorted(set(names) - set(wanted))[:30])} where the task has "
        f"{', '.join(sorted(set(wanted) - set(names))[:30])}. Rename them, or check --task."
    )


def _names(key: str, given: Any, rows: Array) -> tuple[str, ...] | None:
    if given is None:
        return None
    names = tuple(map(input_name, np.ravel(given)[: MAX_WIDTH + 1]))
    if len(set(names) - {""}) != rows.shape[1] or len(names) != rows.shape[1]:
        raise InputError(f"'{key}' must have another name for each of {rows.shape[1]} columns.")
    return names


def _observed(values: Any, steps: float | None) -> tuple[Array, tuple[str, ...] | None]:
    """The rows, and the names that a Dict's keys give them."""
    if isinstance(values, list | tuple) and values and isinstance(values[0], Mapping):
        if any(not isinstance(one, Mapping) or one.keys() != values[0].keys() for one in values):
            raise InputError("'observations' has other keys in some steps than in the first. Give each the same.")
        values = {key: [one[key] for one in values] for key in values[0]}
    if not isinstance(values, Mapping) or not values:
        return _table("observations", values, steps), None
    tables = {key: _table(f"observations[{key!r}]", rows, steps) for key, rows in values.items()}
    if len({len(rows) for rows in tables.values()}) > 1:
        raise InputError("the arrays in 'observations' are of unequal length. Give each a row for every step.")
    names = part_names([(key, rows.shape[1:]) for key, rows in tables.items()])
    return _table("observations", np.concatenate(list(tables.values()), axis=1)), names


def _table(name: str, values: Any, steps: float | None = None) -> Array:
    """With more than two axes, the first must be known to count `steps`."""
    try:
        rows = np.asarray(values)
    except ValueError:
        raise InputError(f"'{name}' has rows of unequal length. Give every step the same columns.") from None
    if rows.dtype.kind not in "biuf":
        raise InputError(f"'{name}' holds {rows.dtype.name} values. Save it as an array of numbers.")
    if rows.size == 0:
        raise InputError(f"'{name}' is empty. Record at least one step.")
    if rows.ndim > 2 and len(rows) != steps:
        raise InputError(f"'{name}' has shape {rows.shape}. Lay the episodes end to end, one step a row.")
    check_count(rows.size)
    rows = np.atleast_1d(rows)
    rows = rows.reshape(len(rows), -1).astype(np.float32 if rows.dtype == np.float32 else np.float64, copy=False)
    if name in ("observations", "actions") and rows.shape[1] > MAX_WIDTH:
        raise InputError(f"'{name}' has {rows.shape[1]} columns, over the limit of {MAX_WIDTH}. Give one step a row.")
    if not -LARGEST_VALUE <= rows.min() <= rows.max() <= LARGEST_VALUE:
        bad = ~(np.abs(rows) <= LARGEST_VALUE)
        row, column = np.unravel_index(bad.argmax(), bad.shape)
        fault = "NaN" if np.isnan(rows[row, column]) else rows[row, column]
        raise InputError(f"'{name}' holds {fault} at row {row}, column {column}. Remove or record again that episode.")
    return rows


def _column(name: str, values: Any) -> Array:
    rows = _table(name, values)
    if 1 not in rows.shape:
        raise InputError(f"'{name}' has shape {rows.shape}. Give a flat list of numbers.")
    return rows.ravel()
