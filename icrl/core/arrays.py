"""Write once for NumPy's arrays on the host and torch's tensors on a device. It does not import torch."""

import sys
from typing import Any

import numpy as np

FEW_VALUES = 8  # of an input that counts as discrete
USUAL_WIDTH, VERY_WIDE = 128, 384
COARSE = 5e-4  # of a column's range


def library(array: Any) -> Any:
    """NumPy or torch, whose common functions have the same names."""
    torch = sys.modules.get("torch")
    return torch if torch is not None and isinstance(array, torch.Tensor) else np


def on_host(array: Any) -> Any:
    return array if library(array) is np else array.cpu().numpy()


def on_device_of(values: Any, array: Any) -> Any:
    """The values, in the place where `array` is."""
    return on_host(values) if library(array) is np else library(array).as_tensor(values, device=array.device)


def needs_double(rows: Any) -> bool:
    """Whether float32 would blur a column, as it does a map coordinate or a Unix time."""
    sizes = np.ptp(rows, axis=0)
    return bool(((np.abs(rows - rows.astype(np.float32)).max(0) > COARSE * sizes) & (sizes > 0)).any())


def exact_constant(number: Any, like: Any) -> Any:
    """An export to ONNX rounds a plain number to float32, even beside a tensor of doubles."""
    return number if library(like) is np or like.itemsize < 8 else like.new_tensor(number)


def fewer_if_wide(rows: int, width: int) -> int:
    """Samples of steps are sized for the usual number of inputs. With more, they keep to the same memory.

    With very many they take less, since the rollouts and the networks then take more.
    """
    return min(rows, rows * USUAL_WIDTH // width, rows * USUAL_WIDTH * VERY_WIDE // width // min(width, 1024))


def floats(array: Any, copy: bool | None = None) -> Any:
    return library(array).asarray(array, dtype=library(array).float32, copy=copy)
