"""Read a file in another process, so that a library that crashes, hangs or fills the memory costs only that file."""

import multiprocessing
import os
import resource
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from joblib.externals import loky

from icrl.core.errors import InputError
from icrl.core.processes import end_with
from icrl.demos.table import Table

MAX_MEMORY = 2**32  # bytes
MAX_UNPACKED = 2**36  # bytes of a temporary file, into which a ROS 2 bag that is packed as a whole is unpacked
SECONDS = 60  # that any file may take
SECONDS_PER_BYTE = 5e-6  # on top of that
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # each thread's buffers would count as memory
IDLE_SECONDS = 60  # after which a process ends

_idle: list[Any] = []  # idle workers. Each reads one file at a time, so that its crash is that file's
os.register_at_fork(after_in_child=_idle.clear)


def read_apart(read: Callable[[Path], list[Table]], path: Path) -> list[Table]:
    if multiprocessing.current_process().daemon:  # such as a Pool's worker, which may start no other
        return read(path)
    size = sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path]))
    seconds = SECONDS + SECONDS_PER_BYTE * size
    try:
        worker = _idle.pop()
    except IndexError:
        worker = loky.ProcessPoolExecutor(
            1, timeout=IDLE_SECONDS, initializer=_confine, initargs=(os.getpid(),), env=ONE_THREAD
        )
    future = worker.submit(read, path.absolute())
    try:
        return future.result(seconds)
    except loky.BrokenProcessPool:
        raise InputError("is damaged, so that its library crashed. Copy or save it again.") from None
    except TimeoutError:
        raise InputError(f"is damaged, or takes over the limit of {seconds:.0f} s to read. Copy it again.") from None
    except MemoryError:
        raise InputError(f"unpacks to more than the limit of {MAX_MEMORY:,} bytes, or is damaged. Split it.") from None
    finally:
        if future.done() and not isinstance(future.exception(), loky.BrokenProcessPool):
            _idle.append(worker)
        else:
            worker.shutdown(kill_workers=True)


def _confine(parent: int) -> None:
    """Silence this worker, limit its memory and its files, and have it end with its parent."""
    end_with(parent)
    for stream in (1, 2):  # the libraries print their complaints
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    for kind, most in (
        (resource.RLIMIT_DATA, MAX_MEMORY),
        (resource.RLIMIT_FSIZE, MAX_UNPACKED),
        (resource.RLIMIT_CORE, 0),
    ):
        with suppress(ValueError):  # the system's own limit is lower
            resource.setrlimit(kind, (most, most))
