"""The cost critic that makes PPO-Lagrangian DLPO (Xu and Liu, 2024): it bounds the risk of a distribution."""

import torch
from torch import Tensor, nn

from icrl.agents.critics import AdvantageEstimate, CostCritic, CriticInput
from icrl.agents.quantile_heads import HEADS
from icrl.agents.risk import RISKS
from icrl.settings.schema import DLPOSettings

TARGETS = 4  # samples of the discounted cost that each step is regressed on


def quantile_loss(quantiles: Tensor, levels: Tensor, samples: Tensor, huber: float) -> Tensor:
    """The pinball loss of every quantile against every sample, rounded within `huber` of zero."""
    errors = samples[..., :, None] - quantiles[..., None, :]
    weights = (levels[..., None, :] - (errors.detach() < 0).float()).abs()
    return (
        weights * nn.functional.smooth_l1_loss(errors, torch.zeros_like(errors), reduction="none", beta=huber)
    ).mean()


def bellman_samples(signal: CriticInput, next_quantiles: Tensor, gae_lambda: float) -> Tensor:
    """Samples of c + discount Z(s'). Each follows the rollout one step further with probability lambda.

    Averaging over lengths, as GAE does, would shrink the tails.
    """
    follows = (torch.rand_like(next_quantiles) < gae_lambda) & ~signal.ended[..., None]
    per_step, discounts = signal.per_step[..., None], signal.discounts[..., None]
    samples = per_step + discounts * next_quantiles
    for t in reversed(range(len(samples) - 1)):
        samples[t] = torch.where(follows[t], per_step[t] + discounts[t] * samples[t + 1], samples[t])
    return samples


class QuantileCritic(CostCritic):
    remembered = ("head",)

    def __init__(self, inputs: int, count: int, settings: DLPOSettings, gae_lambda: float) -> None:
        super().__init__()
        self.settings, self.gae_lambda = settings, gae_lambda
        self.head = HEADS[settings.head](inputs, count, settings)
        self.risk = RISKS[settings.risk](settings.level)

    def quantiles(self, features: Tensor) -> Tensor:
        return self.head(features).sort().values

    def estimate(self, signal: CriticInput) -> AdvantageEstimate:
        # No cost is negative, so a quantile that is can only be error.
        now, following = self.quantiles(signal.features).relu(), self.head(signal.next_features).relu()
        samples = bellman_samples(signal, following, self.gae_lambda)
        picks = torch.randint(samples.shape[-1], (*samples.shape[:-1], TARGETS), device=samples.device)
        rate = signal.per_step.mean((0, 1)) * self._premium(now)
        return AdvantageEstimate(
            self.risk.advantage(now, samples, signal.room), samples.gather(-1, picks), rate, now.mean(-1)
        )

    def _premium(self, quantiles: Tensor) -> Tensor:
        """Risk over mean. The level comes from the costs paid, since a critic's error can dwarf a small budget."""
        risk, mean = self.risk.value(quantiles).mean((0, 1)), quantiles.mean((0, 1, -1))
        return torch.where(mean > 0, risk / mean, 1.0)

    def loss(self, features: Tensor, targets: Tensor) -> Tensor:
        return quantile_loss(*self.head.for_training(features), targets, self.settings.huber)
