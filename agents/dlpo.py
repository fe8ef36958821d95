"""Distributional Lagrange policy optimisation (DLPO; Xu and Liu, 2024), which is PPO-Lagrangian with this cost critic.

The critic predicts quantiles of the discounted cost Z(s), so that the constraint can be risk[Z] <= budget.
docs/methods/dlpo.md explains the method.
"""

import torch
from torch import Tensor, nn

from icrl.agents.critics import AdvantageEstimate, CostCritic, CriticInput
from icrl.agents.quantile_heads import HEADS
from icrl.agents.risk import RISKS
from icrl.settings.schema import DLPOSettings

TARGETS = 4  # samples of the discounted cost that each step is regressed on


def quantile_loss(quantiles: Tensor, levels: Tensor, samples: Tensor, huber: float) -> Tensor:
    """The quantile regression loss of every quantile against every sample (Dabney et al., 2018)."""
    # u = z - q_tau
    errors = samples[..., :, None] - quantiles[..., None, :]
    # L = mean |tau - 1[u < 0]| Huber(u)
    weights = (levels[..., None, :] - (errors.detach() < 0).float()).abs()
    sizes = nn.functional.smooth_l1_loss(errors, torch.zeros_like(errors), reduction="none", beta=huber)
    return (weights * sizes).mean()


def bellman_samples(signal: CriticInput, next_quantiles: Tensor, gae_lambda: float) -> Tensor:
    """Draw samples of the distributional Bellman target, c + gamma Z(s').

    Each sample follows the rollout one step further with probability lambda. To average over these lengths, as GAE
    does, would shrink the tails.
    """
    follows = (torch.rand_like(next_quantiles) < gae_lambda) & ~signal.ended[..., None]
    per_step, discounts = signal.per_step[..., None], signal.discounts[..., None]
    samples = per_step + discounts * next_quantiles
    for t in reversed(range(len(samples) - 1)):
        samples[t] = torch.where(follows[t], per_step[t] + discounts[t] * samples[t + 1], samples[t])
    return samples


class QuantileCritic(CostCritic):
    """Predicts N quantiles of each discounted cost, and gives the advantages of a risk measure of them."""

    remembered = ("head",)

    def __init__(self, inputs: int, count: int, settings: DLPOSettings, gae_lambda: float) -> None:
        super().__init__()
        self.settings, self.gae_lambda = settings, gae_lambda
        self.head = HEADS[settings.head](inputs, count, settings)
        self.risk = RISKS[settings.risk](settings.level)

    def quantiles(self, features: Tensor) -> Tensor:
        return self.head(features).sort().values

    def estimate(self, signal: CriticInput) -> AdvantageEstimate:
        # No cost is negative, so a negative quantile can only be an error.
        quantiles = self.quantiles(signal.features).relu()
        next_quantiles = self.head(signal.next_features).relu()

        # z ~ c + gamma Z(s'). A few of these samples are the targets of the regression.
        samples = bellman_samples(signal, next_quantiles, self.gae_lambda)
        picks = torch.randint(samples.shape[-1], (*samples.shape[:-1], TARGETS), device=samples.device)
        targets = samples.gather(-1, picks)

        # The multiplier sees mean(c) risk[Z] / E[Z]. It is not given risk[Z], whose error can dwarf a small budget.
        rate = signal.per_step.mean((0, 1)) * self._risk_over_mean(quantiles)

        advantages = self.risk.advantage(quantiles, samples, signal.room)
        return AdvantageEstimate(advantages, targets, rate, quantiles.mean(-1))

    def _risk_over_mean(self, quantiles: Tensor) -> Tensor:
        risk, mean = self.risk.value(quantiles).mean((0, 1)), quantiles.mean((0, 1, -1))
        return torch.where(mean > 0, risk / mean, 1.0)

    def loss(self, features: Tensor, targets: Tensor) -> Tensor:
        return quantile_loss(*self.head.for_training(features), targets, self.settings.huber)
