"""DLPO's networks. Each maps features of shape (..., inputs) to N quantiles of K discounted costs, (..., K, N)."""

import math

import torch
from torch import Tensor, nn

from icrl.agents.risk import midpoints
from icrl.core.networks import mlp
from icrl.settings.schema import DLPOSettings

COSINES = 32  # features of IQN's embedding of a level
DRAWN_LEVELS = 8  # levels that IQN draws for each state in a gradient step
MIN_BIN = 1e-3  # the least width, height and slope of a spline's bin


class FixedQuantiles(nn.Module):
    """Quantile regression (QR; Dabney et al., 2018), with one output for each fixed level."""

    levels: Tensor

    def __init__(self, inputs: int, count: int, settings: DLPOSettings) -> None:
        super().__init__()
        self.count, self.settings = count, settings
        self.register_buffer("levels", midpoints(settings.quantiles))
        self.network = self.build_network(inputs)

    def build_network(self, inputs: int) -> nn.Module:
        return mlp(inputs, self.settings.hidden, self.count * self.settings.quantiles, output_gain=0.01)

    def forward(self, features: Tensor) -> Tensor:
        return self.network(features).unflatten(-1, (self.count, -1))

    def for_training(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the quantiles that a gradient step fits, and their levels."""
        return self(features), self.levels


class ImplicitQuantiles(FixedQuantiles):
    """An implicit quantile network (IQN; Dabney et al., 2018). The level is an input, drawn in each step."""

    remembered = ("_generator",)

    def __init__(self, inputs: int, count: int, settings: DLPOSettings) -> None:
        super().__init__(inputs, count, settings)
        self.embedding = nn.Linear(COSINES, settings.hidden[-1])
        self.output = mlp(settings.hidden[-1], settings.hidden[-1:], count, output_gain=0.01)
        # It has its own random stream, since critics may learn on another thread.
        self._generator = torch.Generator().manual_seed(int(torch.randint(2**62, ())))

    def build_network(self, inputs: int) -> nn.Module:
        return nn.Sequential(mlp(inputs, self.settings.hidden[:-1], self.settings.hidden[-1]), nn.ReLU())

    def forward(self, features: Tensor) -> Tensor:
        return self._at(features, self.levels)

    def for_training(self, features: Tensor) -> tuple[Tensor, Tensor]:
        generator = self._generator if features.is_cpu else None
        levels = torch.rand(len(features), DRAWN_LEVELS, generator=generator, device=features.device)
        return self._at(features, levels), levels[:, None]

    def _at(self, features: Tensor, levels: Tensor) -> Tensor:
        waves = (math.pi * levels[..., None] * torch.arange(COSINES, device=levels.device)).cos()
        return self.output(self.network(features)[..., None, :] * self.embedding(waves).relu()).transpose(-1, -2)


class SplineQuantiles(FixedQuantiles):
    """A rational-quadratic spline (Luo et al., 2022), whose quantiles cannot cross."""

    def build_network(self, inputs: int) -> nn.Module:
        return mlp(inputs, self.settings.hidden, self.count * 3 * (self.settings.spline_bins + 1), output_gain=0.01)

    def forward(self, features: Tensor) -> Tensor:
        bins = self.settings.spline_bins
        widths, heights, slopes, scale, shift = super().forward(features).split([bins, bins, bins + 1, 1, 1], -1)
        xs, ys, slopes = _knots(widths), _knots(heights), nn.functional.softplus(slopes) + MIN_BIN
        # Each level lies in a bin between the knots (x0, y0) and (x1, y1), whose derivatives are d0 and d1.
        index = (xs[..., None, 1:-1] <= self.levels[:, None]).sum(-1)
        (x0, x1), (y0, y1), (d0, d1) = ((row.gather(-1, index), row.gather(-1, index + 1)) for row in (xs, ys, slopes))
        position, slope = (self.levels - x0) / (x1 - x0), (y1 - y0) / (x1 - x0)
        # y = y0 + (y1 - y0) (s t^2 + d0 t (1 - t)) / (s + (d0 + d1 - 2 s) t (1 - t)), at position t and slope s
        product = position * (1 - position)
        spline = y0 + (y1 - y0) * (slope * position**2 + d0 * product) / (slope + (d0 + d1 - 2 * slope) * product)
        return shift + nn.functional.softplus(scale) * spline


def _knots(logits: Tensor) -> Tensor:
    """Turn the logits of the bins' sizes into knots that rise from 0 to 1."""
    sizes = (logits.softmax(-1) + MIN_BIN) / (1 + MIN_BIN * logits.shape[-1])
    return nn.functional.pad(sizes.cumsum(-1), (1, 0))


HEADS = {"fixed": FixedQuantiles, "iqn": ImplicitQuantiles, "spline": SplineQuantiles}
