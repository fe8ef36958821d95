"""A quick stand-in for the score, which steers the search. It has only the figures that many formulas give at once."""

from collections.abc import Mapping

import numpy as np

from icrl.constraints.synthesis.edges import judged, label_statistics
from icrl.constraints.synthesis.evidence import Sample
from icrl.constraints.synthesis.grammar import Sketch
from icrl.constraints.synthesis.measurements import TermMeasurer
from icrl.core.types import Array


class Screen:
    def __init__(self, weights: Mapping[str, float], measurer: TermMeasurer) -> None:
        self.weights, self._measurer = weights, measurer

    def merits(self, values: Array, sample: Sample) -> Array:
        """Of a bound on each row of standardised values."""
        statistics, outcomes = judged(values, sample)
        statistics |= label_statistics(outcomes, sample.marked_share)
        merits = sum(self.weights[name] * one for name, one in statistics.items())
        return np.where(np.isfinite(merits), merits, -np.inf)

    def prior(self, sketch: Sketch) -> float:
        return sum(self.weights[name] * one for name, one in self._measurer.prior(sketch).items())
