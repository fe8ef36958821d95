"""The benchmark on a MuJoCo task. Each rate is set against that of the bare physics at the same time."""

import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from statistics import harmonic_mean, median
from tempfile import TemporaryDirectory
from typing import Any

import gymnasium
from rich.console import Console

from icrl.bench import scaling
from icrl.bench.paced import timed_run
from icrl.bench.references import Physics, sb3_rate
from icrl.core.errors import InputError
from icrl.core.types import Metrics
from icrl.runs import folder
from icrl.runs.experiment import Experiment
from icrl.settings.resolve import resolve

REFERENCE_ROLLOUTS = 3
SB3_REPEATS = 3  # at most, since they are slow
# Commands whose start-up is timed.
STARTS = {"help": ("-m", "icrl", "--help"), "list": ("-m", "icrl", "list"), "import_torch": ("-c", "import torch")}


def benchmark(
    flags: Mapping[str, Any], compare: Sequence[str], seeds: Sequence[Any], target: float | None, out: Path | None
) -> Metrics:
    """Time runs with the settings in `flags`. A figure is the median of its repeats, and `spread` has their range."""
    experiments = [Experiment(resolve(**flags, seed=seed)) for seed in seeds]
    experiments += [Experiment(resolve(**flags, seed=seeds[0], method=method)) for method in compare]
    settings, console = experiments[0].settings, Console(stderr=True, highlight=False, markup=False)
    names = [f"{one.settings.method}_{one.settings.seed}" for one in experiments]
    if len(set(names)) < len(names):
        raise InputError("a seed or a method is named twice, and the default method always runs. Name each once.")
    if out is not None:
        folder.check_free(out)
    references, runs = References(experiments[0]), []
    if not references.sb3:
        console.print("Stable-Baselines3 is left out: install the `sb3` extra to compare with it.")
    references.time()
    # Each in a process of its own, so that the peak memory is its training's alone.
    with (
        TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as pool,
    ):
        for experiment, name in zip(experiments, names, strict=True):
            console.print(f"Timing {experiment.settings.method}, seed {experiment.settings.seed}")
            runs.append(pool.submit(timed_run, experiment.settings, target, Path(out or scratch, name)).result())
            references.time()
        growth = pool.submit(scaling.growth, settings).result()

    ours, compared = runs[: len(seeds)], runs[len(seeds) :]
    figures = {key: [run[key] for run in ours] for key in ours[0]} | references.figures()
    share = median(figures["share_of_physics"])
    for name in ("sb3", "sb3_default"):
        figures[f"times_{name}"] = [share / theirs for theirs in figures.get(f"{name}_share_of_physics", ())]
    return settings.model_dump(include={"task", "method", "steps", "threads", "device", "physics"}) | {
        **{key: _median(values) for key, values in figures.items()},
        "spread": {key: [min(values), max(values)] for key, values in figures.items() if values and None not in values},
        "by_seed": {key: figures[key] for key in ("feasible_reward", "violation_rate", "physics_steps_to_target")},
        **{
            experiment.settings.method: run | {"share_of_default": run["share_of_physics"] / share}
            for experiment, run in zip(experiments[len(seeds) :], compared, strict=True)
        },
        "update_seconds": scaling.update_seconds(settings),
        "growth": growth,
    }


def _median(values: Sequence[float | None]) -> float | None:
    """Return the median, in which a target that was never reached counts as the latest."""
    middle = median([float("inf") if value is None else value for value in values] or [float("inf")])
    return None if middle == float("inf") else middle


class References:
    """Times what a run is compared with: the environment alone, Stable-Baselines3, and the command's start-up."""

    def __init__(self, experiment: Experiment) -> None:
        settings, self._physics = experiment.settings, Physics(experiment)
        self._steps = REFERENCE_ROLLOUTS * settings.ppo.envs * settings.ppo.rollout_steps
        self._timings: dict[str, list[float]] = defaultdict(list)
        rate = partial(
            sb3_rate, partial(gymnasium.make, self._physics.simulator.robot.gymnasium_id), settings, self._steps
        )
        # Stable-Baselines3 gets whichever number of torch threads suits it.
        self.sb3 = {
            name: lambda ours=ours: max(rate(threads, ours) for threads in {1, settings.threads or 1})
            for name, ours in (("sb3", True), ("sb3_default", False))
            if find_spec("stable_baselines3")
        }

    def time(self) -> None:
        self._against_physics("env", partial(self._physics.rate, self._steps, bare=False))
        if len(self._timings["env_steps_per_second"]) > SB3_REPEATS:
            return
        for name, rate in self.sb3.items():
            self._against_physics(name, rate)
        for name, arguments in STARTS.items():
            started = time.perf_counter()
            subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
            self._timings[f"{name}_seconds"].append(time.perf_counter() - started)

    def _against_physics(self, name: str, timing: Callable[[], float]) -> None:
        before, rate, after = self._physics.rate(self._steps), timing(), self._physics.rate(self._steps)
        self._timings[f"{name}_steps_per_second"].append(rate)
        self._timings[f"{name}_share_of_physics"].append(rate / harmonic_mean([before, after]))

    def figures(self) -> dict[str, list[float]]:
        return {"sb3_steps_per_second": []} | self._timings
