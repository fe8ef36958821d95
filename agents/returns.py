"""Advantages, reward scaling and constraints as terminations, on tensors of shape (T, n, K)."""

import torch
from torch import Tensor, nn

from icrl.core.networks import RunningMoments


def gae(
    signal: Tensor, values: Tensor, next_values: Tensor, discounts: Tensor, ended: Tensor, gae_lambda: float
) -> Tensor:
    """GAE. `discounts` has each step's discount on what follows: 0 at a terminal state, but not at a time limit."""
    result = signal + discounts * next_values - values
    decay = gae_lambda * discounts * ~ended
    for t in reversed(range(len(result) - 1)):
        result[t].addcmul_(decay[t], result[t + 1])
    return result


class ReturnScale(nn.Module):
    """The running spread of a signal's discounted sum. Dividing by it frees learning from the signal's unit."""

    running: Tensor

    def __init__(self, envs: int, size: int, discount: float, fading: float = 0.0) -> None:
        super().__init__()
        self.discount, self.fading = discount, fading
        self.moments = RunningMoments(size)
        self.register_buffer("running", torch.zeros(envs, size))

    def forward(self, signal: Tensor, ended: Tensor) -> Tensor:
        sums, keep = torch.empty_like(signal), self.discount * ~ended
        for t in range(len(signal)):
            torch.add(self.running, signal[t], out=sums[t])
            torch.mul(sums[t], keep[t], out=self.running)
        self.moments.update(sums.flatten(0, 1), self.fading)
        return self.value

    @property
    def value(self) -> Tensor:
        # A signal that has always been zero has no scale yet.
        return torch.where(self.moments.variance > 0, self.moments.std, 1.0)


class ConstraintsAsTerminations(nn.Module):
    """Treats a violation as the end of all earning.

    Where rewards can be negative, an end would be a relief. So a violation is worth the worst rate of reward that
    any simulation has kept up over a rollout, paid for ever, and never more than zero.
    """

    worst_rate: Tensor

    def __init__(self, discount: float) -> None:
        super().__init__()
        self.discount = discount
        self.register_buffer("worst_rate", torch.zeros(()))

    def forward(self, rewards: Tensor, discounts: Tensor, costs: Tensor) -> tuple[Tensor, Tensor]:
        self.worst_rate.copy_(torch.minimum(self.worst_rate, rewards.mean(0).min()))
        feasible = (1 - costs.clamp(0, 1)).prod(-1, keepdim=True)
        return feasible * rewards + (1 - feasible) * self.worst_rate / (1 - self.discount), feasible * discounts
