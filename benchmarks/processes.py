"""Time a Python program as a whole process, with its start-up."""

import subprocess
import sys

# A process begins with the peak memory of the one that started it, so a bare interpreter starts each.
TIMER = """
import os, subprocess, sys, time
started = time.perf_counter()
_, _, used = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)
print(time.perf_counter() - started, used.ru_utime + used.ru_stime, used.ru_maxrss, file=sys.stderr)
"""


def timed(*arguments: object) -> tuple[str, dict[str, float]]:
    """What it prints, and its figures."""
    command = [sys.executable, "-c", TIMER, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    if not done.stdout:
        raise RuntimeError(done.stderr)
    seconds, cpu_seconds, peak = map(float, done.stderr.splitlines()[-1].split())
    megabytes = peak * (1 if sys.platform == "darwin" else 1024) / 1e6
    return done.stdout, {"seconds": seconds, "cpu_seconds": cpu_seconds, "peak_memory_mb": megabytes}
