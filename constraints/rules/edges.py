"""Where the expert's values of a formula end, and how sharply."""

from typing import NamedTuple

import numpy as np

from icrl.constraints.rules.steps import Steps
from icrl.core.types import Array

BLUR = 0.03  # of the values' spread. A script repeats every peak exactly, and that alone makes no edge sharp.
OUTLYING = 5  # tails, between the peak of a violating episode and the next
FEWEST_PEAKS = 3


class OutlierTolerance(NamedTuple):
    """How much of the demonstrations a term may forbid."""

    coverage: float = 1.0  # the share of steps that it must allow
    violating_share: float = 0.0  # of the episodes, which may stand out beyond it


class Edge(NamedTuple):
    top: float
    tail: float  # how far a fresh episode is expected to pass the top, if it does
    scatter: float  # the same, without the blur
    margin: float  # room above the top for such episodes
    violators: tuple[int, ...]
    left_out: float | None  # the share of steps that pass the edge of the other episodes


def edge_of(expert: Steps, values: Array, fitted: int, tolerance: OutlierTolerance) -> Edge | None:
    """The tail is the mean excess of the highest peaks, of which fitting can make `fitted` more tie.

    NaN marks a step to which the term does not apply.
    """
    known = values[~np.isnan(values)]
    if not len(known) or not np.isfinite(known).all():
        return None
    peaks = expert.peaks(values, tolerance.coverage)
    order = np.argsort(-peaks)[: np.isfinite(peaks).sum()]
    peaks, blur = peaks[order], BLUR * float(known.std())
    if len(peaks) < FEWEST_PEAKS:
        highest = -np.sort(-known)[int((1 - tolerance.coverage) * len(known)) :]
        peaks, tolerance = highest[: 8 + len(known) // 25], OutlierTolerance(tolerance.coverage)

    def tail(first: int) -> float:
        last = min(len(peaks) - 1, first + max(2, len(peaks) // 4) + fitted)
        return float((peaks[first:last] - peaks[last]).mean()) if last > first else 0.0

    most = min(int(np.ceil(tolerance.violating_share * len(peaks) - 1e-9)), len(peaks) - 2 * FEWEST_PEAKS)
    apart = [at for at in range(1, most + 1) if peaks[at - 1] - peaks[at] > OUTLYING * (tail(at) + blur)]
    first = max(apart, default=0)
    violators = tuple(sorted(order[:first].tolist()))
    kept = np.where(np.isin(expert.owners, violators), np.nan, values)
    top, margin = float(peaks[first]), tail(first) * min(1, 6 / len(order))
    if tolerance.coverage < 1:
        top, margin = float(np.nanquantile(kept, tolerance.coverage, method="higher")), 0.0
    left_out = float(np.mean(kept > min(top, peaks[first + 1]) + margin)) if len(order) >= FEWEST_PEAKS else None
    return Edge(top, tail(first) + blur, tail(first), margin, violators, left_out)
