"""Helpers that work alike on NumPy's arrays and on torch's tensors. This module does not import torch."""

import sys
from typing import Any

import numpy as np

FEW_VALUES = 8  # an input with no more distinct values than this counts as discrete
USUAL_WIDTH = 128  # inputs, for which samples of steps are sized
VERY_WIDE = 384  # inputs, beyond which samples take less memory than usual
COARSE = 5e-4  # the share of a column's range by which float32 may round it


def library(array: Any) -> Any:
    """Return the module that the array belongs to: NumPy or torch, whose common functions have the same names."""
    torch = sys.modules.get("torch")
    return torch if torch is not None and isinstance(array, torch.Tensor) else np


def on_host(array: Any) -> Any:
    """Return the values as a NumPy array."""
    return array if library(array) is np else array.cpu().numpy()


def on_device_of(values: Any, array: Any) -> Any:
    """Return the values as the same kind of array as `array`, and on its device."""
    return on_host(values) if library(array) is np else library(array).as_tensor(values, device=array.device)


def needs_double(rows: Any) -> bool:
    """Return whether float32 would blur a column, as it does a map coordinate or a Unix time."""
    ranges = np.ptp(rows, axis=0)
    rounding_errors = np.abs(rows - rows.astype(np.float32)).max(0)
    return bool(((rounding_errors > COARSE * ranges) & (ranges > 0)).any())


def exact_constant(number: Any, like: Any) -> Any:
    """Return the number in a form that an ONNX export keeps exact. It rounds a plain number to float32."""
    return number if library(like) is np or like.itemsize < 8 else like.new_tensor(number)


def fewer_if_wide(rows: int, width: int) -> int:
    """Reduce a sample's number of rows for a task with many inputs, so that it takes no more memory than usual.

    With very many inputs it takes less, since the rollouts and the networks then take more.
    """
    return min(rows, rows * USUAL_WIDTH // width, rows * USUAL_WIDTH * VERY_WIDE // width // min(width, 1024))


def floats(array: Any, copy: bool | None = None) -> Any:
    """Return the array or tensor in float32."""
    return library(array).asarray(array, dtype=library(array).float32, copy=copy)
