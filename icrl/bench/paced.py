"""Time a whole run. The physics is timed between its rounds, since a machine's speed drifts."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean, harmonic_mean
from typing import Any

from icrl.api.training import run_into
from icrl.bench.memory import peak_memory_mb
from icrl.bench.references import Physics
from icrl.core.types import Metrics
from icrl.runs import folder
from icrl.runs.experiment import Experiment
from icrl.runs.observer import RunObserver
from icrl.settings.schema import Settings
from icrl.training.loop import Loop

PHYSICS_SHARE = 0.003  # each timing of the physics takes this share of the run's steps
WINDOW = 16  # consecutive updates in which episodes ended, over which a target must be met


class Paced(RunObserver):
    """An observer that pauses the run's clock between rounds, to time the physics alone."""

    def __init__(self, physics: Physics, rates: list[float], *arguments: Any) -> None:
        super().__init__(*arguments)
        self._physics, self._rates = physics, rates
        self._time_physics()

    def between_updates(self, loop: Loop, round_over: bool) -> None:
        super().between_updates(loop, round_over)
        if round_over:
            self._time_physics()

    def _time_physics(self) -> None:
        paused = time.perf_counter()
        self._rates.append(self._physics.rate(max(1, int(PHYSICS_SHARE * self.steps))))
        self.started += time.perf_counter() - paused


def seconds_to(target: float, rows: Sequence[Metrics]) -> float | None:
    """Return when a window of updates first earns this feasible reward with no violation, or None if none does."""
    scored = [row for row in rows if row.get("feasible_reward") is not None]
    for end in range(WINDOW, len(scored) + 1):
        window = scored[end - WINDOW : end]
        safe = not any(row["violation_rate"] for row in window)
        if safe and fmean(row["feasible_reward"] for row in window) >= target:
            return window[-1]["seconds"]
    return None


def timed_run(
    settings: Settings, target: float | None, out: Path, reference: Callable[[Experiment], Any] = Physics
) -> Metrics:
    """Time a run, with its inference, its records and its checkpoints, and without its final scoring."""
    experiment = Experiment(settings)
    physics_rates: list[float] = []
    summary = run_into(out, experiment, False, partial(Paced, reference(experiment), physics_rates)).summary
    rate, bare = summary["env_steps"] / summary["train_seconds"], harmonic_mean(physics_rates)
    reached = None if target is None else seconds_to(target, folder.read_metrics(out))
    return {
        "steps_per_second": rate,
        "physics_steps_per_second": bare,
        "share_of_physics": rate / bare,
        "seconds_to_target": reached,
        "physics_steps_to_target": None if reached is None else reached * bare,
        "feasible_reward": summary["feasible_reward"],
        "violation_rate": summary["violation_rate"],
        "peak_memory_mb": peak_memory_mb(),
    }
