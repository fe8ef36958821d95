"""Array helpers that work alike in NumPy and torch, so that a shield can be traced into ONNX."""

from typing import Any

import numpy as np
import torch

from icrl.core.arrays import library
from icrl.core.types import Array


def like(values: Any, example: Any, library_of: Any = None) -> Any:
    """The values with the number type of `example`, in the library of `library_of` or else of `example`."""
    if library(example if library_of is None else library_of) is np:
        return np.asarray(values, example.dtype)
    dtype = example.dtype if isinstance(example, torch.Tensor) else torch.float32
    return values.to(dtype) if isinstance(values, torch.Tensor) else torch.tensor(values, dtype=dtype)


def repeated(rows: Array, example: Array) -> Array:
    """Rows of shape (n, width), repeated to (n, ..., width) along the middle axes of `example`."""
    new_axes = [None] * (example.ndim - 2)
    return library(rows).broadcast_to(rows[:, *new_axes], (*example.shape[:-1], rows.shape[-1]))


def clipped(rows: Array, bounds: Array) -> Array:
    """`bounds` has two rows: the lowest values and the highest."""
    xp = library(rows)
    return xp.minimum(xp.maximum(rows, like(bounds[0], rows)), like(bounds[1], rows))


def is_within(rows: Array, bounds: Array) -> Array:
    return ((rows >= like(bounds[0], rows)) & (rows <= like(bounds[1], rows))).all(-1)
