"""The arithmetic that operators are written in, so that each is written once for arrays, tensors and the exports.

Values take Python's operators, and the results of comparisons take `&`, `|` and `~`. Beside those, a backend has
`constant`, `interp`, and these functions with NumPy's meaning: `where`, `minimum`, `maximum`, `isnan`, `isfinite`,
`floor`, `abs`, `sqrt`, `exp`, `log`, `sin`, `cos`, `tan`, `arcsin`, `arccos`, `arctan2` and `tanh`.
"""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from icrl.core.arrays import exact_constant, library
from icrl.language.trigonometry import FOR_ONNX

Backend: TypeAlias = Any
Value: TypeAlias = Any  # an array, a tensor, or an export's symbol


class Arrays:
    """The backend of NumPy or of torch, whichever `like` belongs to. Constants take the number type of `like`."""

    def __init__(self, like: Value) -> None:
        self._like, self._library = like, library(like)

    def __getattr__(self, name: str) -> Any:
        if name in FOR_ONNX and self._library is not np and self._library.compiler.is_exporting():
            return partial(FOR_ONNX[name], self)
        return getattr(self._library, name)

    def constant(self, number: float) -> Value:
        if self._library is np:
            return np.float32(number) if self._like.dtype == np.float32 else np.float64(number)
        return self._library.zeros_like(self._like) + exact_constant(number, self._like)

    def spread(self, value: Value) -> Value:
        """Broadcast a constant to the shape of `like`. Other values have that shape already."""
        if self._library is np and np.shape(value) != self._like.shape:
            return np.full(self._like.shape, value)
        return value

    def interp(self, x: Value, knots: Sequence[float], heights: Sequence[float]) -> Value:
        return np.interp(x, knots, heights) if self._library is np else interpolated(self, x, knots, heights)


def interpolated(xp: Backend, x: Value, knots: Sequence[float], heights: Sequence[float]) -> Value:
    """Interpolate linearly, as NumPy's `interp` does, in a backend that lacks that function."""
    value = xp.constant(heights[0])
    for (x0, x1), (y0, y1) in zip(pairwise(knots), pairwise(heights), strict=True):
        line = xp.constant((y1 - y0) / (x1 - x0)) * (x - xp.constant(x0)) + xp.constant(y0)
        value = xp.where(x >= xp.constant(x0), line, value)
    value = xp.where(x >= xp.constant(knots[-1]), xp.constant(heights[-1]), value)
    return xp.where(xp.isnan(x), x, value)
