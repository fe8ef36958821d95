"""Run one trial in this process, or go on with it."""

import traceback
import warnings
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import yaml

from icrl.api.audits import keep_audit
from icrl.api.experts import make_expert
from icrl.api.reuse import transfer
from icrl.api.training import resume, train
from icrl.core.errors import DivergedError, InputError, InputWarning
from icrl.core.files import FORMAT_VERSION, make_folder, write_json, write_whole
from icrl.runs import folder
from icrl.settings.yaml_input import read_config
from icrl.studies.plan import Trial
from icrl.tabular.solving import solve


class TrialJob(NamedTuple):
    """A trial, with the folders that it writes and reads."""

    trial: Trial
    path: Path
    parent: Path | None  # the run that it needs

    @property
    def paths(self) -> dict[str, str]:
        """The settings that name other files, which differ from machine to machine."""
        own = {key: self.trial.settings.get(key) for key in ("task", "method", "demos", "start_from", "rule_file")}
        own["source"] = str(self.parent) if self.trial.kind == "transfer" else None
        return {key: value for key, value in own.items() if value}


class TrialOutcome(NamedTuple):
    """How a job ended."""

    failure: str | None = None  # its first line is the cause
    warnings: tuple[str, ...] = ()
    lost: bool = False  # its worker died, so another may go on


def execute(job: TrialJob) -> TrialOutcome:
    """Run a job. Its error and its warnings are returned, so that they stop no other trial."""
    failure = None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            if job.trial.kind == "solve":
                _solve(job)
            else:
                _train(job)
        except (InputError, DivergedError, OSError) as error:
            failure = str(error)
        except (Exception, SystemExit) as error:  # a user's environment or model can raise anything
            failure = f"{type(error).__name__}: {error}\n\n{traceback.format_exc()}"
    messages = [str(warning.message) for warning in caught if warning.category in (UserWarning, InputWarning)]
    return TrialOutcome(failure, tuple(messages))


def update_config(run: Path, changes: Mapping[str, Any]) -> None:
    """Change keys in a run's config, such as paths that differ on this machine."""
    config = {"format_version": FORMAT_VERSION} | read_config(run / folder.CONFIG)
    write_whole(run / folder.CONFIG, yaml.safe_dump(config | dict(changes), sort_keys=False).encode())


def _train(job: TrialJob) -> None:
    trial, path, parent = job
    settings = dict(trial.settings)
    options: dict[str, Any] = {"seed": trial.seed, "progress": False, "overrides": settings}
    if (path / folder.CONFIG).exists():
        update_config(path, job.paths)
        machine: dict[str, Any] = {key: settings.get(key) for key in ("device", "threads", "tensorboard")}
        resume(path, **machine, wandb=settings.get("wandb.mode", "disabled"), progress=False)
    elif parent is None:
        train(out=path, **options)
    elif trial.kind == "transfer":
        # The source has its own copies of a method's file and of a map.
        del settings["method"]
        task = settings.pop("task")
        transfer(parent, out=path, task=None if task == trial.task else task, **options)
    else:
        with TemporaryDirectory() as scratch:
            recording = Path(scratch, folder.DEMOS)
            demos = make_expert(
                trial.task,
                trial.demonstrations or 1,
                recording,
                run=parent,
                keep_violations=trial.keep_violations,
                **options,
            )
        train(out=path, demos=demos, **options)
    keep_audit(path)


def _solve(job: TrialJob) -> None:
    make_folder(job.path)
    (job.path / folder.PICTURE).unlink(missing_ok=True)
    solution = solve(**job.trial.settings, seed=job.trial.seed, picture=job.path / folder.PICTURE)
    write_json(job.path / folder.SUMMARY, solution | {"picture": folder.PICTURE})
