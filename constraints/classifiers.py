"""The two baselines that tell expert steps from nominal ones by cross-entropy."""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from icrl.constraints.meicrl import floored
from icrl.constraints.model import ConstraintModel


class B2CL(ConstraintModel):
    kind = "b2cl"

    def loss(self, expert: Tensor, nominal: Tensor) -> Tensor:
        return -logsigmoid(self.logits(expert)).mean() - logsigmoid(-self.logits(nominal)).mean()


class GACL(B2CL):
    kind = "gacl"

    @torch.no_grad()
    def charges(self, scaled: Tensor) -> Tensor:
        """-log zeta."""
        return self.where_forbidden(scaled, -floored(logsigmoid(self.scores(scaled))).clamp(max=0))
