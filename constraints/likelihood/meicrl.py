"""Maximum-entropy inverse constrained reinforcement learning (MEICRL; Malik, Anwar, Aghasi and Ahmed, 2021).

A network gives each step's feasibility zeta in (0, 1). On expert steps E and nominal steps N it maximises

    mean_E log zeta - mean_N w log zeta - delta (mean_E (1 - zeta) + mean_N (1 - zeta))

where w is an importance weight. docs/methods/meicrl.md explains the method.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from icrl.constraints.likelihood.model import ConstraintModel, Nominal
from icrl.core.types import Metrics

FLOOR = 1e-5
LOG_FLOOR = math.log(FLOOR)


def floored(log_feasibility: Tensor) -> Tensor:
    """Return log(zeta + 1e-5). Without a floor, the loss would gain for ever from steps that it already forbids."""
    return torch.logaddexp(log_feasibility, log_feasibility.new_tensor(LOG_FLOOR))


def importance_weights(log_ratios: Tensor) -> Tensor:
    """Return w = zeta / zeta_old for each step, scaled to a mean of 1."""
    return len(log_ratios) * log_ratios.softmax(0)


def kl_bounds(log_ratios: Tensor, trajectories: Tensor, in_logs: bool = True) -> tuple[Tensor, Tensor]:
    """Bound the KL divergences between the trajectories under the old model and under the new one."""
    # omega = prod_t zeta(s_t, a_t) / zeta_old(s_t, a_t), for each trajectory
    log_omega = log_ratios.new_zeros(int(trajectories.max()) + 1).index_add_(0, trajectories, log_ratios)
    if not in_logs:
        # This is the published form. Where omega overflows, the bounds are -inf and NaN, which pass no limit.
        omega = log_omega.exp()
        log_omega, mean = (omega + FLOOR).log(), omega.mean()
        return -log_omega.mean(), ((omega - mean) * log_omega).mean() / (mean + FLOOR)

    # KL(old || new) is measured by -mean log omega, as in the published code. The paper's 2 log mean omega is negative
    # whenever the model forbids more, so it would never stop a fit.
    forward = -log_omega.mean()

    # KL(new || old) <= mean((omega - mean omega) log omega) / mean omega
    reverse = ((importance_weights(log_omega) - 1) * log_omega).mean()
    return forward, reverse


class MEICRL(ConstraintModel):
    """The maximum-entropy likelihood. VICRL and UAICRL change its `log_feasibility` and its `regularisation`."""

    kind = "meicrl"

    def log_feasibility(self, features: Tensor) -> Tensor:
        """Return log zeta for training, with a leading axis of draws for the models that sample it."""
        return logsigmoid(self.logits(features))[None]

    def regularisation(self, features: Tensor, log_feasibility: Tensor) -> Tensor:
        # delta mean (1 - zeta)
        return self.settings.regulariser * (1 - log_feasibility.exp()).mean()

    def objective(self, expert: Tensor, nominal: Tensor, log_nominal: Tensor, weights: Tensor | float) -> Tensor:
        """Return the loss, which is the regularisation minus the log-likelihood of the expert's steps."""
        log_expert = self.log_feasibility(expert)
        # mean_E log zeta - mean_N w log zeta
        likelihood = log_expert.mean() - (weights * floored(log_nominal)).mean()
        return self.regularisation(expert, log_expert) + self.regularisation(nominal, log_nominal) - likelihood

    def loss(self, expert: Tensor, nominal: Tensor) -> Tensor:
        return self.objective(expert, nominal, self.log_feasibility(nominal), 1.0)

    def fit_batch(self, expert: Tensor, nominal: Nominal) -> Metrics:
        """Take gradient steps on one batch, until the model has moved too far from the one that it began with."""
        settings = self.settings
        log_old, steps = None, 0
        while steps < settings.iterations:
            log_nominal = self.log_feasibility(nominal.inputs)

            # log (zeta / zeta_old)
            log_new = self.noiseless_log_feasibility(nominal.inputs, log_nominal)
            if log_old is None:
                log_old = log_new
            log_ratios = log_new - log_old

            forward, reverse = kl_bounds(log_ratios, nominal.trajectories, settings.kl_in_logs)
            if forward > (settings.forward_kl or math.inf) or reverse > (settings.reverse_kl or math.inf):
                break

            weights = importance_weights(log_ratios) if settings.importance_weights else 1.0
            loss = self.descend(self.objective(expert, nominal.inputs, log_nominal, weights))
            steps += 1
        return {
            "loss": loss.item(),
            "gradient_steps": steps,
            "forward_kl": forward.item() if forward.isfinite() else None,
            "reverse_kl": reverse.item() if reverse.isfinite() else None,
        }

    def noiseless_log_feasibility(self, features: Tensor, drawn: Tensor) -> Tensor:
        """Return log zeta without sampling noise or a gradient, for the importance weights."""
        return floored(drawn[0].detach())
