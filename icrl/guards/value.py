"""A shield's learned safety value: the margin that the best actions can hold from the next step on."""

from typing import NamedTuple

import numpy as np

from icrl.core.arrays import library
from icrl.core.types import Array
from icrl.guards.arrays import like

MARGIN_CLIP = 2.0  # in margin units. All larger margins look alike to the value.
INPUT_CLIP = 6.0  # in standard deviations


class SafetyValue(NamedTuple):
    """A small network that predicts, for each term, how far the future margin is from the present one."""

    centre: Array  # the mean of each input
    spread: Array  # and its standard deviation
    margin_units: Array  # what each term's margin is divided by
    fallback_samples: Array  # rows of actions that are always tried, as a policy would sample them
    layers: tuple[Array, ...]  # of a `SmallNetwork`

    def features(self, rows: Array, margins: Array) -> Array:
        """The network's inputs. Each row holds an observation, the memory's state and an action."""
        scaled = ((rows - like(self.centre, rows)) / like(self.spread, rows)).clip(-INPUT_CLIP, INPUT_CLIP)
        return like(library(rows).concatenate([scaled, margins], axis=-1), self.layers[0], rows)

    def __call__(self, rows: Array, margins: Array) -> Array:
        xp, margins = library(rows), margins.clip(-MARGIN_CLIP, MARGIN_CLIP)
        features = self.features(rows, margins)
        first, second, last, skip, *biases = (like(layer, features) for layer in self.layers)
        hidden = xp.tanh(xp.tanh(features @ first + biases[0]) @ second + biases[1])
        return margins + like(hidden @ last + features @ skip + biases[2], margins)

    def lowered(self, buffer: float) -> "SafetyValue":
        """The same value, less a constant."""
        *others, output_bias = self.layers
        return self._replace(layers=(*others, output_bias - np.float32(buffer)))
