"""A policy for a finite task, as a table."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from icrl.agents.policy import Policy, choose
from icrl.core.spaces import Spaces
from icrl.core.types import Array


@dataclass(frozen=True)
class FrozenTable:
    """A copy of a table that only acts."""

    spaces: Spaces
    logits: Array

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        return choose(self.logits[self.spaces.states(observations)], rng)


class TablePolicy(Policy):
    """Holds the probability of each action in each state."""

    table: Tensor  # (S, A)

    def __init__(self, spaces: Spaces) -> None:
        super().__init__(spaces)
        self.register_buffer("table", torch.full((len(spaces.every_observation()), spaces.choices), 1 / spaces.choices))

    def set_table(self, probabilities: Array) -> None:
        self.table.copy_(torch.as_tensor(probabilities))

    def frozen(self) -> FrozenTable:
        return FrozenTable(self.spaces, self.table.log().numpy())

    def likeliest(self, observations: Tensor) -> Tensor:
        rows, columns = observations.round().long().unbind(-1)
        return self.table.argmax(-1, keepdim=True)[rows * self.spaces.levels[1] + columns].float()
