"""Networks on disk: safetensors files that carry a JSON description of themselves."""

import errno
import json
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from icrl.core.errors import InputError
from icrl.core.files import FORMAT_VERSION, check_size, check_version, replacing
from icrl.core.spaces import Spaces

Module = TypeVar("Module", bound=nn.Module)

MAX_BYTES = 2**30
MAX_CHECKPOINT_BYTES = 2**34


def save_tensors(path: Path, kind: str, tensors: Mapping[str, Tensor], description: Mapping[str, Any]) -> None:
    header = {"format_version": str(FORMAT_VERSION), "kind": kind, "description": json.dumps(description)}
    on_cpu = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with replacing(path) as partial:
        partial.touch()
        mode = partial.stat().st_mode  # safetensors would let only the owner read it
        try:
            safetensors.torch.save_file(
                on_cpu, partial, header | {"checksum": _checksum(on_cpu, header["description"])}
            )
        except safetensors.SafetensorError as error:
            raise OSError(errno.EIO, str(error)) from None
        partial.chmod(mode)


def _checksum(tensors: Mapping[str, Tensor], description: str) -> str:
    """The format has none of its own, and a flipped bit would load as another weight."""
    total = zlib.crc32(description.encode())
    for name, tensor in sorted(tensors.items()):
        values = tensor.numpy()
        total = zlib.crc32(values.tobytes(), zlib.crc32(f"{name}{values.dtype}{values.shape}".encode(), total))
    return str(total)


def load_tensors(path: Path, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """A file's tensors and its description."""
    if not path.is_file():
        raise InputError(f"{path}: no such file. Give a finished run's folder, or its {kind}.safetensors.")
    check_size(path, MAX_CHECKPOINT_BYTES if kind == "checkpoint" else MAX_BYTES)
    with damage_in(path), safetensors.safe_open(path, "pt") as file:
        header = file.metadata() or {}
        if header.get("kind") != kind:
            raise InputError(f"{path}: holds no {kind}. Give a run's folder, or its {kind}.safetensors.")
        check_version(path, header["format_version"])
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 - not a dict
        if "checksum" in header and header["checksum"] != _checksum(tensors, header["description"]):
            raise ValueError("its checksum does not match")
        return tensors, json.loads(header["description"])


def load_module(path: Path, kind: str, build: Callable[[Spaces, dict[str, Any]], Module]) -> Module:
    """Rebuild a module from the file's description, and give it the file's weights."""
    tensors, description = load_tensors(path, kind)
    # Loading must not move the caller's random stream.
    with damage_in(path), torch.random.fork_rng(devices=[]):
        module = build(Spaces.from_json(description["spaces"]), description)
        module.load_state_dict(tensors)
    return module.eval()


@contextmanager
def damage_in(path: Path) -> Iterator[None]:
    """Blame this file for whatever goes wrong in reading it."""
    try:
        yield
    except InputError:
        raise
    except (safetensors.SafetensorError, OSError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path}: damaged ({error}). Copy it again, or train again.") from None
