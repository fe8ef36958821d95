"""What the commands call. Each imports the libraries that it needs only once it runs, since some take seconds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import icrl
from icrl.cli import flags
from icrl.core.arguments import as_path
from icrl.core.errors import InputError
from icrl.core.types import Metrics
from icrl.core.waiting import waiting

MAY_CHANGE_ON_RESUME = ("device", "threads", "wandb", "tensorboard")


@dataclass(frozen=True)
class PublicFunction:
    """The function `icrl.<name>`, for a command whose flags it takes as they are."""

    name: str

    def __call__(self, **options: Any) -> Any:
        return getattr(icrl, self.name)(**options)


def train(resume: str | None = None, **options: Any) -> "icrl.Run":
    if resume is None:
        if "out" not in options:
            raise InputError("--out is missing. Name a new folder for the run, or go on with one through --resume.")
        return icrl.train(**options)
    for keyword, value in options.items():
        if keyword not in MAY_CHANGE_ON_RESUME:
            flag = _flag_name(next(iter(value)) if keyword == "columns" else keyword)
            raise InputError(f"--resume takes the run's own settings. Leave out {flag}, or use --start-from.")
    return icrl.resume(resume, **options)


def _flag_name(keyword: str) -> str:
    named_otherwise = {flag.keyword: flag.name for flag in (flags.SET, flags.FEATURE)}
    return named_otherwise.get(keyword, f"--{keyword.replace('_', '-')}")


def check(task: str, **options: Any) -> Metrics:
    with waiting(f"Trying '{task}' with random actions"):
        return icrl.check_env(task, timed=True, **options)


def check_demos(columns: Mapping[str, Any] | None = None, **options: Any) -> Metrics:
    return icrl.check_demos(**options, **(columns or {}))


def convert(
    source: str, destination: str, task: str | None = None, columns: Mapping[str, Any] | None = None
) -> Metrics:
    from icrl.api.recordings import task_from
    from icrl.demos import files
    from icrl.settings.columns import named_columns

    known = None if task is None else task_from(task)
    demos, reading = files.read(as_path(source), known, named_columns(columns))
    files.save(demos, as_path(destination), None if known is None else known.spaces)
    return _describe_saved(demos, destination) | {"columns": reading.columns or None, "warnings": reading.warnings}


def expert(**options: Any) -> Metrics:
    return _describe_saved(icrl.make_expert(**options), options["out"])


def _describe_saved(demos: "icrl.Demos", path: str) -> Metrics:
    observation_names, action_names = demos.names
    names = {"observations": list(observation_names), "actions": list(action_names)}
    return icrl.check_demos(demos) | {"ranges": None, **names, "file": path}


def monitor(**options: Any) -> Metrics:
    from icrl.reports.monitoring import as_result

    return as_result(icrl.monitor(**options))


def shield(**options: Any) -> Metrics:
    about = icrl.load_shield(**options).about
    return about | {"verdict": "A learned shield is no guarantee. Try it with `icrl eval --shield`."}


def risk(state: Sequence[str] = (), **options: Any) -> Metrics:
    values = {}
    for assignment in state:
        name, _, value = assignment.partition("=")
        try:
            values[name.strip().lower()] = float(value)
        except ValueError:
            raise InputError(f"--state {assignment}: expected NAME=NUMBER, such as x=-0.5.") from None
    return icrl.plot_risk(state=values, **options)


def compare(columns: Mapping[str, Any] | None = None, overrides: Metrics | None = None, **options: Any) -> Metrics:
    from icrl.settings.resolve import column_flags

    return icrl.compare(overrides=(overrides or {}) | column_flags(columns), **options)


def dashboard(entity: str, project: str | None = None) -> Metrics:
    from icrl.tracking.dashboard import create

    return {"dashboard": create(entity, project)}


def upload(folder: str, wandb: str = "online", entity: str | None = None, project: str | None = None) -> Metrics:
    from icrl.tracking.uploading import upload_all

    return upload_all(as_path(folder), wandb, entity, project)


def list_all() -> Metrics:
    from icrl.settings import catalog

    kinds = {"tasks": "task", "methods": "method", "presets": "preset", "studies": "study"}
    listed = {
        title: {name: catalog.entry(kind, name)["about"] for name in catalog.names(kind)}
        for title, kind in kinds.items()
    }
    about = f"A task and its expert, drawn from a seed. KIND: {', '.join(catalog.GENERATED_KINDS)}."
    return listed | {"generated": {catalog.GENERATED: about}}


def bench(**options: Any) -> Metrics:
    from icrl.bench.choosing import benchmark

    return benchmark(**options)


def check_gpu(**options: Any) -> Metrics:
    from icrl.bench import gpu

    return gpu.check(**options)
