"""How many cores a run takes."""

import joblib

MAX_DEFAULT_THREADS = 8


def default_threads() -> int:
    """It respects the process's affinity and a container's quota."""
    return min(joblib.cpu_count(), MAX_DEFAULT_THREADS)
