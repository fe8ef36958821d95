"""Safetensors files that carry a JSON description of themselves. Only `torch_files.py` needs torch for them."""

import errno
import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from icrl.core.arrays import library
from icrl.core.errors import InputError
from icrl.core.files import FORMAT_VERSION, check_size, check_version, replacing
from icrl.core.spaces import Array

MAX_BYTES = 2**30
MAX_CHECKPOINT_BYTES = 2**34


def save_tensors(path: Path, kind: str, tensors: Mapping[str, Any], description: Mapping[str, Any]) -> None:
    """Save NumPy's arrays or torch's tensors, with their description and a checksum."""
    header = {"format_version": str(FORMAT_VERSION), "kind": kind, "description": json.dumps(description)}
    on_cpu = {name: _as_array(tensor) for name, tensor in tensors.items()}
    header["checksum"] = _checksum(on_cpu, header["description"])
    with replacing(path) as partial:
        partial.touch()
        mode = partial.stat().st_mode  # safetensors would let only the owner read it
        try:
            safetensors.numpy.save_file(on_cpu, partial, header)
        except safetensors.SafetensorError as error:
            raise OSError(errno.EIO, str(error)) from None
        partial.chmod(mode)


def _as_array(tensor: Any) -> Array:
    return np.asarray(tensor if library(tensor) is np else tensor.detach().cpu().numpy(), order="C")


def _checksum(arrays: Mapping[str, Array], description: str) -> str:
    """Compute a CRC of the content. Safetensors has none, so a flipped bit would load as another weight."""
    total = zlib.crc32(description.encode())
    for name, values in sorted(arrays.items()):
        total = zlib.crc32(values.tobytes(), zlib.crc32(f"{name}{values.dtype}{values.shape}".encode(), total))
    return str(total)


def load_arrays(path: Path, kind: str) -> tuple[dict[str, Array], dict[str, Any]]:
    """Return a file's arrays and its description, after checking its kind, version and checksum."""
    if not path.is_file():
        raise InputError(f"{path}: no such file. Give a finished run's folder, or its {kind}.safetensors.")
    check_size(path, MAX_CHECKPOINT_BYTES if kind == "checkpoint" else MAX_BYTES)
    with damage_in(path), safetensors.safe_open(path, "np") as file:
        header = file.metadata() or {}
        if header.get("kind") != kind:
            raise InputError(f"{path}: holds no {kind}. Give a run's folder, or its {kind}.safetensors.")
        check_version(path, header["format_version"])
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 - not a dict
        if "checksum" in header and header["checksum"] != _checksum(arrays, header["description"]):
            raise ValueError("its checksum does not match")
        return arrays, json.loads(header["description"])


@contextmanager
def damage_in(path: Path) -> Iterator[None]:
    """Report any error in the block as damage to this file."""
    try:
        yield
    except InputError:
        raise
    except (safetensors.SafetensorError, OSError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path}: damaged ({error}). Copy it again, or train again.") from None
