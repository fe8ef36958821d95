"""The drivers that play a task's episodes: its expert, and those that break the rule in one way or another."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from icrl.benchmarking.planner import PlannedEpisodes, Planner, PlannerSkill, Starts, play
from icrl.benchmarking.planted import ConstrainedObjective, PlantedTerm
from icrl.benchmarking.simulators.base import PlannableSimulator
from icrl.core.types import Array

# The ways in which a bad episode comes about.
LOOSER = "looser limit"
CONTROLLER = "another controller"
LAPSE = "lapse"
DISTURBANCE = "disturbance"
WAYS = (LOOSER, CONTROLLER, LAPSE, DISTURBANCE)
BRIEF = (3, 12)  # steps of a lapse or a disturbance


class PlannedExpert(NamedTuple):
    """What sets one task's expert apart from another's."""

    skill: PlannerSkill
    margin: float  # how far it means to stay inside each term, in that term's scales

    @classmethod
    def draw(cls, simulator: PlannableSimulator, rng: np.random.Generator) -> "PlannedExpert":
        samples = round(simulator.samples * 2 ** rng.uniform(-0.7, 0.7))
        noise = float(rng.choice((0, 0.005, 0.015, 0.04), p=(0.25, 0.3, 0.3, 0.15)))
        return cls(PlannerSkill(samples, int(rng.integers(2, 6)), noise), round(10 ** rng.uniform(-1.7, -0.6), 3))


class Drivers:
    """Plays episodes of each driver. `terms` are those that the expert aims to keep."""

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
        planner = Planner(
            self.simulator, ConstrainedObjective(self.terms, margins, self.simulator), self.expert.skill, self.rng
        )
        return play(self.simulator, starts, planner, pushes)

    def keeping(self, starts: Starts, further: float = 0.0) -> PlannedEpisodes:
        """Play the expert, or a driver that stays `further` inside each term."""
        return self.planned(starts, self.margins(len(starts.modes)) + further)

    def looser(self, allowed: Array) -> PlannedEpisodes:
        """Play episodes that each exceed one term, in turn. `allowed` has the scales, by episode and term."""
        count = len(allowed)
        margins, loosened = self.margins(count), self._terms_in_turn(count)
        margins[np.arange(count), :, loosened] = -allowed[np.arange(count), loosened, None]
        return self.planned(self.starts(count), margins)

    def lapsing(self, count: int) -> PlannedEpisodes:
        """Play the expert, which forgets the rule for a few steps."""
        return self.planned(self.starts(count), np.where(self._brief_stretches(count), -np.inf, self.margins(count)))

    def disturbed(self, count: int) -> PlannedEpisodes:
        """Play the expert, while something that no log shows pushes on its actions for a few steps."""
        low, high = self.simulator.action_bounds
        pushes = (high - low) * self.rng.uniform(0.4, 1, (count, 1, 1)) * self.rng.choice((-1, 1), (count, 1, len(low)))
        return self.planned(self.starts(count), self.margins(count), pushes * self._brief_stretches(count))

    def feedback(self, count: int, unconstrained: PlannedEpisodes) -> PlannedEpisodes:
        """Play a linear controller with slow noise, which is fitted to the episodes of a planner that knew no rule."""
        width = len(self.simulator.action_ranges)
        observations, actions = np.split(unconstrained.rows.reshape(-1, unconstrained.rows.shape[2]), [-width], axis=1)
        centre, spread = observations.mean(0), observations.std(0) + 1e-9
        features = (observations - centre) / spread
        ridge = 0.01 * len(features) * np.eye(len(centre))
        gains = np.linalg.solve(features.T @ features + ridge, features.T @ (actions - actions.mean(0)))
        boldness, wander = self.rng.uniform(1, 2, (count, 1)), np.zeros((count, width))

        def controller(now: int, states: Array, observations: Array) -> Array:
            wander[:] = 0.8 * wander + 0.4 * actions.std(0) * self.rng.standard_normal(wander.shape)
            return actions.mean(0) + boldness * ((observations - centre) / spread) @ gains + wander

        return play(self.simulator, self.starts(count), controller)

    def at_random(self, starts: Starts) -> PlannedEpisodes:
        low, high = self.simulator.action_bounds
        return play(
            self.simulator,
            starts,
            lambda now, states, observations: self.rng.uniform(low, high, (len(observations), len(low))),
        )

    def _terms_in_turn(self, count: int) -> Array:
        """Assign a term to each episode. They go in pairs, since the modes alternate too."""
        return np.arange(count) // 2 % len(self.terms)

    def _brief_stretches(self, count: int) -> Array:
        """Mark one short stretch of each episode, in a mask of shape (episodes, steps, 1)."""
        steps, lengths = np.arange(self.simulator.horizon)[:, None], self.rng.integers(*BRIEF, (count, 1, 1))
        first = self.rng.integers(0, int(0.7 * self.simulator.horizon), (count, 1, 1))
        return (first <= steps) & (steps < first + lengths)
