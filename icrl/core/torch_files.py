"""Read the files of `model_files.py` into torch."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from icrl.core.model_files import damage_in, load_arrays
from icrl.core.spaces import Spaces

Module = TypeVar("Module", bound=nn.Module)


def load_tensors(path: Path, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return a file's tensors and its description."""
    arrays, description = load_arrays(path, kind)
    return {name: torch.from_numpy(values) for name, values in arrays.items()}, description


def load_module(path: Path, kind: str, build: Callable[[Spaces, dict[str, Any]], Module]) -> Module:
    """Rebuild a module from the file's description, and give it the file's weights."""
    tensors, description = load_tensors(path, kind)
    # Loading must not move the caller's random stream.
    with damage_in(path), torch.random.fork_rng(devices=[]):
        module = build(Spaces.from_json(description["spaces"]), description)
        module.load_state_dict(tensors)
    return module.eval()
