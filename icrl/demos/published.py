"""The two pickle layouts of the published ICRL data sets, one episode a file."""

import io
import pickle
import pickletools
from typing import Any

import numpy as np

from icrl.core.errors import InputError
from icrl.core.types import Array
from icrl.demos.data import Demos

_FIX = "Save the episode as a dict of NumPy arrays, or as an .npz file."


class _DType:
    """Stands in for numpy.dtype, whose own state can describe arrays of pointers."""

    def __init__(self, name: str, *flags: Any) -> None:
        self.dtype = np.dtype(name)
        if self.dtype.kind not in "biuf":
            raise InputError(f"holds an array of {self.dtype.name} values, and only numbers are read. {_FIX}")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    """Stands in for numpy.ndarray: an array comes only from bytes that are in the file."""

    def __init__(self, values: Any = None, *ignored: Any) -> None:
        self.values = values

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, fortran, content = state
        self.values = _from_buffer(content, dtype, shape, "F" if fortran else "C")


def _from_buffer(content: bytes, dtype: _DType, shape: Any = (), order: Any = "C") -> Array:
    return np.frombuffer(content, dtype.dtype).reshape(shape, order=order)


_ALLOWED = {
    ("numpy", "dtype"): _DType,
    ("numpy", "ndarray"): _Array,
    ("numpy._core.multiarray", "_reconstruct"): _Array,
    ("numpy._core.multiarray", "scalar"): lambda dtype, content: _from_buffer(content, dtype).item(),
    ("numpy._core.numeric", "_frombuffer"): lambda *parts: _Array(_from_buffer(*parts)),
}


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        allowed = _ALLOWED.get((module.replace("numpy.core.", "numpy._core."), name))
        if allowed is None:
            raise InputError(f"names the code {module}.{name}, which was not run: only NumPy arrays are read. {_FIX}")
        return allowed


def read_pickle(content: bytes) -> Demos:
    try:
        _check_opcodes(content)
        loaded = _ArraysOnly(io.BytesIO(content)).load()
        if not isinstance(loaded, dict):
            raise InputError(f"does not hold a dict. {_FIX}")
        held = {key: value.values for key, value in loaded.items() if isinstance(value, _Array)}
        episode = {key: values for key, values in held.items() if isinstance(values, np.ndarray)}
    except InputError:
        raise
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise InputError(f"is truncated or damaged ({error}). Copy or download it again.") from None

    if {"original_observations", "actions"} <= episode.keys():
        # Its `observations` are normalised with the expert's own statistics.
        demos = Demos.from_arrays(episode["original_observations"], episode["actions"], rewards=episode.get("reward"))
        # Ant files in this layout are copies of Malik's, with `length` in place of `reward`.
        return _unshift(demos) if "length" in loaded and "reward" not in loaded else demos
    if {"observations", "actions", "lengths"} <= episode.keys():
        return _unshift(Demos.from_arrays(episode["observations"], episode["actions"], episode["lengths"]))
    raise InputError(
        f"holds the arrays {list(episode)}, which is neither published layout. "
        "Give 'original_observations' and 'actions', or save an .npz file."
    )


def _check_opcodes(content: bytes) -> None:
    """Walking the opcodes finds lengths and memo indices that would have the unpickler allocate without bound."""
    for opcode, argument, _ in pickletools.genops(content):
        if opcode.name.endswith("PUT") and isinstance(argument, int) and argument > len(content):
            raise ValueError("a memo index is out of range")


def _unshift(shifted: Demos) -> Demos:
    """Malik's row t holds the state after action t, and an episode's last row the next one's start."""
    if shifted.episode_lengths.min() < 2:
        raise InputError("has an episode of one row, which in this layout is no step at all. Remove it.")
    observations = np.concatenate([rows[:-1] for rows in shifted.split(shifted.observations)])
    actions = np.concatenate([rows[1:] for rows in shifted.split(shifted.actions)])
    return Demos(observations, actions, shifted.episode_lengths - 1)
