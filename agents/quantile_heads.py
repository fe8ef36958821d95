"""Networks from (..., inputs) features to (..., K, N) quantiles of K discounted costs."""

import math

import torch
from torch import Tensor, nn

from icrl.agents.risk import midpoints
from icrl.core.networks import mlp
from icrl.settings.schema import DLPOSettings

COSINES = 32
DRAWN_LEVELS = 8  # for each state in a gradient step
LEAST = 1e-3  # width, height and slope of a spline's bin


class FixedQuantiles(nn.Module):
    """QR (Dabney et al., 2018): an output for each level."""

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
        """Quantiles, and the levels that they are at."""
        return self(features), self.levels


class ImplicitQuantiles(FixedQuantiles):
    """IQN (Dabney et al., 2018): the level is an input, drawn anew in each gradient step."""

    remembered = ("_generator",)

    def __init__(self, inputs: int, count: int, settings: DLPOSettings) -> None:
        super().__init__(inputs, count, settings)
        self.embedding = nn.Linear(COSINES, settings.hidden[-1])
        self.output = mlp(settings.hidden[-1], settings.hidden[-1:], count, output_gain=0.01)
        # Its own stream, since critics may learn on another thread.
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
        xs, ys, slopes = _knots(widths), _knots(heights), nn.functional.softplus(slopes) + LEAST
        index = (xs[..., None, 1:-1] <= self.levels[:, None]).sum(-1)
        (x0, x1), (y0, y1), (d0, d1) = ((row.gather(-1, index), row.gather(-1, index + 1)) for row in (xs, ys, slopes))
        along, slope = (self.levels - x0) / (x1 - x0), (y1 - y0) / (x1 - x0)
        bend = along * (1 - along)
        unit = y0 + (y1 - y0) * (slope * along**2 + d0 * bend) / (slope + (d0 + d1 - 2 * slope) * bend)
        return shift + nn.functional.softplus(scale) * unit


def _knots(logits: Tensor) -> Tensor:
    """Rising from 0 to 1."""
    sizes = (logits.softmax(-1) + LEAST) / (1 + LEAST * logits.shape[-1])
    return nn.functional.pad(sizes.cumsum(-1), (1, 0))


HEADS = {"fixed": FixedQuantiles, "iqn": ImplicitQuantiles, "spline": SplineQuantiles}
