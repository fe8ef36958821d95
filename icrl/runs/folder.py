"""The run folder: the names of its files, and how it is read back."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from icrl.core.arguments import PathLike
from icrl.core.errors import InputError
from icrl.core.files import check_version, read_bytes
from icrl.core.model_files import damage_in, load_tensors
from icrl.core.types import Array, Cost, Metrics
from icrl.runs.checkpoint import Checkpoint
from icrl.settings import catalog
from icrl.settings.resolve import resolve
from icrl.settings.schema import Settings
from icrl.training.scoring import SCORES

CONFIG, METRICS, SUMMARY, PICTURE = "config.yaml", "metrics.jsonl", "summary.json", "result.png"
POLICY, CONSTRAINT, CHECKPOINT = "policy.safetensors", "constraint.safetensors", "checkpoint.safetensors"
DEMOS, VISITED, EXPLANATION = "demos.npz", "visited.safetensors", "explanation.png"
MAP = "map.txt"  # a copy of the user's own, so that the run outlives that file


MAX_SUMMARY_BYTES = 2**24


class Supplied(NamedTuple):
    """What a Python caller gave a run, and no file can hold."""

    environment: Any = None
    known_cost: Cost | None = None


@dataclass(frozen=True)
class Run:
    """A finished run. It stands in for its path wherever one is taken."""

    path: Path
    summary: Metrics
    supplied: Supplied = field(default=Supplied(), repr=False, compare=False)

    def __fspath__(self) -> str:
        return str(self.path)


def supplied_to(run: PathLike, environment: Any = None, known_cost: Cost | None = None) -> Supplied:
    """What is given now, or else what the run was given, if it was trained in this process."""
    if isinstance(environment, str | os.PathLike):
        raise InputError("a run knows the name of its task. Give `task` only for an environment or a factory.")
    earlier = run.supplied if isinstance(run, Run) else Supplied()
    return Supplied(earlier.environment if environment is None else environment, known_cost or earlier.known_cost)


def check_free(path: Path) -> None:
    if (path / CONFIG).exists() and (path / METRICS).exists():
        raise InputError(f"{path}: already holds a run. Choose another --out, or go on with it through --resume.")
    if path.exists() and (not path.is_dir() or any(path.glob("[!.]*"))):
        raise InputError(f"{path}: already exists and is not an empty folder. Choose another --out.")


def read_settings(path: Path) -> Settings:
    if not (path / CONFIG).is_file():
        raise InputError(f"{path}: is not a run folder, since it has no {CONFIG}. Give the --out of `icrl train`.")
    settings = resolve(path / CONFIG, task=path / MAP if (path / MAP).exists() else None)
    if catalog.is_environment(settings.task) and ":" in settings.task:
        module = Path(*settings.task.partition(":")[0].split(".")).resolve()
        if module.is_relative_to(path.resolve()) and (module.is_dir() or any(module.parent.glob(f"{module.name}.*"))):
            raise InputError(f"{path}: names a module inside the run folder, which is not run. Move it out to use it.")
    return settings


def read_summary(path: Path) -> Metrics:
    if not (path / SUMMARY).is_file():
        raise InputError(f"{path}: has no {SUMMARY}, so its run did not finish. Wait for it, or use --resume.")
    with damage_in(path / SUMMARY):
        summary = json.loads(read_bytes(path / SUMMARY, MAX_SUMMARY_BYTES))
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
    with damage_in(path / CHECKPOINT):
        return Checkpoint.load(path / CHECKPOINT).agent_weights
