"""Where trials run: in this process, or in a pool of local ones."""

import os
import signal
import threading
from contextlib import suppress
from multiprocessing import get_context, parent_process
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import NamedTuple, Protocol

import joblib
import torch

from icrl.studies.trial import Job, Outcome, execute


class Workers(Protocol):
    def capacity(self) -> int:
        """Trials at once."""

    def start(self, job: Job) -> None: ...

    def wait(self) -> tuple[Job, Outcome]:
        """For the next trial to end."""

    def close(self) -> None:
        """Stop what is still running. Its last checkpoint stays."""


class Needs(NamedTuple):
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

    def start(self, job: Job) -> None:
        self._job = job

    def wait(self) -> tuple[Job, Outcome]:
        return self._job, execute(self._job)

    def close(self) -> None:
        pass


class _Worker(NamedTuple):
    process: BaseProcess
    pipe: Connection


class LocalPool:
    """The standard pools give up every task when one worker dies, and this one only replaces it."""

    def __init__(self, count: int | None, needs: Needs) -> None:
        gpus = torch.cuda.device_count() if needs.gpus else 0
        self._gpus = gpu_names(gpus)
        self._count = count or needs.fitting(joblib.cpu_count(), gpus)
        self._workers: dict[int, _Worker] = {}
        self._jobs: dict[int, Job] = {}

    def capacity(self) -> int:
        return self._count

    def start(self, job: Job) -> None:
        slot = next(slot for slot in range(self._count) if slot not in self._jobs)
        if slot not in self._workers or not self._workers[slot].process.is_alive():
            ours, theirs = get_context("spawn").Pipe()
            gpu = self._gpus[slot % len(self._gpus)] if self._gpus else None
            process = get_context("spawn").Process(target=_serve, args=(theirs, gpu))
            process.start()
            theirs.close()
            self._workers[slot] = _Worker(process, ours)
        self._jobs[slot] = job
        self._workers[slot].pipe.send(job)

    def wait(self) -> tuple[Job, Outcome]:
        ready = wait([self._workers[slot].pipe for slot in self._jobs])
        slot = next(slot for slot in self._jobs if self._workers[slot].pipe in ready)
        job, (process, pipe) = self._jobs.pop(slot), self._workers[slot]
        try:
            return job, pipe.recv()
        except (EOFError, OSError):
            process.join()
            return job, Outcome(f"Its worker died, with exit status {process.exitcode}.", lost=True)

    def close(self) -> None:
        for process, _ in self._workers.values():
            process.kill()
            process.join()


def gpu_names(count: int) -> list[str]:
    """As a child process must name the GPUs that this one sees."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (visible.split(",") if visible else list(map(str, range(count))))[:count]


def _serve(pipe: Connection, gpu: str | None) -> None:
    if gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the study stops its workers itself
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            pipe.send(execute(pipe.recv()))


def _end_with_parent() -> None:
    """An orphan would keep its run locked against the study's next start."""
    if (parent := parent_process()) is not None:
        parent.join()
        os._exit(1)
