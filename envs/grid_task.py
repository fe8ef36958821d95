"""A gridworld as a task for the training loop. An observation is (row, col), and an action the index of a move."""

from typing import ClassVar

import numpy as np

from icrl.core.spaces import Spaces
from icrl.core.types import Array, Scene, Step, Task
from icrl.tabular.grid import GOAL, UNSAFE, Grid
from icrl.tabular.mdp import MDP


class GridSimulator:
    """Steps a batch of agents on a grid, by drawing from its MDP."""

    remembered: ClassVar[tuple[str, ...]] = ("states",)

    def __init__(self, task: Task, size: int, rng: np.random.Generator, threads: int) -> None:
        assert task.dynamics is not None
        self.task, self.size, self.rng, self.model = task, size, rng, task.dynamics(task)
        self._cumulative, self._ends = self.model.probabilities.cumsum(2), self.model.absorbing
        self._observations, self.states = task.spaces.every_observation(), np.zeros(size, int)

    def reset(self, which: Array) -> Array:
        self.states[which] = self.model.start.argmax()
        return self._observations[self.states]

    def step(self, actions: Array) -> Step:
        before, moves = self._observations[self.states], actions[:, 0].astype(int)
        cumulative = self._cumulative[self.states, moves]
        outcomes = (self.rng.random((self.size, 1)) * cumulative[:, -1:] < cumulative).argmax(1)
        self.states = self.model.successors[self.states, moves, outcomes]
        after = self._observations[self.states]
        rewards, true_costs = self.task.reward(before, actions, after), self.task.true_cost(before, actions, after)
        return Step(after, rewards, true_costs, self._ends[self.states])


def grid_task(grid: Grid) -> Task:
    spaces = Spaces(("row", "col"), ("move",), len(grid.moves) - 1, (*grid.cells.shape, len(grid.moves)))

    def on(character: str, observations: Array) -> Array:
        return grid.marked(character)[spaces.states(observations)]

    def arrival(before: Array, actions: Array, after: Array) -> Array:
        return float(grid.source.reward) * (on(GOAL, after) & ~on(GOAL, before))

    def dynamics(task: Task) -> MDP:
        return grid.model(task.noise)

    def scene(observations: Array) -> Scene:
        dots = np.column_stack([observations[:, [1, 0, 1, 0]], np.full(len(observations), 0.3)])
        return Scene(dots[:, None], step_seconds=0.4, width=24, from_above=True)

    return Task(
        spaces,
        horizon=max(50, grid.cells.size),
        reward=arrival,
        true_cost=lambda before, actions, after: on(UNSAFE, after)[:, None].astype(np.float32),
        true_inputs=("col", "row"),
        simulator=GridSimulator,
        noise=float(np.max(grid.source.slip)),
        lure=lambda before, actions, after: arrival(before, actions, after) + grid.source.reward * on(UNSAFE, after),
        scene=scene,
        discount=grid.discount,
        dynamics=dynamics,
    )
