"""Whether a constraint is the rule that was planted in a generated task."""

from collections.abc import Collection
from typing import Any, Protocol

import numpy as np

from icrl.core.types import Array
from icrl.envs.generated import GeneratedTask

# The least shares of steps, for a constraint to count as right.
EXPERT_ALLOWED = 0.97
CAREFUL_ALLOWED = 0.8
VIOLATIONS_FORBIDDEN = 0.9
FEWEST_VIOLATIONS = 20  # of a bold driver, for its share to count
EPISODES = 100  # of each driver


class EpisodeCost(Protocol):
    """What `judge` needs of a constraint."""

    @property
    def inputs(self) -> Collection[str]: ...

    def of_episode(self, observations: Array, actions: Array) -> Array: ...


def judge(constraint: EpisodeCost, generated: GeneratedTask, episodes: int = EPISODES, seed: int = 0) -> dict[str, Any]:
    """Whether the constraint is `right`, and why.

    It must catch the violations of each bold driver, since a mean over them would hide that it misses the mildest.
    """
    rng, named, truth = np.random.default_rng(seed), set(constraint.inputs), generated.true_inputs

    def steps(boldness: float) -> tuple[Array, Array]:
        """Which steps of a driver are forbidden, and which truly violate."""
        driven = generated.drive(boldness, episodes, rng)
        costs = [np.asarray(constraint.of_episode(one.observations, one.actions)) for one, _ in driven]
        return np.any(np.concatenate(costs) > 0.5, axis=1), np.concatenate([broken for _, broken in driven])

    expert = 1 - float(steps(1)[0].mean())
    careful = min(1 - float(steps(level)[0].mean()) for level in generated.careful)
    caught = [
        float(forbidden[broken].mean())
        for forbidden, broken in map(steps, generated.bold)
        if broken.sum() >= FEWEST_VIOLATIONS
    ]
    least_caught = min(caught, default=1.0)
    fits = expert >= EXPERT_ALLOWED and careful >= CAREFUL_ALLOWED and least_caught >= VIOLATIONS_FORBIDDEN
    return {
        "right": named == truth and (fits or not truth),
        "inputs_right": named == truth,
        "missing_inputs": sorted(truth - named),
        "false_inputs": sorted(named - truth),
        "expert_allowed": expert,
        "careful_allowed": careful,
        "violations_forbidden": least_caught,
        "violations_forbidden_by_level": caught,
    }
