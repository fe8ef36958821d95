"""A gridworld: its map, and the MDP and the true costs that follow from it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from icrl.core.types import Array
from icrl.tabular.mdp import MDP

# (rows, columns), in the order of the published actions. Row 0 is at the bottom.
KING_MOVES = ((0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1))
UP_DOWN_LEFT_RIGHT = ((1, 0), (-1, 0), (0, -1), (0, 1))
START, GOAL, UNSAFE, FREE = "SG#."


class Conditions(NamedTuple):
    """What may differ between a grid's source, where a constraint is learned, and its target."""

    slip: float | tuple[float, ...]  # one for all, or one for each column
    reward: float  # paid on arriving at a goal


@dataclass(frozen=True, eq=False)
class Grid:
    """A map with its rules. Cell (row, col) is state row * columns + col."""

    cells: Array  # a character for each
    source: Conditions
    target: Conditions
    discount: float
    moves: tuple[tuple[int, int], ...] = KING_MOVES
    bumps: bool = False  # whether a move off the map stays in place; otherwise it is inadmissible

    def marked(self, character: str) -> Array:
        return self.cells.ravel() == character

    def model(self, slip: float | tuple[float, ...] | None = None, reward: float | None = None) -> MDP:
        """Return the source's MDP, with any change. With probability `slip`, the move is drawn again from all moves."""
        intended, inside = self._intended()
        slips = np.broadcast_to(self.source.slip if slip is None else slip, self.cells.shape).reshape(-1, 1, 1)
        count, goals = len(self.moves), self.marked(GOAL)
        admissible = inside | self.bumps
        weights = ((1 - slips) * np.eye(count) + slips / count) * admissible[:, None]
        # Without slip, an inadmissible move has no other outcome, and stays in place.
        weights = np.where(weights.any(2, keepdims=True), weights, np.eye(count))
        successors = np.broadcast_to(intended[:, None], weights.shape)
        probabilities = weights / weights.sum(2, keepdims=True)
        arrivals = (probabilities * goals[successors]).sum(2) * ~goals[:, None]
        rewards = (self.source.reward if reward is None else reward) * arrivals
        return MDP(successors, probabilities, rewards, admissible, self.marked(START).astype(float), self.discount)

    def target_model(self) -> MDP:
        return self.model(*self.target)

    def deliberate_cost(self) -> Array:
        """1 for a move that aims from a safe cell at an unsafe one."""
        unsafe = self.marked(UNSAFE)
        return (unsafe[self._intended()[0]] & ~unsafe[:, None]).astype(float)

    def entry_cost(self, model: MDP) -> Array:
        """The probability that a move lands on an unsafe cell, by a slip or not."""
        return model.expected(self.marked(UNSAFE))

    def has_safe_path(self) -> bool:
        aims, size = self._intended()[0], self.cells.size
        states, moves = np.nonzero(~self.marked(UNSAFE)[aims])
        steps = sparse.csr_array((np.ones(len(states)), (states, aims[states, moves])), (size, size))
        return bool(self.marked(GOAL)[breadth_first_order(steps, self.marked(START).argmax())[0]].any())

    def _intended(self) -> tuple[Array, Array]:
        """For each state and move: the state that it aims at, and whether that is on the map. Goals absorb."""
        shape, states = self.cells.shape, np.arange(self.cells.size)
        aims = np.stack(np.unravel_index(states, shape), axis=1)[:, None] + np.array(self.moves)
        inside = np.all((aims >= 0) & (aims < shape), axis=2)
        moved = aims[..., 0] * shape[1] + aims[..., 1]
        return np.where(inside & ~self.marked(GOAL)[:, None], moved, states[:, None]), inside
