"""The pairs of inputs on whose map the bad episodes go where the good ones never do.

No formula is needed to see that. So it finds the pairs of which neither input shows anything alone, as around a hole.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from icrl.constraints.synthesis.evidence import Sample
from icrl.constraints.synthesis.grammar import Part
from icrl.constraints.synthesis.operands import Operand
from icrl.core.types import Array

CELLS = 14  # along each input
MOST_INPUTS, MOST_FLAGS = 40, 3
MODE_LEAD = 1.5  # times as telling as the whole map, that one under a flag must be


class Map(NamedTuple):
    x: Operand
    y: Operand
    mode: Part | None  # the flag under which it was drawn


def telling_maps(inputs: Sequence[Operand], sample: Sample, most: int) -> list[Map]:
    """The most telling first. Of too many `inputs`, it takes the first."""
    smooth, flags = [one for one in inputs if not one.cuts][:MOST_INPUTS], [one for one in inputs if one.cuts]
    modes: dict[Part | None, Array] = {None: np.ones(len(sample.rows), bool)}
    for flag in flags[:MOST_FLAGS]:
        for cut in (flag.cuts[0], flag.cuts[-1]):
            modes |= {Part(flag.formula, sign, sign * cut): sign * flag.values > sign * cut for sign in (1, -1)}
    cells, found = [_cells(one.values, sample) for one in smooth], []
    owners = np.repeat(np.arange(len(sample.lengths)), sample.lengths)
    for first, second in combinations(range(len(smooth)), 2):
        # A step past the range of one input is explained by a plain bound.
        places, inside = cells[first] * CELLS + cells[second], (cells[first] >= 0) & (cells[second] >= 0)
        novelties = {mode: _novelty(places, inside & rows, owners, sample) for mode, rows in modes.items()}
        mode = max(novelties, key=lambda mode: novelties[mode] / (1 if mode is None else MODE_LEAD))
        found.append((novelties[mode], Map(smooth[first], smooth[second], mode)))
    return [one for novelty, one in sorted(found, key=lambda one: -one[0])[:most] if novelty > 0]


def _cells(values: Array, sample: Sample) -> Array:
    """Over the range of the good steps, and -1 outside it."""
    low, high = values[: sample.split].min(), values[: sample.split].max()
    cells = ((values - low) / (high - low or 1) * CELLS).clip(0, CELLS - 1).astype(int)
    return np.where((low <= values) & (values <= high), cells, -1)


def _novelty(places: Array, counted: Array, owners: Array, sample: Sample) -> float:
    """How much more of a bad episode than of a good one lies in cells that no other good episode enters."""
    places, owners = places[counted], owners[counted]
    entered = np.zeros((CELLS**2, len(sample.lengths)), bool)
    entered[places, owners] = True
    others = entered[:, : sample.good].sum(1)[places] - (owners < sample.good)
    alone = np.log1p(np.bincount(owners[others == 0], minlength=len(sample.lengths)))
    return float(alone[sample.good :].mean() - alone[: sample.good].mean())
