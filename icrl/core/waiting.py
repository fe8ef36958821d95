"""Show that a slow start is under way."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

FIRST_SECONDS = 1.0  # before the first message
LATER_SECONDS = 4.0  # between messages


@contextmanager
def waiting(doing: str, visible: bool = True, quiet: float = FIRST_SECONDS) -> Iterator[None]:
    """Print `doing` and the seconds so far while the block runs, once it has taken `quiet` seconds."""
    finished, began = threading.Event(), time.perf_counter()

    def tell() -> None:
        pause = quiet
        while visible and not finished.wait(pause):
            print(f"{doing}: {time.perf_counter() - began:.0f} s", file=sys.stderr, flush=True)
            pause = LATER_SECONDS

    threading.Thread(target=tell, daemon=True).start()
    try:
        yield
    finally:
        finished.set()
