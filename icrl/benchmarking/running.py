"""The benchmark's two commands: make its tasks, and score a method on them. Each goes on where it was stopped."""

import os
import time
import traceback
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from rich.console import Console
from threadpoolctl import threadpool_limits

from icrl.agents.devices import one_math_thread
from icrl.benchmarking import table
from icrl.benchmarking.evidence import evidence_of
from icrl.benchmarking.making import make_task, task_names
from icrl.benchmarking.methods import BenchmarkMethod
from icrl.benchmarking.pool import results
from icrl.benchmarking.scoring import score
from icrl.benchmarking.simulators import FITTING, SIMULATORS, SPLIT_OF, SPLITS, VALIDATION, require_package
from icrl.benchmarking.tasks import StoredTask
from icrl.core.arguments import PathLike, as_path
from icrl.core.errors import InputError, Interrupted, unknown
from icrl.core.files import make_folder
from icrl.core.types import Metrics
from icrl.reports.formats import Line
from icrl.runs.writer import locked
from icrl.settings.resolve import flatten

ALL = "all"


def make_benchmark(
    folder: PathLike,
    *,
    only: str | Sequence[str] | None = None,
    draw: int = 0,
    workers: int | None = None,
    ray: str | None = None,
    progress: bool = True,
) -> Metrics:
    """Make the benchmark's tasks, and store their episodes.

    Args:
        folder: Where the tasks go, a file for each. Those that are there already are skipped.
        only: A split, a simulator or a task. By default, all.
        draw: Another number gives other rules and experts, on the same simulators.
        workers: Processes, by default one for each core.
        ray: Run on Ray: `local`, or a cluster's address.
    """
    _check_count("draw", draw, 0)
    _check_count("workers", workers, 1)
    home, console = as_path(folder), _console(progress)
    names = _chosen([name for simulator in SIMULATORS for name in task_names(simulator, draw)], only or ALL)
    make_folder(home)
    left = [name for name in names if not (home / f"{name}.npz").exists()]
    with _resumable():
        for count, task in enumerate(results(_made, left, workers, ray), 1):
            task.save(home / f"{task.name}.npz")
            console.print(f"[{count}/{len(left)}] {task.name}")
    return {"folder": str(home), "tasks": len(names), "made": len(left)}


def run_benchmark(
    folder: PathLike,
    method: PathLike = "rule-search",
    *,
    out: PathLike,
    evidence: str = "bad",
    only: str | Sequence[str] | None = None,
    overrides: Mapping[str, Any] | None = None,
    workers: int | None = None,
    ray: str | None = None,
    progress: bool = True,
) -> Metrics:
    """Score a method on the benchmark's stored tasks.

    A task on which the method raises an error is counted in `failed`, and is tried again by the next call.

    Args:
        folder: The folder of the stored tasks.
        method: A name from `icrl list`, a YAML file, module:function, or a baseline: extremes, tree or clone.
        out: A CSV file, which gets a row for each task. It may hold other methods, and its rows are not run again.
        evidence: What the method gets beside the expert's episodes: good (nothing), reward, bad, adversaries or
            simulator.
        only: A split, a simulator, a task, or all. By default, the fitting and the validation splits.
        workers: Processes, by default one for each core.
        ray: Run on Ray: `local`, or a cluster's address.
    """
    _check_count("workers", workers, 1)
    if not isinstance(method, str | os.PathLike):
        raise InputError(
            f"'method' is a {type(method).__name__}. Give a name that a worker can import: module:function."
        )
    home, path, console = as_path(folder), as_path(out), _console(progress)
    chosen = BenchmarkMethod(os.fspath(method).strip(), evidence.strip().lower(), flatten(overrides or {}))
    chosen.check()
    stored = [file.stem for file in sorted(home.glob("*.npz")) if _simulator_of(file.stem) in SIMULATORS]
    if not stored:
        raise InputError(f"{home}: holds no task. Make them with `icrl benchmark make`.")
    names = _chosen(stored, only or (FITTING, VALIDATION))
    with locked(path.parent, "table", f".{path.name}.lock"), _resumable():
        rows = {(row["task"], row["method"]): row for row in table.read_table(path)}
        finished = {
            name for name, label in rows if label == chosen.label and rows[name, label]["status"] != table.FAILED
        }
        jobs = [(StoredTask.load(home / f"{name}.npz"), chosen) for name in names if name not in finished]
        failures = dict[Any, str]()
        for count, (row, failure) in enumerate(results(_scored, jobs, workers, ray), 1):
            rows[row["task"], chosen.label] = row
            table.write_table(path, rows.values())
            if failure:
                failures[row["task"]] = failure
                outcome = f"FAILED: {row['rule']}"
            else:
                outcome = {True: "right", False: "wrong", None: "scored"}[row["right"]]
            console.print(f"[{count}/{len(jobs)}] {row['task']} {outcome}")
    own = [rows[name, chosen.label] for name in names]
    return {"summary": table.summary(own), "failed": len(failures), "failures": failures, "out": str(path)}


def _made(name: str) -> StoredTask:
    with threadpool_limits(1):
        return make_task(name)


def _scored(job: tuple[StoredTask, BenchmarkMethod]) -> tuple[Line, str | None]:
    """Score one method on one task. Return the row, and the traceback of any failure."""
    task, method = job
    labels = {"task": task.name, "simulator": task.simulator, "split": task.split, "kind": task.about["kind"]}
    labels["method"], started = method.label, time.process_time()
    try:
        with one_math_thread(), torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
            answer = method.answer(evidence_of(task, method.evidence))
            seconds = time.process_time() - started
            return table.row_of(labels | score(answer, task) | {"seconds": seconds}), None
    except Exception as error:  # a user's method can raise anything
        failed = {"status": table.FAILED, "right": False, "fits": False, "rule": f"{type(error).__name__}: {error}"}
        return table.row_of(labels | failed), traceback.format_exc()


def _simulator_of(task: str) -> str:
    return task.rpartition("-")[0]


def _chosen(names: Sequence[str], only: str | Sequence[str]) -> list[str]:
    """Return the tasks that `only` asks for, after checking that their simulators are installed."""
    wanted = {word.strip().lower() for word in ([only] if isinstance(only, str) else only)}
    if unknown_words := wanted - {ALL, *SPLITS, *SIMULATORS, *names}:
        raise unknown("split, simulator or task", min(unknown_words), [ALL, *SPLITS, *SIMULATORS])
    chosen = [name for name in names if wanted & {ALL, name, _simulator_of(name), SPLIT_OF[_simulator_of(name)]}]
    if not chosen:
        raise InputError(f"no stored task is of {' or '.join(sorted(wanted))}. Make some, or change --only.")
    for simulator in dict.fromkeys(map(_simulator_of, chosen)):
        require_package(simulator)
    return chosen


def _check_count(name: str, value: int | None, least: int) -> None:
    if value is not None and not (isinstance(value, int) and value >= least):
        raise InputError(f"bad value {value!r} for '{name}'. Give a whole number from {least}.")


def _console(progress: bool) -> Console:
    return Console(stderr=True, quiet=not progress, markup=False, highlight=False, soft_wrap=True, emoji=False)


@contextmanager
def _resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise Interrupted("What is finished is saved. Give the same command to go on.") from None
