"""All that a run needs to go on, in one file."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from icrl.core.errors import InputError
from icrl.core.model_files import damage_in, save_tensors
from icrl.core.snapshot import WEIGHTS, capture, from_json, restore, to_json
from icrl.core.torch_files import load_tensors
from icrl.runs import folder, migrations
from icrl.settings import catalog
from icrl.settings.migrations import with_todays_keys
from icrl.settings.resolve import flatten
from icrl.settings.yaml_input import read_config
from icrl.training.loop import Loop

# The settings that may differ when a run goes on.
MAY_CHANGE = (
    "minutes",
    "env.timeout",
    "device",
    "threads",
    "tensorboard",
    "wandb.",
    "checkpoint_seconds",
    "demos",
    "source",
    "start_from",
    "rule_file",
)
LAST_KEY = "termination.enabled"  # of a config of format version 1, so a config without it was cut short


def fixed_settings(config: Path) -> dict[str, Any]:
    """The settings that a result depends on. A file's path may differ from machine to machine."""
    stored = flatten(read_config(config, will_run=True))
    flat = {key: value for key, value in stored.items() if not key.startswith(MAY_CHANGE)}
    for key, is_file in (("task", catalog.is_map), ("method", catalog.is_yaml)):
        if key in flat and is_file(str(flat[key])):
            del flat[key]
    return flat


@dataclass(frozen=True)
class Checkpoint:
    """The state of a run between two updates. The names of its fields are the keys in its file."""

    loop: dict[str, Any]
    torch_streams: list[Tensor]  # the random state of the CPU, and then that of any GPU
    units: tuple[tuple[float, float], ...]  # of the inputs, as measured at the start
    seconds: float  # of training so far
    metrics_bytes: int  # the size of metrics.jsonl
    config: dict[str, Any] | None = None  # the `fixed_settings`, which the earliest checkpoints lack

    @classmethod
    def of(cls, loop: Loop, seconds: float, metrics_bytes: int, config: dict[str, Any]) -> "Checkpoint":
        loop.agent.wait()
        streams = [torch.get_rng_state()]
        if loop.settings.device == "cuda":
            streams.append(torch.cuda.get_rng_state())
        return cls(capture(loop), streams, loop.task.spaces.units, seconds, metrics_bytes, config)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        tensors, description = load_tensors(path, "checkpoint")
        with damage_in(path):
            return cls(**migrations.checkpoint(from_json(description, tensors)))

    def save(self, path: Path) -> None:
        tensors: dict[str, Tensor] = {}
        description = to_json(vars(self), tensors)
        save_tensors(path, "checkpoint", tensors, description)

    def check_config(self, config: Path, stream: np.random.Generator) -> None:
        """A run goes on only with the settings that it began with. `stream` is what the config's seed gives."""
        now, fix = fixed_settings(config), "or begin a new run from this one's config with --config"
        began = now if self.config is None else with_todays_keys(self.config)
        for key in (*began, *now):
            if key not in began or key not in now or began[key] != now[key]:
                was, found = (json.dumps(settings[key]) if key in settings else "absent" for settings in (began, now))
                raise InputError(
                    f"{config}: '{key}' is {found}, but was {was} when the run began. Put that back, {fix}."
                )
        with damage_in(config.with_name(folder.CHECKPOINT)):
            # A stream's increment comes from its seed, and never changes.
            same_seed = self.loop["rng"]["state"]["inc"] == stream.bit_generator.state["state"]["inc"]
        if not same_seed or LAST_KEY not in now:
            raise InputError(
                f"{config}: is cut short, or has another seed than the run began with. Put it back, {fix}."
            )

    def restore(self, loop: Loop) -> None:
        restore(loop, migrations.loop_state(self.loop, loop.task.spaces))
        torch.set_rng_state(self.torch_streams[0])
        if loop.settings.device == "cuda" and self.torch_streams[1:]:
            torch.cuda.set_rng_state(self.torch_streams[1])

    @property
    def agent_weights(self) -> dict[str, Tensor]:
        return self.loop["agent"][WEIGHTS]


def read_agent_state(run: Path) -> dict[str, Tensor]:
    with damage_in(run / folder.CHECKPOINT):
        return Checkpoint.load(run / folder.CHECKPOINT).agent_weights
