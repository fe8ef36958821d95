"""The tasks, methods and presets that the package's YAML files describe."""

from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any, Literal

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


def is_map(task: str) -> bool:
    """Whether a task is given by a file. No built-in name has a dot or a slash."""
    return any(mark in task for mark in "./\\")


def task_name(text: str) -> str:
    """Letter case matters only in a file's name."""
    return text if is_map(text) else text.strip().lower()


def entry(kind: str, name: str) -> dict[str, Any]:
    if name not in names(kind):
        raise unknown(kind, name, names(kind))
    return yaml.safe_load((files("icrl.configs") / f"{kind}s" / f"{name}.yaml").read_bytes())


def method(name: str) -> Method:
    return Method(**entry("method", name))
