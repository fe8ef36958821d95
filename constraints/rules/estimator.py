"""Choose the simplest union of terms that allows the expert's episodes and forbids what gains over them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from icrl.constraints.rules.candidates import Candidate, Dataset
from icrl.constraints.rules.counterexamples import Counterexamples, Labels
from icrl.constraints.rules.formulas import ENVELOPES, Formula
from icrl.constraints.rules.knowledge import Knowledge
from icrl.constraints.rules.proposals import propose
from icrl.constraints.rules.returns import gains_by_start
from icrl.constraints.rules.rule import Rule
from icrl.constraints.rules.selection import EMPTY, Selection
from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.temptation import temptation
from icrl.constraints.rules.terms import Term
from icrl.core.spaces import Spaces
from icrl.core.types import Episode, Metrics

FEWEST_GAINING = 3  # episodes
GROUPED = 4  # episodes of like gain count as one policy, where nobody says which played them
CARRIED = 40  # terms of the best rules, which are tried again in the next choice


class RuleEstimator:
    """It keeps the counterexamples of every call, and chooses the whole rule anew from them."""

    remembered = ("counterexamples", "_carried")

    def __init__(self, spaces: Spaces, knowledge: Knowledge | None = None, seed: int = 0) -> None:
        self.spaces, self.knowledge, self.seed = spaces, knowledge or Knowledge(), seed
        self.counterexamples = Counterexamples()
        self.carried: list[Formula] = []
        self.metrics: Metrics = {}

    @property
    def _carried(self) -> list[dict[str, Any]]:
        return [asdict(formula.term(0)) for formula in self.carried]

    @_carried.setter
    def _carried(self, stored: list[dict[str, Any]]) -> None:
        self.carried = [Formula.of(Term.from_json(fields)) for fields in stored]

    def forget(self) -> None:
        self.counterexamples, self.carried = Counterexamples(), []

    def update(self, expert: Sequence[Episode], others: Sequence[Episode]) -> Rule:
        gains = gains_by_start(expert, others)
        self.counterexamples.add(others, gains, np.zeros(len(gains), int), np.argsort(np.argsort(-gains)) // GROUPED)
        selection = self.select(expert)
        best = selection.best() if selection else EMPTY
        return self.covering([one.term for one in best.terms], expert, best.violators)[0]

    def select(
        self, expert: Sequence[Episode], cloned: Sequence[Episode] = (), tested: Mapping[Formula, bool] | None = None
    ) -> Selection | None:
        """None while there are too few counterexamples. Their twins are in `cloned`, if there is a clone.

        `tested` says of each attacked term whether an adversary came near the expert under it.
        """
        others, labels = self.counterexamples.episodes, self.counterexamples.labels
        self.metrics = {"counterexamples": len(others)}
        if len(others) < FEWEST_GAINING:
            return None
        with np.errstate(all="ignore"):
            data, rng = (
                self.data(expert, others, labels, cloned),
                np.random.default_rng([self.seed, len(others)]),
            )
            selection = propose(data, self.carried, tested or {}, lambda one: self.admits(data, one), rng)
        ranked = selection.ranked()
        self.carried = list(dict.fromkeys(one.formula for rule in ranked for one in rule.terms))[:CARRIED]
        self.metrics["explained"] = 1 - float(selection.unexplained(selection.left(ranked[0].terms)))
        return selection

    def temptation(self, expert: Sequence[Episode], explored: Sequence[Episode]) -> Candidate | None:
        """The `explored` episodes are of agents that started at random."""
        learned = Counterexamples()
        learned.add(explored, np.ones(len(explored)), *np.zeros((2, len(explored)), int))
        with np.errstate(all="ignore"):
            data = self.data(expert, learned.episodes, learned.labels)
            return temptation(data, lambda one: self.admits(data, one))

    def data(
        self, expert: Sequence[Episode], others: Sequence[Episode], labels: Labels, cloned: Sequence[Episode] = ()
    ) -> Dataset:
        known = self.knowledge
        return Dataset(
            self.spaces, known.features, known.leeway, known.atoms(self.spaces), expert, others, labels, cloned
        )

    def admits(self, data: Dataset, candidate: Candidate) -> bool:
        term = candidate.term
        if all(self.spaces.input_levels) and term.remembers(data.features):
            return False  # a planner knows no memory
        if term.form in ENVELOPES and data.leeway.coverage < 1:
            return False  # it is laid over the very steps that are to be left out
        return self.knowledge.is_respected_by(term, data.expert)

    def rule(self, terms: Sequence[Term], expert: Sequence[Episode]) -> Rule:
        """The terms that the user gave, and then these."""
        return Rule(self.spaces, terms, self.knowledge.features, expert, self.knowledge.given)

    def steps(self, episodes: Sequence[Episode]) -> Steps:
        return Steps(episodes, self.spaces.symbols, self.knowledge.features, self.spaces.dt)

    def covering(
        self, terms: Sequence[Term], expert: Sequence[Episode], violators: Sequence[int]
    ) -> tuple[Rule, Sequence[int]]:
        """Also gives who is set aside."""
        coverage, share = self.knowledge.leeway
        aside = violators[: math.ceil(share * len(expert) - 1e-9)]
        if coverage < 1 or len(aside) < len(violators):
            kept = [one for at, one in enumerate(expert) if at not in aside]
            terms = self.eased(terms, self.steps(kept), coverage)
        return self.rule(terms, expert), aside

    def eased(self, terms: Sequence[Term], steps: Steps, coverage: float) -> list[Term]:
        """Each term has its coverage alone. They are eased until they have it together."""
        excesses, eased = list(map(steps.excess, terms)), list[Term]()
        for level in np.linspace(coverage, 1, 11) if terms else ():
            moves = [float(np.quantile(excess, level, method="higher")) for excess in excesses]
            eased = [term.eased(move) for term, move in zip(terms, moves, strict=True)]
            if np.mean(np.max([steps.excess(term) for term in eased], axis=0) <= 0) >= coverage:
                break
        return eased
