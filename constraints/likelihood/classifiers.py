"""The two baselines that tell expert steps from nominal ones by cross-entropy. docs/methods/baselines.md has both."""

from torch import Tensor
from torch.nn.functional import logsigmoid

from icrl.constraints.likelihood.meicrl import floored
from icrl.constraints.likelihood.model import ConstraintModel


class B2CL(ConstraintModel):
    """Binary classifier constraint learning. The agent's cost is 1 - zeta."""

    kind = "b2cl"

    def loss(self, expert: Tensor, nominal: Tensor) -> Tensor:
        return self.cross_entropy(expert, nominal)


class GACL(B2CL):
    """Generative adversarial constraint learning. The classifier is the same, and the agent earns r + log zeta."""

    kind = "gacl"

    def penalty(self, features: Tensor) -> Tensor:
        # -log zeta
        return -floored(logsigmoid(self.logits(features)))
