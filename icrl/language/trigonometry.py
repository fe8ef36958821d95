"""Build the functions that ONNX Runtime lacks in float64 from those that it has, to a few units in the last place."""

from __future__ import annotations

from collections.abc import Callable
from math import pi, tan
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from icrl.language.backends import Backend, Value

TERMS = 22  # of the series for arctan, after which the rest is under 1e-18 within ±tan(pi/8)


def _arctan_within_one(xp: Backend, ratio: Value) -> Value:
    """Compute arctan of a ratio from 0 to 1. Large ones are measured from pi/4, so the series converges quickly."""
    is_upper = ratio > xp.constant(tan(pi / 8))
    small = xp.where(is_upper, (ratio - 1) / (ratio + 1), ratio)
    square, series = small * small, xp.constant(0.0)
    for power in range(2 * TERMS - 1, 1, -2):
        series = square * (xp.constant(1 / power) - series)
    angle = small - small * series
    return xp.where(is_upper, xp.constant(pi / 4) + angle, angle)


def _has_minus_sign(x: Value) -> Value:
    """Return whether x is negative or -0, whose sign decides the side of the branch cut."""
    return (x < 0) | (1 / x < 0)


def _arctan2(xp: Backend, y: Value, x: Value) -> Value:
    up, along = xp.abs(y), xp.abs(x)
    is_steep = up > along
    ratio = xp.where(is_steep, along / up, up / along)
    ratio = xp.where(up == along, xp.where(up == 0, xp.constant(0.0), xp.constant(1.0)), ratio)  # 0/0 and inf/inf
    angle = _arctan_within_one(xp, ratio)
    angle = xp.where(is_steep, xp.constant(pi / 2) - angle, angle)
    angle = xp.where(_has_minus_sign(x), xp.constant(pi) - angle, angle)
    return angle * xp.where(_has_minus_sign(y), xp.constant(-1.0), xp.constant(1.0))


def _other_leg(xp: Backend, x: Value) -> Value:
    """Return the other leg of a right triangle whose hypotenuse is 1."""
    return xp.sqrt((1 - x) * (1 + x))


FOR_ONNX: dict[str, Callable[..., Value]] = {
    "tan": lambda xp, x: xp.sin(x) / xp.cos(x),
    "arcsin": lambda xp, x: _arctan2(xp, x, _other_leg(xp, x)),
    "arccos": lambda xp, x: _arctan2(xp, _other_leg(xp, x), x),
    "arctan2": _arctan2,
}
