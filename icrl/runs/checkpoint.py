"""All that a run needs to go on, in one file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from icrl.core.model_files import damage_in, load_tensors, save_tensors
from icrl.core.snapshot import WEIGHTS, capture, from_json, restore, to_json
from icrl.training.loop import Loop


@dataclass(frozen=True)
class Checkpoint:
    loop: dict[str, Any]
    torch_streams: list[Tensor]  # the CPU's, and then any GPU's
    units: tuple[tuple[float, float], ...]  # as measured at the start
    seconds: float
    metrics_bytes: int

    @classmethod
    def of(cls, loop: Loop, seconds: float, metrics_bytes: int) -> "Checkpoint":
        loop.agent.settle()
        streams = [torch.get_rng_state(), *([torch.cuda.get_rng_state()] if loop.settings.device == "cuda" else [])]
        return cls(capture(loop), streams, loop.task.spaces.units, seconds, metrics_bytes)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        tensors, description = load_tensors(path, "checkpoint")
        with damage_in(path):
            return cls(**from_json(description, tensors))

    def save(self, path: Path) -> None:
        tensors: dict[str, Tensor] = {}
        description = to_json(vars(self), tensors)
        save_tensors(path, "checkpoint", tensors, description)

    def restore(self, loop: Loop) -> None:
        restore(loop, self.loop)
        torch.set_rng_state(self.torch_streams[0])
        if loop.settings.device == "cuda" and self.torch_streams[1:]:
            torch.cuda.set_rng_state(self.torch_streams[1])

    @property
    def agent_weights(self) -> dict[str, Tensor]:
        return self.loop["agent"][WEIGHTS]
