"""What the loop asks of a forward solver."""

from collections.abc import Callable

from torch import nn

from icrl.agents.multipliers import Budget
from icrl.agents.policy import Policy
from icrl.core.types import Actor, Array, Metrics, Rollout


class Agent(nn.Module):
    policy: Policy
    plans = False  # whether it learns from every transition of a finite task, and not from a rollout
    is_off_policy = False

    def __init__(self, cost_count: int) -> None:
        super().__init__()
        self.cost_count = cost_count

    def actor(self) -> Actor:
        """What collects the next rollout."""
        return self.policy.frozen()

    def learn(self, rollout: Rollout, costs: Array | None, budget: Budget, progress: float) -> Metrics:
        """One update. `costs` is (T, n, K), and `progress` runs from 0 to 1."""
        raise NotImplementedError

    def is_busy(self) -> bool:
        """Whether an update is running on another thread."""
        return False

    def wait(self) -> None:
        """Finish whatever the last update left running. Call it before reading the agent's state."""

    def clone(self, steps: Array, coefficient: float) -> None:
        """Behaviour cloning, if it `can_clone`. `coefficient` weighs the same loss in later updates."""
        raise NotImplementedError

    @property
    def can_clone(self) -> bool:
        return False

    def relabel(self, costs: Callable[[Rollout], Array | None]) -> None:
        """Give the steps that an off-policy agent keeps their costs under a new constraint."""
