"""A reward that a user gives as a formula of the inputs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from icrl.core.errors import InputError
from icrl.core.spaces import symbol
from icrl.core.types import Array
from icrl.demos.data import Demos
from icrl.language import tree
from icrl.language.evaluation import evaluate
from icrl.language.memory import Memory
from icrl.language.past import WholeEpisodes
from icrl.language.printer import text
from icrl.language.reading import checked_formula
from icrl.language.structure import memories
from icrl.language.tree import Definitions


class RewardFormula:
    """Computes the reward of `--reward FORMULA`, for steps of a simulator or for a whole log."""

    def __init__(self, typed: str, names: Sequence[str], features: Definitions, dt: float | None = None) -> None:
        self.names, self.features = tuple(map(symbol, names)), features
        try:
            self.formula = checked_formula(typed, self.names, features)
        except InputError as error:
            raise InputError(f"--reward: {error}") from None
        self.inputs = tree.inputs(self.formula, features)
        self.memory = Memory(memories(self.formula, features), features, self.names, dt=dt or 1.0)

    def __call__(self, inputs: Array, states: Array) -> Array:
        columns = dict(zip(self.names, inputs.T, strict=True))
        return evaluate(self.formula, columns, self.features, self.memory.past(states))

    def paying(self, demos: Demos) -> Demos:
        """Return the demonstrations with this formula's values as their rewards."""
        rows = np.concatenate([demos.observations, demos.actions], axis=1, dtype=float)
        columns, past = dict(zip(self.names, rows.T, strict=True)), WholeEpisodes(demos.steps, demos.durations())
        rewards = evaluate(self.formula, columns, self.features, past)
        if not np.isfinite(rewards).all():
            raise InputError(
                f"--reward: '{text(self.formula)}' has no value in {np.sum(~np.isfinite(rewards)):,} rows. Change it."
            )
        return replace(demos, rewards=rewards)
