"""Sort a log of several unlabelled experts into a file for each."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from icrl.core.arguments import PathLike, as_path
from icrl.core.errors import InputError
from icrl.core.spaces import symbol
from icrl.core.types import Array, Metrics
from icrl.demos import files
from icrl.demos.data import Demos
from icrl.demos.experts import FEWEST_EPISODES, cluster_by_expert
from icrl.language.evaluation import evaluate
from icrl.language.past import WholeEpisodes
from icrl.language.reading import checked_formula
from icrl.settings.columns import named_columns


def sort_demos(
    demos: PathLike | Demos,
    *,
    experts: int,
    out: PathLike,
    by: Sequence[str] = (),
    columns: Mapping[str, Any] | None = None,
) -> Metrics:
    """Sort unlabelled episodes among experts that keep different limits.

    It gives `sorted_by`, the extreme in which they differ most. For each of the `experts`, it gives the `file`, the
    labels of the `episodes`, and the `least` and `greatest` values of that extreme among them.

    Args:
        demos: A file, a folder, or minari:ID.
        experts: How many there are.
        out: The folder for their files: expert-1.npz, expert-2.npz and so on.
        by: An input or a formula that the limits may be on, such as `gap/speed`. By default, every input.
        columns: The roles in the recordings, as for `load_demos`.
    """
    roles = named_columns(columns)
    log, reading = files.read(demos if isinstance(demos, Demos) else as_path(demos), None, roles)
    if not (isinstance(experts, int) and experts >= 2):
        raise InputError(f"bad value {experts!r} for 'experts'. Give a whole number from 2.")
    if len(log.labels) < FEWEST_EPISODES * experts:
        raise InputError(f"the log has {len(log.labels)} episodes. Record at least {FEWEST_EPISODES} for each expert.")
    extremes = _extremes(log, [by] if isinstance(by, str) else by)
    owners, separations = cluster_by_expert(np.column_stack(list(extremes.values())), experts)
    name, values = list(extremes.items())[separations.argmax()]
    groups = sorted((owners == expert for expert in range(experts)), key=lambda own: values[own].mean())
    paths = [as_path(out) / f"expert-{number}.npz" for number in range(1, experts + 1)]
    for path in paths:
        files.check_destination(path)
    lines = []
    for path, own in zip(paths, groups, strict=True):
        files.save(log.only(own).with_extras(roles.extra), path)
        ends = {"least": float(values[own].min()), "greatest": float(values[own].max())}
        lines.append({"file": str(path), "episodes": log.labels[own].tolist()} | ends)
    return {"sorted_by": name, "experts": lines, "warnings": reading.warnings}


def _extremes(log: Demos, formulas: Sequence[str]) -> dict[str, Array]:
    """The highest and the lowest value of each formula in each episode, by name."""
    rows = np.concatenate([log.observations, log.actions], axis=1, dtype=float)
    observation_names, action_names = log.names
    inputs = dict(zip(map(symbol, (*observation_names, *action_names)), rows.T, strict=True))
    past = WholeEpisodes(log.steps, log.durations())
    firsts, found = np.flatnonzero(log.steps == 0), {}
    for formula in formulas or inputs:
        values = evaluate(checked_formula(formula, list(inputs), {}), inputs, {}, past)
        for side, extreme in (("highest", np.fmax), ("lowest", np.fmin)):
            found[f"{side} {formula}"] = extreme.reduceat(np.where(np.isfinite(values), values, np.nan), firsts)
        if np.isnan(found[f"lowest {formula}"]).any():
            raise InputError(f"'{formula}' has no finite value in some episode. Give another formula.")
    return found
