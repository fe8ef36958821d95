"""Critics, which predict the discounted sum of a reward or of K costs, and estimate advantages from it."""

from typing import NamedTuple

from torch import Tensor, nn

from icrl.agents.returns import gae
from icrl.core.networks import mlp
from icrl.settings.schema import PPOSettings

CHANCE_HIDDEN = (32, 32)  # the chance critic is small, since each episode shows only one outcome
CHANCE_LAMBDA = 0.98  # GAE's lambda for its targets is high, since a violation may be hundreds of steps away


class CriticInput(NamedTuple):
    """A reward or K costs over a rollout, as tensors of shape (T, n, ...)."""

    features: Tensor
    next_features: Tensor
    per_step: Tensor  # the reward or the costs of each step
    discounts: Tensor  # each step's discount on what follows
    ended: Tensor
    room: Tensor | None = None  # the cost that would still keep the episode below the VaR of all episodes


class AdvantageEstimate(NamedTuple):
    """What a critic makes of a rollout."""

    advantages: Tensor  # (T, n, K)
    targets: Tensor  # (T, n, ...), for `loss`
    rate: Tensor  # (K,): the cost per step that the multiplier compares with the budget
    values: Tensor  # (T, n, K): the expected discounted sum from each state


class CostCritic(nn.Module):
    """The interface that PPO needs of any critic."""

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
    """Predicts the chance of a violation. Its output is a sigmoid, so its error shrinks with that chance."""

    def __init__(self, inputs: int, count: int, settings: PPOSettings, gae_lambda: float) -> None:
        super().__init__(inputs, count, settings, gae_lambda)
        self.network = nn.Sequential(mlp(inputs, CHANCE_HIDDEN, count, "tanh", 0.1), nn.Sigmoid())

    def estimate(self, signal: CriticInput) -> AdvantageEstimate:
        chances, next_chances = self.network(signal.features), self.network(signal.next_features)
        advantages = gae(signal.per_step, chances, next_chances, signal.discounts, signal.ended, self.gae_lambda)
        errors = gae(signal.per_step, chances, next_chances, signal.discounts, signal.ended, CHANCE_LAMBDA)
        return AdvantageEstimate(advantages, (chances + errors).clamp(0, 1), signal.per_step.mean((0, 1)), chances)

    def loss(self, features: Tensor, targets: Tensor) -> Tensor:
        return nn.functional.binary_cross_entropy_with_logits(self.network[0](features), targets)
