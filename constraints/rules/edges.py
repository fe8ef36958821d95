"""Where the expert's values of a formula end, and how sharply. This sets the `?` that bounds a given term."""

from typing import NamedTuple

import numpy as np

from icrl.constraints.rules.steps import Steps
from icrl.core.types import Array

BLUR = 0.03  # of the values' spread. A script repeats every peak exactly, and that alone makes no edge sharp.
OUTLYING = 5  # tail scales, between the peak of a violating episode and the next
FEWEST_PEAKS = 3


class OutlierTolerance(NamedTuple):
    """How much of the demonstrations a term may forbid."""

    coverage: float = 1.0  # the share of steps that it must allow
    violating_share: float = 0.0  # of the episodes, which may stand out beyond it


class Edge(NamedTuple):
    """The highest value of a formula in the demonstrations, apart from outliers."""

    top: float
    tail_scale: float  # how far a fresh episode is expected to pass the top, if it does
    room: float  # above the top, for such episodes


def edge_of(expert: Steps, values: Array, fitted_numbers: int, tolerance: OutlierTolerance) -> Edge | None:
    """The edge of a formula's values, in which NaN marks a step to which the term does not apply.

    The tail scale is the mean excess of the highest peaks. Each fitted number can make one more peak tie.
    """
    known = values[~np.isnan(values)]
    if not len(known) or not np.isfinite(known).all():
        return None
    peaks = expert.peaks(values, tolerance.coverage)
    order = np.argsort(-peaks)[: np.isfinite(peaks).sum()]
    peaks, blur = peaks[order], BLUR * float(known.std())
    if len(peaks) < FEWEST_PEAKS:  # then the highest steps take their place
        highest = -np.sort(-known)[int((1 - tolerance.coverage) * len(known)) :]
        peaks, tolerance = highest[: 8 + len(known) // 25], OutlierTolerance(tolerance.coverage)

    def mean_excess(first: int) -> float:
        last = min(len(peaks) - 1, first + max(2, len(peaks) // 4) + fitted_numbers)
        return float((peaks[first:last] - peaks[last]).mean()) if last > first else 0.0

    most_outliers = min(int(np.ceil(tolerance.violating_share * len(peaks) - 1e-9)), len(peaks) - 2 * FEWEST_PEAKS)
    after_gaps = [
        at for at in range(1, most_outliers + 1) if peaks[at - 1] - peaks[at] > OUTLYING * (mean_excess(at) + blur)
    ]
    outliers = max(after_gaps, default=0)
    tail_scale = mean_excess(outliers) + blur
    if tolerance.coverage < 1:
        kept = np.where(np.isin(expert.owners, order[:outliers]), np.nan, values)
        return Edge(float(np.nanquantile(kept, tolerance.coverage, method="higher")), tail_scale, 0.0)
    return Edge(float(peaks[outliers]), tail_scale, mean_excess(outliers) * min(1, 6 / len(order)))
