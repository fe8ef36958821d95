"""Demonstrations in memory."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from icrl.core.errors import InputError
from icrl.core.spaces import MAX_WIDTH, Spaces, input_name, leaves, numbered_names, part_names
from icrl.core.terminal import printable
from icrl.core.types import LARGEST_VALUE, Array, Episode, Task
from icrl.demos.units import SECONDS_IN, STEPS

MAX_VALUES = 2**26  # numbers in a set of demonstrations
MAX_BYTES = 2**30  # of a file or a folder, and of what it unpacks to
NARROWEST = 12  # cells that a row counts for in a piece of a file, since judging it takes memory too
DISTINCT = 0.95  # of the rows, that a clock must tell from the one before to be learned on


def step_numbers(lengths: Array) -> Array:
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def group_numbers(ends: Array) -> Array:
    """For each row, how many of the rows before it end something."""
    return np.cumsum(np.append(False, ends[:-1]))


def check_count(values: int) -> None:
    if values > MAX_VALUES:
        raise InputError(f"holds more than the limit of {MAX_VALUES:,} numbers. Use fewer episodes or signals.")


def check_bytes(size: int, limit: int | None = None) -> None:
    if size > (limit or MAX_BYTES):
        raise InputError(
            f"unpacks to more than the limit of {limit or MAX_BYTES:,} bytes. Use fewer episodes or signals."
        )


@dataclass
class ReadingReport:
    """An account of how a file was read."""

    columns: dict[str, list[str]] = field(default_factory=dict)  # by their role. Empty where nothing was guessed.
    warnings: list[str] = field(default_factory=list)

    def lines(self) -> Iterator[str]:
        for role, columns in self.columns.items():
            yield printable(f"Recordings, {role}: {', '.join(columns[:40])}{', ...' * (len(columns) > 40)}")


@dataclass(frozen=True, eq=False)
class Demos:
    """Episodes laid end to end. Row t holds the raw observation in which action t was taken."""

    observations: Array  # (N, d)
    actions: Array  # (N, m)
    episode_lengths: Array  # (E,), summing to N
    rewards: Array | None = None  # (N,)
    observation_names: tuple[str, ...] | None = None
    action_names: tuple[str, ...] | None = None
    episode_labels: Array | None = None  # (E,), unless they are 0, 1, 2 and so on
    times: Array | None = None  # (N,), in the log's own unit, or in seconds where it has dates
    extras: Mapping[str, Array] = field(default_factory=dict)  # the log's other columns, which inference never sees
    units: Mapping[str, str] = field(default_factory=dict)  # of the inputs for which the log gives one
    time_unit: str = "s"  # of `times`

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

        Observations or actions with parts may be a dict of arrays, or a list with a dict or a tuple for each step.
        """
        return deepcopy(checked(observations, actions, episode_lengths, rewards, observation_names, action_names))

    @classmethod
    def join(cls, parts: "list[Demos]") -> "Demos":
        """Rewards and times are kept only if every part has them. Another column is empty where a part lacks it."""
        if len(parts) == 1:
            return parts[0]

        def joined(key: str) -> Any:
            pieces = [getattr(part, key) for part in parts]
            return None if any(piece is None for piece in pieces) else np.concatenate(pieces)

        labels = None
        if any(part.episode_labels is not None for part in parts):
            labels = plain_labels([label for part in parts for label in part.labels.tolist()])
        kept = dict.fromkeys(name for part in parts for name in part.extras)
        return replace(
            parts[0],
            **{key: joined(key) for key in ("observations", "actions", "episode_lengths", "rewards", "times")},
            episode_labels=labels,
            extras={name: _joined_extra(name, parts) for name in kept},
            units={name: unit for part in parts for name, unit in part.units.items()},
        )

    @property
    def labels(self) -> Array:
        """Of each episode: the log's own, or else its number from 0. The pieces of one that was cut share it."""
        return np.arange(len(self.episode_lengths)) if self.episode_labels is None else self.episode_labels

    @property
    def names(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Of the observations and of the actions. Numbers stand in where none were recorded."""
        return (
            self.observation_names or numbered_names("observation", self.observations.shape[1]),
            self.action_names or numbered_names("action", self.actions.shape[1]),
        )

    @property
    def steps(self) -> Array:
        """The number of each row within its episode, from 0."""
        return step_numbers(self.episode_lengths)

    @property
    def has_clock(self) -> bool:
        """Whether its `times` can be had in seconds."""
        return self.times is not None and self.time_unit in SECONDS_IN

    @property
    def dt(self) -> float | None:
        """The usual seconds from row to row. None without a clock, or with one too coarse to tell its rows apart."""
        ticks = self.durations()[self.steps > 0] if self.has_clock else np.zeros(0)
        return float(f"{np.median(ticks):.6g}") if len(ticks) and np.mean(ticks > 0) > DISTINCT else None

    def durations(self) -> Array:
        """The time since the row before, in seconds or else in steps. An episode's first lasts as its second does."""
        steps = self.steps
        if self.times is None or not (self.has_clock or self.time_unit == STEPS):
            return np.ones(len(steps))
        ticks = np.diff(self.times, prepend=0) * SECONDS_IN.get(self.time_unit, 1.0)
        usual = np.median(ticks[steps > 0]) if steps.any() else np.nan if self.has_clock else 1.0
        return np.where(steps > 0, ticks, np.where(np.roll(steps, -1) > 0, np.roll(ticks, -1), usual))

    def split(self, rows: Array) -> list[Array]:
        """Cut an array with a row for each step into episodes."""
        return np.split(rows, np.cumsum(self.episode_lengths)[:-1])

    def only(self, which: Array) -> "Demos":
        """The episodes where the mask is true. They keep their labels."""
        rows = np.repeat(which, self.episode_lengths)
        by_step = {key: getattr(self, key) for key in ("observations", "actions", "rewards", "times")}
        return replace(
            self,
            **{key: values[rows] for key, values in by_step.items() if values is not None},
            episode_lengths=self.episode_lengths[which],
            episode_labels=self.labels[which],
            extras={name: values[rows] for name, values in self.extras.items()},
        )

    def with_extras(self, patterns: Collection[str]) -> "Demos":
        """With only these of its other columns, since the rest may be private."""
        wide = [one for pattern in patterns if pattern not in self.extras for one in (pattern, f"{pattern}_*")]
        kept = [name for name in self.extras if name in patterns or any(fnmatchcase(name, one) for one in wide)]
        return replace(self, extras={name: self.extras[name] for name in kept})

    def matched_to(self, task: Task, clip: bool = True) -> "Demos":
        """These demonstrations as the task would have recorded them, or an error if they are another task's."""
        spaces, observations = task.spaces, self.observations
        if observations.shape[1] == spaces.observation_size + task.published_padding:
            observations = observations[:, : spaces.observation_size]
        observations, seen = _arranged(
            "observations", observations, self.observation_names, spaces.observation_names, part_names(spaces.parts)
        )
        keyed = part_names(spaces.action_parts, "action")
        actions, done = _arranged("actions", self.actions, self.action_names, spaces.action_names, keyed)
        spaces.check_discrete(observations)
        spaces.check_discrete(actions, first_column=spaces.observation_size)
        actions = spaces.clipped(actions) if clip else actions
        return replace(self, observations=observations, actions=actions, observation_names=seen, action_names=done)

    def ordered_like(self, other: "Demos") -> "Demos":
        """With the columns in the other's order, where both have the same names."""
        changes: dict[str, Any] = {}
        for role, ours, theirs in zip(("observation", "action"), self.names, other.names, strict=True):
            if ours != theirs and set(ours) == set(theirs):
                rows = getattr(self, f"{role}s")[:, [ours.index(name) for name in theirs]]
                changes |= {f"{role}s": rows, f"{role}_names": theirs}
        return replace(self, **changes)

    def order_warnings(self, spaces: Spaces, chosen: tuple[bool, bool] = (False, False)) -> Iterator[str]:
        """Where the task only numbers its inputs, no name shows that the order is right. The user may have `chosen`."""
        tasks = (spaces.observation_names, spaces.action_names)
        for role, ours, theirs, asked in zip(("observation", "action"), self.names, tasks, chosen, strict=True):
            if len(ours) == len(theirs) > 1 and is_numbered(theirs) and not (is_numbered(ours) or asked):
                yield (
                    f"The task has no names for its {role}s, so they are taken in this order: {', '.join(ours[:30])}. "
                    f"Change or confirm it with --{role}, or set env.{role}_names."
                )

    def episodes(self, task: Task) -> list[Episode]:
        """Missing rewards come from the task's reward function. A user's environment has none, so they are NaN."""
        observations, actions = self.split(self.observations), self.split(self.actions)
        if self.rewards is not None or not task.has_functions:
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
    *,
    episode_labels: Any = None,
    times: Array | None = None,
    extras: Mapping[str, Array] | None = None,
    units: Mapping[str, str] | None = None,
    time_unit: str = "s",
) -> Demos:
    """`Demos.from_arrays` without the copy, for arrays that nothing else holds."""
    steps = None if episode_lengths is None else checked_lengths(episode_lengths).sum(dtype=float)
    (seen, keyed), (done, acts) = _in_parts("observation", observations, steps), _in_parts("action", actions, steps)
    check_count(seen.size + done.size)
    paid = None if rewards is None else _column("rewards", rewards)
    for name, rows in (("actions", done), ("rewards", paid), ("times", times), *(extras or {}).items()):
        if rows is not None and len(rows) != len(seen):
            raise InputError(
                f"'observations' has {len(seen)} rows but '{name}' has {len(rows)}. Give one for each step."
            )
    lengths = checked_lengths(len(seen) if episode_lengths is None else episode_lengths, len(seen))
    if episode_labels is not None and len(episode_labels) != len(lengths):
        raise InputError(f"has {len(episode_labels)} labels for {len(lengths)} episodes. Save it again.")
    return Demos(
        seen,
        done,
        lengths,
        paid,
        checked_names("observation_names", keyed if observation_names is None else observation_names, seen),
        checked_names("action_names", acts if action_names is None else action_names, done),
        None if episode_labels is None else plain_labels(list(episode_labels)),
        times,
        extras or {},
        units or {},
        time_unit,
    )


