"""The logs that a user gives, as good episodes and others on the same named inputs."""

import os
import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from icrl.constraints.synthesis.evidence import FEWEST_EPISODES
from icrl.core.arguments import as_path
from icrl.core.errors import InputError, InputWarning, unknown
from icrl.core.spaces import input_name, symbol
from icrl.core.types import Array, Episode, step_count, timed
from icrl.demos import files
from icrl.demos.data import Demos, ReadingReport
from icrl.demos.log_settings import ClockedLogSettings
from icrl.demos.minari_sets import is_minari
from icrl.demos.units import check_units
from icrl.envs.fitted.reward_formula import RewardFormula
from icrl.language.reading import checked_features
from icrl.settings.schema import Settings

# The names that `--reward` takes for a reward column. Any other, such as `speed`, stays an input that pays.
REWARD_COLUMN = re.compile(r"(.*_)?(rewards?|rews?|r|returns?|scores?|pay|payoff|profit|utility|points)(_.*)?|none")
FEWEST_PIECES, SHORTEST_PIECE = 40, 10  # of one long recording, and their rows
SAMPLED_STEPS = 50_000  # of a log, for measuring the inputs and for a network's rule


class Logs(NamedTuple):
    """All that was read. The logs have the same inputs, in the same order."""

    good: Demos
    bad: Demos | None
    others: Demos | None  # of which nothing is known
    formula: RewardFormula | None  # of the reward, unless that is a column
    reading: ReadingReport
    marks: Sequence[Array] = ()  # for each bad episode, its marked rows, where those say more than that it is bad


def read_logs(log: Any, bad: Any, others: Any, settings: Settings) -> Logs:
    """Each is a path or an `icrl.Demos`. `bad` may also name a column of `log` that marks the bad rows."""
    mark = input_name(bad) if isinstance(bad, str) and not _is_file(bad) else None
    if mark and re.search(r"[./\\]", bad):
        raise InputError(f"{bad}: no such file or folder. Check the path.")
    label_columns = [name for name in (settings.logs.group, settings.logs.by) if name]
    extra_columns = [mark, *label_columns] if mark else label_columns
    columns = ClockedLogSettings(
        **settings.columns.model_dump(), mark=mark, labels=tuple(map(input_name, label_columns))
    )
    columns = columns.model_copy(update={"extra": (*columns.extra, *map(input_name, extra_columns))})
    reward = settings.logs.reward
    if reward and _is_reward_column(reward):
        columns, reward = columns.model_copy(update={"reward": (input_name(reward),)}), None

    good, reading = files.read(_source(log), None, columns)
    for name in extra_columns:
        if input_name(name) not in good.extras:
            present = [*good.extras, *good.names[0], *good.names[1]]
            raise InputError(f"{_title(log)}: {unknown('column', name, present)}")
    good = good.with_extras(columns.extra)

    def read_further(further: Any) -> Demos | None:
        if further is None:
            return None
        demos, report = files.read(_source(further), None, columns)
        reading.warnings += report.warnings
        return _on_inputs(demos.with_extras(columns.extra), good, _title(further))

    bad_log, other_log, marks = None if mark else read_further(bad), read_further(others), list[Array]()
    if mark:
        good, bad_log, marks = _parted(_in_pieces(good, mark, reading), mark, _title(log))
        if bad_log is None:
            reading.warnings.append(f"'{mark}' marks no episode as bad.")

    formula = None
    if reward:
        names = (*good.names[0], *good.names[1])
        features = checked_features(settings.rules.features, list(map(symbol, names)))
        formula = RewardFormula(reward, names, features, good.dt)
        good = formula.paying(good)
        bad_log, other_log = (formula.paying(one) if one else None for one in (bad_log, other_log))
    if other_log and (good.rewards is None or other_log.rewards is None):
        raise InputError(
            "--others needs a reward in both logs, to tell which of its episodes earn more. Give --reward."
        )
    for warning in reading.warnings:
        warnings.warn(warning, InputWarning, stacklevel=3)
    return Logs(good, bad_log, other_log, formula, reading, marks)


def _is_reward_column(reward: str) -> bool:
    return bool(REWARD_COLUMN.fullmatch(reward.strip().lower()) and re.fullmatch(r"[\w ]+", reward))


