"""Variational constraint inference (Liu et al., 2023): feasibility is drawn from a Beta distribution."""

import numpy as np
import torch
from scipy.special import betainc, betaincinv
from torch import Tensor, nn
from torch.distributions import Beta, kl_divergence

from icrl.constraints.likelihood.meicrl import MEICRL
from icrl.core.networks import mlp

LEAST = 1e-3  # of either concentration
TINY = 1e-15


class VICRL(MEICRL):
    kind = "vicrl"
    uncertainty_name = "posterior standard deviation"

    def build_network(self, width: int) -> nn.Module:
        return mlp(width, self.settings.hidden, 2)

    def concentrations(self, features: Tensor) -> tuple[Tensor, ...]:
        return (nn.functional.softplus(self.network(features)) + LEAST).unbind(-1)

    def log_feasibility(self, features: Tensor) -> Tensor:
        """E log zeta, exactly."""
        a, b = self.concentrations(features)
        return (a.digamma() - (a + b).digamma())[None]

    def regularisation(self, features: Tensor, log_feasibility: Tensor) -> Tensor:
        a, b = self.concentrations(features)
        prior_a, prior_b = features.new_tensor(self.settings.prior)
        posterior, prior = Beta(a, b, validate_args=False), Beta(prior_a, prior_b)
        return self.settings.regulariser * kl_divergence(posterior, prior).mean()

    def mean_logits(self, features: Tensor) -> Tensor:
        a, b = self.concentrations(features)
        return a.log() - b.log()

    def logits(self, features: Tensor) -> Tensor:
        """Of the posterior's mean, or of the VaR or CVaR of its lower tail."""
        if self.settings.cost_mode in ("mean", "sample"):
            return self.mean_logits(features)
        a, b = self.concentrations(features)
        first, second = (rows.detach().double().cpu().numpy() for rows in (a, b))
        tail = 1 - self.settings.confidence
        value = betaincinv(first, second, tail)
        if self.settings.cost_mode == "cvar":
            # Less the part of the tail that is missed where the quantile rounds to 1.
            missed = value * (tail - betainc(first, second, value))
            value = (first / (first + second) * betainc(first + 1, second, value) + missed) / tail
        return torch.as_tensor(np.clip(value, TINY, 1 - TINY)).logit().to(a)

    def uncertainty(self, features: Tensor) -> Tensor:
        a, b = self.concentrations(features)
        return Beta(a, b).stddev

    def cost_logits(self, features: Tensor) -> Tensor:
        if self.settings.cost_mode != "sample":
            return self.logits(features)
        a, b = self.concentrations(features)
        return Beta(a.double(), b.double()).sample().logit(TINY).float()
