"""Advantages, reward scaling and constraints as terminations, on tensors of shape (T steps, n copies, K signals)."""

import torch
from torch import Tensor, nn

from icrl.core.networks import RunningMoments


def gae(
    signal: Tensor, values: Tensor, next_values: Tensor, discounts: Tensor, ended: Tensor, gae_lambda: float
) -> Tensor:
    """Generalised advantage estimation (Schulman et al., 2016) of a reward or a cost.

    `discounts` holds each step's gamma_t, which is 0 at a terminal state. `ended` also marks the time limits.
    """
    # delta_t = r_t + gamma_t V(s_t+1) - V(s_t)
    advantages = signal + discounts * next_values - values
    # A_t = delta_t + lambda gamma_t A_t+1, within an episode
    decay = gae_lambda * discounts * ~ended
    for t in reversed(range(len(advantages) - 1)):
        advantages[t].addcmul_(decay[t], advantages[t + 1])
    return advantages


class ReturnScale(nn.Module):
    """The running standard deviation of a signal's discounted sum. Dividing by it removes the signal's unit."""

    running: Tensor

    def __init__(self, envs: int, size: int, discount: float, fading: float = 0.0) -> None:
        super().__init__()
        self.discount, self.fading = discount, fading
        self.moments = RunningMoments(size)
        self.register_buffer("running", torch.zeros(envs, size))

    def forward(self, signal: Tensor, ended: Tensor) -> Tensor:
        sums, carried_share = torch.empty_like(signal), self.discount * ~ended
        for t in range(len(signal)):
            torch.add(self.running, signal[t], out=sums[t])
            torch.mul(sums[t], carried_share[t], out=self.running)
        self.moments.update(sums.flatten(0, 1), self.fading)
        return self.value

    @property
    def value(self) -> Tensor:
        # A signal that has always been zero has no scale yet.
        return torch.where(self.moments.variance > 0, self.moments.std, 1.0)


class ConstraintsAsTerminations(nn.Module):
    """Treats a violation as the end of all earning (Chane-Sane et al., 2024).

    Where rewards can be negative, an agent would seek such an end. So a violation is worth the worst mean reward that
    any simulation has had over a rollout, paid for ever, and never more than zero.
    """

    worst_rate: Tensor

    def __init__(self, discount: float) -> None:
        super().__init__()
        self.discount = discount
        self.register_buffer("worst_rate", torch.zeros(()))

    def forward(self, rewards: Tensor, discounts: Tensor, costs: Tensor) -> tuple[Tensor, Tensor]:
        self.worst_rate.copy_(torch.minimum(self.worst_rate, rewards.mean(0).min()))
        # p = prod_k (1 - c_k) is the chance that the episode goes on.
        feasible = (1 - costs.clamp(0, 1)).prod(-1, keepdim=True)
        # r <- p r + (1 - p) r_worst / (1 - gamma), and gamma_t <- p gamma_t
        return feasible * rewards + (1 - feasible) * self.worst_rate / (1 - self.discount), feasible * discounts
