"""Call an object's methods in a worker, and notice when a call hangs or its process dies.

A worker is forked, so a closure or a class of `__main__` needs no pickling and a script no `__main__` guard. The
standard pools need both, and give up every task when one worker dies.
"""

import os
import pickle
import select
import signal
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from icrl.core.errors import DivergedError
from icrl.core.processes import CAN_FORK, Child

CLOSING_SECONDS = 5.0


class WorkerLostError(Exception):
    """The message says how: it hung, or it died."""


class Worker(Child):
    """A forked process that builds one object, and then calls its methods on request."""

    def __init__(self, build: Callable[[], Any], core: int | None = None) -> None:
        seed = np.random.randint(2**31)  # or environments that use the global streams would all draw alike
        super().__init__(partial(_serve, build, core), seed)
        self._is_asked, self._ready = False, select.poll()
        self._ready.register(self.pipe, select.POLLIN)

    def send(self, method: str, *arguments: Any) -> None:
        self._is_asked = True
        with suppress(OSError):  # `receive` says how it died
            self.pipe.send_bytes(pickle.dumps((method, arguments)))

    def receive(self, is_alive: Callable[[], bool]) -> Any:
        """`is_alive` is asked while it waits."""
        while not self._ready.poll(200):
            if not is_alive():
                self.kill()
                raise WorkerLostError("hung")
        try:
            result = pickle.loads(self.pipe.recv_bytes())
        except (EOFError, OSError):
            status = self.kill()
            how = f"exit status {status}" if status >= 0 else signal.strsignal(-status)
            raise WorkerLostError(f"died ({how})") from None
        self._is_asked = False
        if isinstance(result, BaseException):
            raise result
        return result

    def close(self) -> None:
        if self.is_ours:
            if not self._is_asked:
                self.send("close")
                self.pipe.poll(CLOSING_SECONDS)
            self.kill()


def cores_for(count: int) -> Sequence[int | None]:
    """Workers that are as many as the cores keep to one each. Fewer may share the machine, and are left to move."""
    cores = sorted(os.sched_getaffinity(0)) if CAN_FORK else []
    return cores if len(cores) == count else [None] * count


def _serve(build: Callable[[], Any], core: int | None, pipe: Connection) -> None:
    # Or a worker that is woken takes its parent's core, before the parent has woken the next.
    with suppress(OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        if core is not None:
            os.sched_setaffinity(0, {core})
    served = None
    while True:
        method, arguments = pickle.loads(pipe.recv_bytes())
        try:
            served = served or build()
            answer = pickle.dumps(getattr(served, method)(*arguments))
        except Exception as error:  # the user's code can raise anything
            answer = _carried(error)
        pipe.send_bytes(answer)


def _carried(error: Exception) -> bytes:
    if not isinstance(error, DivergedError):
        error.add_note(f"In a worker process:\n{''.join(traceback.format_tb(error.__traceback__)[-3:]).rstrip()}")
    try:
        pickle.loads(carried := pickle.dumps(error))
    except Exception:  # its class may be local, or take other arguments than it keeps
        return pickle.dumps(RuntimeError("".join(traceback.format_exception_only(error)).rstrip()))
    return carried


@contextmanager
def alarm(seconds: float, hung: Callable[[], None]) -> Iterator[None]:
    """Call `hung` at this interval within the block. Only the main thread can, and only if no other alarm is set."""
    if not CAN_FORK or threading.current_thread() is not threading.main_thread() or any(signal.getitimer(0)):
        yield
        return
    before = signal.signal(signal.SIGALRM, lambda *_: hung())
    signal.setitimer(signal.ITIMER_REAL, seconds, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before or signal.SIG_DFL)
