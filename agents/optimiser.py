"""Adam with a limit on the gradient's norm, in a few calls.

On networks this small, torch's public Adam and norm take 2.6 times as long as their kernels, so this calls
those directly. Every number that changes is a tensor that stays in place, as a CUDA graph needs.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

ADAM = {"beta1": 0.9, "beta2": 0.999, "weight_decay": 0.0, "amsgrad": False, "maximize": False}


@torch.no_grad()
def shrink_inputs(weights: Iterable[Tensor], amount: Tensor | float) -> None:
    """Take a proximal step of the group lasso on the first layer, which drops inputs that do not help."""
    first = next(weight for weight in weights if weight.ndim == 2)
    first.mul_((1 - amount / (first.square().mean(0).sqrt() + 1e-9)).clamp_(min=0))


class Optimiser:
    """Adam on the weights of one network. `sparsity` is the strength of a group lasso on its inputs."""

    remembered = ("state",)

    def __init__(self, weights: Iterable[Tensor], rate: float, max_norm: float, sparsity: float = 0.0) -> None:
        self.weights = [weight for weight in weights if weight.numel()]
        self._sparsity = sparsity
        scalar = self.weights[0].new_tensor
        self.rate, self._max_norm = scalar(rate), scalar(max_norm)
        self._count, self._one = scalar(0), scalar(1)
        self._means = [torch.zeros_like(weight) for weight in self.weights]
        self._squares = [torch.zeros_like(weight) for weight in self.weights]

    def step(self, loss: Tensor) -> None:
        gradients = self._gradients(loss)
        # g <- g / max(1, |g| / max_norm)
        excess = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients))).div_(self._max_norm)
        self._adam(gradients, lr=self.rate, eps=1e-5, grad_scale=excess.clamp_(min=1))
        if self._sparsity:
            shrink_inputs(self.weights, self._sparsity * self.rate)

    def plain_step(self, loss: Tensor, rate: float) -> None:
        """Step as `torch.optim.Adam` does, without the second that it spends on imports at its first use."""
        self._adam(self._gradients(loss), lr=rate, eps=1e-8)

    def _gradients(self, loss: Tensor) -> list[Tensor]:
        # The kernel reads each gradient in the order of its weight's memory.
        return [gradient.contiguous() for gradient in torch.autograd.grad(loss, self.weights)]

    def _adam(self, gradients: list[Tensor], **options: Any) -> None:
        counts = [self._count.add_(self._one)] * len(gradients)
        with torch.no_grad():
            torch._fused_adam_(self.weights, gradients, self._means, self._squares, [], counts, **options, **ADAM)  # type: ignore[call-overload]

    @property
    def state(self) -> list[Tensor]:
        return [self._count, *self._means, *self._squares]

    @state.setter
    def state(self, saved: list[Tensor]) -> None:
        for own, values in zip(self.state, saved, strict=True):
            own.copy_(values.view_as(own))
