"""Time the refusal of files past each limit under a 2 GB cap, and the loading of many demonstrations. Linux only."""

import os
import resource
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import forkserver, get_context
from pathlib import Path

import numpy as np

import icrl
from icrl.bench.memory import peak_memory_mb
from icrl.demos.files import packaged

CAP = 2 * 10**9  # bytes of address space
REPEATS = {".csv": 1, ".npz": 5}
TASK = "blocked-half-cheetah"


def too_large(folder: Path) -> Iterator[tuple[str, list[object]]]:
    def check(name: str) -> list[object]:
        return ["demos", "check", folder / name]

    for name in ("huge.npz", "huge.csv", "huge.pkl", "huge.yaml", "huge.txt"):
        (folder / name).touch()
        os.truncate(folder / name, 5 * 2**30)
    yield from ((f"a 5 GiB .{kind}", check(f"huge.{kind}")) for kind in ("npz", "csv", "pkl"))
    with zipfile.ZipFile(folder / "packed.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("observations.npy", bytes(2**30 + 1))
    yield "an archive that unpacks past 1 GiB", check("packed.npz")
    np.savez_compressed(folder / "wide.npz", observations=np.zeros((10, 10**6), np.int8))
    yield "an array of a million columns", check("wide.npz")
    (folder / "long.csv").write_text("episode,x,action\n" + "1,2,3\n" * 25_000_000)
    yield "a CSV file of 75 million numbers", check("long.csv")
    (folder / "deep.yaml").write_text("[" * 60_000)
    for label, name in (("a 5 GiB config", "huge.yaml"), ("a config 60,000 levels deep", "deep.yaml")):
        yield label, ["check", "--task", TASK, "--config", folder / name]
    yield "a 5 GiB map", ["solve", "--task", folder / "huge.txt"]


def refusal(arguments: list[object]) -> str:
    started = time.perf_counter()
    result = subprocess.run(
        [sys.executable, "-m", "icrl", *map(str, arguments)],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP)),
        capture_output=True,
    )
    return f"exit {result.returncode} in {time.perf_counter() - started:.1f} s"


def loading(path: Path) -> tuple[float, float]:
    load = icrl.load_demos
    before, started = peak_memory_mb(), time.perf_counter()
    load(path)
    return time.perf_counter() - started, peak_memory_mb() - before


def training(path: Path) -> str:
    icrl.train(TASK, "meicrl", demos=path, steps=300_000, threads=1, out=path.with_suffix(".run"), progress=False)
    return f"{peak_memory_mb():.0f} MB at the peak"


def main(folder: Path) -> None:
    # A process inherits its parent's peak memory, so these come from a server that starts while this one is small.
    forkserver.ensure_running()
    for label, arguments in too_large(folder):
        print(f"{label}: {refusal(arguments)}", flush=True)
    usual, rng = icrl.load_demos(packaged(TASK)), np.random.default_rng(0)
    with ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as fresh:
        for steps in (100_000, 1_000_000):
            many = icrl.Demos.join([usual] * (steps // len(usual.actions)))
            many.observations[:] += 1e-3 * rng.standard_normal(many.observations.shape, np.float32)
            for path in (folder / f"{steps}.csv", folder / f"{steps}.npz"):
                icrl.save_demos(many, path)
                seconds, megabytes = np.median(list(fresh.map(loading, [path] * REPEATS[path.suffix])), axis=0)
                print(f"loading {path.name}: {seconds:.3f} s, {megabytes:.0f} MB", flush=True)
        print(f"training on {path.name}: {fresh.submit(training, path).result()}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