def checked_lengths(values: Any, steps: int | None = None) -> Array:
    lengths = _column("episode_lengths", values)
    if (lengths < 1).any() or (lengths % 1).any():
        raise InputError("'episode_lengths' must be whole numbers of at least 1. Give the steps in each episode.")
    if steps is not None and lengths.sum(dtype=float) != steps:
        raise InputError(
            f"'episode_lengths' add up to {lengths.sum(dtype=float):.0f} but there are {steps} rows. "
            "Give the steps in each episode."
        )
    return lengths.clip(max=2**53).astype(np.int64)


def plain_labels(labels: Sequence[Any]) -> Array | None:
    """Whole numbers where all are written as such, and otherwise text."""
    texts = list(map(str, labels))
    if not all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) for text in texts):
        return np.array(texts, object)
    numbers = np.array(list(map(int, texts)))
    return None if np.array_equal(numbers, np.arange(len(texts))) else numbers


def _joined_extra(name: str, parts: Sequence[Demos]) -> Array:
    pieces = [part.extras.get(name) for part in parts]
    kinds = {(piece.dtype == object, piece.shape[1:]) for piece in pieces if piece is not None}
    is_text, shape = (True, ()) if len(kinds) > 1 else min(kinds)
    for at, (piece, part) in enumerate(zip(pieces, parts, strict=True)):
        if piece is None:
            pieces[at] = np.full((len(part.actions), *shape), "" if is_text else np.nan, object if is_text else float)
        elif is_text and piece.dtype != object:
            pieces[at] = np.array(["" if cell != cell else str(cell) for cell in piece.tolist()], object)
    return np.concatenate(pieces)  # type: ignore[arg-type]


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


