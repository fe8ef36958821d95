"""Inverse reward correction (Hugessen, Satija and Bacon, 2024): a term of at most 0 that is added to the reward."""

from torch import Tensor, nn

from icrl.constraints.likelihood.model import ConstraintModel
from icrl.core.networks import mlp

LOWEST = -20.0  # of IRL-Base


class IRC(ConstraintModel):
    kind = "irc"

    def build_network(self, width: int) -> nn.Module:
        network = mlp(width, self.settings.hidden, 1)
        weight, bias = network[-1].parameters()
        if self.settings.correction == "l2":
            nn.init.zeros_(weight)
        # Outside its clamp, IRL-Base would have no gradient from the first step.
        nn.init.constant_(bias, 0 if self.settings.correction == "l2" else -1)
        return network

    def correction(self, features: Tensor) -> Tensor:
        output = self.logits(features)
        return -nn.functional.leaky_relu(-output) if self.settings.correction == "l2" else output.clamp(LOWEST, 0)

    def loss(self, expert: Tensor, nominal: Tensor) -> Tensor:
        on_expert = self.correction(expert)
        loss = self.correction(nominal).mean() - on_expert.mean()
        return loss + self.settings.l2_weight * on_expert.square().mean() if self.settings.correction == "l2" else loss

    def soft_cost(self, features: Tensor) -> Tensor:
        """The penalty, cut off at 1."""
        return (-self.logits(features)).clamp(0, 1)

    def penalty(self, features: Tensor) -> Tensor:
        return -self.correction(features)
