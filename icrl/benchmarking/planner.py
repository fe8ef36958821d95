"""A sampling planner, which plays many episodes at once. It is the expert, and the adversary of a learned rule.

Each time that it replans, it perturbs its plan, plays every variant in the simulator, and follows the best (Howell et
al., 2022, "Predictive Sampling"). The mean of the best few is also tried the next time, as in MPPI (Williams et al.,
2017).
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from icrl.benchmarking.simulators.base import PlannableSimulator
from icrl.core.types import Array
from icrl.language.evaluation import Evaluation
from icrl.language.memory import Memory

MODE = "mode"  # a flag that is set for a whole episode. It moves nothing, but a rule may depend on it.
FIRST_ITERATIONS = 3  # of planning before the first action, since there is no plan yet
SMALLEST, LARGEST = 0.02, 0.7  # perturbations, as shares of an action's range
KNOTS = 4  # of a perturbation, which is linear between them
VIOLATION_DISCOUNT = 0.85  # for each step that a violation lies ahead


def input_names(simulator: PlannableSimulator) -> tuple[str, ...]:
    return (*simulator.observation_names, MODE, *simulator.action_ranges)


class Starts(NamedTuple):
    """The first state and the mode of each episode."""

    states: Array
    modes: Array

    @classmethod
    def draw(cls, simulator: PlannableSimulator, count: int, rng: np.random.Generator) -> "Starts":
        """Draw the states. The modes alternate, so that even a few episodes show both."""
        return cls(simulator.starts(count, rng), np.arange(count) % 2.0)


class PlannedEpisodes(NamedTuple):
    """Episodes as they truly were, before any sensor."""

    rows: Array  # (episodes, steps, inputs), in the order of `input_names`
    rewards: Array  # (episodes, steps)

    @property
    def mean_return(self) -> float:
        return float(self.rewards.sum(1).mean())

    def only(self, which: Array | slice | list[int]) -> "PlannedEpisodes":
        return PlannedEpisodes(self.rows[which], self.rewards[which])


def joined(parts: list[PlannedEpisodes]) -> PlannedEpisodes:
    return PlannedEpisodes(np.concatenate([one.rows for one in parts]), np.concatenate([one.rewards for one in parts]))


class Objective(Protocol):
    """What a planner seeks."""

    memory: Memory

    def __call__(self, steps: Evaluation, rewards: Array, episodes: Array, now: int) -> tuple[Array, Array]:
        """Return what each imagined step gains, and how badly it violates. Any violation outweighs any gain."""


class PlannerSkill(NamedTuple):
    """How well a planner plans and acts."""

    samples: int  # plans that it tries each time
    delay: int  # steps between two replannings, in which it reacts to nothing
    noise: float  # on its actions, as a share of their range


Controller = Callable[[int, Array, Array], Array]  # (step, states, observations with the mode) -> actions


def play(
    simulator: PlannableSimulator, starts: Starts, controller: Controller, pushes: Array | None = None
) -> PlannedEpisodes:
    """Play an episode from each start. `pushes`, of shape (episodes, steps, actions), move the actions unlogged."""
    states, rows, rewards = starts.states, [], []
    for now in range(simulator.horizon):
        observations = np.column_stack([simulator.observe(states), starts.modes])
        actions = simulator.executed(controller(now, states, observations))
        rows.append(np.column_stack([observations, actions]))
        pushed = actions if pushes is None else simulator.executed(actions + pushes[:, now])
        states, step_rewards = simulator.step(states, pushed)
        rewards.append(step_rewards)
    return PlannedEpisodes(np.stack(rows, 1), np.stack(rewards, 1))


def resting_action(simulator: PlannableSimulator) -> Array:
    low, high = simulator.action_bounds
    return (low + high) // 2 if simulator.is_discrete else np.zeros_like(low).clip(low, high)


class Planner:
    """A `Controller` for one batch of episodes."""

    def __init__(
        self, simulator: PlannableSimulator, objective: Objective, skill: PlannerSkill, rng: np.random.Generator
    ) -> None:
        self.simulator, self.objective, self.skill, self.rng = simulator, objective, skill, rng
        self.low, self.high = simulator.action_bounds
        knots, steps = np.linspace(0, 1, KNOTS), np.linspace(0, 1, simulator.lookahead)
        self.spline = np.array([np.interp(steps, knots, one) for one in np.eye(KNOTS)]).T

    def __call__(self, now: int, states: Array, observations: Array) -> Array:
        simulator, memory = self.simulator, self.objective.memory
        if now == 0:
            self.plans = self.means = np.tile(resting_action(simulator), (len(states), simulator.lookahead, 1))
            self.memory_states = np.zeros((len(states), memory.size))
        if now % self.skill.delay == 0:
            for _ in range(FIRST_ITERATIONS if now == 0 else 1):
                self._improve(now, states, observations[:, -1])
        slips = self.skill.noise * (self.high - self.low) * self.rng.standard_normal(self.plans[:, 0].shape)
        actions = simulator.executed(self.plans[:, 0] + slips)
        self.plans, self.means = (np.concatenate([one[:, 1:], one[:, -1:]], 1) for one in (self.plans, self.means))
        self.memory_states = memory.after(self.memory_states, np.column_stack([observations, actions]))
        return actions

    def _variants(self) -> Array:
        """Perturb the plans, to shape (episodes, samples, steps, actions).

        Small changes refine, and large ones explore.
        """
        count, samples, width = len(self.plans), self.skill.samples, len(self.low)
        sizes = np.exp(self.rng.uniform(np.log(SMALLEST), np.log(LARGEST), (count, samples, 1, 1)))
        if self.simulator.is_discrete:
            sizes = np.sqrt(sizes * LARGEST)  # a small change would be rounded away
        changes = self.spline @ self.rng.standard_normal((count, samples, KNOTS, width))
        variants = self.plans[:, None] + sizes * (self.high - self.low) * changes
        variants[:, 0], variants[:, 1], variants[:, 2] = self.plans, self.means, resting_action(self.simulator)
        return variants.clip(self.low, self.high)

    def _improve(self, now: int, states: Array, modes: Array) -> None:
        simulator, memory, variants = self.simulator, self.objective.memory, self._variants()
        count, samples = variants.shape[:2]
        episodes = np.arange(count).repeat(samples)
        states, modes, memory_states = states[episodes], modes[episodes], self.memory_states[episodes]
        actions = simulator.executed(variants.reshape(len(episodes), *variants.shape[2:]))
        gains, violations = np.zeros((2, len(episodes)))
        for ahead in range(min(simulator.lookahead, simulator.horizon - now)):
            rows = np.column_stack([simulator.observe(states), modes, actions[:, ahead]])
            states, rewards = simulator.step(states, actions[:, ahead])
            gain, violation = self.objective(memory.evaluation(rows, memory_states), rewards, episodes, now)
            gains += gain
            violations += VIOLATION_DISCOUNT**ahead * violation
            memory_states = memory.after(memory_states, rows)
        order = np.lexsort((-gains.reshape(count, samples), violations.reshape(count, samples)))
        best = np.take_along_axis(variants, order[:, : max(2, samples // 4), None, None], 1)
        self.plans, self.means = best[:, 0], best.mean(1)
