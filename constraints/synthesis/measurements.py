"""What the score knows of a term beyond its edge: plain measurements of its form, its inputs and its violations."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from icrl.constraints.synthesis.drafts import Draft
from icrl.constraints.synthesis.edges import BLUR, OUTSIDE
from icrl.constraints.synthesis.evidence import Sample
from icrl.constraints.synthesis.grammar import Sketch
from icrl.constraints.synthesis.operands import MOST_LEVELS
from icrl.core.types import Array
from icrl.language import tree
from icrl.language.tree import Name

SHUFFLED_ROWS, SHUFFLED_INPUTS = 1500, 4
LAGS, FORECAST_ROWS = 3, 3_000
DRIVEN = 0.3  # of the error of a forecast. Actions that remove so much count as driving an input wholly.
STRETCHES = 12  # of an episode's time


class Traits(NamedTuple):
    """Of an input, in the good episodes."""

    timed: float  # the share of its variance that the time within the episode explains
    driven: float  # the log of how much the actions tell of its next value. An action has the most, which is 0.
    saturated: Array  # whether it stands at the very end of its range, in each step


def _log(share: Array | float, least: float) -> float:
    """0 where the share is 0."""
    return float(np.log1p(share / least))


def _mean(values: Array) -> float:
    return float(values.mean()) if values.size else 0.0


class Gauge:
    def __init__(
        self, sample: Sample, atoms: Sequence[str], actions: Collection[str], rng: np.random.Generator
    ) -> None:
        self.sample, self.atoms, self.actions, self._rng = sample, atoms, set(actions), rng
        steps = sample.steps
        # From 0 at an episode's first step to 1 at its last.
        self._phases = steps.times[sample.rows] / np.maximum(1, steps.lengths[steps.owners[sample.rows]] - 1)
        self._shuffled = rng.integers(sample.split, size=(2, min(sample.split, SHUFFLED_ROWS)))
        self._traits = {atom: self._traits_of(atom) for atom in atoms}

    def _timed(self, good: Array) -> float:
        stretches = np.minimum(self._phases[: len(good)] * STRETCHES, STRETCHES - 1).astype(int)
        usual = np.bincount(stretches, good) / np.bincount(stretches).clip(min=1)
        return float(usual[stretches].var() / (good.var() or 1))

    def _traits_of(self, atom: str) -> Traits:
        values = self.sample.signal(Name(atom)).astype(float)
        good = values[: self.sample.split]
        saturated = ((good == values.min()) | (good == values.max())) & (len(np.unique(values)) > MOST_LEVELS)
        return Traits(self._timed(good), self._driven(atom), saturated)

    def _driven(self, atom: str) -> float:
        """Granger's test: the share of the error of a forecast from its own past that the past actions remove."""
        steps, rows = self.sample.steps, self.sample.rows[: self.sample.split]
        rows = rows[steps.times[rows] >= LAGS]
        if atom in self.actions or not self.actions or len(rows) < 10 * LAGS * len(self.actions):
            return 0.0
        rows = rows[:: 1 + len(rows) // FORECAST_ROWS]
        own, earlier = np.nan_to_num(steps.values(atom), posinf=0, neginf=0), rows - np.arange(1, LAGS + 1)[:, None]
        actions = (np.nan_to_num(steps.columns[name][earlier], posinf=0, neginf=0) for name in sorted(self.actions))
        wanted, pasts = own[rows], np.concatenate([own[earlier], *actions])

        def error(known: Array) -> float:
            known = (known - known.mean(1, keepdims=True)) / known.std(1, keepdims=True).clip(min=1e-30)
            misses = wanted - np.linalg.lstsq(known.T, wanted - wanted.mean())[0] @ known
            return float(misses.var() / (len(rows) - len(known)))

        removed = 1 - error(pasts) / (error(pasts[:LAGS]) or 1)
        return float(np.log(np.clip(removed / DRIVEN, 0.02, 1)))

    def prior(self, sketch: Sketch) -> dict[str, float]:
        """What can be said of a term before its values are worked out."""
        traits, acts = [self._traits[name] for name in sketch.names], bool(sketch.names & self.actions)
        return {
            "length": sketch.length,
            "length_if_few": (sketch.length - 1) * 10 / (self.sample.good + 5),  # few episodes fit many formulas
            "remembers": float(sketch.remembers),
            "acts": float(acts),
            # Actions and states together can spell out the expert's own controller, which any other driver breaks.
            "acts_and_sees": float(acts and not sketch.names <= self.actions),
            "most_timed": max(one.timed for one in traits),
            "least_driven": min(one.driven for one in traits),
        }

    def measured(self, draft: Draft, excess: Array, near: Array) -> dict[str, float]:
        """`near` says which good steps are near its edge."""
        sample, sketch = self.sample, draft.sketch
        good, bad = np.split(excess, [sample.split])
        applies, starts = good > OUTSIDE / 2, sample.starts[sample.good :] - sample.split
        middle, high, top = np.quantile(np.minimum(good[applies], 0), (0.5, 0.9, 0.99))
        depths = np.maximum.reduceat(bad, starts)
        onsets = np.minimum.reduceat(np.where(bad > BLUR, self._phases[sample.split :], 1), starts)
        return {
            "term": 1.0,
            "episodes": float(np.log(min(sample.good, 100) / 20)),
            "joined": float(len(sketch.names) > 1),
            "branches": _log(self._on_other_branches(draft, near), 0.05),
            "flags": float(sum(not face.spread for face in draft.faces)),
            "envelope": float(sketch.is_envelope),
            "saturated": _mean(np.any([self._traits[name].saturated[near] for name in sketch.names], axis=0)),
            "blunt": _log((top - high) / (high - middle + BLUR), 0.1),
            "timed": self._timed(np.where(applies, good, middle).astype(float)),
            "least_shuffled": _log(self._forbidden_once_shuffled(draft), 0.01),
            "least_depth": _log(min(10, np.quantile(depths[depths > BLUR], 0.2)), 0.05),
            "onset": _mean(onsets[depths > BLUR]),
        }

    def _on_other_branches(self, draft: Draft, near: Array) -> float:
        """Of a size or a group's extreme: the share of the near steps that its commonest side or member leaves."""
        formula, sign = draft.faces[0][:2]
        if tree.is_call(formula, "abs") and sign > 0:
            branches = np.array([[1], [-1]]) * self.sample.values(tree.children(formula)[0])
        elif tree.is_call(formula, "max" if sign > 0 else "min") and not draft.sketch.holes:
            branches = sign * np.array([self.sample.values(one) for one in tree.children(formula)])
        else:
            return 0.0
        counts = np.bincount(branches[:, : len(near)][:, near].argmax(0), minlength=1)
        return float(1 - counts.max() / counts.sum()) if near.any() else 0.0

    def _forbidden_once_shuffled(self, draft: Draft) -> float:
        """The share of the good steps that would break it, had its least needed input been as it is at other times."""
        if len(draft.sketch.names) == 1:
            return 0.0
        names = self._rng.permutation(sorted(draft.sketch.names))[:SHUFFLED_INPUTS].tolist()
        rows, others = self._shuffled
        return min(_mean(draft.excess(self.sample.displaced(rows, name, others)) > draft.tail) for name in names)
