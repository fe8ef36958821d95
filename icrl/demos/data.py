"""Demonstrations in memory, the checks of their arrays, and the limits of their size."""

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
NARROWEST = 12  # the fewest cells that a row counts for in a piece of a file, since judging it takes memory too
DISTINCT = 0.95  # the share of the rows whose time must differ from the one before, for a clock to give a `dt`


def step_numbers(lengths: Array) -> Array:
    """Number the steps of episodes of these lengths, each from 0."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def group_numbers(ends: Array) -> Array:
    """Number the groups of rows from 0, given a mask of each group's last row."""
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
            more = ", ..." if len(columns) > 40 else ""
            yield printable(f"Recordings, {role}: {', '.join(columns[:40])}{more}")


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
        return deepcopy(checked_demos(observations, actions, episode_lengths, rewards, observation_names, action_names))

    @classmethod
    def join(cls, parts: "list[Demos]") -> "Demos":
        """Lay sets of demonstrations end to end.

        Rewards and times are kept only if every part has them. Any other column is empty where a part lacks it.
        """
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
        """Each episode's label in the log, or else its number from 0. The pieces of a cut episode share one."""
        return np.arange(len(self.episode_lengths)) if self.episode_labels is None else self.episode_labels

    @property
    def names(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The names of the observations, and those of the actions. They are numbered if none were recorded."""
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
        """Whether `times` can be converted to seconds."""
        return self.times is not None and self.time_unit in SECONDS_IN

    @property
    def dt(self) -> float | None:
        """The usual seconds from row to row. None without a clock, or with one too coarse to tell its rows apart."""
        ticks = self.durations()[self.steps > 0] if self.has_clock else np.zeros(0)
        return float(f"{np.median(ticks):.6g}") if len(ticks) and np.mean(ticks > 0) > DISTINCT else None

    def durations(self) -> Array:
        """Return each row's time since the row before, in seconds or else in steps.

        An episode's first row lasts as long as its second.
        """
        steps = self.steps
        if self.times is None or not (self.has_clock or self.time_unit == STEPS):
            return np.ones(len(steps))
        ticks = np.diff(self.times, prepend=0) * SECONDS_IN.get(self.time_unit, 1.0)
        without_any_tick = np.nan if self.has_clock else 1.0
        usual = np.median(ticks[steps > 0]) if steps.any() else without_any_tick
        next_ticks = np.where(np.roll(steps, -1) > 0, np.roll(ticks, -1), usual)
        return np.where(steps > 0, ticks, next_ticks)

    def split(self, rows: Array) -> list[Array]:
        """Cut an array with a row for each step into episodes."""
        return np.split(rows, np.cumsum(self.episode_lengths)[:-1])

    def only(self, which: Array) -> "Demos":
        """Keep the episodes where the mask is true, with their labels."""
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
        """Keep only those of the `extras` that match a pattern, since the rest may be private."""
        wildcards = [one for pattern in patterns if pattern not in self.extras for one in (pattern, f"{pattern}_*")]
        kept = [name for name in self.extras if name in patterns or any(fnmatchcase(name, one) for one in wildcards)]
        return replace(self, extras={name: self.extras[name] for name in kept})

    def matched_to(self, task: Task, clip: bool = True) -> "Demos":
        """Return the demonstrations as the task would have recorded them. Another task's are refused."""
        spaces, observations = task.spaces, self.observations
        if observations.shape[1] == spaces.observation_size + task.published_padding:
            observations = observations[:, : spaces.observation_size]
        observations, observation_names = _arranged(
            "observations", observations, self.observation_names, spaces.observation_names, part_names(spaces.parts)
        )
        actions, action_names = _arranged(
            "actions", self.actions, self.action_names, spaces.action_names, part_names(spaces.action_parts, "action")
        )
        spaces.check_discrete(observations)
        spaces.check_discrete(actions, first_column=spaces.observation_size)
        return replace(
            self,
            observations=observations,
            actions=spaces.clipped(actions) if clip else actions,
            observation_names=observation_names,
            action_names=action_names,
        )

    def ordered_like(self, other: "Demos") -> "Demos":
        """Put the columns in the other's order, where both have the same names."""
        changes: dict[str, Any] = {}
        for role, ours, theirs in zip(("observation", "action"), self.names, other.names, strict=True):
            if ours != theirs and set(ours) == set(theirs):
                rows = getattr(self, f"{role}s")[:, [ours.index(name) for name in theirs]]
                changes |= {f"{role}s": rows, f"{role}_names": theirs}
        return replace(self, **changes)

    def order_warnings(self, spaces: Spaces, chosen: tuple[bool, bool] = (False, False)) -> Iterator[str]:
        """Warn where the task only numbers its inputs, so that no name confirms the columns' order.

        `chosen` says whether the user gave the order of the observations, and that of the actions.
        """
        tasks = (spaces.observation_names, spaces.action_names)
        for role, ours, theirs, asked in zip(("observation", "action"), self.names, tasks, chosen, strict=True):
            if len(ours) == len(theirs) > 1 and is_numbered(theirs) and not (is_numbered(ours) or asked):
                yield (
                    f"The task has no names for its {role}s, so they are taken in this order: {', '.join(ours[:30])}. "
                    f"Change or confirm it with --{role}, or set env.{role}_names."
                )

    def episodes(self, task: Task) -> list[Episode]:
        """Cut into episodes. Missing rewards come from the task's reward function, or are NaN if it has none."""
        by_episode = self.split(self.observations), self.split(self.actions)
        if self.rewards is not None or not task.has_functions:
            rewards = np.full(len(self.actions), np.nan) if self.rewards is None else self.rewards
            return list(map(Episode, *by_episode, self.split(rewards)))
        episodes = []
        for observations, actions in zip(*by_episode, strict=True):
            rewards = task.reward(observations[:-1], actions[:-1], observations[1:])
            last_reward = _last_reward(task, observations, actions, rewards)
            episodes.append(Episode(observations, actions, np.append(rewards, last_reward)))
        return episodes


def checked_demos(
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
    """Check arrays and make demonstrations of them. Unlike `Demos.from_arrays`, this does not copy them."""
    steps = None if episode_lengths is None else checked_lengths(episode_lengths).sum(dtype=float)
    observations, observation_keys = _rows_and_keys("observation", observations, steps)
    actions, action_keys = _rows_and_keys("action", actions, steps)
    check_count(observations.size + actions.size)
    rewards = None if rewards is None else _column("rewards", rewards)
    for name, rows in (("actions", actions), ("rewards", rewards), ("times", times), *(extras or {}).items()):
        if rows is not None and len(rows) != len(observations):
            raise InputError(
                f"'observations' has {len(observations)} rows but '{name}' has {len(rows)}. Give one for each step."
            )
    lengths = checked_lengths(len(observations) if episode_lengths is None else episode_lengths, len(observations))
    if episode_labels is not None and len(episode_labels) != len(lengths):
        raise InputError(f"has {len(episode_labels)} labels for {len(lengths)} episodes. Save it again.")
    return Demos(
        observations,
        actions,
        lengths,
        rewards,
        checked_names(
            "observation_names", observation_keys if observation_names is None else observation_names, observations
        ),
        checked_names("action_names", action_keys if action_names is None else action_names, actions),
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
    """Return the labels as whole numbers if all are, and else as text. Return None for 0, 1, 2 and so on."""
    texts = list(map(str, labels))
    if not all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) for text in texts):
        return np.array(texts, object)
    numbers = np.array(list(map(int, texts)))
    return None if np.array_equal(numbers, np.arange(len(texts))) else numbers


def _joined_extra(name: str, parts: Sequence[Demos]) -> Array:
    """Join one of the `extras`, with blanks where a part lacks it. If the parts differ in kind, it becomes text."""
    pieces = [part.extras.get(name) for part in parts]
    kinds = {(piece.dtype == object, piece.shape[1:]) for piece in pieces if piece is not None}
    is_text, shape = (True, ()) if len(kinds) > 1 else min(kinds)
    for at, (piece, part) in enumerate(zip(pieces, parts, strict=True)):
        if piece is None:
            pieces[at] = np.full((len(part.actions), *shape), "" if is_text else np.nan, object if is_text else float)
        elif is_text and piece.dtype != object:
            pieces[at] = np.array(["" if cell != cell else str(cell) for cell in piece.tolist()], object)
    return np.concatenate(pieces)  # type: ignore[arg-type]


def _last_reward(task: Task, observations: Array, actions: Array, earlier: Array) -> float:
    """Estimate the last step's reward, since the state after it is not recorded.

    A task with known dynamics goes to its likeliest next state. Any other pays as much as in the step before.
    """
    if task.dynamics is None:
        return earlier[-1] if len(earlier) else 0.0
    model, pair = task.dynamics(task), (task.spaces.states(observations[-1]), int(actions[-1, 0]))
    after = task.spaces.every_observation()[model.successors[pair][model.probabilities[pair].argmax()]]
    return task.reward(observations[-1:], actions[-1:], after[None])[0]


def is_numbered(names: Sequence[str]) -> bool:
    """Return whether these names say no more than the order does."""
    return all(re.fullmatch(r"(observation|action)_\d+", name) for name in names)


def _arranged(
    kind: str, rows: Array, names: tuple[str, ...] | None, wanted: tuple[str, ...], keyed: tuple[str, ...] = ()
) -> tuple[Array, tuple[str, ...]]:
    """Return the columns in the task's order, and their names. Where both sides name them, the names must agree.

    `keyed` has the names that the keys of the environment's Dict would give them.
    """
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


def _rows_and_keys(role: str, values: Any, steps: float | None) -> tuple[Array, tuple[str, ...] | None]:
    """Flatten observations or actions to rows. If they have parts, also return the names that their keys give."""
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
    """Return the values as a checked matrix of floats. With more than two axes, the first must count `steps`."""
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
