"""Inverse reward correction (IRC; Hugessen, Satija and Bacon, 2024).

A network gives a correction dr <= 0 that is added to the reward. On expert steps E and nominal steps N it minimises

    mean_N dr - mean_E dr + beta mean_E dr^2

docs/methods/irc.md explains the method.
"""

from torch import Tensor, nn

from icrl.constraints.likelihood.model import ConstraintModel
from icrl.core.networks import mlp

LOWEST = -20.0  # the lowest correction of IRL-Base


class IRC(ConstraintModel):
    """A reward correction, in the clamped form (IRL-Base) or in the L2 form."""

    kind = "irc"

    def build_network(self, width: int) -> nn.Module:
        network = mlp(width, self.settings.hidden, 1)
        weight, bias = network[-1].parameters()
        if self.settings.correction == "l2":
            nn.init.zeros_(weight)
            nn.init.zeros_(bias)
        else:
            # IRL-Base starts inside its clamp, since outside it there is no gradient.
            nn.init.constant_(bias, -1)
        return network

    def correction(self, features: Tensor) -> Tensor:
        output = self.logits(features)
        if self.settings.correction == "l2":
            return -nn.functional.leaky_relu(-output)
        return output.clamp(LOWEST, 0)

    def loss(self, expert: Tensor, nominal: Tensor) -> Tensor:
        on_expert = self.correction(expert)
        # mean_N dr - mean_E dr
        loss = self.correction(nominal).mean() - on_expert.mean()
        if self.settings.correction == "l2":
            # + beta mean_E dr^2
            loss = loss + self.settings.l2_weight * on_expert.square().mean()
        return loss

    def soft_cost(self, features: Tensor) -> Tensor:
        """Return the size of the correction, cut off at 1."""
        return (-self.logits(features)).clamp(0, 1)

    def penalty(self, features: Tensor) -> Tensor:
        return -self.correction(features)
