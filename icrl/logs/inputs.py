"""The logs that a user gives, as good episodes and others on the same named inputs."""

import os
import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from icrl.core.arguments import as_path
from icrl.core.errors import InputError, InputWarning, unknown
from icrl.core.spaces import input_name, symbol
from icrl.core.types import Array, Episode, timed
from icrl.demos import files
from icrl.demos.data import Demos, Reading
from icrl.demos.expected import CLOSING_MARK, Bridging
from icrl.demos.minari_sets import is_minari
from icrl.demos.units import check_units
from icrl.envs.fitted.reward_formula import RewardFormula
from icrl.language.reading import checked_features
from icrl.settings.schema import Settings

# Any other name alone is an input that pays, such as `speed`, and stays an input.
PAY = re.compile(r"(.*_)?(rewards?|rews?|r|returns?|scores?|pay|payoff|profit|utility|points)(_.*)?")
MARKS = {
    **dict.fromkeys(("bad", "unsafe", "fail", "failed", "violation", "crash", "true", "yes", "1"), True),
    **dict.fromkeys(("good", "safe", "ok", "pass", "passed", "false", "no", "0", ""), False),
}


class Logs(NamedTuple):
    good: Demos
    bad: Demos | None
    others: Demos | None  # of which nothing is known
    formula: RewardFormula | None
    reading: Reading
    marks: Sequence[Array] = ()  # for each bad episode, its marked rows, where those say more than that it is bad


def read_logs(log: Any, bad: Any, others: Any, settings: Settings) -> Logs:
    asked, reward = settings.logs, settings.logs.reward
    mark = input_name(bad) if isinstance(bad, str) and not _is_file(bad) else None
    if mark and re.search(r"[./\\]", bad):
        raise InputError(f"{bad}: no such file or folder. Check the path.")
    kept = [name for name in (mark, asked.group, asked.by) if name]
    named = Bridging(**settings.columns.model_dump(), mark=mark)
    named = named.model_copy(update={"extra": (*named.extra, *map(input_name, kept))})
    if reward and PAY.fullmatch(reward.strip().lower()) and re.fullmatch(r"[\w ]+", reward):
        named, reward = named.model_copy(update={"reward": (input_name(reward),)}), None
    good, reading = files.read(_source(log), None, named)
    for name in (name for name in kept if input_name(name) not in good.extras):
        raise InputError(f"{_title(log)}: {unknown('column', name, [*good.extras, *good.names[0], *good.names[1]])}")
    rest: list[Demos | None] = []
    for given in (None if mark else bad, others):
        if given is None:
            rest.append(None)
        else:
            demos, said = files.read(_source(given), None, named)
            reading.warnings += said.warnings
            rest.append(_on_inputs(demos, good, _title(given)))
    marks: list[Array] = []
    if mark:
        by_episode = _marks(good, mark)
        is_bad = np.array([rows.any() for rows in by_episode])
        # A gap may have cut a bad episode, and what it left unmarked is not known to be good.
        is_good = ~np.isin(good.labels, good.labels[is_bad])
        if not is_good.any():
            raise InputError(f"{_title(log)}: '{mark}' marks every episode as bad. Give good ones too.")
        good, rest[0] = good.only(is_good), good.only(is_bad) if is_bad.any() else None
        marks = [rows for rows in by_episode if rows.any()]
        if all(rows.all() or not rows[1:-1].any() for rows in marks):
            marks = []  # they label whole episodes
        reading.warnings += [f"'{mark}' marks no episode as bad."] * (not is_bad.any())
    formula = None
    if reward:
        names = sum(good.names, ())
        formula = RewardFormula(
            reward, names, checked_features(settings.rules.features, list(map(symbol, names))), good.dt
        )
        good, *rest = (formula.paying(one) if one else None for one in (good, *rest))  # type: ignore[assignment]
    if rest[1] and (good.rewards is None or rest[1].rewards is None):
        raise InputError(
            "--others needs a reward in both logs, to tell which of its episodes earn more. Give --reward."
        )
    for warning in reading.warnings:
        warnings.warn(warning, InputWarning, stacklevel=3)
    return Logs(good, rest[0], rest[1], formula, reading, marks)


def episodes_of(demos: Demos | None) -> list[Episode]:
    if demos is None:
        return []
    paid = np.zeros(len(demos.actions)) if demos.rewards is None else demos.rewards
    episodes = list(map(Episode, *map(demos.split, (demos.observations, demos.actions, paid))))
    return list(map(timed, episodes, demos.split(demos.durations()))) if demos.has_clock else episodes


def _is_file(name: str) -> bool:
    return as_path(name).exists() or is_minari(Path(name))


def _source(log: Any) -> Path | Demos:
    if not isinstance(log, Demos | str | os.PathLike):
        raise InputError(f"a log is a {type(log).__name__}. Give a path, or an icrl.Demos.")
    return log if isinstance(log, Demos) else as_path(log)


def _title(log: Any) -> str:
    return "the log" if isinstance(log, Demos) else str(log)


def _on_inputs(demos: Demos, good: Demos, title: str) -> Demos:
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


def _marks(demos: Demos, column: str) -> list[Array]:
    """For each episode, whether each step is marked. The mark of a closing row goes to the step before it."""
    marks = _truths(demos.extras[column], column)
    if CLOSING_MARK in demos.extras:
        lasts = np.cumsum(demos.episode_lengths) - 1
        marks[lasts] |= _truths(demos.extras[CLOSING_MARK], column)[lasts]
    return demos.split(marks)


def _truths(values: Array, column: str) -> Array:
    if values.dtype != object:
        return np.count_nonzero(np.nan_to_num(values).reshape(len(values), -1), axis=1) > 0
    words = {cell: cell.strip().lower() for cell in set(values.tolist())}
    for word in sorted(set(words.values()) - MARKS.keys()):
        raise InputError(f"'{column}' holds {word!r}. Mark episodes with 1 and 0, true and false, or bad and good.")
    return np.array([MARKS[words[cell]] for cell in values])
