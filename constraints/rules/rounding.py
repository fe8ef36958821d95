"""Fitted numbers, rounded so that a person can read them."""

import numpy as np


def rounded(value: float, precision: float) -> float:
    """Round to a power of ten that is at most `precision`."""
    return round(float(value), -int(np.floor(np.log10(precision))))


def rounded_up(value: float, precision: float) -> float:
    nearest = rounded(value, precision)
    return nearest if nearest >= value else rounded(nearest + 10 ** np.floor(np.log10(precision)), precision)
