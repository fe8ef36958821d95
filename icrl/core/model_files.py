"""Networks on disk: safetensors files that carry a JSON description of themselves."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from icrl.core.errors import InputError
from icrl.core.files import FORMAT_VERSION, check_version, write_whole
from icrl.core.types import Spaces

Module = TypeVar("Module", bound=nn.Module)


def save_tensors(path: Path, kind: str, tensors: Mapping[str, Tensor], description: Mapping[str, Any]) -> None:
    header = {"format_version": str(FORMAT_VERSION), "kind": kind, "description": json.dumps(description)}
    on_cpu = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_whole(path, safetensors.torch.save(on_cpu, header))


def load_tensors(path: Path, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """A file's tensors and its description."""
    if not path.is_file():
        raise InputError(f"{path}: no such file. Give a finished run's folder, or its {kind}.safetensors.")
    with damage_in(path), safetensors.safe_open(path, "pt") as file:
        header = file.metadata() or {}
        if header.get("kind") != kind:
            raise InputError(f"{path}: holds no {kind}. Give a run's folder, or its {kind}.safetensors.")
        check_version(path, header["format_version"])
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 - not a dict
        return tensors, json.loads(header["description"])


def load_module(path: Path, kind: str, build: Callable[[Spaces, dict[str, Any]], Module]) -> Module:
    """Rebuild a module from the file's description, and give it the file's weights."""
    tensors, description = load_tensors(path, kind)
    # Loading must not move the caller's random stream.
    with damage_in(path), torch.random.fork_rng(devices=[]):
        names = description["spaces"]
        seen, done, levels = names["observation_names"], names["action_names"], names.get("levels", ())
        spaces = Spaces(tuple(seen), tuple(done), names["action_limit"], tuple(levels))
        module = build(spaces, description)
        module.load_state_dict(tensors)
    return module.eval()


@contextmanager
def damage_in(path: Path) -> Iterator[None]:
    """Blame this file for whatever goes wrong in reading it."""
    try:
        yield
    except InputError:
        raise
    except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path}: damaged ({error}). Copy it again, or train again.") from None
