"""Critics: what the future holds of a reward or of K costs."""

from typing import NamedTuple

from torch import Tensor, nn

from icrl.agents.returns import gae
from icrl.core.networks import mlp
from icrl.settings.schema import PPOSettings

CHANCE_HIDDEN = (32, 32)  # small, since each episode shows only one outcome
CHANCE_LAMBDA = 0.98  # of its targets, since a violation may be hundreds of steps away


class CriticInput(NamedTuple):
    """A reward or K costs over a rollout, with shapes (T, n, ...)."""

    features: Tensor
    next_features: Tensor
    per_step: Tensor
    discounts: Tensor  # each step's discount on what follows
    ended: Tensor
    room: Tensor | None = None  # what may still be spent before the episode is among the costliest


class AdvantageEstimate(NamedTuple):
    advantages: Tensor  # (T, n, K)
    targets: Tensor  # (T, n, ...), for `loss`
    rate: Tensor  # (K,): the amount per step, which a budget bounds
    values: Tensor  # (T, n, K): the mean of what is still to come


class CostCritic(nn.Module):
    """What PPO asks of a critic."""

    def estimate(self, signal: CriticInput) -> AdvantageEstimate:
        raise NotImplementedError

    def loss(self, features: Tensor, targets: Tensor) -> Tensor:
        raise NotImplementedError


class Critic(CostCritic):
    """Predicts the expected discounted sum."""

    def __init__(self, inputs: int, count: int, settings: PPOSettings, gae_lambda: float) -> None:
        super().__init__()
        self.gae_lambda = gae_lambda
        self.network = mlp(inputs, settings.hidden, count, settings.activation, 1.0)

    def estimate(self, signal: CriticInput) -> AdvantageEstimate:
        values, next_values = self.network(signal.features), self.network(signal.next_features)
        advantages = gae(signal.per_step, values, next_values, signal.discounts, signal.ended, self.gae_lambda)
        return AdvantageEstimate(advantages, advantages + values, signal.per_step.mean((0, 1)), values)

    def loss(self, features: Tensor, targets: Tensor) -> Tensor:
        return nn.functional.mse_loss(self.network(features), targets)


class ChanceCritic(Critic):
    """Predicts the chance of a violation. Through a logit, its error shrinks with that chance."""

    def __init__(self, inputs: int, count: int, settings: PPOSettings, gae_lambda: float) -> None:
        super().__init__(inputs, count, settings, gae_lambda)
        self.network = nn.Sequential(mlp(inputs, CHANCE_HIDDEN, count, "tanh", 0.1), nn.Sigmoid())

    def estimate(self, signal: CriticInput) -> AdvantageEstimate:
        now, following = self.network(signal.features), self.network(signal.next_features)
        advantages, errors = (
            gae(signal.per_step, now, following, signal.discounts, signal.ended, gae_lambda)
            for gae_lambda in (self.gae_lambda, CHANCE_LAMBDA)
        )
        return AdvantageEstimate(advantages, (now + errors).clamp(0, 1), signal.per_step.mean((0, 1)), now)

    def loss(self, features: Tensor, targets: Tensor) -> Tensor:
        return nn.functional.binary_cross_entropy_with_logits(self.network[0](features), targets)
