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
    def capacity(self) -> int:
        """Trials at once."""

    def start(self, job: TrialJob) -> None: ...

    def wait(self) -> tuple[TrialJob, TrialOutcome]:
        """For the next trial to end."""

    def close(self) -> None:
        """Stop what is still running. Its last checkpoint stays."""


class TrialResources(NamedTuple):
    """Of each trial."""

    cores: int
    gpus: float
    can_do_without: bool = False  # a GPU, as under device `auto`

    def fitting(self, cores: float, gpus: float) -> int:
        by_cores = cores // self.cores
        return max(1, int(min(by_cores, gpus * int(1 / self.gpus)) if self.gpus and gpus else by_cores))


class InProcess:
    def capacity(self) -> int:
        return 1

    def start(self, job: TrialJob) -> None:
        self._job = job

    def wait(self) -> tuple[TrialJob, TrialOutcome]:
        return self._job, execute(self._job)

    def close(self) -> None:
        pass


class LocalPool:
    """An executor gives up every task when one of its workers dies, so each worker has its own."""

    def __init__(self, count: int | None, needs: TrialResources) -> None:
        gpus = torch.cuda.device_count() if needs.gpus else 0
        self._gpus, self._count = gpu_names(gpus), count or needs.fitting(joblib.cpu_count(), gpus)
        self._workers: dict[int, tuple[ProcessPoolExecutor, Future[int]]] = {}  # each with its process's number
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
        done = next(as_completed(self._running))
        slot, job = self._running.pop(done)
        try:
            return job, done.result()
        except BrokenExecutor:
            del self._workers[slot]
            return job, TrialOutcome("Its worker died.", lost=True)

    def close(self) -> None:
        for executor, pid in self._workers.values():
            with suppress(BrokenExecutor, ProcessLookupError):
                os.kill(pid.result(), signal.SIGKILL)
            executor.shutdown()


def gpu_names(count: int) -> list[str]:
    """As a child process must name the GPUs that this one sees."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (visible.split(",") if visible else list(map(str, range(count))))[:count]


def _prepare(parent: int, gpu: str | None) -> None:
    if gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the study stops its workers itself
    end_with(parent)
