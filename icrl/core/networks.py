"""Building blocks of every network."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn


class Tanh(nn.Module):
    """Computes tanh through the sigmoid on a CPU. On AMD's processors, torch's own tanh takes ten times as long."""

    def forward(self, values: Tensor) -> Tensor:
        return (values + values).sigmoid_().mul(2).sub_(1) if values.is_cpu else values.tanh()


ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {"relu": partial(nn.ReLU, inplace=True), "tanh": Tanh}


def mlp(
    inputs: int, hidden: Sequence[int], outputs: int, activation: str = "relu", output_gain: float | None = None
) -> nn.Sequential:
    """Build a multilayer perceptron. `output_gain` asks for orthogonal weights, with that gain on the last layer."""
    layers: list[nn.Module] = []
    for size in hidden:
        layers += [_linear(inputs, size, None if output_gain is None else 2**0.5), ACTIVATIONS[activation]()]
        inputs = size
    return nn.Sequential(*layers, _linear(inputs, outputs, output_gain))


def _linear(inputs: int, outputs: int, gain: float | None) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    if gain is not None:
        nn.init.orthogonal_(layer.weight, gain)
        nn.init.zeros_(layer.bias)
    return layer


def squash(values: Tensor) -> Tensor:
    """Return sign(z) log(1 + |z|), which keeps detail near zero in an input that also reaches the hundreds."""
    return values.sign() * values.abs().log1p()


class InUnits(nn.Module):
    """Standardises each column by a fixed centre and size, its "units". Without units, values pass unchanged."""

    centre: Tensor
    size: Tensor

    def __init__(self, units: Sequence[tuple[float, float]], double: bool = False) -> None:
        super().__init__()
        table = torch.tensor(units, dtype=torch.float64 if double else torch.float32).reshape(-1, 2)
        for name, values in zip(("centre", "size"), table.T, strict=True):
            self.register_buffer(name, values.clone(), persistent=False)

    def forward(self, raw: Tensor) -> Tensor:
        return ((raw.to(self.centre.dtype) - self.centre) / self.size if len(self.size) else raw).float()


class OneHot(nn.Module):
    """Gives each value of a discrete column a feature of its own. `levels` is 0 for a column that passes as it is."""

    discrete: Tensor
    columns: Tensor
    numbers: Tensor
    firsts: Tensor

    def __init__(self, levels: Sequence[int], firsts: Sequence[int] = (0,)) -> None:
        super().__init__()
        self.register_buffer("firsts", torch.tensor(firsts), persistent=False)
        self.active = any(levels)
        # Each feature has the column that it reads, and the value that it stands for, which is 0 if it is continuous.
        columns = [column for column, count in enumerate(levels) for _ in range(max(1, count))]
        numbers = [number for count in levels for number in (range(1, count + 1) if count else [0])]
        self.width = len(columns)
        self.register_buffer("discrete", torch.tensor(levels) > 0, persistent=False)
        self.register_buffer("columns", torch.tensor(columns), persistent=False)
        self.register_buffer("numbers", torch.tensor(numbers), persistent=False)

    def numbered(self, raw: Tensor, scaled: Tensor) -> Tensor:
        """Return `scaled` with its discrete values counted from 1, so that 0 can stand for a masked input."""
        return torch.where(self.discrete, (raw.round() - self.firsts + 1).float(), scaled) if self.active else scaled

    def forward(self, numbered: Tensor) -> Tensor:
        if not self.active:
            return numbered
        values = numbered[..., self.columns]
        return torch.where(self.numbers > 0, (values == self.numbers).float(), values)


class RunningMoments(nn.Module):
    """The mean and the variance of all rows so far. They are saved with the model that owns them."""

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros(()))
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))

    @property
    def std(self) -> Tensor:
        return (self.variance + 1e-10).sqrt()

    def update(self, rows: Tensor, least_share: float = 0.0) -> None:
        """Add rows. If they always get at least `least_share` of the weight, older rows fade."""
        self.count += len(rows)
        share = (len(rows) / self.count).clamp(min=least_share)
        mean = rows.mean(0)
        shift = mean - self.mean
        self.variance += share * ((rows - mean).square().mean(0) - self.variance + (1 - share) * shift.square())
        self.mean += share * shift
