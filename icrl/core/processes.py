"""The cores that a process may use, and how a worker is forked and tied to its parent."""

import gc
import os
import random
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection

import numpy as np

CAN_FORK = sys.platform == "linux"  # macOS's own libraries do not survive it
MAX_DEFAULT_THREADS = 8


def core_count() -> int:
    """Count the cores, within the process's affinity and a container's quota."""
    import joblib  # imported late, so that checking a single log starts sooner

    return joblib.cpu_count()


def default_threads() -> int:
    return min(core_count(), MAX_DEFAULT_THREADS)


class Child:
    """A forked copy of this process, which calls `job` with its end of `pipe`. One that fails only closes the pipe.

    `seed` is for the global random streams, and is by default the child's process id.
    """

    def __init__(self, job: Callable[[Connection], object], seed: int | None = None) -> None:
        self.pipe, theirs = Pipe()
        self._parent = os.getpid()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of threads that it never uses
            self._pid = os.fork()
        if not self._pid:
            try:
                _detach(self._parent, os.getpid() if seed is None else seed)
                job(theirs)
            finally:
                os._exit(0)
        theirs.close()

    @property
    def is_ours(self) -> bool:
        """Whether this process may end the child. A later fork inherits this object, but not the child."""
        return bool(self._pid) and os.getpid() == self._parent

    def kill(self) -> int:
        """End the child. Return its exit status, or minus the number of the signal that ended it."""
        pid, self._pid = self._pid, 0
        self.pipe.close()
        if not pid:  # to signal 0 would end this whole process group
            return 0
        with suppress(ProcessLookupError, ChildProcessError):  # something else has reaped it
            os.kill(pid, signal.SIGKILL)
            return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        return 0


def _detach(parent: int, seed: int) -> None:
    """Prepare a new child: leave its parent's garbage, signals and streams alone, and seed its random numbers."""
    gc.freeze()  # so that the parent's garbage closes nothing from here
    for number in (signal.SIGINT, signal.SIGTERM):  # the run saves itself first, and then stops its workers
        signal.signal(number, lambda *_: None)
    # A progress bar takes these over, under a lock that its thread may have held.
    sys.stdout, sys.stderr = (open(number, "w", buffering=1, closefd=False) for number in (1, 2))  # noqa: SIM115
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # its pool of threads was not forked
        torch.default_generator.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)
    end_with(parent)


def end_with(parent: int) -> None:
    """Have this worker end once its parent has. An orphan would keep its run locked."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
