"""Give a formula its bound from the expert, and say how much of each counterexample's gain it then explains."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from icrl.constraints.rules import inputs
from icrl.constraints.rules.counterexamples import Labels
from icrl.constraints.rules.edges import Edge, Leeway, edge_of
from icrl.constraints.rules.formulas import ENVELOPES, HISTORY, Formula, rounded_up
from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Inequality, Term, names_in
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Episode
from icrl.language import poles
from icrl.language.tree import Definitions

CONVINCING = 4.0  # tails past the edge at which a violation explains half of a gain
BY_THE_WAY = (-0.1, 0.2)  # correlations
SLACK = 6.0  # times the usual gain for its dose, that a violation may explain
CAUTION = (0.04, 0.25)  # scales
NEAR = 0.25  # scales
FEW_VALUES = 8
FEWEST_BREAKING = 3  # episodes


class Candidate(NamedTuple):
    formula: Formula
    term: Term
    edge: Edge
    inputs: frozenset[str]
    tails: Array  # how far each counterexample goes past the edge
    dosed: Array  # the share of each one's gain that its dose could pay for
    slope: float  # the usual gain for a unit of dose
    pressed: float  # the share of the expert's steps that are near the edge
    forbidden: Array  # the share of each counterexample's steps
    correlation: float  # between how much a counterexample breaks it and gains

    @property
    def explained(self) -> Array:
        """A term that better policies break no more than worse ones is broken by the way, and explains little."""
        related = float(np.interp(self.correlation, BY_THE_WAY, (0, 1)))
        return related * self.dosed * self.tails**3 / (self.tails**3 + CONVINCING**3)


def dose(excess: Array) -> Array:
    """Of a step that is this many scales past a term. Deep steps count for little more than shallow ones."""
    return 2 * np.log1p(excess.clip(min=0) / 2)


class Dataset:
    """The expert's episodes, and counterexamples, which gained over it.

    A counterexample's twin is the episode of the expert's clone on the same seed. What the twin does too is no cause
    of the gain.
    """

    def __init__(
        self,
        spaces: Spaces,
        features: Definitions,
        leeway: Leeway,
        atoms: Sequence[str],
        expert: Sequence[Episode],
        others: Sequence[Episode],
        labels: Labels,
        cloned: Sequence[Episode] = (),
    ) -> None:
        self.has_clock = spaces.dt is not None
        self.features, self.leeway, self.actions = features, leeway, set(spaces.action_symbols)
        self.labels, self.gains, self._twins = labels, labels.gains, labels.twins
        self.expert, self.others = (
            Steps(episodes, spaces.symbols, features, spaces.dt) for episodes in (expert, others)
        )
        self._cloned = Steps(cloned, spaces.symbols, features, spaces.dt) if cloned else None
        self.has_twins = bool(cloned)  # without which every atom counts as steered
        both = self.expert, self.others
        self.atoms = [
            atom
            for atom in atoms
            if all(np.isfinite(steps.values(atom)).mean() > 0.5 for steps in both)
            and np.ptp([extreme(steps.values(atom)) for steps in both for extreme in (np.nanmin, np.nanmax)]) > 0
        ]
        self.discrete = {atom for atom in self.atoms if _has_few_values(atom, both)}
        self.steered = {atom for atom in self.atoms if self._is_steered(atom)}
        self.progress = {atom: sign for atom in self.atoms if (sign := inputs.progress(*both, atom))}
        self._past_the_end = {atom: inputs.past_the_end(*both, atom, sign) for atom, sign in self.progress.items()}
        self.clocks = self.progress.keys() - self.steered
        states = [self.expert.variety(atom) for atom in self.steered - self.actions]
        # Near 1 where the episodes all take one path, and 0 where there are many different ones.
        self.sameness = 1 / (1 + (len(expert) * float(np.mean(states or [1.0]))) ** 2)

    def _is_steered(self, atom: str) -> bool:
        """Whether a policy has any effect on it."""
        cloned, others = self._cloned, self.others
        if cloned is None:
            return True
        twins, times = self._twins[others.owners], others.times
        shared = times < cloned.lengths[twins]
        theirs = cloned.values(atom)[(cloned.starts[twins] + times)[shared]]
        return bool(np.any(others.values(atom)[shared] != theirs))

    def candidate(self, formula: Formula) -> Candidate | None:
        used = frozenset(name for text in formula.expressions for name in names_in(text, self.features))
        # Progress against a clock is the return under another name.
        if not used & self.steered or (used & self.clocks and used & self.progress.keys() & self.steered):
            return None
        shown, played = oriented(self.expert, formula), oriented(self.others, formula)
        if (edge := edge_of(self.expert, shown, formula.fitted, self.leeway)) is None:
            return None
        for name in used & self.progress.keys():
            played[self._past_the_end[name]] = np.nan
        bound, tail = edge.top + max(edge.margin, formula.margin), max(edge.tail, formula.margin)
        # No agent can avoid its start.
        start = -np.inf if used & self.actions else float(np.fmax.reduce(played[self.others.starts], initial=-np.inf))
        if self._cloned is not None and self.leeway.coverage == 1:
            bound = max(bound, start)
        # Room for float32, unless the values lie so far from zero that it would swamp them.
        rounding = min(1e-6 * abs(bound), 1e-3 * float(np.nanmax(played, initial=bound) - np.nanmin(shown)))
        if (formula.expression in self.discrete or formula.form == "dwell") and np.any(played > bound):
            bound = (bound + played[played > bound].min()) / 2
        else:
            bound += rounding
        depths = np.nan_to_num(played - bound, posinf=0).clip(min=0)
        deepest = self.others.peaks(depths)
        if (deepest > 0).sum() < FEWEST_BREAKING:
            return None
        reach = max(2 * abs(bound), float(np.nanmax(shown) - np.nanmin(shown))) or np.inf
        reach = np.inf if formula.form in ENVELOPES else reach  # which is fitted to have no range
        scale = min(_median(deepest[deepest > 0], self.gains[deepest > 0] ** 2), reach)
        doses = self.others.sums(dose(depths / scale))
        if self._cloned is not None and formula.form not in HISTORY:  # which a clone lacks
            usual = np.nan_to_num(oriented(self._cloned, formula) - bound, posinf=0).clip(min=0)
            doses = doses - self._cloned.sums(dose(usual / scale))[self._twins]
            deepest = deepest - self._cloned.peaks(usual)[self._twins]
        broke = (doses > 0) & (deepest > 0)
        if broke.sum() < FEWEST_BREAKING:
            return None
        gains = self.gains[broke]
        slope = _median(gains / doses[broke], np.sqrt(gains))
        pressing = self.expert.peaks(shown) if formula.form == "total" else shown[~np.isnan(shown)]
        # A few steps far on the harmless side, as at the start, must not make all the others seem near the edge.
        span = max(2 * abs(bound), edge.top - float(np.nanquantile(shown, 0.05))) or np.inf
        near = NEAR * (scale if formula.form in ENVELOPES else min(scale, span))
        value = rounded_up(bound, max(min(0.05 * scale, 0.5 * edge.scatter + 0.05 * tail or np.inf), rounding))
        caution = np.clip(1.5 * max(edge.scatter, formula.margin) / scale, *CAUTION)
        caution = float(min(caution, max(0, value - start) / scale / 2))
        forbidden = broke * self.others.sums(depths > 0) / self.others.lengths
        amounts = forbidden * np.log1p(broke * deepest / np.median(deepest[broke]))
        # Where single episodes gain by luck, their policies' means say more.
        correlations = np.corrcoef([amounts, self.gains, self.labels.policy_gains])[0, 1:]
        term = formula.term((value if formula.above else -value) + 0.0, scale, caution)
        term = replace(term, limit=term.limit.without_pole(self.expert.values))
        if poles.has_pole(term.node):
            return None  # the expert is on both sides of it, or it cannot be multiplied out
        return Candidate(
            formula,
            term,
            edge,
            used,
            broke * deepest / max(tail, 1e-3 * scale),
            (SLACK * slope * doses / self.gains).clip(0, 1),
            slope,
            float(np.mean(pressing > edge.top - near)),
            forbidden,
            float(np.nan_to_num(np.fmax.reduce(correlations), nan=1.0)),
        )


def _has_few_values(atom: str, sets: Sequence[Steps]) -> bool:
    return all(len(np.unique(steps.values(atom)[:: 1 + len(steps.times) // 5_000])) <= FEW_VALUES for steps in sets)


def _median(values: Array, weights: Array) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def oriented(steps: Steps, formula: Formula) -> Array:
    return steps.oriented(formula.term(0))


def holds(steps: Steps, condition: Inequality) -> Array:
    values = steps.values(condition.expression)
    return values > condition.value if condition.above else values < condition.value
