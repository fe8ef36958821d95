"""Bounds that allow a share of the good steps, called the coverage, and not all of them."""

import numpy as np

from icrl.constraints.rules.rounding import rounded
from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Term
from icrl.core.types import Array

MEASURED_STEPS = 20_000  # from which a formula's range is taken


def at_coverage(term: Term, steps: Steps, coverage: float) -> Term:
    """Move a term's bound to that quantile of all the steps. The search may have seen only some of them."""
    values = steps.oriented(term)
    edge, precision = quantile_of(values, coverage), precision_of(values)
    if coverage == 1 or not np.isfinite(edge) or not (values > edge).any():
        return term
    return term.with_bound(term.limit.sign * rounded(edge + precision, precision))


def precision_of(values: Array) -> float:
    """How finely a bound on these values is worth writing."""
    known = values[np.isfinite(values)][:: 1 + len(values) // MEASURED_STEPS]
    if not len(known) or not np.ptp(known):
        return 1e-3
    return 0.005 * float(np.ptp(np.quantile(known, (0.1, 0.9))) or np.ptp(known))


def quantile_of(values: Array, coverage: float) -> float:
    """The least value that this share of the steps stay within. A step with NaN or -inf does not count."""
    known = values[values > -1e300]
    return float(np.quantile(known, coverage, method="higher")) if len(known) else -np.inf
