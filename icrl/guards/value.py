"""A shield's learned safety value: the margin that the best actions can hold from the next step on."""

from typing import Any, NamedTuple

import numpy as np
import torch

from icrl.core.arrays import library
from icrl.core.types import Array

FAR = 2.0  # units of a margin, beyond which all are alike to the value


class SafetyValue(NamedTuple):
    """The layers of a `SmallNetwork`, and the units of what goes in and comes out."""

    centre: Array
    size: Array
    margin_units: Array
    resting: Array  # rows of actions that are always tried, as samples
    layers: tuple[Array, ...]

    def features(self, rows: Array, margins: Array) -> Array:
        """`rows` hold an observation, the memory's state and an action."""
        xp = library(rows)
        scaled = ((rows - like(self.centre, rows)) / like(self.size, rows)).clip(-6.0, 6.0)
        return like(xp.concatenate([scaled, margins], axis=-1), self.layers[0], rows)

    def __call__(self, rows: Array, margins: Array) -> Array:
        margins = margins.clip(-FAR, FAR)
        inputs, xp = self.features(rows, margins), library(rows)
        first, second, last, line, *biases = (like(layer, inputs) for layer in self.layers)
        hidden = xp.tanh(xp.tanh(inputs @ first + biases[0]) @ second + biases[1])
        return margins + like(hidden @ last + inputs @ line + biases[2], margins)

    def lowered(self, buffer: float) -> "SafetyValue":
        return self._replace(layers=(*self.layers[:-1], self.layers[-1] - np.float32(buffer)))


def like(values: Any, model: Any, place: Any = None) -> Any:
    """With the number type of `model`, in the library of `place` or else of `model`."""
    if library(model if place is None else place) is np:
        return np.asarray(values, model.dtype)
    kind = model.dtype if isinstance(model, torch.Tensor) else torch.float32
    return values.to(kind) if isinstance(values, torch.Tensor) else torch.tensor(values, dtype=kind)


def repeated(rows: Array, model: Array) -> Array:
    """Each of n rows, for all that `model` has along its axes between the first and the last."""
    spread = rows[(slice(None), *[None] * (model.ndim - 2))]
    return library(rows).broadcast_to(spread, (*model.shape[:-1], rows.shape[-1]))
