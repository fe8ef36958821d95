"""Fit each `?` in the terms that a user gave.

The `?` that bounds a term is set from the expert's extreme, as a learned bound is. Any others take the values at which
the term forbids the most: of the bad episodes, if there are any, and of the expert's own steps once their inputs are
shuffled apart.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from itertools import count

import numpy as np
from scipy.optimize import differential_evolution

from icrl.constraints.rules.edges import OutlierTolerance, edge_of
from icrl.constraints.rules.rounding import rounded, rounded_up
from icrl.constraints.rules.steps import Steps
from icrl.core.arrays import needs_double
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Episode, step_count
from icrl.language import tree
from icrl.language.evaluation import Evaluation
from icrl.language.operators import MAX_WINDOW, OPERATORS, Binding
from icrl.language.specification import Specification
from icrl.language.structure import as_condition, binding, memories
from icrl.language.tree import HOLE, Call, Name, Node, Number

MAX_HOLES = 6  # in one term
SEARCHED_STEPS = 20_000  # on which values are tried. The bound is then set on all.
STRETCH = 1.3  # of the shuffled inputs about their medians, which takes them past a limit on one alone
SHUFFLED_WEIGHT = 0.2  # of those steps, beside that of bad episodes
GENERATIONS = 40  # of differential evolution

Values = dict[str, float]  # by the names that the holes are given: ?0, ?1 and so on


def filled(
    rule: Specification,
    spaces: Spaces,
    expert: Sequence[Episode],
    bad: Sequence[Episode],
    tolerance: OutlierTolerance,
    seed: int,
) -> Specification:
    """The rule with a number in the place of each `?`."""
    if not rule.has_holes:
        return rule
    if not expert:
        return rule.finished()
    numbers = count()
    named = _rewritten(rule.only(rule.terms), lambda node: Name(f"?{next(numbers)}") if node == HOLE else node)
    fit = _HoleFitter(named, spaces, expert, bad, tolerance, np.random.default_rng(seed))
    with np.errstate(all="ignore"):
        for term in named.terms:
            requirement, conditions = tree.requirement_and_conditions(term)
            for part in tree.conjuncts(requirement):
                fit.fill(part, conditions)
    known: dict[Node, Node] = {Name(name): Number(value + 0.0) for name, value in fit.values.items()}
    whole = _rewritten(named, lambda node: known.get(node, node))
    unused = {name: node for name, node in rule.definitions.items() if HOLE not in tree.walk(node, rule.definitions)}
    return replace(whole, definitions=unused | dict(whole.definitions))


def _rewritten(rule: Specification, rewrite: Callable[[Node], Node]) -> Specification:
    definitions = {name: tree.rewritten(node, rewrite) for name, node in rule.definitions.items()}
    return replace(rule, terms=tuple(tree.rewritten(term, rewrite) for term in rule.terms), definitions=definitions)


class _HoleFitter:
    """Fits the holes of one requirement after another, and gathers them in `values`."""

    def __init__(
        self,
        rule: Specification,
        spaces: Spaces,
        expert: Sequence[Episode],
        bad: Sequence[Episode],
        tolerance: OutlierTolerance,
        rng: np.random.Generator,
    ) -> None:
        def steps(episodes: Sequence[Episode], most: float = SEARCHED_STEPS) -> Steps:
            stride = 1 + int(step_count(episodes) // most)
            return Steps(episodes[::stride], spaces.symbols, {}, spaces.dt or rule.step)

        self.rule, self.tolerance, self.rng, self.values = rule, tolerance, rng, Values()
        self.expert, self.sample = steps(expert, np.inf), steps(expert)
        self.bad = steps(bad) if bad else None
        # The share of a bound below which its digits mean nothing. A map coordinate needs many more of them.
        self._rounding = 1e-12 if any(map(needs_double, self.expert.columns.values())) else 1e-6
        self.shuffled = [self._shuffled(stretch) for stretch in (1, STRETCH)]

    def _shuffled(self, stretch: float) -> Steps:
        """Steps in which each input keeps its course in time, and loses its tie to the others."""
        steps = copy(self.sample)
        steps.columns = {}
        for name, values in self.sample.columns.items():
            delayed, median = np.roll(values, self.rng.integers(len(values))), np.median(values)
            steps.columns[name] = median + stretch * (delayed - median)
        return steps

    def _unfilled(self, *nodes: Node) -> list[str]:
        names = (name for node in nodes for name in tree.names(node, self.rule.definitions))
        return list(dict.fromkeys(name for name in names if name.startswith("?") and name not in self.values))

    def _evaluation(self, steps: Steps, values: Values) -> Evaluation:
        """An evaluation of formulas on these steps, with these values and the earlier ones in the holes."""
        steps = copy(steps)
        numbers = {name: Number(value) for name, value in (self.values | values).items()}
        steps.features = {**self.rule.definitions, **numbers}
        return steps.evaluation()

    def fill(self, requirement: Node, conditions: Sequence[Node]) -> None:
        """Fit the holes of one requirement. The bounding hole follows from the others, which are searched."""
        holes = self._unfilled(requirement, *conditions)
        if not holes:
            return
        if len(holes) > MAX_HOLES:
            raise self.rule.fault("?", f"a term has over the limit of {MAX_HOLES} numbers to fit. Write some out.")
        term = tree.term(requirement, conditions)
        placeholders = dict.fromkeys(holes, 2.0)
        bound = self._bounding_hole(requirement, conditions, placeholders)
        ranges = {name: self._range(name, term, placeholders) for name in holes if name != bound}
        fitted_memories = [one for one in memories(requirement, self.rule.definitions) if self._unfilled(one)]

        def completed(shares: Sequence[float], steps: Steps) -> Values | None:
            values = {name: ranges[name](share) for name, share in zip(ranges, shares, strict=True)}
            return values if bound is None else self._with_bound(bound, requirement, conditions, values, steps)

        def loss(shares: Sequence[float]) -> float:
            values = completed(shares, self.sample)
            if values is None or any(self._is_unused(one, values) for one in fitted_memories):
                return np.inf
            return -self._merit(term, values, must_fit=bound is None)

        best: Sequence[float] = ()
        if ranges:
            cube = [(0, 1)] * len(ranges)
            best = differential_evolution(loss, cube, maxiter=GENERATIONS, seed=self.rng, polish=False).x
        if (values := completed(best, self.expert)) is None:
            raise self.rule.fault("?", "no good step shows a value for a ? in this term. Write it out.")
        self.values |= values

    def _is_unused(self, memory: Node, values: Values) -> bool:
        """Whether it stays at 0 in most episodes. A budget that is never spent would only be a plain bound."""
        evaluation = self._evaluation(self.sample, values)
        is_used = self.sample.sums(evaluation.xp.spread(evaluation.value(memory)) != 0) > 0
        return bool(is_used.mean() < 0.5)

    def _margins(
        self, requirement: Node, hole: str, values: Values, steps: Steps, tried: Sequence[float]
    ) -> Iterator[Array]:
        """The requirement's robustness in each step, for each of the values that are `tried` in one hole."""
        for value in tried:
            evaluation = self._evaluation(steps, values | {hole: value})
            yield evaluation.xp.spread(evaluation.margin(requirement))

    def _bounding_hole(self, requirement: Node, conditions: Sequence[Node], values: Values) -> str | None:
        """The last hole in which the margin is linear, so that each step says where that hole must lie."""
        if binding(as_condition(requirement, self.rule.definitions)) != Binding.COMPARISON:
            return None
        elsewhere = self._unfilled(*conditions, *memories(requirement, self.rule.definitions))
        for hole in reversed([name for name in self._unfilled(requirement) if name not in elsewhere]):
            low, middle, high = self._margins(requirement, hole, values, self.sample, (1, 2, 3))
            known = np.isfinite(low + high)
            if np.allclose((low + high)[known], 2 * middle[known]) and np.any(low[known] != high[known]):
                return hole
        return None

    def _with_bound(
        self, hole: str, requirement: Node, conditions: Sequence[Node], values: Values, steps: Steps
    ) -> Values | None:
        """The `values`, and the tightest value of the bounding hole that allows these steps."""
        at_zero, at_one = self._margins(requirement, hole, values, steps, (0, 1))
        slopes, evaluation = at_one - at_zero, self._evaluation(steps, values)
        sign = 1.0 if np.nanmedian(slopes) > 0 else -1.0
        applies = np.all([sign * slopes > 0, *(evaluation.truth(one) == 1 for one in conditions)], axis=0)
        needed = np.where(applies, -at_zero / abs(slopes), np.nan)  # by each step, with the sign turned as the slope's
        edge = edge_of(steps, np.where(np.isfinite(needed), needed, np.nan), len(values), self.tolerance)
        if edge is None:
            return None
        precision = max(0.1 * edge.tail_scale, self._rounding * abs(edge.top), 1e-12)
        return values | {hole: sign * rounded_up(edge.top + max(edge.room, 0.01 * precision), precision)}

    def _merit(self, term: Node, values: Values, must_fit: bool) -> float:
        """How much the term forbids. If it `must_fit` the expert by itself, a term that does not is below 0."""

        def forbidden(steps: Steps) -> Array:
            evaluation = self._evaluation(steps, values)
            return evaluation.xp.spread(evaluation.truth(term) == 0)

        if must_fit:
            too_many = forbidden(self.sample).mean() - (1 - self.tolerance.coverage)
            if too_many > 0:
                return -float(too_many)
        merit = SHUFFLED_WEIGHT * np.mean([forbidden(steps).mean() for steps in self.shuffled])
        if self.bad is not None:
            broken = forbidden(self.bad)
            merit += broken.mean() + np.mean(self.bad.sums(broken) > 0)
        return float(merit)

    def _range(self, hole: str, term: Node, values: Values) -> Callable[[float], float]:
        """A map from 0..1 to the values that the hole may take, which are rounded to about a thousandth."""
        nodes = tree.walk(term, self.rule.definitions)
        parent = next((one for one in nodes if isinstance(one, Call) and Name(hole) in one.arguments), HOLE)
        sample = self.sample
        if parent.operator == "recent":
            return lambda share: round(2 + share * (MAX_WINDOW - 2))
        if parent.operator == "decayed":
            shortest, longest = np.median(sample.dt), sample.sums(sample.dt).max()
            return lambda share: float(f"{shortest * (longest / shortest) ** share:.3g}")
        if parent.operator == "curve":
            raise self.rule.fault("?", "the points of a curve cannot be fitted. Write them out.")
        if parent != HOLE and OPERATORS[parent.operator].binding in (Binding.COMPARISON, Binding.SUM):
            evaluation = self._evaluation(sample, values)
            other_side = np.atleast_1d(evaluation.value(next(one for one in parent.arguments if one != Name(hole))))
            known = other_side[np.isfinite(other_side)] * (-1 if parent.operator == "+" else 1)
            span = float(np.ptp(known)) if len(known) else 0.0
            if span:
                return lambda share: rounded(known.min() + (1.2 * share - 0.1) * span, 1e-3 * span)
        # A factor or a power may have either sign, and any size from a hundredth to ten thousand.
        return lambda share: float(f"{0.01 * np.sinh(29 * (share - 0.5)):.3g}")
