"""Rank unions of terms by the gain that they leave unexplained, plus a price for their length."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from icrl.constraints.rules.evidence import Candidate, Evidence
from icrl.constraints.rules.formulas import FORMS, Formula
from icrl.core.expressions import names_in
from icrl.core.types import Array

# Prices are shares of the gain, which a term must explain to be worth having.
INPUT = 0.04
ACTION = 0.02  # an action causes the states, so a bound on it mimics a bound on any of them
MIXED = 0.06  # states and actions together can spell out the expert's own policy
CLOCK = 0.15  # and with a clock, its timetable
UNPRESSED = 0.02  # for each factor of e by which fewer of the expert's steps are near the edge
RARE = 0.01  # the same for the steps that a counterexample breaks it in
VIOLATOR = 0.3  # times the share of the expert's episodes that it forbids
TESTED = 0.01  # off the price of a term that has been tried, so that near ties do not use up the experiments
ANY = 0.2  # for having a rule at all
WORST = 0.7  # the weight of the policy that gains most, beside that of all episodes
MAX_TERMS, BEAM = 8, 16


class Ranked(NamedTuple):
    score: float
    terms: tuple[Candidate, ...]

    @property
    def inputs(self) -> frozenset[str]:
        return frozenset().union(*(one.inputs for one in self.terms))

    @property
    def formulas(self) -> frozenset[Formula]:
        return frozenset(one.formula for one in self.terms)


class Selection:
    def __init__(self, evidence: Evidence, candidates: Sequence[Candidate], tested: Collection[Formula] = ()) -> None:
        self.evidence, self.candidates = evidence, candidates
        labels = evidence.labels
        self._shares = (labels.gains / labels.gains.sum()).astype(np.float32)
        numbers, firsts = np.unique(labels.policies, return_index=True)
        firsts = firsts[(numbers >= 0) & (labels.policy_gains[firsts] > 0)]
        best = labels.policy_gains[firsts].max(initial=0) or 1
        played = (labels.policies[:, None] == labels.policies[firsts]) * labels.gains[:, None]
        self._losses = (labels.policy_losses[firsts] / best).astype(np.float32)
        self._policies = (played / played.sum(0) * (labels.policy_gains[firsts] / best + self._losses)).astype(np.float32)
        self._empty = float(bool(len(firsts)))
        self._left = np.array([1 - one.explained for one in candidates], np.float32).reshape(len(candidates), len(self._shares))
        self._prices = np.array([self._price(one) - TESTED * (one.formula in tested) for one in candidates])
        self._uses = np.array([self._input_prices(one) for one in candidates]).reshape(len(candidates), len(evidence.atoms))

    def _price(self, one: Candidate) -> float:
        evidence, form = self.evidence, one.formula.form
        plain = {name for text in one.formula.expressions for name in self._atoms(text)}
        acts, sees = bool(plain & evidence.actions), bool(plain - evidence.actions - evidence.features.keys())
        # The change or the total of a state mimics a bound on an action, and not the other way round.
        mimicry = MIXED * sees if form in ("change", "total") else ACTION * acts + MIXED * (acts and sees)
        return (
            FORMS[form].price
            + mimicry
            + CLOCK * bool(plain & evidence.clocks)
            - UNPRESSED * np.log(max(one.pressed, 0.01))
            - RARE * np.log(np.average(one.forbidden, weights=np.sqrt(evidence.gains)))
            + VIOLATOR * len(one.edge.violators) / len(evidence.expert.starts)
        )

    @staticmethod
    def _atoms(expression: str) -> set[str]:
        """A user's feature counts as one input."""
        return names_in(expression, {})

    def _input_prices(self, one: Candidate) -> Array:
        used = np.isin(self.evidence.atoms, [name for text in one.formula.expressions for name in self._atoms(text)])
        return INPUT * used * min(1, FORMS[one.formula.form].inputs / max(1, used.sum()))

    def unexplained(self, left: Array) -> Array:
        """For rows of the share of each gain that is left. The best policy matters most: one loophole is enough."""
        worst = (left @ self._policies - self._losses).max(-1, initial=0)
        return 1 - WORST * (self._empty - worst) - (1 - WORST * self._empty) * (1 - left @ self._shares)

    def left(self, rule: Sequence[Candidate]) -> Array:
        return 1 - np.max([np.zeros(len(self._shares)), *(one.explained for one in rule)], axis=0)

    def _scores(self, rule: list[int], added: Array | slice = slice(None)) -> Array:
        """Of the rule with each further term. Terms share the price of an input."""
        left = np.minimum(self._left[rule].min(0, initial=1), self._left[added])
        inputs = np.maximum(self._uses[rule].max(0, initial=0), self._uses[added]).sum(-1)
        return ANY + self.unexplained(left) + inputs + self._prices[rule].sum() + self._prices[added]

    def of(self, formulas: Collection[Formula]) -> Ranked:
        rule = [at for at, one in enumerate(self.candidates) if one.formula in formulas]
        score = float(self._scores(rule[1:], np.array(rule[:1]))[0]) if rule else 1.0
        return Ranked(score, tuple(self.candidates[at] for at in rule))

    def ranked(self) -> list[Ranked]:
        """The best first, by a beam search."""
        beam: list[tuple[int, ...]] = [()]
        found = {beam[0]: 1.0}
        for _ in range(MAX_TERMS):
            grown = {}
            for rule in beam:
                scores = self._scores(list(rule))
                for at in np.argsort(scores)[: BEAM if rule else 3 * BEAM].tolist():
                    if at not in rule and scores[at] < found[rule] + ANY * (not rule):
                        grown[tuple(sorted((*rule, at)))] = float(scores[at])
            found |= grown
            beam = sorted(grown, key=grown.__getitem__)[:BEAM]
        order = sorted(found, key=found.__getitem__)
        return [Ranked(found[rule], tuple(self.candidates[at] for at in rule)) for rule in order]
