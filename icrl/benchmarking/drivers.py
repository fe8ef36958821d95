"""Who plays a task's episodes: its expert, and those who break the rule in one way or another."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from icrl.benchmarking.planner import PlannedEpisodes, Planner, PlannerSkill, Starts, play
from icrl.benchmarking.planted import Keeping, PlantedTerm
from icrl.benchmarking.simulators.base import PlannableSimulator
from icrl.core.types import Array

LOOSER, CONTROLLER, LAPSE, DISTURBANCE = "looser limit", "another controller", "lapse", "disturbance"
WAYS = (LOOSER, CONTROLLER, LAPSE, DISTURBANCE)
BRIEF = (3, 12)  # steps of a lapse or a disturbance


class PlannedExpert(NamedTuple):
    skill: PlannerSkill
    margin: float  # that it means to stay inside each term, in that term's scales

    @classmethod
    def draw(cls, simulator: PlannableSimulator, rng: np.random.Generator) -> "PlannedExpert":
        samples = round(simulator.samples * 2 ** rng.uniform(-0.7, 0.7))
        noise = float(rng.choice((0, 0.005, 0.015, 0.04), p=(0.25, 0.3, 0.3, 0.15)))
        return cls(PlannerSkill(samples, int(rng.integers(2, 6)), noise), round(10 ** rng.uniform(-1.7, -0.6), 3))


class Drivers:
    """`terms` are those that the expert aims to keep."""

    def __init__(
        self,
        simulator: PlannableSimulator,
        terms: Sequence[PlantedTerm],
        expert: PlannedExpert,
        rng: np.random.Generator,
    ) -> None:
        self.simulator, self.terms, self.expert, self.rng = simulator, terms, expert, rng

    def starts(self, count: int) -> Starts:
        return Starts.draw(self.simulator, count, self.rng)

    def margins(self, count: int) -> Array:
        return np.full((count, self.simulator.horizon, len(self.terms)), self.expert.margin)

    def planned(self, starts: Starts, margins: Array, pushes: Array | None = None) -> PlannedEpisodes:
        planner = Planner(self.simulator, Keeping(self.terms, margins, self.simulator), self.expert.skill, self.rng)
        return play(self.simulator, starts, planner, pushes)

    def keeping(self, starts: Starts, further: float = 0.0) -> PlannedEpisodes:
        """The expert, or a driver that stays further inside each term."""
        return self.planned(starts, self.margins(len(starts.modes)) + further)

    def looser(self, allowed: Array) -> PlannedEpisodes:
        """Each episode passes one term, in turn. `allowed` has the scales by which each may, for each term."""
        count = len(allowed)
        margins, own = self.margins(count), self._turns(count)
        margins[np.arange(count), :, own] = -allowed[np.arange(count), own, None]
        return self.planned(self.starts(count), margins)

    def lapsing(self, count: int) -> PlannedEpisodes:
        """The expert forgets the rule for a few steps."""
        return self.planned(self.starts(count), np.where(self._briefly(count), -np.inf, self.margins(count)))

    def disturbed(self, count: int) -> PlannedEpisodes:
        """Something that no log shows pushes on the actions for a few steps."""
        low, high = self.simulator.action_bounds
        pushes = (high - low) * self.rng.uniform(0.4, 1, (count, 1, 1)) * self.rng.choice((-1, 1), (count, 1, len(low)))
        return self.planned(self.starts(count), self.margins(count), pushes * self._briefly(count))

    def feedback(self, count: int, free: PlannedEpisodes) -> PlannedEpisodes:
        """A linear controller with slow noise. It is fitted to the episodes of a planner that knew no rule."""
        width = len(self.simulator.action_ranges)
        seen, actions = np.split(free.rows.reshape(-1, free.rows.shape[2]), [-width], axis=1)
        centre, spread = seen.mean(0), seen.std(0) + 1e-9
        features = (seen - centre) / spread
        ridge = 0.01 * len(features) * np.eye(len(centre))
        gains = np.linalg.solve(features.T @ features + ridge, features.T @ (actions - actions.mean(0)))
        boldness, wander = self.rng.uniform(1, 2, (count, 1)), np.zeros((count, width))

        def controller(now: int, states: Array, seen: Array) -> Array:
            wander[:] = 0.8 * wander + 0.4 * actions.std(0) * self.rng.standard_normal(wander.shape)
            return actions.mean(0) + boldness * ((seen - centre) / spread) @ gains + wander

        return play(self.simulator, self.starts(count), controller)

    def at_random(self, starts: Starts) -> PlannedEpisodes:
        low, high = self.simulator.action_bounds
        return play(
            self.simulator, starts, lambda now, states, seen: self.rng.uniform(low, high, (len(seen), len(low)))
        )

    def _turns(self, count: int) -> Array:
        """In pairs, since the modes alternate too."""
        return np.arange(count) // 2 % len(self.terms)

    def _briefly(self, count: int) -> Array:
        """(episodes, steps, 1): one short stretch of each episode."""
        steps, lengths = np.arange(self.simulator.horizon)[:, None], self.rng.integers(*BRIEF, (count, 1, 1))
        first = self.rng.integers(0, int(0.7 * self.simulator.horizon), (count, 1, 1))
        return (first <= steps) & (steps < first + lengths)
