"""Lagrange multipliers, one for each of K costs. Each rises while its cost exceeds the budget."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from icrl.core.types import Array
from icrl.settings.schema import MultiplierSettings

LEAST = 0.01  # of a multiplier that moves by factors
MOST_CARRIED, SMOOTHING = 8.0, 0.3


class Budget(NamedTuple):
    """The cost allowed in a number of steps."""

    costs: Array  # (K,), or one for all
    steps: float = 1


class Multiplier(nn.Module):
    """Plain projected ascent."""

    value: Tensor

    def __init__(self, count: int, settings: MultiplierSettings) -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer("value", torch.full((count,), settings.initial))

    def meet(self, cost: Tensor, allowed: Tensor) -> None:
        self.update(cost - allowed)

    def update(self, excess: Tensor) -> None:
        """`excess` is the cost less the budget, in the budget's unit."""
        # A novice's thousand violations would otherwise set a multiplier that no later restraint could bring down.
        self.value.copy_(self._proposal(excess.clamp(max=self.settings.max_excess)).clamp(0, self.settings.maximum))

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
        self.integral.add_(self.settings.learning_rate * excess).clamp_(0, self.settings.maximum)
        rise = (excess - self.last_excess).clamp(min=0)
        self.last_excess.copy_(excess)
        return self.settings.proportional * excess + self.integral + self.settings.derivative * rise


class AdamMultiplier(Multiplier):
    """The published form: Adam on the inverse softplus. Its pace ignores the size of the excess."""

    remembered = ("optimizer",)

    def __init__(self, count: int, settings: MultiplierSettings) -> None:
        super().__init__(count, settings)
        start = self.value.clamp(min=1e-6)
        self.raw = nn.Parameter(start + (-(-start).expm1()).log())
        self.optimizer = torch.optim.Adam([self.raw], settings.learning_rate)

    def _proposal(self, excess: Tensor) -> Tensor:
        self.raw.grad = -excess * self.raw.detach().sigmoid()
        self.optimizer.step()
        self.raw.data.clamp_(max=self.settings.maximum)
        return nn.functional.softplus(self.raw.detach())


class RelativeMultiplier(Multiplier):
    """PI control of the logarithm, on the excess as a share of the budget. It falls as fast as it rises, at any budget.

    A rare cost comes in bursts. What a burst holds beyond a step's limit is carried over, so that the mean is met.
    """

    integral: Tensor
    carried: Tensor
    recent: Tensor

    def __init__(self, count: int, settings: MultiplierSettings) -> None:
        super().__init__(count, settings)
        self.register_buffer("integral", self.value.clamp(min=LEAST).log())
        self.register_buffer("carried", torch.zeros(count))
        self.register_buffer("recent", torch.zeros(count))

    def meet(self, cost: Tensor, allowed: Tensor) -> None:
        self.update((cost - allowed) / allowed.clamp(min=1e-12))

    def update(self, excess: Tensor) -> None:
        owed, settings = (self.carried + excess).clamp(-1, MOST_CARRIED), self.settings
        step = owed.clamp(max=1)
        self.carried.copy_(owed - step)
        self.recent.lerp_(step, SMOOTHING)
        self.integral.add_(settings.learning_rate * step).clamp_(math.log(LEAST), math.log(settings.maximum))
        self.value.copy_((self.integral + settings.proportional * self.recent).exp().clamp(max=settings.maximum))


MULTIPLIERS = {"plain": Multiplier, "pid": PIDMultiplier, "adam": AdamMultiplier, "relative": RelativeMultiplier}


def mix_advantages(reward: Tensor, cost: Tensor, multipliers: Tensor) -> Tensor:
    """A_r - sum_k lambda_k A_k, rescaled so that a large multiplier does not enlarge the step."""
    return (reward - (cost - cost.mean(0)) @ multipliers) / (1 + multipliers.sum())
