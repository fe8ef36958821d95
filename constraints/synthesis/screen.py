"""A quick estimate of the score, which guides the search of the grammar."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from icrl.constraints.synthesis.edges import edge_statistics, label_statistics
from icrl.constraints.synthesis.grammar import Sketch
from icrl.constraints.synthesis.measurements import TermMeasurer
from icrl.core.parallel import batches, team_map
from icrl.core.types import Array

BATCH = 48  # formulas that are worked out at once, which fit in a processor's cache


class RatedSketch(NamedTuple):
    """A sketch, and what a screen makes of it."""

    merit: float
    sketch: Sketch


class Screen:
    """Rates sketches on one sample. A merit is a weighted sum of the statistics that many formulas give at once."""

    def __init__(self, weights: Mapping[str, float], measurer: TermMeasurer) -> None:
        self.weights, self.measurer, self.sample = weights, measurer, measurer.sample

    def merits(self, values: Array) -> Array:
        """The part of the merit that the data give, for a bound on each row of standardised values."""
        statistics, outcomes = edge_statistics(values, self.sample)
        statistics |= label_statistics(outcomes, self.sample.marked_share)
        merits = sum(self.weights[name] * one for name, one in statistics.items())
        return np.where(np.isfinite(merits), merits, -np.inf)

    def prior(self, sketch: Sketch) -> float:
        """The part of the merit that a sketch's form and inputs give."""
        return sum(self.weights[name] * one for name, one in self.measurer.prior(sketch).items())

    def rate(self, sketches: Sequence[Sketch]) -> list[RatedSketch]:
        def merits_of(batch: Sequence[Sketch]) -> Array:
            return self.merits(np.concatenate([sketch.values(self.sample) for sketch in batch]))

        merits = chain.from_iterable(team_map(merits_of, batches(sketches, BATCH)))
        return [RatedSketch(merit + self.prior(one), one) for merit, one in zip(merits, sketches, strict=True)]
