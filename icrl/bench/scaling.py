"""Time the parts of training that depend on the size of a batch and on the device."""

import time

import numpy as np

from icrl.agents.acceleration import WARM_UPS
from icrl.agents.building import new_agent
from icrl.agents.devices import one_math_thread
from icrl.bench.memory import peak_memory_mb
from icrl.core.types import Metrics
from icrl.runs.experiment import Experiment
from icrl.settings.resolve import changed
from icrl.settings.schema import Settings
from icrl.training.collector import Collector
from icrl.training.loop import Loop, budget

SIMULATIONS = (16, 64, 256, 1024, 4096)
ROLLOUT_STEPS = 8
LEAST_STEPS = 0.02  # the share of the benchmark's steps that is timed at each size
UPDATES = 5


class Clock:
    """An observer that notes the time and the step count of each update."""

    def __init__(self) -> None:
        self.marks: list[tuple[float, int]] = []

    def record(self, row: Metrics) -> None:
        self.marks.append((time.perf_counter(), row["env_steps"]))

    def between_updates(self, loop: Loop, round_over: bool) -> None:
        """Nothing is saved."""


def growth(settings: Settings) -> Metrics:
    """Time training with more and more simulations. Sizes rise, so the peak memory so far is each one's own."""
    results = {}
    for envs in (size for size in SIMULATIONS if 16 * size * ROLLOUT_STEPS <= settings.steps):
        updates = max(2, int(LEAST_STEPS * settings.steps / envs / ROLLOUT_STEPS))
        rate = training_rate(settings, envs, ROLLOUT_STEPS, updates)
        results[f"{envs} simulations"] = {"steps_per_second": rate, "peak_memory_mb": peak_memory_mb()}
    return results


def training_rate(settings: Settings, envs: int, rollout_steps: int, updates: int) -> float:
    """Return the oracle's steps a second, once it has warmed up."""
    clock, skipped = Clock(), WARM_UPS if settings.device == "cuda" else 0
    sizes = {"ppo.envs": envs, "ppo.rollout_steps": rollout_steps, "rounds.count": 1, "method": "oracle"}
    Experiment(changed(settings, sizes | {"steps": envs * rollout_steps * (skipped + 1 + updates)})).run(clock)
    seconds, taken = np.subtract(clock.marks[-1], clock.marks[skipped])
    return taken / seconds


def update_seconds(settings: Settings) -> Metrics:
    """Time one update alone, and on a GPU also as CUDA graphs."""
    ppo, task, results = settings.ppo, Experiment(settings).task, {}
    for graphs in (False, True) if settings.device == "cuda" else (False,):
        agent = new_agent(task, task.cost_count, changed(settings, {"ppo.cuda_graphs": graphs, "threads": 1}))
        collector = Collector(task, ppo.envs, ppo.rollout_steps, 1, np.random.default_rng(0), settings.threads or 1)
        collected, times = collector.collect(agent.policy.frozen()), []
        with one_math_thread():
            for _ in range(WARM_UPS + 1 + UPDATES):
                started = time.perf_counter()
                agent.learn(*collected, budget(settings, task.horizon), 0)  # which waits for the device
                times.append(time.perf_counter() - started)
        results["graphs" if graphs else "eager"] = float(np.median(times[-UPDATES:]))
    return results
