"""Fitted numbers, rounded so that a person can read them."""

import numpy as np


def number(value: float, precision: float) -> float:
    """Rounded to a power of ten that is at most `precision`."""
    return round(float(value), -int(np.floor(np.log10(precision))))


def rounded_up(value: float, precision: float) -> float:
    rounded = number(value, precision)
    return rounded if rounded >= value else number(rounded + 10 ** np.floor(np.log10(precision)), precision)
