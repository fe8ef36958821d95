"""The cores that a process may use, and how a worker is forked and tied to its parent."""

import gc
import os
import random
import signal
import sys
import threading
import time
import warnings

import numpy as np

from icrl.core.lazy import joblib

CAN_FORK = sys.platform == "linux"  # macOS's own libraries do not survive it
MAX_DEFAULT_THREADS = 8


def core_count() -> int:
    """It respects the process's affinity and a container's quota."""
    return joblib.cpu_count()


def default_threads() -> int:
    return min(core_count(), MAX_DEFAULT_THREADS)


def fork() -> int:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of threads that it never uses
        return os.fork()


def detach(parent: int, seed: int) -> None:
    """The first thing that a forked worker does. `seed` is for the global random streams."""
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
