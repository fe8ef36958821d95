"""Let Ctrl-C and SIGTERM wait for the next point at which a run can be saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from icrl.core.errors import Interrupted

SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def noting_signals() -> Iterator[list[int]]:
    """Gives the signals that have come. A second one stops at once. Only the main thread can take any."""
    received: list[int] = []

    def note(number: int, frame: object) -> None:
        if received:
            raise Interrupted(signal_number=number)
        received.append(number)

    main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, note) for number in (SIGNALS if main else ())}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
