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
    """A proximal step of the group lasso on the first layer. A few episodes fit any input, so each has a price."""
    first = next(weight for weight in weights if weight.ndim == 2)
    first.mul_((1 - amount / (first.square().mean(0).sqrt() + 1e-9)).clamp_(min=0))


class Optimiser:
    remembered = ("state",)

    def __init__(self, weights: Iterable[Tensor], rate: float, max_norm: float, sparsity: float = 0.0) -> None:
        self.weights, self._sparsity = [weight for weight in weights if weight.numel()], sparsity
        self.rate, self._max_norm, self._count, self._one = map(self.weights[0].new_tensor, (rate, max_norm, 0, 1))
        self._means, self._squares = ([torch.zeros_like(weight) for weight in self.weights] for _ in range(2))

    def step(self, loss: Tensor) -> None:
        gradients = self._gradients(loss)
        excess = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients))).div_(self._max_norm)
        self._adam(gradients, lr=self.rate, eps=1e-5, grad_scale=excess.clamp_(min=1))
        if self._sparsity:
            shrink_inputs(self.weights, self._sparsity * self.rate)

    def plain_step(self, loss: Tensor, rate: float) -> None:
        """As `torch.optim.Adam` takes it, which spends a second on imports when it is first used."""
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
