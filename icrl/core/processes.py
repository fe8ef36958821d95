"""The cores that a process may use, and its tie to its parent."""

import os
import threading
import time

from icrl.core.lazy import joblib

MAX_DEFAULT_THREADS = 8


def core_count() -> int:
    """It respects the process's affinity and a container's quota."""
    return joblib.cpu_count()


def default_threads() -> int:
    return min(core_count(), MAX_DEFAULT_THREADS)


def end_with(parent: int) -> None:
    """Have this worker end once its parent has. An orphan would keep its run locked."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
