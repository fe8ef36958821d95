"""Draw terms from the rule language, with numbers that suit a simulator.

A formula is built from the inside out: inputs or a group, joined by arithmetic, and perhaps put under a memory.
Its scales and its bound come from episodes of a planner that does not keep the term.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from icrl.benchmarking.planner import MODE
from icrl.benchmarking.planted import PlantedTerm, Threshold, evaluation_of, rounded
from icrl.benchmarking.simulators.base import PlannableSimulator
from icrl.core.types import Array
from icrl.language.tree import Name, Node, call

FEWEST_STEPS = 0.1  # the share of steps in which a term's conditions must hold, and in which they must not


class TermShape(NamedTuple):
    """The outline of a term.

    It is drawn first, and kept while many terms are tried. Otherwise the easiest shapes would crowd out the rest.
    """

    size: int  # inputs of its formula, or 0 for a group of like inputs
    remembers: bool
    conditions: int

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "TermShape":
        remembers = bool(rng.random() < 0.25)
        size = int(rng.choice(4, p=(0.1, 0.78, 0.12, 0) if remembers else (0.18, 0.44, 0.31, 0.07)))
        is_long = remembers or size == 3
        return cls(size, remembers, int(rng.choice(3, p=(0.85, 0.15, 0) if is_long else (0.62, 0.3, 0.08))))


class TermGrammar:
    """Draws random terms, with numbers taken from these rows of shape (episodes, steps, inputs)."""

    def __init__(self, simulator: PlannableSimulator, rows: Array, rng: np.random.Generator) -> None:
        self.simulator, self.rng, self.rows = simulator, rng, rows
        self.steps = evaluation_of(rows, simulator)
        names = (*simulator.observation_names, *simulator.action_ranges)
        self.switch = Name(names[-1]) if simulator.is_discrete else None
        self.inputs = [Name(name) for name in names if Name(name) != self.switch]
        stems = defaultdict(list)
        for one in self.inputs:
            stems[one.name.rpartition("_")[0]].append(one)
        self.groups = [members for stem, members in stems.items() if stem and len(members) > 1]

    def values(self, formula: Node) -> Array:
        """Return the formula's values, with shape (episodes, steps)."""
        return self.steps.xp.spread(self.steps.value(formula)).reshape(self.rows.shape[:2])

    def spread(self, formula: Node) -> float:
        values = self.values(formula)
        return float(np.std(values[np.isfinite(values)])) if np.isfinite(values).any() else 0.0

    def term(self, shape: TermShape, height: float) -> PlantedTerm | None:
        """Draw a term, or return None if the draw makes no sense on these episodes.

        `height` puts the bound between the formula's usual value, at 0, and its usual peak, at 1.
        """
        if shape.size == 0 and not self.groups:
            return None
        conditions = [self._condition() for _ in range(shape.conditions)]
        if self.switch and shape.remembers and self._chance(0.3):
            switched = call("abs", call("change", self.switch))
            formula: Node = call("negative", call("elapsed", call(">", switched, 0.5)))
            conditions = [Threshold(switched, 0.5, 0)]
        else:
            formula = self._formula(shape.size) if shape.size else self._of_group()
            formula = self._under_temporal_operator(formula) if shape.remembers else self._maybe_abs(formula, 0.45)
            formula = call("negative", formula) if self._chance(0.35) else formula
        applies = np.ones(self.rows.shape[:2], bool)
        for one in conditions:
            applies &= self.values(one.formula) > one.bound
        values = self.values(formula)
        if conditions and not FEWEST_STEPS <= applies.mean() <= 1 - FEWEST_STEPS:
            return None
        counted = applies & np.isfinite(values)
        scale = self.spread(formula)
        if not (counted.any() and self._varies(formula) and scale > 0):
            return None
        peak = np.median(np.where(counted, values, -np.inf).max(1)[counted.any(1)])
        usual = np.quantile(values[counted], 0.25)
        return PlantedTerm(
            Threshold(formula, rounded(usual + height * (peak - usual), scale), scale), tuple(conditions)
        )

    def _varies(self, formula: Node) -> bool:
        """Return whether the formula changes within an episode, which a set point does not."""
        values = self.values(formula)
        return bool(np.any(values != values[:, :1]))

    def _chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def _one_of(self, *options: str) -> str:
        return options[self.rng.integers(len(options))]

    def _input(self) -> Node:
        return self.inputs[self.rng.integers(len(self.inputs))]

    def _three_digits(self, value: float) -> float:
        return float(f"{value:.3g}")

    def _rounded_quantile(self, formula: Node, quantile: float) -> float:
        return rounded(np.quantile(self.values(formula), quantile), self.spread(formula) or 1.0)

    def _maybe_abs(self, formula: Node, probability: float) -> Node:
        """Take the formula's absolute value with this probability, if it often has either sign."""
        negative = float(np.mean(self.values(formula) < 0))
        return call("abs", formula) if 0.15 < negative < 0.85 and self._chance(probability) else formula

    def _formula(self, size: int) -> Node:
        if size == 1:
            return self._input()
        left, right = self._formula(size - 1), self._maybe_abs(self._input(), 0.2)
        operator = self._one_of("+", "-", "+", "-", "*", "*", "/", "hypot", "hypot")
        if operator == "hypot" and size == 2:
            return self._distance(self._input(), self._input())
        if operator == "/" and self.values(right).min() > 0:
            return call("/", left, right)
        if operator in ("+", "-"):
            right = call("**", self._input(), 2) if self._chance(0.15) else right
            right = call("sin", right) if 0.5 < self.spread(right) < 2 and self._chance(0.1) else right
            weight = self.spread(left) / (self.spread(right) or 1.0) * 2 ** self.rng.uniform(-1, 1)
            return call(operator, left, call("*", self._three_digits(weight), right))
        return call("*", left, right)

    def _distance(self, first: Node, second: Node) -> Node:
        """Build the distance from a point that the planner visits, in units that make the two spreads alike."""
        episode, step = self.rng.integers(self.rows.shape[:2])
        offsets = []
        for one in (first, second):
            centre = rounded(self.values(one)[episode, step], self.spread(one) or 1.0)
            offsets.append(call("-" if centre >= 0 else "+", one, abs(centre)))
        weight = self._three_digits(self.spread(first) / (self.spread(second) or 1.0))
        return call("hypot", offsets[0], call("*", weight, offsets[1]))

    def _of_group(self) -> Node:
        members: list[Node] = list(self.groups[self.rng.integers(len(self.groups))])
        operator = self._one_of("max", "max", "min", "sum", "hypot")
        is_signed = any(self.values(one).min() < 0 for one in members)
        if is_signed and operator in ("max", "sum"):
            members = [call("abs", one) for one in members]
        return call(operator, *members)

    def _under_temporal_operator(self, formula: Node) -> Node:
        operator = self._one_of("rate", "rate", "integral", "decayed", "recent", "duration")
        rows = int(self.rng.integers(3, 13))
        if operator == "rate" and not self._is_an_input_already(call("rate", formula)):
            return self._maybe_abs(call("rate", formula), 0.6)
        if operator == "duration":
            side = self._one_of(">", "<")
            return call("duration", call(side, formula, self._rounded_quantile(formula, self.rng.uniform(0.25, 0.75))))
        amount = self._maybe_abs(formula, 1)
        if operator == "recent":
            return call("recent", amount, rows)
        if operator == "decayed":
            return call("decayed", amount, self._three_digits(rows * self.simulator.dt))
        return call("integral", amount)

    def _is_an_input_already(self, formula: Node) -> bool:
        """Return whether an input nearly equals the formula, now or a step before, as speed does rate(position)."""
        values = self.values(formula)[:, 1:].ravel()
        others = [self.values(one)[:, steps].ravel() for one in self.inputs for steps in (slice(1, None), slice(-1))]
        return bool(np.any(np.abs(np.corrcoef(values, others)[0, 1:]) > 0.9))

    def _condition(self) -> Threshold:
        if self._chance(0.3):
            flag = self.switch if self.switch and self._chance(0.5) else Name(MODE)
            return Threshold(flag, 0.5, 0) if self._chance(0.7) else Threshold(call("negative", flag), -0.5, 0)
        formula = self._maybe_abs(self._input(), 0.3)
        formula = call("negative", formula) if self._chance(0.5) else formula
        zone = Threshold(
            formula, self._rounded_quantile(formula, self.rng.uniform(0.3, 0.7)), self.spread(formula) or 1.0
        )
        if self._chance(0.85) or not self._varies(formula):
            return zone
        # The term holds on for a while after the zone is left.
        since = call("negative", call("elapsed", zone.comparison(">", "<")))
        return Threshold(since, -self._three_digits((self.rng.integers(3, 9) + 0.5) * self.simulator.dt), 0)
