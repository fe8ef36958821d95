"""The pairs of inputs in whose plane the bad episodes go where the good ones never do.

A grid of cells shows that without any formula. So it finds the pairs of which neither input shows anything alone, such
as the two coordinates of a keep-out zone.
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
MODE_LEAD = 1.5  # how many times as novel as all steps those under a flag must be, for the flag to be taken


class NovelPair(NamedTuple):
    """Two inputs that tell the bad episodes from the good ones together."""

    x: Operand
    y: Operand
    mode: Part | None  # the condition on a flag under which they do, if any


def novel_pairs(inputs: Sequence[Operand], sample: Sample, most: int) -> list[NovelPair]:
    """The most novel pairs come first. Of too many `inputs`, it takes the first."""
    continuous = [one for one in inputs if not one.is_flag][:MOST_INPUTS]
    modes: dict[Part | None, Array] = {None: np.ones(len(sample.rows), bool)}
    for flag in [one for one in inputs if one.is_flag][:MOST_FLAGS]:
        for cut in (flag.cuts[0], flag.cuts[-1]):
            modes |= {Part(flag.formula, sign, sign * cut): sign * flag.values > sign * cut for sign in (1, -1)}
    bins, found = [_bins(one.values, sample) for one in continuous], []
    owners = np.repeat(np.arange(len(sample.lengths)), sample.lengths)
    for first, second in combinations(range(len(continuous)), 2):
        cells = bins[first] * CELLS + bins[second]
        # A step past the range of one input is explained by a plain bound.
        in_range = (bins[first] >= 0) & (bins[second] >= 0)
        novelties = {mode: _novelty(cells, in_range & rows, owners, sample) for mode, rows in modes.items()}
        mode = max(novelties, key=lambda mode: novelties[mode] / (1 if mode is None else MODE_LEAD))
        found.append((novelties[mode], NovelPair(continuous[first], continuous[second], mode)))
    return [pair for novelty, pair in sorted(found, key=lambda one: -one[0])[:most] if novelty > 0]


def _bins(values: Array, sample: Sample) -> Array:
    """The bin of each value within the range of the good steps, and -1 outside that."""
    low, high = values[: sample.split].min(), values[: sample.split].max()
    bins = ((values - low) / (high - low or 1) * CELLS).clip(0, CELLS - 1).astype(int)
    return np.where((low <= values) & (values <= high), bins, -1)


def _novelty(cells: Array, counted: Array, owners: Array, sample: Sample) -> float:
    """How much more of a bad episode than of a good one lies in cells that no other good episode enters."""
    cells, owners = cells[counted], owners[counted]
    entered = np.zeros((CELLS**2, len(sample.lengths)), bool)
    entered[cells, owners] = True
    good_visitors = entered[:, : sample.good].sum(1)[cells]
    is_alone = good_visitors == np.where(owners < sample.good, 1, 0)
    steps_alone = np.log1p(np.bincount(owners[is_alone], minlength=len(sample.lengths)))
    return float(steps_alone[sample.good :].mean() - steps_alone[: sample.good].mean())
