"""Run a study: each trial once the one that it needs has finished, whatever becomes of the others."""

import os
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from rich.console import Console

from icrl.core.arguments import PathLike, as_path
from icrl.core.errors import InputError, Interrupted, require
from icrl.core.types import Metrics
from icrl.runs.mirror import FAILED
from icrl.settings import catalog
from icrl.settings.resolve import flatten
from icrl.studies.folder import StudyFolder
from icrl.studies.plan import Study, Trial, read_study
from icrl.studies.trial import TrialJob, TrialOutcome
from icrl.studies.workers import InProcess, LocalPool, TrialResources, Workers

ATTEMPTS = 3  # of a trial whose worker keeps dying


def sweep(
    study: PathLike,
    out: PathLike | None = None,
    *,
    dry_run: bool = False,
    quick: bool = False,
    ray: str | None = None,
    workers: int | None = None,
    threads: int | None = None,
    device: str | None = None,
    gpus: float = 1.0,
    steps: int | None = None,
    wandb: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    progress: bool = True,
) -> Metrics:
    """Run a study of many trials, or go on with one.

    A failed trial raises nothing: it is counted in `failed`, with its cause in `failures`. Workers import the calling
    script, so call this under `if __name__ == "__main__":`. Any other argument is the setting of its name. It holds for
    every trial, and `threads` is 1 by default.

    Args:
        study: A name from `icrl list`, or a YAML file.
        out: The study's folder. What is finished there is skipped.
        dry_run: List the trials, and run none.
        quick: Run the study's `quick` part, to see that it works.
        ray: Run on Ray: `local`, or a cluster's address.
        workers: Trials at once, by default all that fit. 0 runs them in this process.
        gpus: The share of a GPU that a trial on one takes.
    """
    flags = {"threads": threads, "device": device, "steps": steps, "wandb.mode": wandb}
    given = flatten(overrides or {}) | {key: value for key, value in flags.items() if value is not None}
    plan = read_study(os.fspath(study), quick, given)
    fewest_workers = 1 if ray else 0
    if workers is not None and workers < fewest_workers:
        raise InputError(f"bad value {workers} for 'workers'. Give at least 1, or without Ray 0 for this process.")
    if not 0 < gpus <= 1:
        raise InputError(f"bad value {gpus} for 'gpus'. A trial takes a share of one GPU: above 0, and at most 1.")
    if out is None and not dry_run:
        raise InputError("--out is missing. Name a folder for the study, or list its trials with --dry-run.")
    if out is None:
        return _result(plan, None, dry_run)
    folder = StudyFolder(as_path(out))
    if dry_run:
        folder.merged(plan)  # refuses a trial whose settings have changed
        return _result(plan, folder, dry_run)
    if ray:
        require("ray", "ray")
    if any(map(_is_mirrored, plan.trials)):
        require("wandb", "wandb")
    with folder.opened(plan):
        console = Console(stderr=True, quiet=not progress, markup=False, highlight=False, soft_wrap=True, emoji=False)
        left = [_with_study_defaults(trial, plan) for trial in plan.trials if folder.state(trial.name) != "finished"]
        if left:
            console.print(f"{len(left)} of {len(plan.trials)} trials to run.")
            try:
                with closing(_workers(ray, workers, gpus, left)) as pool:
                    TrialQueue(left, folder, console).run(pool)
            except KeyboardInterrupt:
                raise Interrupted("The study is saved. Give the same command to go on.") from None
    return _result(plan, folder, dry_run)


def _is_mirrored(trial: Trial) -> bool:
    return trial.settings.get("wandb.mode", "disabled") != "disabled"


def _with_study_defaults(trial: Trial, study: Study) -> Trial:
    defaults = {} if trial.kind == "solve" else {"threads": 1, "wandb.group": study.name}
    return trial.model_copy(update={"settings": defaults | trial.settings})


def _device(trial: Trial) -> str:
    """Give the device that the trial's own settings ask for, or else its preset."""
    preset = trial.settings.get("preset")
    preset_settings = catalog.entry("preset", preset)["settings"] if preset else {}
    return (preset_settings | trial.settings).get("device", "cpu")


def _workers(ray: str | None, count: int | None, gpus: float, trials: Sequence[Trial]) -> Workers:
    devices = {_device(trial) for trial in trials}
    resources = TrialResources(
        cores=max(trial.settings.get("threads") or 1 for trial in trials),
        gpus=0 if devices == {"cpu"} else gpus,
        gpu_is_optional="cuda" not in devices,
    )
    if ray:
        from icrl.studies.ray_pool import RayPool

        return RayPool(ray, count, resources)
    return InProcess() if count == 0 else LocalPool(count, resources)


class TrialQueue:
    """Hands the trials to a pool of workers in their order, records how each ends, and retries a lost one."""

    def __init__(self, trials: Sequence[Trial], folder: StudyFolder, console: Console) -> None:
        self.folder, self.console = folder, console
        self.waiting = {trial.name: trial for trial in trials}
        self.pending = set(self.waiting)  # waiting or running
        self.total, self.losses = len(trials), Counter[str]()
        self.wandb_failed = False

    def run(self, pool: Workers) -> None:
        while self.pending:
            free_workers = max(0, pool.capacity() - self._running_count)
            ready = [name for name, trial in self.waiting.items() if trial.needs not in self.pending]
            for name in ready[:free_workers]:
                self._start(self.waiting.pop(name), name, pool)
            if self._running_count:
                self._on_outcome(*pool.wait())

    @property
    def _running_count(self) -> int:
        return len(self.pending) - len(self.waiting)

    def _start(self, trial: Trial, name: str, pool: Workers) -> None:
        if trial.needs is not None and self.folder.state(trial.needs) != "finished":
            self._close(name, f"It needs {trial.needs}, which failed.")
            return
        self.folder.record_failure(name, None)
        parent = None if trial.needs is None else self.folder.run(trial.needs)
        pool.start(TrialJob(trial.without_wandb() if self.wandb_failed else trial, self.folder.run(name), parent))

    def _on_outcome(self, job: TrialJob, outcome: TrialOutcome) -> None:
        name = job.path.name
        for warning in outcome.warnings:
            if not warning.startswith(FAILED):
                self.console.print(f"{name}: {warning}")
            elif not self.wandb_failed:
                self.wandb_failed = True
                later = f"icrl wandb upload {shlex.quote(str(self.folder.path))}"
                self.console.print(f"{warning.splitlines()[0]}\nThe study goes on without it. Send it later: {later}")
        if outcome.lost:
            self.losses[name] += 1
        if outcome.lost and self.losses[name] < ATTEMPTS:
            self.console.print(f"{name}: its worker died, and another goes on.")
            self.waiting = {name: job.trial} | self.waiting
        else:
            self._close(name, outcome.failure)

    def _close(self, name: str, failure: str | None) -> None:
        self.pending.remove(name)
        self.folder.record_failure(name, failure)
        how = "finished" if failure is None else f"FAILED: {self.folder.failure(name).splitlines()[0]}"
        self.console.print(f"[{self.total - len(self.pending)}/{self.total}] {name} {how}")


def _result(study: Study, folder: StudyFolder | None, dry_run: bool) -> Metrics:
    states = {trial.name: folder.state(trial.name) if folder else "waiting" for trial in study.trials}
    failures = {name: folder.failure(name) for name, state in states.items() if folder and state == "failed"}
    return {
        "study": study.name,
        "out": None if folder is None else str(folder.path),
        "dry_run": dry_run,
        "trials": states,
        "failed": 0 if dry_run else len(failures),
        "failures": failures,
    }
