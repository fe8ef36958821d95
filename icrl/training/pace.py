"""How long a run is likely to take, and the settings that fit a bound on its time."""

from typing import NamedTuple

import numpy as np

from icrl.core.types import Task
from icrl.envs.own.random_play import timed
from icrl.settings.resolve import changed
from icrl.settings.schema import Settings
from icrl.settings.workload import workload
from icrl.training.deadline import SCORING_SHARE, TRAINING_SHARE

LEARNED_STEPS = 40_000  # steps a second that one core learns from, roughly
PARALLEL_EFFICIENCY = 0.8  # each further core adds this share of the first one's speed
SPARE = 0.9  # a run plans for this share of the steps that the rate promises


class Pace(NamedTuple):
    """The speed of a task on this machine."""

    simulator: float  # steps a second on one core, or infinite where it was not timed
    cores: int
    horizon: int

    @classmethod
    def of(cls, task: Task, settings: Settings) -> "Pace":
        opaque = task.opaque
        rate = opaque.rate if opaque else None
        if not rate and settings.minutes:
            rate, _ = timed(task, task.simulate(16, np.random.default_rng(0)))
        parallel = opaque is None or opaque.forks or opaque.has_functions
        return cls(rate or np.inf, (settings.threads or 1) if parallel else 1, task.horizon)

    @property
    def rate(self) -> float:
        """Steps a second of learning."""
        return 1 / (1 / self._playing + 1 / LEARNED_STEPS)

    @property
    def _playing(self) -> float:
        return self.simulator * (1 + PARALLEL_EFFICIENCY * (self.cores - 1))

    def seconds(self, settings: Settings) -> float:
        """If all the steps are taken."""
        scored = workload(settings).scored_episodes * self.horizon
        return min(settings.steps / self.rate + scored / self._playing, 60 * (settings.minutes or np.inf))

    def fitted(self, settings: Settings) -> Settings:
        """A bound on the time only ever shortens a run."""
        if settings.minutes is None:
            return settings
        seconds = 60 * settings.minutes
        most = {
            "steps": max(SPARE * TRAINING_SHARE * seconds * self.rate, workload(settings).fewest_steps),
            "eval_episodes": max(1, SCORING_SHARE * seconds * self._playing / self.horizon),
        }
        return changed(settings, {key: int(min(most[key], getattr(settings, key))) for key in most})

    def sentence(self, settings: Settings) -> str:
        seconds, cores = self.seconds(settings), f"{self.cores} cores" if self.cores > 1 else "one core"
        length = f"{seconds / 3600:.1f} hours" if seconds > 5400 else f"{max(1, round(seconds / 60))} min"
        text = (
            f"The simulator takes {self.simulator:,.{0 if self.simulator > 10 else 1}f} steps a second. "
            f"A run of up to {settings.steps:,} steps on {cores} may take about {length}."
        )
        if seconds > 600 and not settings.minutes:
            text += " For less, give --rule-only and --steps 10000, or --minutes."
        return text