def checked_names(key: str, given: Any, rows: Array) -> tuple[str, ...] | None:
    if given is None:
        return None
    names = tuple(map(input_name, np.ravel(given)[: MAX_WIDTH + 1]))
    if len(set(names) - {""}) != rows.shape[1] or len(names) != rows.shape[1]:
        raise InputError(f"'{key}' must have another name for each of {rows.shape[1]} columns.")
    return names


def _in_parts(role: str, values: Any, steps: float | None) -> tuple[Array, tuple[str, ...] | None]:
    """The rows, and the names that the keys of their parts give them."""
    name, first = f"{role}s", values[0] if isinstance(values, list | tuple) and values else None
    if isinstance(first, Mapping) or (isinstance(first, tuple) and not all(map(np.isscalar, first))):
        by_step = [dict(leaves(one)) for one in values]
        if any(one.keys() != by_step[0].keys() for one in by_step):
            raise InputError(f"'{name}' has other keys in some steps than in the first. Give each the same.")
        parts, steps = {path: [one[path] for one in by_step] for path in by_step[0]}, len(values)
    elif isinstance(values, Mapping) and values:
        parts = dict(leaves(values, tuples=False))
    else:
        return checked_rows(name, values, steps), None
    tables = {path: checked_rows(name + str(list(path)), rows, steps) for path, rows in parts.items()}
    if len({len(rows) for rows in tables.values()}) > 1:
        raise InputError(f"the arrays in '{name}' are of unequal length. Give each a row for every step.")
    names = part_names([(path, rows.shape[1:]) for path, rows in tables.items()], role)
    return checked_rows(name, np.concatenate(list(tables.values()), axis=1)), names


def checked_rows(name: str, values: Any, steps: float | None = None, finite: bool = True) -> Array:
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
    if finite and not -LARGEST_VALUE <= rows.min() <= rows.max() <= LARGEST_VALUE:
        bad = ~(np.abs(rows) <= LARGEST_VALUE)
        row, column = np.unravel_index(bad.argmax(), bad.shape)
        fault = "NaN" if np.isnan(rows[row, column]) else rows[row, column]
        raise InputError(f"'{name}' holds {fault} at row {row}, column {column}. Remove or record again that episode.")
    return rows


def _column(name: str, values: Any) -> Array:
    rows = checked_rows(name, values)
    if 1 not in rows.shape:
        raise InputError(f"'{name}' has shape {rows.shape}. Give a flat list of numbers.")
    return rows.ravel()
