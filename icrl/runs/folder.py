"""The run folder: the names of its files, and how it is read back."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from icrl.core.arguments import PathLike
from icrl.core.errors import InputError
from icrl.core.files import check_version, read_bytes
from icrl.core.model_files import damage_in, load_arrays
from icrl.core.types import Array, Cost, Metrics
from icrl.settings import catalog
from icrl.settings.resolve import flatten, resolve
from icrl.settings.schema import Settings
from icrl.settings.yaml_input import read_config
from icrl.training.scoring import SCORES

CONFIG = "config.yaml"
METRICS = "metrics.jsonl"
SUMMARY = "summary.json"
CHECKPOINT = "checkpoint.safetensors"
POLICY = "policy.safetensors"
CONSTRAINT = "constraint.safetensors"
SHIELD = "shield.safetensors"
LEARNED = "learned.rule"  # the run's rule
GIVEN = "given.rule"  # a copy of the rule file that it was given
PRECAUTIONS = "precautions.rule"  # the further limits that its agent keeps
DEMOS = "demos.npz"
OTHERS = "others.npz"  # the bad or unknown episodes of `icrl infer`
VISITED = "visited.safetensors"  # a sample of the steps that its agents took
MAP = "map.txt"  # a copy of the user's own, so that the run outlives that file
METHOD = "method.yaml"  # likewise
AUDIT = "audit.json"
PICTURE = "result.png"
CANDIDATE_PICTURE = "candidate-{}.png"  # of the second likeliest rule from logs, and so on
EXPLANATION = "explanation.png"
LEARNED_MAP = "learned.png"
TRUE_MAP = "true.png"
TENSORBOARD = "tensorboard"
WANDB = "wandb"
WANDB_ID = ".wandb-id"

MAX_JSON_BYTES = 2**24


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


def is_unfinished_inference(path: Path) -> bool:
    """Whether `icrl infer` was stopped here. It keeps no checkpoint, so it starts such a run again."""
    return (
        (path / CONFIG).is_file() and not (path / SUMMARY).exists() and read_settings(path).task == catalog.LOGS_ALONE
    )


def runs_in(path: Path) -> list[Path]:
    """The folder itself if it is a run, or else the runs up to three levels below it."""
    if (path / CONFIG).is_file():
        return [path]
    records = (file for depth in (1, 2, 3) for file in path.glob("*/" * depth + METRICS))
    return sorted(file.parent for file in records if file.with_name(CONFIG).is_file())


def read_settings(path: Path) -> Settings:
    if not (path / CONFIG).is_file():
        raise InputError(f"{path}: is not a run folder, since it has no {CONFIG}. Give the --out of `icrl train`.")
    copies = {
        key: str(path / name)
        for key, name in (("task", MAP), ("method", METHOD), ("rule_file", GIVEN))
        if (path / name).exists()
    }
    # A key that is newer than the run takes its plain default, and not its task's.
    stored = flatten(read_config(path / CONFIG), f"{path / CONFIG}: ")
    settings = resolve(None, stored | copies, Settings(task="").model_dump(exclude={"task"}))
    imported = [catalog.method(settings.method).model or ""]
    if catalog.is_environment(settings.task):
        imported.append(settings.task)
    if any(":" in name and holds_module(path, name.partition(":")[0]) for name in imported):
        raise InputError(f"{path}: names a module inside the run folder, which is not run. Move it out to use it.")
    return settings


def has_agent(run: Path) -> bool:
    """Whether a finished run has an agent. It has none if it had only logs, or was asked for the rule alone."""
    return read_summary(run).get("reward") is not None


def check_has_agent(path: Path) -> None:
    if (path / CONFIG).exists() and not (path / POLICY).exists():
        settings = read_settings(path)
        if settings.task == catalog.LOGS_ALONE:
            raise InputError(f"{path}: {catalog.NO_SIMULATOR}")
        if (path / SUMMARY).exists() and not has_agent(path):
            raise InputError(f"{path}: was asked for the rule alone, and has no agent. `icrl transfer` trains one.")


def needs_own_code(settings: Settings) -> bool:
    """Whether the run has a user's environment or a user's model."""
    return catalog.is_environment(settings.task) or ":" in (catalog.method(settings.method).model or "")


def holds_module(path: Path, module: str) -> bool:
    """Whether importing the module from the current folder would run code that lies in `path`."""
    place = Path.cwd()
    for part in module.split("."):
        place /= part
        is_inside = place.resolve().is_relative_to(path.resolve())
        if is_inside and (place.is_dir() or any(place.parent.glob(f"{place.name}.*"))):
            return True
    return False


def read_summary(path: Path) -> Metrics:
    if not (path / SUMMARY).is_file():
        raise InputError(f"{path}: has no {SUMMARY}, so its run did not finish. Wait for it, or use --resume.")
    summary = read_json(path / SUMMARY)
    with damage_in(path / SUMMARY):
        # Looking these up refuses a summary that lacks one.
        return summary | {key: summary[key] for key in (*SCORES, "constraint_confirmed")}


def read_json(file: Path) -> Metrics:
    with damage_in(file):
        content = json.loads(read_bytes(file, MAX_JSON_BYTES))
        check_version(file, content["format_version"])
        return content


def read_metrics(path: Path) -> list[Metrics]:
    with damage_in(path / METRICS):
        return [json.loads(line) for line in (path / METRICS).read_bytes().splitlines()]


def read_visited(path: Path, width: int) -> Array:
    """The sample of steps that the run's agents took. A run too short for a round of inference has none."""
    if not (path / VISITED).exists():
        return np.zeros((0, width), np.float32)
    with damage_in(path / VISITED):
        return load_arrays(path / VISITED, "visited")[0]["inputs"].reshape(-1, width)
