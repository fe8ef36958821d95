"""The tasks, methods and presets that the package's YAML files describe."""

import re
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any, Literal

import gymnasium
import yaml

from icrl.core.errors import unknown


@dataclass(frozen=True)
class Method:
    """A choice of parts. The loop sees these fields, never the method's name."""

    about: str
    cost: Literal["learned", "true", "none"] = "learned"
    model: str | None = None
    fixed_weight: bool = False  # the agent pays a penalty, and has no multiplier
    settings: dict[str, Any] = field(default_factory=dict)


def names(kind: str) -> list[str]:
    """Every `task`, `method` or `preset`."""
    return sorted(file.name.removesuffix(".yaml") for file in (files("icrl.configs") / f"{kind}s").iterdir())


def label(thing: object) -> str:
    """What stands in the settings for something that a Python caller gave, and that no file can hold."""
    return f"<{getattr(thing, '__name__', type(thing).__name__).strip('<>')}>"


def is_label(text: str) -> bool:
    return text.startswith("<") and text.endswith(">")


def is_environment(task: str) -> bool:
    """Whether a task is a user's own environment: a Gymnasium id, `module:Id`, or one given in Python."""
    named = re.fullmatch(r"([\w.]+:\w[\w/.-]*)|([\w/.-]+-v\d+)", task) or task in gymnasium.registry
    return bool(named) or is_label(task)


def is_map(task: str) -> bool:
    """Whether a task is given by a file. No built-in name has a dot or a slash."""
    return any(mark in task for mark in "./\\") and not is_environment(task)


def task_name(text: str) -> str:
    """Letter case matters only in an id and in a file's name."""
    if is_environment(text.strip()):
        return text.strip()
    return text if is_map(text) else text.strip().lower()


def entry(kind: str, name: str) -> dict[str, Any]:
    if name not in names(kind):
        raise unknown(kind, name, names(kind))
    return yaml.safe_load((files("icrl.configs") / f"{kind}s" / f"{name}.yaml").read_bytes())


def method(name: str) -> Method:
    return Method(**entry("method", name))
