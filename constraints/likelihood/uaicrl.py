"""Uncertainty-aware inverse constrained reinforcement learning (UAICRL; Xu and Liu, 2024).

It maximises MEICRL's objective averaged over M dropout masks, plus alpha times the entropy of the prediction. `ftg.py`
augments its data, and its agent is DLPO. docs/methods/uaicrl.md explains the method.
"""

from itertools import pairwise
from typing import cast

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, softplus

from icrl.constraints.likelihood.meicrl import MEICRL, floored
from icrl.core.types import Array
from icrl.settings.schema import ConstraintSettings


def entropy(logits: Tensor) -> Tensor:
    """Return the entropy of a Bernoulli variable with these logits, in nats."""
    return -(logits.sigmoid() * logsigmoid(logits) + (-logits).sigmoid() * logsigmoid(-logits))


def logit_of_mean(logits: Tensor) -> Tensor:
    """Return the logit of the mean feasibility over the masks, which are the first axis."""
    # log sum zeta - log sum (1 - zeta), where log zeta = -softplus(-logit).
    # ONNX writes logsigmoid as a logarithm of a sigmoid, which is infinite far from zero.
    return (-softplus(-logits)).logsumexp(0) - (-softplus(logits)).logsumexp(0)


class MaskedNetwork(nn.Module):
    """One network under M dropout masks. It maps inputs of shape (n, width) to logits of shape (M, n)."""

    kept: Tensor

    def __init__(self, width: int, settings: ConstraintSettings) -> None:
        super().__init__()
        self.settings = settings
        self.layers = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise((width, *settings.hidden)))
        self.output = nn.Linear(settings.hidden[-1], 1)
        # Predictions use the same masks every time, so that a saved constraint is a function.
        self.register_buffer("kept", self.draw_masks())

    def draw_masks(self) -> Tensor:
        shape, keep = (self.settings.masks, 1, sum(self.settings.hidden)), 1 - self.settings.dropout
        return (torch.rand(shape, device=self.output.weight.device) < keep) / keep

    def forward(self, features: Tensor, fresh_masks: bool = False) -> Tensor:
        masks = self.draw_masks() if fresh_masks else self.kept
        first, second, *later = cast(list[nn.Linear], [*self.layers, self.output])
        first_mask, *later_masks = masks.split(list(self.settings.hidden), -1)
        # Masking the next layer's weights is the same as masking the units, and far less work. Steps are columns.
        weights, biases = (second.weight * first_mask).flatten(0, 1), second.bias.repeat(len(masks))
        values = torch.addmm(biases[:, None], weights, first(features).relu().T)
        for layer, mask in zip(later, later_masks, strict=True):
            values = values.relu_().view(len(masks), layer.in_features, features.shape[0])
            values = torch.baddbmm(layer.bias[:, None], layer.weight * mask, values)
        return values.view(len(masks), features.shape[0])


class UAICRL(MEICRL):
    """MEICRL with Monte Carlo dropout, whose masks' disagreement is the epistemic uncertainty."""

    kind = "uaicrl"
    uncertainty_name = "mutual information, nats"

    def build_network(self, width: int) -> nn.Module:
        return MaskedNetwork(width, self.settings)

    def logits(self, features: Tensor) -> Tensor:
        return logit_of_mean(self.network(features))

    def log_feasibility(self, features: Tensor) -> Tensor:
        return logsigmoid(self.network(features, fresh_masks=True))

    def regularisation(self, features: Tensor, log_feasibility: Tensor) -> Tensor:
        # H[zeta] = -zeta log zeta - (1 - zeta) log (1 - zeta)
        infeasible = -log_feasibility.expm1()
        entropies = -(log_feasibility.exp() * log_feasibility + infeasible * infeasible.clamp(min=1e-12).log())
        # delta mean (1 - zeta) - alpha mean H[zeta]
        return super().regularisation(features, log_feasibility) - self.settings.entropy_weight * entropies.mean()

    @torch.no_grad()
    def noiseless_log_feasibility(self, features: Tensor, drawn: Tensor) -> Tensor:
        return floored(logsigmoid(self.logits(features)))

    def uncertainty(self, features: Tensor) -> Tensor:
        logits = self.network(features)
        # I = H[mean_m zeta_m] - mean_m H[zeta_m]
        return entropy(logit_of_mean(logits)) - entropy(logits).mean(0)

    def mutual_information(self, observations: ArrayLike, actions: ArrayLike) -> Array:
        """Return how far the masks disagree on each step, from 0 to log 2 nats, with shape (n, K)."""
        return self.on_raw(self.epistemic_uncertainty, observations, actions)
