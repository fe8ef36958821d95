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
    """What another machine needs to act as this user: W&B's variables, and the key that `wandb login` stored."""
    from wandb.sdk.lib.wbauth import read_netrc_auth

    account = {name: value for name, value in os.environ.items() if name.startswith("WANDB_")}
    key = account.get("WANDB_API_KEY") or read_netrc_auth(host=account.get("WANDB_BASE_URL", "https://api.wandb.ai"))
    portable = {name: value for name, value in account.items() if not name.endswith(("_SERVICE", "_DIR"))}
    return portable | ({"WANDB_API_KEY": key} if key else {})


class _Runner:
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

    def so_far(self) -> shipping.Files:
        try:
            return {} if self._run is None else shipping.read_run(self._run)
        except FileNotFoundError:  # it has just ended
            return {}


@dataclass(eq=False)
class _Running:
    job: TrialJob
    actor: Any
    result: Any
    copy: Any = None  # that has been asked for
    copied_at: float = 0.0

    @property
    def copy_is_due(self) -> bool:
        interval = min(COPY_SECONDS, self.job.trial.settings.get("checkpoint_seconds", COPY_SECONDS))
        return self.copy is None and time.monotonic() - self.copied_at >= interval


class RayConnection:
    """To a cluster, unless the caller has one already."""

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
    def __init__(self, address: str, count: int | None, needs: TrialResources) -> None:
        self._connection = RayConnection(address)
        self._count, self._running = count, list[_Running]()
        self._needs = needs
        if needs.gpus and not ray.cluster_resources().get("GPU"):
            if address == "local" or needs.can_do_without:
                self._needs = needs._replace(gpus=0)  # each trial then says that it has none
            else:
                message = "No node of the cluster has a GPU yet. The trials ask for one, and wait until it has."
                warnings.warn(message, InputWarning, stacklevel=2)
        if not any(node["Resources"].get("CPU", 0) >= needs.cores for node in ray.nodes()) and count is None:
            self.close()
            raise InputError(
                f"no node of the cluster has {needs.cores} cores. Lower --threads, or give --workers to wait for one."
            )

    def capacity(self) -> int:
        resources = ray.cluster_resources()
        return self._count or self._needs.fitting(resources.get("CPU", 0), resources.get("GPU", 0))

    def start(self, job: TrialJob) -> None:
        # An offline record names files by their full paths, so it is made here, from the finished run.
        online = job.trial.settings.get("wandb.mode") == "online"
        sent = job if online else job._replace(trial=job.trial.without_wandb())
        if online:
            run_id(job.path)  # so that it outlives the worker
        options = {"num_cpus": self._needs.cores, "num_gpus": self._needs.gpus, "max_concurrency": 2}
        actor = ray.remote(_Runner).options(**options).remote()
        # As an argument, since Ray's dashboard shows a runtime environment to all who open it.
        result = actor.run.remote(shipping.pack(sent), str(Path.cwd()), wandb_account() if online else {})
        self._running.append(_Running(job, actor, result, copied_at=time.monotonic()))

    def wait(self) -> tuple[TrialJob, TrialOutcome]:
        while True:
            ready, _ = ray.wait([one.result for one in self._running], timeout=LEAST_COPY_SECONDS)
            for one in self._running:
                if one.result in ready:
                    self._running.remove(one)
                    return one.job, self._ended(one)
                self._copy(one)

    def _copy(self, one: _Running) -> None:
        if one.copy_is_due:
            one.copy = one.actor.so_far.remote()
        if one.copy is not None and ray.wait([one.copy], timeout=0)[0]:
            with suppress(ray.exceptions.RayError):  # its result will say why
                shipping.store(one.job, ray.get(one.copy))
            one.copy, one.copied_at = None, time.monotonic()

    def _ended(self, one: _Running) -> TrialOutcome:
        try:
            outcome, files = ray.get(one.result)
        except ray.exceptions.RayError as error:
            return TrialOutcome(f"Its worker was lost ({type(error).__name__}).\n\n{error}", lost=True)
        finally:
            ray.kill(one.actor)
        shipping.store(one.job, files)
        if one.job.trial.settings.get("wandb.mode") == "offline" and outcome.failure is None:
            said: list[str] = []
            mirror_finished(one.job.path, {"wandb.mode": "offline"}, said.append)
            return outcome._replace(warnings=(*outcome.warnings, *said))
        return outcome

    def close(self) -> None:
        for one in self._running:
            ray.kill(one.actor)
        self._connection.close()
