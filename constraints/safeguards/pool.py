"""A bounded memory of nominal steps from every round."""

import numpy as np

from icrl.core.types import Array


class NominalBuffer:
    """Past its capacity, each round keeps an equal number of steps, so that no early one is crowded out."""

    remembered = ("rng", "_rounds")

    def __init__(self, capacity: int, rng: np.random.Generator) -> None:
        self.capacity, self.rng = capacity, rng
        self._rounds: list[Array] = []

    def add(self, steps: Array) -> None:
        self._rounds.append(self.rng.permutation(steps))
        room = max(1, self.capacity // len(self._rounds))
        self._rounds = [kept[:room].copy() for kept in self._rounds]

    def steps(self) -> Array:
        return np.concatenate(self._rounds)

    def __bool__(self) -> bool:
        return bool(self._rounds)
