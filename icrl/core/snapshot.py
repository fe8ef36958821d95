"""Capture the state of running objects as plain data and tensors, and restore it. No pickle is involved.

An object lists the attributes that change as it runs in `remembered`, where a name may be a dotted path. A network's
weights are kept without being listed. If an attribute has another key in the file, `stored_as` maps it to that key.
"""

from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

WEIGHTS = "weights"


def capture(thing: Any) -> Any:
    """Return the state of an object, with that of every object that it remembers."""
    if isinstance(thing, np.random.Generator):
        return thing.bit_generator.state
    if isinstance(thing, torch.Generator):
        return thing.get_state()
    if isinstance(thing, Optimizer):
        return thing.state_dict()
    if isinstance(thing, dict):
        return {key: capture(value) for key, value in thing.items()}
    if not _has_state(thing):
        return thing
    state = {WEIGHTS: dict(thing.state_dict())} if isinstance(thing, nn.Module) else {}
    return state | {key: capture(getattr(owner, name)) for owner, name, key in _remembered_attributes(thing)}


def restore(thing: Any, state: Any) -> Any:
    """Restore an object in place and return it. For a plain value, return the stored one."""
    if state is None:
        return None
    if isinstance(thing, np.random.Generator):
        thing.bit_generator.state = state
    elif isinstance(thing, torch.Generator):
        thing.set_state(state)
    elif isinstance(thing, Optimizer):
        thing.load_state_dict(state)
    elif isinstance(thing, dict):
        return {key: restore(thing.get(key), value) for key, value in state.items()}
    elif not _has_state(thing):
        return state
    else:
        if isinstance(thing, nn.Module):
            thing.load_state_dict(state[WEIGHTS])
        for owner, name, key in _remembered_attributes(thing):
            setattr(owner, name, restore(getattr(owner, name), state[key]))
    return thing


def _remembered_attributes(thing: Any) -> Iterator[tuple[Any, str, str]]:
    """Yield the owner, the name and the stored key of each remembered attribute."""
    for path in getattr(thing, "remembered", ()):
        *parents, name = path.split(".")
        yield reduce(getattr, parents, thing), name, getattr(thing, "stored_as", {}).get(path, path)


def _has_state(thing: Any) -> bool:
    return isinstance(thing, nn.Module) or hasattr(thing, "remembered")


def to_json(state: Any, tensors: dict[str, Tensor], path: str = "") -> Any:
    """Convert a state to JSON's types. Its arrays and tensors move into `tensors`, each under its path."""
    if isinstance(state, np.ndarray | Tensor):
        tensors[path] = state.detach().clone() if isinstance(state, Tensor) else torch.from_numpy(state.copy())
        return {"tensor" if isinstance(state, Tensor) else "array": path}
    if isinstance(state, dict):
        return {"dict": [[key, to_json(value, tensors, f"{path}/{key}")] for key, value in state.items()]}
    if isinstance(state, list | tuple):
        items = [to_json(value, tensors, f"{path}/{index}") for index, value in enumerate(state)]
        return items if isinstance(state, list) else {"tuple": items}
    return state.item() if isinstance(state, np.generic) else state


def from_json(tree: Any, tensors: Mapping[str, Tensor]) -> Any:
    """Undo `to_json`."""
    match tree:
        case {"tensor": path}:
            return tensors[path].clone()
        case {"array": path}:
            return tensors[path].numpy().copy()
        case {"dict": pairs}:
            return {key: from_json(value, tensors) for key, value in pairs}
        case {"tuple": items}:
            return tuple(from_json(items, tensors))
        case list():
            return [from_json(item, tensors) for item in tree]
    return tree
