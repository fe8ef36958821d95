"""The interface between the training loop and a forward solver."""

from collections.abc import Callable

from torch import nn

from icrl.agents.multipliers import Budget
from icrl.agents.policy import Policy
from icrl.core.types import Actor, Array, Metrics, Rollout


class Agent(nn.Module):
    """A forward solver: it holds a policy, and improves it from rollouts and their costs."""

    policy: Policy
    plans = False  # whether it learns from every transition of a finite task, and not from a rollout
    is_off_policy = False
    restarts_each_round = False  # whether all simulations begin a new episode together when a round begins

    def __init__(self, cost_count: int) -> None:
        super().__init__()
        self.cost_count = cost_count

    def actor(self) -> Actor:
        """Return the policy that is to collect the next rollout."""
        return self.policy.frozen()

    def learn(self, rollout: Rollout, costs: Array | None, budget: Budget, progress: float) -> Metrics:
        """Make one update. `costs` has shape (T, n, K), and `progress` runs from 0 to 1 over the agent's training."""
        raise NotImplementedError

    def is_busy(self) -> bool:
        """Whether an update is running on another thread."""
        return False

    def wait(self) -> None:
        """Finish whatever the last update left running. Call it before reading the agent's state."""

    def clone(self, steps: Array, coefficient: float) -> None:
        """Start as a behaviour clone, if it `can_clone`. `coefficient` weighs the cloning loss in later updates."""
        raise NotImplementedError

    @property
    def can_clone(self) -> bool:
        return False

    def relabel(self, costs: Callable[[Rollout], Array | None]) -> None:
        """Recompute the costs of the steps in an off-policy agent's replay, after the constraint has changed."""
