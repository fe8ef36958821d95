"""The run folder: everything that a run writes, and how it is read back."""

import json
import platform
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
import yaml
from torch import Tensor, nn
from torch.optim import Optimizer

from icrl.core.errors import InputError
from icrl.core.files import FORMAT_VERSION, check_version, make_folder, write_whole
from icrl.core.model_files import damage_in, load_tensors, save_tensors
from icrl.core.types import Array, Metrics
from icrl.core.version import VERSION
from icrl.settings.resolve import resolve
from icrl.settings.schema import Settings
from icrl.training.loop import Loop
from icrl.training.scoring import SCORES

CONFIG, METRICS, SUMMARY, PICTURE = "config.yaml", "metrics.jsonl", "summary.json", "result.png"
POLICY, CONSTRAINT, CHECKPOINT = "policy.safetensors", "constraint.safetensors", "checkpoint.safetensors"
DEMOS, VISITED, EXPLANATION = "demos.npz", "visited.safetensors", "explanation.png"
MAP = "map.txt"  # a copy of the user's own, so that the run outlives that file
PACKAGES = ("torch", "numpy", "scipy", "gymnasium", "mujoco-core")


@dataclass(frozen=True)
class Run:
    """A finished run. It stands in for its path wherever one is taken."""

    path: Path
    summary: Metrics

    def __fspath__(self) -> str:
        return str(self.path)


def check_free(path: Path) -> None:
    if (path / CONFIG).exists() and (path / METRICS).exists():
        raise InputError(f"{path}: already holds a run. Choose another --out, or delete that folder first.")
    if path.exists() and (not path.is_dir() or any(path.glob("[!.]*"))):
        raise InputError(f"{path}: already exists and is not an empty folder. Choose another --out.")


def read_settings(path: Path) -> Settings:
    if not (path / CONFIG).is_file():
        raise InputError(f"{path}: is not a run folder, since it has no {CONFIG}. Give the --out of `icrl train`.")
    return resolve(path / CONFIG, task=path / MAP if (path / MAP).exists() else None)


def read_summary(path: Path) -> Metrics:
    if not (path / SUMMARY).is_file():
        raise InputError(f"{path}: has no {SUMMARY}, so its run did not finish. Wait for it, or train again.")
    with damage_in(path / SUMMARY):
        summary = json.loads((path / SUMMARY).read_bytes())
        check_version(path / SUMMARY, summary["format_version"])
        return summary | {key: summary[key] for key in (*SCORES, "constraint_confirmed")}


def read_metrics(path: Path) -> list[Metrics]:
    with damage_in(path / METRICS):
        return [json.loads(line) for line in (path / METRICS).read_bytes().splitlines()]


def read_visited(path: Path, width: int) -> Array:
    """A run too short for a round of inference has none."""
    if not (path / VISITED).exists():
        return np.zeros((0, width), np.float32)
    with damage_in(path / VISITED):
        return load_tensors(path / VISITED, "visited")[0]["inputs"].numpy().reshape(-1, width)


def read_agent_state(path: Path) -> dict[str, Tensor]:
    tensors = load_tensors(path / CHECKPOINT, "checkpoint")[0]
    return {name.removeprefix("agent."): tensor for name, tensor in tensors.items() if name.startswith("agent.")}


class RunWriter:
    def __init__(self, path: Path, settings: Settings) -> None:
        check_free(path)
        make_folder(path)
        self.path = path
        try:
            (path / METRICS).touch(exist_ok=False)
        except FileExistsError:
            raise InputError(f"{path}: another run has just started here. Choose another --out.") from None
        config = {"format_version": FORMAT_VERSION} | settings.model_dump(mode="json")
        write_whole(path / CONFIG, yaml.safe_dump(config, sort_keys=False).encode())
        packages = {name: version(name) for name in PACKAGES}
        self.write_json("versions.json", {"icrl": VERSION, "python": platform.python_version()} | packages)

    def write_json(self, name: str, content: Metrics) -> Metrics:
        content = {"format_version": FORMAT_VERSION} | content
        write_whole(self.path / name, (json.dumps(content, indent=2, allow_nan=False) + "\n").encode())
        return content

    def record(self, row: Metrics) -> None:
        with (self.path / METRICS).open("a", encoding="utf-8") as file:
            file.write(json.dumps({"format_version": FORMAT_VERSION} | row, allow_nan=False) + "\n")

    def write_visited(self, inputs: Array) -> None:
        save_tensors(self.path / VISITED, "visited", {"inputs": torch.tensor(inputs)}, {})

    def checkpoint(self, loop: Loop) -> None:
        tensors = _state("agent", loop.agent, loop.agent.optimizers)
        if loop.constraint is not None:
            tensors |= _state("constraint", loop.constraint, {"network": loop.constraint.optimizer})
        save_tensors(self.path / CHECKPOINT, "checkpoint", tensors, {"env_steps": loop.env_steps, "round": loop.round})


def _state(name: str, module: nn.Module, optimizers: Mapping[str, Optimizer | None]) -> dict[str, Tensor]:
    tensors = {f"{name}.{key}": tensor for key, tensor in module.state_dict().items()}
    for part, optimizer in optimizers.items():
        for index, state in (optimizer.state_dict()["state"] if optimizer else {}).items():
            tensors |= {f"{name}_optimizers.{part}.{index}.{key}": tensor for key, tensor in state.items()}
    return tensors