def episodes_of(demos: Demos | None) -> list[Episode]:
    if demos is None:
        return []
    rewards = np.zeros(len(demos.actions)) if demos.rewards is None else demos.rewards
    episodes = list(map(Episode, demos.split(demos.observations), demos.split(demos.actions), demos.split(rewards)))
    return list(map(timed, episodes, demos.split(demos.durations()))) if demos.has_clock else episodes


def sampled_steps(episodes: Sequence[Episode]) -> Array:
    """Rows of inputs, taken evenly from all the episodes."""
    stride = 1 + step_count(episodes) // SAMPLED_STEPS
    return np.concatenate([one.inputs[at % stride :: stride] for at, one in enumerate(episodes)])


def _is_file(name: str) -> bool:
    return as_path(name).exists() or is_minari(Path(name))


def _source(log: Any) -> Path | Demos:
    if not isinstance(log, Demos | str | os.PathLike):
        raise InputError(f"a log is a {type(log).__name__}. Give a path, or an icrl.Demos.")
    return log if isinstance(log, Demos) else as_path(log)


def _title(log: Any) -> str:
    return "the log" if isinstance(log, Demos) else str(log)


def _on_inputs(demos: Demos, good: Demos, title: str) -> Demos:
    """A further log with the inputs of the `good` one, in their order."""
    changes: dict[str, Any] = {}
    try:
        check_units(demos.units, good.units, "the good log")
    except InputError as error:
        raise InputError(f"{title}: {error}") from None
    for role, theirs, ours in zip(("observation", "action"), demos.names, good.names, strict=True):
        if missing := [name for name in ours if name not in theirs]:
            raise InputError(
                f"{title}: lacks the {role} {', '.join(missing[:12])} of the good log. Give both the same."
            )
        rows = getattr(demos, f"{role}s")[:, [theirs.index(name) for name in ours]]
        changes |= {f"{role}s": rows, f"{role}_names": ours}
    return replace(demos, **changes)


def _parted(demos: Demos, mark: str, title: str) -> tuple[Demos, Demos | None, list[Array]]:
    """The good episodes, the bad ones, and their marked rows."""
    by_episode = demos.split(demos.extras[mark])
    is_bad = np.array([rows.any() for rows in by_episode])
    # A gap may have cut a bad episode, and what it left unmarked is not known to be good.
    is_good = ~np.isin(demos.labels, demos.labels[is_bad])
    if not is_good.any():
        raise InputError(f"{title}: '{mark}' marks every episode as bad. Give good ones too.")
    marks = [rows for rows in by_episode if rows.any()]
    if all(rows.all() or not rows[1:-1].any() for rows in marks):
        marks = []  # they label whole episodes
    return demos.only(is_good), demos.only(is_bad) if is_bad.any() else None, marks


def _in_pieces(demos: Demos, mark: str, reading: ReadingReport) -> Demos:
    """Cut a long recording, so that it has good episodes to set against its marks. No marked stretch is cut."""
    marks, steps = demos.extras[mark], demos.steps
    continues_stretch = np.append(False, marks[:-1]) & marks & (steps > 0)
    stretches = int(np.sum(marks & ~continues_stretch))
    bad_labels = {label for label, rows in zip(demos.labels.tolist(), demos.split(marks), strict=True) if rows.any()}
    is_long_enough = len(set(demos.labels.tolist())) < FEWEST_EPISODES or stretches >= FEWEST_EPISODES
    if len(bad_labels) >= FEWEST_EPISODES or not is_long_enough:
        return demos
    length = max(SHORTEST_PIECE, len(marks) // max(FEWEST_PIECES, 5 * stretches))
    starts = np.flatnonzero((steps % length == 0) & ~continues_stretch)
    if not stretches or len(starts) == len(demos.labels):
        return demos
    reading.warnings.append(
        f"Too few episodes are marked to learn from, so the log is cut into pieces of about {length:,} rows. "
        "--span and --split choose other ones."
    )
    labels = np.repeat(demos.labels, demos.episode_lengths)[starts]
    names = np.array([f"{label}/{step}" for label, step in zip(labels, steps[starts], strict=True)], object)
    return replace(demos, episode_lengths=np.diff(starts, append=len(marks)), episode_labels=names)
