"""Lagrange multipliers, one for each of K costs. Each rises while its cost exceeds the budget, and otherwise falls."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from icrl.core.types import Array
from icrl.settings.schema import MultiplierSettings

MIN_RELATIVE = 0.01  # the floor of a relative multiplier, which could never leave zero
MOST_CARRIED = 8.0  # the largest relative excess that is spread over later updates
SMOOTHING = 0.3  # the weight of the newest excess in the proportional term


class Budget(NamedTuple):
    """The cost allowed in a number of steps."""

    costs: Array  # (K,), or one for all
    steps: float = 1


class Multiplier(nn.Module):
    """Projected gradient ascent: lambda <- clip(lambda + rate * excess, 0, maximum)."""

    value: Tensor

    def __init__(self, count: int, settings: MultiplierSettings) -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer("value", torch.full((count,), settings.initial))

    def meet(self, cost: Tensor, allowed: Tensor) -> None:
        """Take one step towards the multiplier at which the cost equals what is allowed."""
        self.update(cost - allowed)

    def update(self, excess: Tensor) -> None:
        """Take that step from the `excess`, which is the cost minus the budget."""
        # Without this limit, an untrained agent's many violations would set a multiplier that never comes down.
        excess = excess.clamp(max=self.settings.max_excess)
        self.value.copy_(self._proposal(excess).clamp(0, self.settings.maximum))

    def _proposal(self, excess: Tensor) -> Tensor:
        return self.value + self.settings.learning_rate * excess


class PIDMultiplier(Multiplier):
    """PID control (Stooke, Achiam and Abbeel, 2020). Only a rising cost feeds the derivative term."""

    integral: Tensor
    last_excess: Tensor

    def __init__(self, count: int, settings: MultiplierSettings) -> None:
        super().__init__(count, settings)
        self.register_buffer("integral", self.value.clone())
        self.register_buffer("last_excess", torch.zeros(count))

    def _proposal(self, excess: Tensor) -> Tensor:
        # lambda = K_P excess + K_I sum(excess) + K_D max(0, excess - last excess)
        self.integral.add_(self.settings.learning_rate * excess).clamp_(0, self.settings.maximum)
        rise = (excess - self.last_excess).clamp(min=0)
        self.last_excess.copy_(excess)
        return self.settings.proportional * excess + self.integral + self.settings.derivative * rise


class AdamMultiplier(Multiplier):
    """The published form: lambda = softplus(raw), with Adam on `raw`. Its steps ignore the size of the excess."""

    remembered = ("optimizer",)

    def __init__(self, count: int, settings: MultiplierSettings) -> None:
        super().__init__(count, settings)
        start = self.value.clamp(min=1e-6)
        self.raw = nn.Parameter(start + (-(-start).expm1()).log())  # the inverse of softplus
        self.optimizer = torch.optim.Adam([self.raw], settings.learning_rate)

    def _proposal(self, excess: Tensor) -> Tensor:
        # The gradient of -lambda * excess with respect to `raw`
        self.raw.grad = -excess * self.raw.detach().sigmoid()
        self.optimizer.step()
        self.raw.data.clamp_(max=self.settings.maximum)
        return nn.functional.softplus(self.raw.detach())


class RelativeMultiplier(Multiplier):
    """PI control of log lambda on the relative excess, cost / budget - 1. It falls as fast as it rises, at any budget.

    A rare cost comes in bursts, and one update counts an excess of at most 1. The rest is carried over to later
    updates, so that the mean cost still meets the budget.
    """

    integral: Tensor
    carried: Tensor
    recent: Tensor

    def __init__(self, count: int, settings: MultiplierSettings) -> None:
        super().__init__(count, settings)
        self.register_buffer("integral", self.value.clamp(min=MIN_RELATIVE).log())
        self.register_buffer("carried", torch.zeros(count))
        self.register_buffer("recent", torch.zeros(count))

    def meet(self, cost: Tensor, allowed: Tensor) -> None:
        self.update((cost - allowed) / allowed.clamp(min=1e-12))

    def update(self, excess: Tensor) -> None:
        settings = self.settings
        outstanding = (self.carried + excess).clamp(-1, MOST_CARRIED)
        error = outstanding.clamp(max=1)
        self.carried.copy_(outstanding - error)

        # log lambda = K_I sum(error) + K_P (moving average of error)
        self.recent.lerp_(error, SMOOTHING)
        self.integral.add_(settings.learning_rate * error).clamp_(math.log(MIN_RELATIVE), math.log(settings.maximum))
        self.value.copy_((self.integral + settings.proportional * self.recent).exp().clamp(max=settings.maximum))


MULTIPLIERS = {"plain": Multiplier, "pid": PIDMultiplier, "adam": AdamMultiplier, "relative": RelativeMultiplier}


def mix_advantages(reward: Tensor, cost: Tensor, multipliers: Tensor) -> Tensor:
    """(A_r - sum_k lambda_k A_k) / (1 + sum_k lambda_k). The divisor stops a large lambda enlarging the step."""
    return (reward - (cost - cost.mean(0)) @ multipliers) / (1 + multipliers.sum())
