"""Variational inverse constrained reinforcement learning (VICRL; Liu et al., 2023).

A network gives the posterior zeta ~ Beta(a, b) of each step's feasibility. It maximises the evidence lower bound

    mean_E E[log zeta] - mean_N w E[log zeta] - delta (mean_E KL + mean_N KL)

where KL is from the posterior to a Beta prior. docs/methods/vicrl.md explains the method.
"""

import numpy as np
import torch
from scipy.special import betainc, betaincinv
from torch import Tensor, nn
from torch.distributions import Beta, kl_divergence

from icrl.constraints.likelihood.meicrl import MEICRL
from icrl.core.networks import mlp

MIN_CONCENTRATION = 1e-3  # keeps a and b positive
TINY = 1e-15  # keeps a feasibility away from 0 and 1, so that its logit is finite


class VICRL(MEICRL):
    """MEICRL with a Beta posterior in place of one feasibility."""

    kind = "vicrl"
    uncertainty_name = "posterior standard deviation"

    def build_network(self, width: int) -> nn.Module:
        return mlp(width, self.settings.hidden, 2)

    def concentrations(self, features: Tensor) -> tuple[Tensor, ...]:
        return (nn.functional.softplus(self.network(features)) + MIN_CONCENTRATION).unbind(-1)

    def log_feasibility(self, features: Tensor) -> Tensor:
        a, b = self.concentrations(features)
        # E[log zeta] = digamma(a) - digamma(a + b)
        return (a.digamma() - (a + b).digamma())[None]

    def regularisation(self, features: Tensor, log_feasibility: Tensor) -> Tensor:
        a, b = self.concentrations(features)
        prior_a, prior_b = features.new_tensor(self.settings.prior)
        posterior, prior = Beta(a, b, validate_args=False), Beta(prior_a, prior_b)
        # delta mean KL(Beta(a, b) || prior)
        return self.settings.regulariser * kl_divergence(posterior, prior).mean()

    def mean_logits(self, features: Tensor) -> Tensor:
        a, b = self.concentrations(features)
        # logit E[zeta] = logit (a / (a + b)) = log a - log b
        return a.log() - b.log()

    def logits(self, features: Tensor) -> Tensor:
        """Return the logit of the posterior's mean, or of the VaR or CVaR of its lower tail."""
        if self.settings.cost_mode in ("mean", "sample"):
            return self.mean_logits(features)
        concentrations = self.concentrations(features)
        a, b = (values.detach().double().cpu().numpy() for values in concentrations)
        tail = 1 - self.settings.confidence

        # VaR solves I(VaR; a, b) = tail, where I is the Beta distribution function.
        feasibility = var = betaincinv(a, b, tail)
        if self.settings.cost_mode == "cvar":
            # CVaR = a / (a + b) I(VaR; a + 1, b) / tail. The correction is 0 unless the VaR has rounded to 1.
            correction = var * (tail - betainc(a, b, var))
            feasibility = (a / (a + b) * betainc(a + 1, b, var) + correction) / tail
        return torch.as_tensor(np.clip(feasibility, TINY, 1 - TINY)).logit().to(concentrations[0])

    def uncertainty(self, features: Tensor) -> Tensor:
        a, b = self.concentrations(features)
        return Beta(a, b).stddev

    def cost_logits(self, features: Tensor) -> Tensor:
        if self.settings.cost_mode != "sample":
            return self.logits(features)
        a, b = self.concentrations(features)
        return Beta(a.double(), b.double()).sample().logit(TINY).float()
