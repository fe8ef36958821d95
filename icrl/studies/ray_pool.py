"""Run trials on Ray. Each is an actor, so that it can hand over checkpoints while it trains."""

import os
import sys
import time
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ray

from icrl.core.errors import InputError, InputWarning
from icrl.runs.mirror import mirror_finished, run_id
from icrl.studies import shipping
from icrl.studies.trial import TrialJob, TrialOutcome, execute
from icrl.studies.workers import TrialResources

COPY_SECONDS = 30.0  # between copies of a running trial, unless it makes checkpoints more often
LEAST_COPY_SECONDS = 1.0


def wandb_account() -> dict[str, str]:
    """Give what another machine needs to act as this user: W&B's variables, and the key of `wandb login`."""
    from wandb.sdk.lib.wbauth import read_netrc_auth

    account = {name: value for name, value in os.environ.items() if name.startswith("WANDB_")}
    key = account.get("WANDB_API_KEY") or read_netrc_auth(host=account.get("WANDB_BASE_URL", "https://api.wandb.ai"))
    portable = {name: value for name, value in account.items() if not name.endswith(("_SERVICE", "_DIR"))}
    return portable | ({"WANDB_API_KEY": key} if key else {})


class _Runner:
    """The actor that runs one trial on a node, in a temporary folder."""

    def __init__(self) -> None:
        self._run: Path | None = None

    def run(
        self, parcel: shipping.Parcel, modules: str, account: dict[str, str]
    ) -> tuple[TrialOutcome, shipping.Files]:
        os.environ.update(account)
        sys.path.append(modules)
        with TemporaryDirectory(prefix="icrl-") as scratch:
            job = shipping.unpack(parcel, Path(scratch))
            self._run = job.path
            outcome = execute(job)
            self._run = None
            return outcome, shipping.read_run(job.path)

    def files_so_far(self) -> shipping.Files:
        try:
            return {} if self._run is None else shipping.read_run(self._run)
        except FileNotFoundError:  # it has just ended
            return {}


@dataclass(eq=False)
class _RunningTrial:
    """A trial on an actor. `result` and `copy` are Ray's references to values that are still to come."""

    job: TrialJob
    actor: Any
    result: Any
    copy: Any = None  # of its files so far, once one has been asked for
    copied_at: float = 0.0

    @property
    def copy_is_due(self) -> bool:
        interval = min(COPY_SECONDS, self.job.trial.settings.get("checkpoint_seconds", COPY_SECONDS))
        return self.copy is None and time.monotonic() - self.copied_at >= interval


class RayConnection:
    """A connection to a cluster. If the caller has one already, that is used and left open."""

    def __init__(self, address: str) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        self._connected_here = not ray.is_initialized()
        if self._connected_here:
            own = {"include_dashboard": False} if address == "local" else {}
            try:
                ray.init(address, logging_level="ERROR", log_to_driver=False, **own)
            except (ConnectionError, ValueError, RuntimeError) as error:
                raise InputError(f"--ray {address}: no cluster answers ({error}). Check it, or give `local`.") from None

    def close(self) -> None:
        if self._connected_here:
            ray.shutdown()


class RayPool:
    """Runs trials on a Ray cluster, and copies their files back while they run."""

    def __init__(self, address: str, count: int | None, resources: TrialResources) -> None:
        self._connection = RayConnection(address)
        self._count, self._running = count, list[_RunningTrial]()
        self._resources = resources
        if resources.gpus and not ray.cluster_resources().get("GPU"):
            if address == "local" or resources.gpu_is_optional:
                self._resources = resources._replace(gpus=0)  # each trial then says that it has none
            else:
                message = "No node of the cluster has a GPU yet. The trials ask for one, and wait until it has."
                warnings.warn(message, InputWarning, stacklevel=2)
        if not any(node["Resources"].get("CPU", 0) >= resources.cores for node in ray.nodes()) and count is None:
            self.close()
            raise InputError(
                f"no node of the cluster has {resources.cores} cores. "
                "Lower --threads, or give --workers to wait for one."
            )

    def capacity(self) -> int:
        cluster = ray.cluster_resources()
        return self._count or self._resources.trials_that_fit(cluster.get("CPU", 0), cluster.get("GPU", 0))

    def start(self, job: TrialJob) -> None:
        # An offline record names files by their full paths, so it is made here, from the finished run.
        online = job.trial.settings.get("wandb.mode") == "online"
        sent = job if online else job._replace(trial=job.trial.without_wandb())
        if online:
            run_id(job.path)  # made on this machine, so that it outlives the worker
        options = {"num_cpus": self._resources.cores, "num_gpus": self._resources.gpus, "max_concurrency": 2}
        actor = ray.remote(_Runner).options(**options).remote()
        # As an argument, since Ray's dashboard shows a runtime environment to all who open it.
        result = actor.run.remote(shipping.pack(sent), str(Path.cwd()), wandb_account() if online else {})
        self._running.append(_RunningTrial(job, actor, result, copied_at=time.monotonic()))

    def wait(self) -> tuple[TrialJob, TrialOutcome]:
        while True:
            ready, _ = ray.wait([running.result for running in self._running], timeout=LEAST_COPY_SECONDS)
            for running in self._running:
                if running.result in ready:
                    self._running.remove(running)
                    return running.job, self._collect(running)
                self._copy(running)

    def _copy(self, running: _RunningTrial) -> None:
        if running.copy_is_due:
            running.copy = running.actor.files_so_far.remote()
        if running.copy is not None and ray.wait([running.copy], timeout=0)[0]:
            with suppress(ray.exceptions.RayError):  # its result will say why
                shipping.store(running.job, ray.get(running.copy))
            running.copy, running.copied_at = None, time.monotonic()

    def _collect(self, running: _RunningTrial) -> TrialOutcome:
        try:
            outcome, files = ray.get(running.result)
        except ray.exceptions.RayError as error:
            return TrialOutcome(f"Its worker was lost ({type(error).__name__}).\n\n{error}", lost=True)
        finally:
            ray.kill(running.actor)
        shipping.store(running.job, files)
        if running.job.trial.settings.get("wandb.mode") == "offline" and outcome.failure is None:
            messages: list[str] = []
            mirror_finished(running.job.path, {"wandb.mode": "offline"}, messages.append)
            return outcome._replace(warnings=(*outcome.warnings, *messages))
        return outcome

    def close(self) -> None:
        for running in self._running:
            ray.kill(running.actor)
        self._connection.close()
