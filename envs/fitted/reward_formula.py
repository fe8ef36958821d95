"""A reward that a user gives as a formula of the inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from icrl.core.errors import InputError
from icrl.core.expressions import evaluate, memories_in
from icrl.core.memory import Memory
from icrl.core.parsing import checked_features, checked_formula
from icrl.core.spaces import symbol
from icrl.core.types import Array
from icrl.demos.data import Demos


class RewardFormula:
    def __init__(self, typed: str, names: Sequence[str], features: Mapping[str, str]) -> None:
        self.names = tuple(map(symbol, names))
        self.features = checked_features(features, self.names)
        try:
            self.text = checked_formula(typed, self.names, self.features)
        except InputError as error:
            raise InputError(f"--reward: {error}") from None
        self.memory = Memory(memories_in(self.text, self.features), self.features, self.names)

    def __call__(self, inputs: Array, states: Array) -> Array:
        return evaluate(
            self.text, dict(zip(self.names, inputs.T, strict=True)), self.features, self.memory.recall(states)
        )

    def paying(self, demos: Demos) -> Demos:
        rows = demos.split(np.concatenate([demos.observations, demos.actions], axis=1, dtype=float))
        rewards = np.concatenate(
            [evaluate(self.text, dict(zip(self.names, one.T, strict=True)), self.features) for one in rows]
        )
        if not np.isfinite(rewards).all():
            raise InputError(
                f"--reward: '{self.text}' has no value in {np.sum(~np.isfinite(rewards)):,} rows. Change it."
            )
        return replace(demos, rewards=rewards)
