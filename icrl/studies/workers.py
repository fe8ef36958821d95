"""Where trials run: in this process, or in a pool of local ones."""

import os
import signal
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, as_completed
from contextlib import suppress
from multiprocessing import get_context
from typing import NamedTuple, Protocol

import joblib
import torch

from icrl.core.processes import end_with
from icrl.studies.trial import TrialJob, TrialOutcome, execute


class Workers(Protocol):
    """A pool that runs trials."""

    def capacity(self) -> int:
        """Give the number of trials that can run at once."""

    def start(self, job: TrialJob) -> None: ...

    def wait(self) -> tuple[TrialJob, TrialOutcome]:
        """Wait for the next trial to end."""

    def close(self) -> None:
        """Stop what is still running. Its last checkpoint stays."""


class TrialResources(NamedTuple):
    """The cores and the share of a GPU that each trial takes."""

    cores: int
    gpus: float
    gpu_is_optional: bool = False  # as under device `auto`

    def trials_that_fit(self, cores: float, gpus: float) -> int:
        count = cores // self.cores
        if self.gpus and gpus:
            trials_per_gpu = int(1 / self.gpus)
            count = min(count, gpus * trials_per_gpu)
        return max(1, int(count))


class InProcess:
    """Runs one trial at a time in this process, where a debugger can follow it."""

    def capacity(self) -> int:
        return 1

    def start(self, job: TrialJob) -> None:
        self._job = job

    def wait(self) -> tuple[TrialJob, TrialOutcome]:
        return self._job, execute(self._job)

    def close(self) -> None:
        pass


class LocalPool:
    """Runs trials in local processes. Each has its own executor, which drops all its tasks if a process dies."""

    def __init__(self, count: int | None, resources: TrialResources) -> None:
        gpus = torch.cuda.device_count() if resources.gpus else 0
        self._gpus = gpu_names(gpus)
        self._count = count or resources.trials_that_fit(joblib.cpu_count(), gpus)
        self._workers: dict[int, tuple[ProcessPoolExecutor, Future[int]]] = {}  # each with its process id
        self._running: dict[Future[TrialOutcome], tuple[int, TrialJob]] = {}

    def capacity(self) -> int:
        return self._count

    def start(self, job: TrialJob) -> None:
        slot = min(set(range(self._count)) - {slot for slot, _ in self._running.values()})
        if slot not in self._workers:
            gpu = self._gpus[slot % len(self._gpus)] if self._gpus else None
            executor = ProcessPoolExecutor(1, get_context("spawn"), _prepare, (os.getpid(), gpu))
            self._workers[slot] = executor, executor.submit(os.getpid)
        try:
            self._running[self._workers[slot][0].submit(execute, job)] = slot, job
        except BrokenExecutor:  # it died while idle
            del self._workers[slot]
            self.start(job)

    def wait(self) -> tuple[TrialJob, TrialOutcome]:
        finished = next(as_completed(self._running))
        slot, job = self._running.pop(finished)
        try:
            return job, finished.result()
        except BrokenExecutor:
            del self._workers[slot]
            return job, TrialOutcome("Its worker died.", lost=True)

    def close(self) -> None:
        for executor, pid in self._workers.values():
            with suppress(BrokenExecutor, ProcessLookupError):
                os.kill(pid.result(), signal.SIGKILL)
            executor.shutdown()


def gpu_names(count: int) -> list[str]:
    """Name the GPUs that this process sees, as a child's `CUDA_VISIBLE_DEVICES` must name them."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (visible.split(",") if visible else list(map(str, range(count))))[:count]


def _prepare(parent: int, gpu: str | None) -> None:
    if gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the study stops its workers itself
    end_with(parent)
