"""Time the refusal of files past each limit under a 2 GB cap, and the loading of many demonstrations. Linux only."""

import gzip
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import forkserver, get_context
from pathlib import Path

import gymnasium
import h5py
import numpy as np
import pyarrow as pa
from gymnasium.spaces import Box
from pyarrow import parquet

import icrl
from icrl.bench.memory import peak_memory_mb
from icrl.demos.files import packaged

CAP = 2 * 10**9  # bytes of address space
REPEATS = {".csv": 3, ".npz": 5}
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
    (folder / "long.csv.gz").write_bytes(gzip.compress((folder / "long.csv").read_bytes(), 1))
    yield "the same, packed", check("long.csv.gz")
    with h5py.File(folder / "long.h5", "w") as file:
        file.create_dataset("observations", (10**9, 4), "f")
    yield "an HDF5 array of four billion numbers", check("long.h5")
    parquet.write_table(pa.table({name: np.zeros(25_000_000, np.int8) for name in "abc"}), folder / "long.parquet")
    yield "a Parquet file of 75 million numbers", check("long.parquet")
    shutil.copy(folder / "packed.npz", folder / "packed.xlsx")
    yield "a workbook that unpacks past its limit", check("packed.xlsx")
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
    load, started = icrl.load_demos, time.perf_counter()
    load(path)
    return time.perf_counter() - started, peak_memory_mb()


def training(path: Path) -> str:
    icrl.train(TASK, "meicrl", demos=path, steps=300_000, threads=1, out=path.with_suffix(".run"), progress=False)
    return f"{peak_memory_mb():.0f} MB at the peak"


class Wide(gymnasium.Env):
    """A point that is paid to go right, among 998 inputs of noise."""

    observation_space, action_space = Box(-np.inf, np.inf, (999,), float), Box(-1, 1, (1,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.steps = self.np_random.uniform(-0.1, 0.1), 0
        return np.append(self.x, self.np_random.normal(size=998)), {}

    def step(self, action):
        self.x, self.steps = 0.95 * self.x + 0.2 * float(action[0]), self.steps + 1
        observation = np.append(self.x, self.np_random.normal(size=998))
        return observation, self.x, False, self.steps == 100, {"cost": float(self.x > 1.1)}


def wide_run(path: Path) -> str:
    demos = icrl.make_expert(
        Wide, 20, path.with_suffix(".npz"), policy=lambda observation: [(0.9 - 0.95 * observation[0]) / 0.2]
    )
    icrl.explain(icrl.train(Wide, path.name, demos=demos, steps=100_000, threads=1, out=path, progress=False))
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
        for method in ("rule-search", "meicrl"):
            print(f"{method} on 1,000 inputs: {fresh.submit(wide_run, folder / method).result()}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
