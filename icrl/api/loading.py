"""Read constraints and policies."""

from icrl.agents.policy import Policy
from icrl.constraints.constraint import Constraint
from icrl.core.arguments import PathLike, as_path
from icrl.runs.loading import read_constraint, read_policy


def load_constraint(run: PathLike) -> Constraint:
    """From a run folder or its constraint file: cost(observations, actions) -> (n, K), 0 feasible and 1 forbidden."""
    return read_constraint(as_path(run))


def load_policy(run: PathLike) -> Policy:
    """From a run folder or its policy file: policy.predict(observation), as in Stable-Baselines3."""
    return read_policy(as_path(run))
