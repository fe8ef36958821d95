"""The tasks, methods, presets and studies that the package's YAML files describe, and a user's own methods."""

import re
import sys
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field

from icrl.core.errors import InputError, unknown
from icrl.settings.yaml_input import read_config, validated

LOGS_ALONE = "<logs alone>"  # the task of a run that had no simulator
NO_SIMULATOR = (
    "a run from logs alone has no simulator and no agent. With a simulator, `icrl train --task TASK --start-from RUN` "
    "or `icrl transfer RUN --task TASK` tests its rule and trains one."
)
GENERATED = "generated-KIND-SEED"  # the form of a generated task's name
GENERATED_KINDS = (
    "bound",
    "several",
    "slanted",
    "product",
    "region",
    "distance",
    "mode",
    "alike",
    "change",
    "budget",
    "shape",
    "none",
)


class Method(BaseModel):
    """The parts that a method is made of. The training loop sees these fields, and never the method's name."""

    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True, coerce_numbers_to_str=True)

    name: str
    about: str = ""
    cost: Literal["learned", "true", "none"] = "learned"
    # `rules` searches for formulas, and the others fit a `model`.
    estimator: Literal["likelihood", "positive-unlabelled", "rules"] = "likelihood"
    model: str | None = None
    fixed_weight: bool = False  # the agent pays a penalty, and has no multiplier
    settings: dict[str, Any] = Field(default_factory=dict)

    @property
    def bare_preset(self) -> str | None:
        """The preset that runs it without our safeguards. The rule search has none to leave out."""
        return None if self.estimator == "rules" else "unguarded"


def names(kind: str) -> list[str]:
    """List the packaged names of one kind: `task`, `method`, `preset` or `study`."""
    return sorted(file.name.removesuffix(".yaml") for file in _folder(kind).iterdir())


def _folder(kind: str) -> Traversable:
    return files("icrl.configs") / ("studies" if kind == "study" else f"{kind}s")


def is_yaml(name: str) -> bool:
    """Whether a method or a study is given by a file."""
    return name.lower().endswith((".yaml", ".yml"))


def label(thing: object) -> str:
    """Give the placeholder, such as `<MyEnv>`, that stands in the settings for a Python object."""
    return f"<{getattr(thing, '__name__', type(thing).__name__).strip('<>')}>"


def is_label(text: str) -> bool:
    return text.startswith("<") and text.endswith(">")


def is_environment(task: str) -> bool:
    """Whether a task is a user's own environment: a Gymnasium id, `module:Id`, or one given in Python."""
    is_id = re.fullmatch(r"([\w.]+:\w[\w/.-]*)|([\w/.-]+-v\d+)", task)
    # Gymnasium's own ids all have a version, so one without was registered by someone who has imported it.
    is_registered = "gymnasium" in sys.modules and task in sys.modules["gymnasium"].registry
    return bool(is_id) or is_registered or is_label(task)


def is_map(task: str) -> bool:
    """Whether a task is given by a file. No built-in name has a dot or a slash."""
    return any(mark in task for mark in "./\\") and not is_environment(task)


def is_generated(task: str) -> bool:
    """Whether a name asks for a generated task, rightly spelled or not."""
    return task.partition("-")[0] == "generated" and not (is_environment(task) or is_map(task))


def kind_and_seed(task: str) -> tuple[str, int]:
    """Parse a generated task's name. Each task has only one spelling, so that runs on it share that name."""
    kind, _, seed = task.removeprefix("generated").removeprefix("-").partition("-")
    if kind not in GENERATED_KINDS:
        raise InputError(f"task '{task}' names no kind of rule. In {GENERATED}, use: {', '.join(GENERATED_KINDS)}.")
    if not re.fullmatch(r"0|[1-9][0-9]{0,17}", seed):
        raise InputError(
            f"task '{task}' must end in a seed of up to 18 digits, without leading zeros. Try generated-{kind}-7."
        )
    return kind, int(seed)


def task_name(text: str) -> str:
    """Normalise a task's name. Letter case matters only in a Gymnasium id and in a file's name."""
    if is_environment(text.strip()):
        return text.strip()
    name = text if is_map(text) else text.strip().lower()
    if is_generated(name):
        kind_and_seed(name)  # so that a study finds a misspelling before its first trial
    return name


def entry(kind: str, name: str) -> dict[str, Any]:
    """Read the packaged YAML file of a task, a method, a preset or a study."""
    if name not in names(kind):
        raise unknown(kind, name, names(kind))
    return yaml.safe_load((_folder(kind) / f"{name}.yaml").read_bytes())


def method(name: str) -> Method:
    """Read a packaged method, or a user's own from its YAML file."""
    if not is_yaml(name):
        return Method(name=name, **entry("method", name))
    path = Path(name).expanduser()
    own = validated(Method, {"name": path.stem} | read_config(path), name)
    needs_model = own.cost == "learned" and own.estimator != "rules"
    if needs_model != (own.model is not None):
        raise InputError(f'{name}: needs `model: module:Class`, or else a `cost` of "true" or none, and not both.')
    return own
