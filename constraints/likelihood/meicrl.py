"""Maximum-entropy constraint inference (Malik, Anwar, Aghasi and Ahmed, 2021)."""

import math

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from icrl.constraints.likelihood.model import ConstraintModel, Nominal
from icrl.core.types import Metrics

FLOOR = 1e-5
LOG_FLOOR = math.log(FLOOR)


def floored(log_feasibility: Tensor) -> Tensor:
    """log(zeta + 1e-5). Without a floor, the loss gains for ever from steps that it already forbids."""
    return torch.logaddexp(log_feasibility, log_feasibility.new_tensor(LOG_FLOOR))


def importance_weights(log_ratios: Tensor) -> Tensor:
    """Each step's zeta_now / zeta_before, scaled to a mean of 1."""
    return len(log_ratios) * log_ratios.softmax(0)


def kl_bounds(log_ratios: Tensor, trajectories: Tensor, in_logs: bool = True) -> tuple[Tensor, Tensor]:
    """The paper's bounds on KL(old || new) and KL(new || old), from each trajectory's product of ratios, omega.

    They are 2 log mean(omega), and mean((omega - mean(omega)) log omega) / mean(omega). The first is negative
    whenever the model forbids more, so it would never stop anything: like the published code, we take
    -mean(log omega) in its place.
    """
    log_omega = log_ratios.new_zeros(int(trajectories.max()) + 1).index_add_(0, trajectories, log_ratios)
    if not in_logs:
        # As published. Where omega overflows, the bounds are -inf and NaN, which pass no limit.
        omega = log_omega.exp()
        log_omega, mean = (omega + FLOOR).log(), omega.mean()
        return -log_omega.mean(), ((omega - mean) * log_omega).mean() / (mean + FLOOR)
    return -log_omega.mean(), ((importance_weights(log_omega) - 1) * log_omega).mean()


class MEICRL(ConstraintModel):
    kind = "meicrl"

    def log_feasibility(self, features: Tensor) -> Tensor:
        """log zeta for training, with a leading axis of draws for the models that sample it."""
        return logsigmoid(self.logits(features))[None]

    def regularisation(self, features: Tensor, log_feasibility: Tensor) -> Tensor:
        return self.settings.regulariser * (1 - log_feasibility.exp()).mean()

    def objective(self, expert: Tensor, nominal: Tensor, log_nominal: Tensor, weights: Tensor | float) -> Tensor:
        log_expert = self.log_feasibility(expert)
        likelihood = log_expert.mean() - (weights * floored(log_nominal)).mean()
        return self.regularisation(expert, log_expert) + self.regularisation(nominal, log_nominal) - likelihood

    def loss(self, expert: Tensor, nominal: Tensor) -> Tensor:
        return self.objective(expert, nominal, self.log_feasibility(nominal), 1.0)

    def fit_batch(self, expert: Tensor, nominal: Nominal) -> Metrics:
        settings, before, steps = self.settings, None, 0
        while steps < settings.iterations:
            log_nominal = self.log_feasibility(nominal.inputs)
            now = self.steady_log_feasibility(nominal.inputs, log_nominal)
            before = now if before is None else before
            forward, reverse = kl_bounds(now - before, nominal.trajectories, settings.kl_in_logs)
            if forward > (settings.forward_kl or math.inf) or reverse > (settings.reverse_kl or math.inf):
                break
            weights = importance_weights(now - before) if settings.importance_weights else 1.0
            loss = self.descend(self.objective(expert, nominal.inputs, log_nominal, weights))
            steps += 1
        return {
            "loss": loss.item(),
            "gradient_steps": steps,
            "forward_kl": forward.item() if forward.isfinite() else None,
            "reverse_kl": reverse.item() if reverse.isfinite() else None,
        }

    def steady_log_feasibility(self, features: Tensor, drawn: Tensor) -> Tensor:
        """log zeta without sampling noise, for the importance weights."""
        return floored(drawn[0].detach())
