"""Show that a slow start is under way."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

FIRST_SECONDS, LATER_SECONDS = 1.0, 4.0


@contextmanager
def waiting(doing: str, visible: bool = True, quiet: float = FIRST_SECONDS) -> Iterator[None]:
    """A block that ends within `quiet` seconds prints nothing."""
    over, began = threading.Event(), time.perf_counter()

    def tell() -> None:
        pause = quiet
        while visible and not over.wait(pause):
            print(f"{doing}: {time.perf_counter() - began:.0f} s", file=sys.stderr, flush=True)
            pause = LATER_SECONDS

    threading.Thread(target=tell, daemon=True).start()
    try:
        yield
    finally:
        over.set()
