"""Bounds that allow a share of the good steps, and not all of them."""

from dataclasses import replace

import numpy as np

from icrl.constraints.rules.rounding import number
from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Term
from icrl.core.types import Array

MEASURED_STEPS = 20_000


def at_coverage(term: Term, steps: Steps, coverage: float) -> Term:
    """With its bound on that quantile of all the steps, and no longer on that of those that the search saw."""
    values, sign = steps.oriented(term), 1 if term.limit.above else -1
    edge, precision = quantile_of(values, coverage), precision_of(values)
    if coverage == 1 or not np.isfinite(edge) or not (values > edge).any():
        return term
    return replace(term, limit=replace(term.limit, value=sign * number(edge + precision, precision)))


def precision_of(values: Array) -> float:
    known = values[np.isfinite(values)][:: 1 + len(values) // MEASURED_STEPS]
    return 0.005 * (float(np.ptp(np.quantile(known, (0.1, 0.9))) or np.ptp(known)) if len(known) else 0) or 1e-3


def quantile_of(values: Array, coverage: float) -> float:
    known = values[values > -1e300]
    return float(np.quantile(known, coverage, method="higher")) if len(known) else -np.inf
