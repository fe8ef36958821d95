"""Time a whole run. The physics is timed between its rounds, since a machine's speed drifts."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, harmonic_mean

from icrl.api.training import scoring_episodes
from icrl.bench.memory import peak_memory_mb
from icrl.bench.references import Physics
from icrl.core.types import Metrics
from icrl.experiment import Experiment
from icrl.runs import folder
from icrl.runs.monitor import Monitor
from icrl.runs.writer import RunWriter
from icrl.settings.schema import Settings
from icrl.training.loop import Loop
from icrl.training.scoring import score

PHYSICS_SHARE = 0.003  # of the run's steps, in each timing
WINDOW = 16  # updates in which episodes ended


class Paced(Monitor):
    def __init__(self, experiment: Experiment, writer: RunWriter) -> None:
        self._physics = Physics(experiment)
        super().__init__(experiment.settings, writer, visible=False)
        self.physics_rates: list[float] = []
        self._time_physics()

    def between_updates(self, loop: Loop, round_over: bool) -> None:
        super().between_updates(loop, round_over)
        if round_over:
            self._time_physics()

    def _time_physics(self) -> None:
        paused = time.perf_counter()
        self.physics_rates.append(self._physics.rate(int(PHYSICS_SHARE * self.steps)))
        self.started += time.perf_counter() - paused


def seconds_to(target: float, rows: Sequence[Metrics]) -> float | None:
    """When the training episodes of a window of updates first earn this feasible reward, and none violates."""
    scored = [row for row in rows if row.get("feasible_reward") is not None]
    for end in range(WINDOW, len(scored) + 1):
        window = scored[end - WINDOW : end]
        safe = not any(row["violation_rate"] for row in window)
        if safe and fmean(row["feasible_reward"] for row in window) >= target:
            return window[-1]["seconds"]
    return None


def timed_run(settings: Settings, target: float | None) -> Metrics:
    """It counts inference, the record and checkpoints, and leaves out the final scoring."""
    experiment = Experiment(settings)
    with tempfile.TemporaryDirectory() as out, RunWriter(Path(out)) as writer:
        monitor = Paced(experiment, writer)
        loop = experiment.run(monitor)
        rate, bare = loop.env_steps / monitor.seconds, harmonic_mean(monitor.physics_rates)
        reached = None if target is None else seconds_to(target, folder.read_metrics(writer.path))
    scores = score(scoring_episodes(experiment.task, loop.agent.policy, settings))
    return {
        "steps_per_second": rate,
        "physics_steps_per_second": bare,
        "share_of_physics": rate / bare,
        "seconds_to_target": reached,
        "physics_steps_to_target": reached and reached * bare,
        "feasible_reward": scores["feasible_reward"],
        "violation_rate": scores["violation_rate"],
        "peak_memory_mb": peak_memory_mb(),
    }
