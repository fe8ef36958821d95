"""Figures over seeds. Each is None where the seeds do not give one."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import stats

from icrl.core.types import Array


class Spread(NamedTuple):
    mean: float | None = None
    margin: float | None = None
    iqm: float | None = None
    least: float | None = None
    most: float | None = None


def spread(values: Iterable[float | None]) -> Spread:
    known = np.sort([value for value in values if value is not None])
    if not len(known):
        return Spread()
    # Each seed weighs as much of it as lies in the middle half, so that three seeds have an IQM too.
    weights = np.diff(np.linspace(0, 1, len(known) + 1).clip(0.25, 0.75))
    wide = float(margin(known)) if len(known) > 1 else None
    return Spread(
        float(known.mean()), wide, float(np.average(known, weights=weights)), float(known[0]), float(known[-1])
    )


def margin(values: Array) -> Array:
    """Half the 95% t interval of the mean over the first axis."""
    return stats.t.ppf(0.975, len(values) - 1) * values.std(axis=0, ddof=1) / np.sqrt(len(values))
