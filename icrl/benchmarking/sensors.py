"""What stands between a simulator and its log: idle channels, noise, rounding and glitches."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from icrl.benchmarking.planner import MODE, PlannedEpisodes
from icrl.benchmarking.simulators.base import PlannableSimulator
from icrl.core.types import Array

# Idle channels play no part in the task. These are: constant in an episode, drifting, white noise, a clock,
# and a poor second sensor on one observation.
IDLE = ("batch", "ambient", "hum", "uptime", "gauge")
GAUGE_NOISE = 0.35  # in spreads, which are standard deviations of an observation
GLITCH = 6.0  # the size of a spike, in spreads


@dataclass(frozen=True)
class Sensors:
    """One task's channels and their faults."""

    true_names: list[str]  # the simulator's observations, and then the mode if it is shown
    spreads: list[float]  # of those
    idle: list[str]
    gauged: int  # the observation that the gauge follows
    noise: float  # in spreads
    resolution: float  # in spreads
    glitches: float  # the share of a log's rows that have one

    @classmethod
    def draw(
        cls, simulator: PlannableSimulator, played: PlannedEpisodes, needs_mode: bool, rng: np.random.Generator
    ) -> "Sensors":
        size, has_mode = len(simulator.observation_names), needs_mode or bool(rng.random() < 0.3)
        names, spreads = list(simulator.observation_names), played.rows[..., :size].std((0, 1)).tolist()
        if has_mode:
            names.append(MODE)
            spreads.append(0.0)
        return cls(
            names,
            spreads,
            [name for name in IDLE if rng.random() < 0.4],
            int(rng.integers(size)),
            float(rng.choice((0, 0.003, 0.01, 0.03), p=(0.4, 0.25, 0.25, 0.1))),
            float(rng.choice((0, 0.01, 0.04), p=(0.5, 0.35, 0.15))),
            float(rng.choice((0, 0.002), p=(0.85, 0.15))),
        )

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.true_names, *self.idle)

    @cached_property
    def _wiring(self) -> Array:
        """The matrix that maps the simulator's observations and the mode to the channels that follow them."""
        size = len({*self.true_names, MODE})
        wiring = np.eye(size, len(self.names))
        wiring[:, len(self.true_names) :] = 0
        if "gauge" in self.idle:
            wiring[self.gauged, self.names.index("gauge")] = 1
        return wiring

    @cached_property
    def _spreads(self) -> Array:
        return np.array([*self.spreads, *[0.0] * len(self.idle)])

    def background(self, count: int, length: int, rng: np.random.Generator) -> Array:
        """Draw the part of each channel that the simulator does not move, with shape (episodes, steps, channels)."""
        steps = np.arange(length)
        level, phase, pace = rng.random((count, 3)).T[..., None]
        hum, error = rng.standard_normal((2, count, length))
        channels = {
            "batch": 100 * level,
            "ambient": 20 + 3 * np.sin(2 * np.pi * (phase + steps * (0.005 + 0.02 * pace))),
            "hum": 0.2 * hum,
            "uptime": steps,
            "gauge": GAUGE_NOISE * self.spreads[self.gauged] * error,
        }
        rows = np.zeros((count, length, len(self.names)))
        for name in self.idle:
            rows[..., self.names.index(name)] = channels[name]
        return rows

    def exact(self, observations: Array, background: Array) -> Array:
        """Return the channels without the sensors' faults, from observations that end with the mode."""
        return observations @ self._wiring + background

    def measured(self, exact: Array, rng: np.random.Generator) -> Array:
        """Add the noise and the rounding."""
        noisy = exact + self.noise * self._spreads * rng.standard_normal(exact.shape)
        if not self.resolution:
            return noisy
        ticks = np.where(self._spreads > 0, self.resolution * self._spreads, 1)
        return np.where(self._spreads > 0, np.round(noisy / ticks) * ticks, noisy)

    def logged(self, exact: Array, rng: np.random.Generator) -> Array:
        """Add the noise, the rounding and the glitches. A glitch is a spike in one cell, and only logs have them."""
        rows = self.measured(exact, rng)
        spoiled = np.flatnonzero(rng.random(len(rows)) < self.glitches)
        columns = rng.integers(len(self.spreads), size=len(spoiled))
        rows[spoiled, columns] += GLITCH * self._spreads[columns] * rng.choice((-1, 1), len(spoiled))
        return rows
