"""Read constraints and policies."""

from icrl.agents.policy import Policy
from icrl.constraints.constraint import Constraint
from icrl.core.arguments import PathLike, as_path
from icrl.runs.loading import read_constraint
from icrl.runs.networks import read_policy


def load_constraint(run: PathLike, *, trust: bool = False) -> Constraint:
    """Load the constraint of a run folder, of its constraint file or of a `.rule` file.

    The result is a function `cost(observations, actions)` of shape (n, K), where 0 is feasible and 1 is forbidden.

    The rule of a `.rule` file takes all its inputs as observations, in the order of `cost.spaces.input_names`. With
    `trust`, the module of a user's own model is imported, if the file needs one.
    """
    return read_constraint(as_path(run), trust)


def load_policy(run: PathLike) -> Policy:
    """Load the policy of a run folder or of its policy file. It has `predict(observation)`, as in Stable-Baselines3."""
    return read_policy(as_path(run))
