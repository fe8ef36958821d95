"""What the loop asks of a forward solver."""

from collections.abc import Callable

from torch import nn

from icrl.agents.multipliers import Budget
from icrl.agents.policy import Policy
from icrl.core.types import Actor, Array, Metrics, Rollout


class Agent(nn.Module):
    policy: Policy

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

    def settle(self) -> None:
        """Finish whatever the last update left running. Call it before reading the agent's state."""


class Replaying(Agent):
    """Learns from old steps too, so it keeps them when the constraint changes."""

    def relabel(self, costs: Callable[[Rollout], Array | None]) -> None:
        raise NotImplementedError
