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
    if workers is not None and workers < bool(ray):
        raise InputError(f"bad value {workers} for 'workers'. Give at least 1, or without Ray 0 for this process.")
    if not 0 < gpus <= 1:
        raise InputError(f"bad value {gpus} for 'gpus'. A trial takes a share of one GPU: above 0, and at most 1.")
    if out is None and not dry_run:
        raise InputError("--out is missing. Name a folder for the study, or list its trials with --dry-run.")
    if out is None:
        return _result(plan, None, dry_run)
    home = StudyFolder(as_path(out))
    if dry_run:
        home.merged(plan)
        return _result(plan, home, dry_run)
    for module, wanted in (("ray", ray), ("wandb", any(map(_is_mirrored, plan.trials)))):
        if wanted:
            require(module, module)
    with home.opened(plan):
        console = Console(stderr=True, quiet=not progress, markup=False, highlight=False, soft_wrap=True, emoji=False)
        if left := [_filled_in(trial, plan) for trial in plan.trials if home.state(trial.name) != "finished"]:
            console.print(f"{len(left)} of {len(plan.trials)} trials to run.")
            try:
                with closing(_workers(ray, workers, gpus, left)) as pool:
                    TrialQueue(left, home, console).run(pool)
            except KeyboardInterrupt:
                raise Interrupted("The study is saved. Give the same command to go on.") from None
    return _result(plan, home, dry_run)


def _is_mirrored(trial: Trial) -> bool:
    return trial.settings.get("wandb.mode", "disabled") != "disabled"


def _filled_in(trial: Trial, study: Study) -> Trial:
    defaults = {} if trial.kind == "solve" else {"threads": 1, "wandb.group": study.name}
    return trial.model_copy(update={"settings": defaults | trial.settings})


def _device(trial: Trial) -> str:
    """A preset may ask for a GPU too."""
    preset = trial.settings.get("preset")
    return ((catalog.entry("preset", preset)["settings"] if preset else {}) | trial.settings).get("device", "cpu")


def _workers(ray: str | None, count: int | None, gpus: float, trials: Sequence[Trial]) -> Workers:
    devices = {_device(trial) for trial in trials}
    needs = TrialResources(
        max(trial.settings.get("threads") or 1 for trial in trials), gpus * (devices != {"cpu"}), "cuda" not in devices
    )
    if ray:
        from icrl.studies.ray_pool import RayPool

        return RayPool(ray, count, needs)
    return InProcess() if count == 0 else LocalPool(count, needs)


class TrialQueue:
    def __init__(self, trials: Sequence[Trial], home: StudyFolder, console: Console) -> None:
        self.home, self.console = home, console
        self.waiting = {trial.name: trial for trial in trials}
        self.open = set(self.waiting)  # waiting or running
        self.total, self.losses = len(trials), Counter[str]()
        self.wandb_failed = False

    def run(self, pool: Workers) -> None:
        while self.open:
            room = pool.capacity() - (len(self.open) - len(self.waiting))
            for name in [name for name, trial in self.waiting.items() if trial.needs not in self.open][: max(0, room)]:
                self._start(self.waiting.pop(name), name, pool)
            if len(self.open) > len(self.waiting):
                self._ended(*pool.wait())

    def _start(self, trial: Trial, name: str, pool: Workers) -> None:
        if trial.needs is not None and self.home.state(trial.needs) != "finished":
            return self._close(name, f"It needs {trial.needs}, which failed.")
        self.home.note(name, None)
        parent = None if trial.needs is None else self.home.run(trial.needs)
        return pool.start(TrialJob(trial.without_wandb() if self.wandb_failed else trial, self.home.run(name), parent))

    def _ended(self, job: TrialJob, outcome: TrialOutcome) -> None:
        name = job.path.name
        for warning in outcome.warnings:
            if not warning.startswith(FAILED):
                self.console.print(f"{name}: {warning}")
            elif not self.wandb_failed:
                self.wandb_failed = True
                later = f"icrl wandb upload {shlex.quote(str(self.home.path))}"
                self.console.print(f"{warning.splitlines()[0]}\nThe study goes on without it. Send it later: {later}")
        self.losses[name] += outcome.lost
        if outcome.lost and self.losses[name] < ATTEMPTS:
            self.console.print(f"{name}: its worker died, and another goes on.")
            self.waiting = {name: job.trial} | self.waiting
        else:
            self._close(name, outcome.failure)

    def _close(self, name: str, failure: str | None) -> None:
        self.open.remove(name)
        self.home.note(name, failure)
        how = "finished" if failure is None else f"FAILED: {self.home.failure(name).splitlines()[0]}"
        self.console.print(f"[{self.total - len(self.open)}/{self.total}] {name} {how}")


def _result(study: Study, home: StudyFolder | None, dry_run: bool) -> Metrics:
    states = {trial.name: home.state(trial.name) if home else "waiting" for trial in study.trials}
    failures = {name: home.failure(name) for name, state in states.items() if home and state == "failed"}
    return {
        "study": study.name,
        "out": home and str(home.path),
        "dry_run": dry_run,
        "trials": states,
        "failed": 0 if dry_run else len(failures),
        "failures": failures,
    }
