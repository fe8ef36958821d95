"""A stand-in for a GPU. Tensors stay on the CPU and are marked, so that whole runs can be held to CUDA's rules."""

from collections import Counter

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

READS = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "nonzero", "unique", "equal"}
# What CUDA lets cross: a copy, an index from the host, and what only looks at a shape.
CROSSING = {"copy_", "__setitem__", "__getitem__", "view_as", "_has_compatible_shallow_copy_type", "__set__"}


def is_marked(value):
    return isinstance(value, Tensor) and getattr(value.untyped_storage(), "on_stand_in", False)


def marked(value):
    if isinstance(value, Tensor):
        value.untyped_storage().on_stand_in = True
    return value


def _names(value, kind):
    return isinstance(value, str | torch.device) and str(value).partition(":")[0] == kind


class StandIn(TorchFunctionMode):
    """It raises where CUDA would, and counts in `reads` the calls that would wait for the device."""

    def __init__(self, monkeypatch):
        super().__init__()
        self.reads, generator = Counter(), torch.Generator
        host = type("Generator", (generator,), {"__new__": lambda cls, device=None: generator()})
        monkeypatch.setattr("icrl.envs.device_physics.torch", _With(torch, Generator=host))
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
        monkeypatch.setattr(torch.cuda, "get_rng_state", lambda *_: torch.zeros(1))
        monkeypatch.setattr(torch.cuda, "set_rng_state", lambda *_: None)
        monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)

    def __torch_function__(self, function, types, arguments=(), options=None):
        name, options = function.__name__, options or {}
        leaves = tree_leaves((arguments, options))
        there = any(map(is_marked, leaves))
        if name == "__get__" and function.__self__.__name__ in ("device", "is_cuda") and there:
            return torch.device("cuda") if function.__self__.__name__ == "device" else True
        if name in ("_parse_to", "device"):
            return function(*arguments, **options)
        to_device, to_host = (any(_names(one, kind) for one in leaves) for kind in ("cuda", "cpu"))
        if name == "to" and isinstance(arguments[-1], Tensor) and len(arguments) > 1:
            to_device, to_host = is_marked(arguments[-1]), not is_marked(arguments[-1])
        if to_device or to_host or name == "cpu":
            arguments, options = tree_map(lambda one: "cpu" if _names(one, "cuda") else one, (arguments, options))
            result = function(*arguments, **options)
            if isinstance(result, Tensor) and is_marked(result) != to_device:
                self.reads[name] += not to_device
                result = result.clone().detach().requires_grad_() if options.get("requires_grad") else result.clone()
            return marked(result) if to_device else result
        if there:
            self._check(name, arguments, leaves)
        result = function(*arguments, **options)
        stays = name in ("copy_", "__getitem__") and not is_marked(arguments[0])
        for one in tree_leaves(result) if there and not stays else ():
            marked(one)
        return result

    def _check(self, name, arguments, leaves):
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert a tensor on the stand-in to numpy")
        indexes = tree_leaves(arguments[1]) if name in ("__getitem__", "__setitem__") else []
        if any(map(is_marked, indexes)) and not is_marked(arguments[0]):
            raise RuntimeError("an index on the stand-in, for a tensor on the host")
        self.reads[name] += name in READS or any(is_marked(one) and one.dtype == torch.bool for one in indexes)
        here = [one for one in leaves if isinstance(one, Tensor | np.ndarray) and one.ndim and not is_marked(one)]
        scattered = name == "__setitem__" and any(isinstance(one, Tensor | np.ndarray) for one in indexes)
        if here and (name not in CROSSING or (scattered and any(one is arguments[2] for one in here))):
            raise RuntimeError(f"{name} found tensors on two devices")


class _With:
    def __init__(self, module, **replaced):
        vars(self).update(vars(module) | replaced)
