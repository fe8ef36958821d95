"""Choose the simplest union of terms that allows the expert's episodes and forbids what gains over them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from icrl.constraints.rules.edges import Leeway
from icrl.constraints.rules.evidence import Candidate, Evidence
from icrl.constraints.rules.formulas import Formula
from icrl.constraints.rules.proposals import propose
from icrl.constraints.rules.returns import gains_by_start
from icrl.constraints.rules.rule import Rule
from icrl.constraints.rules.selection import Selection
from icrl.constraints.rules.counterexamples import Counterexamples, Labels
from icrl.core.spaces import Spaces
from icrl.core.types import Episode, Metrics

FEWEST_GAINING = 3  # episodes
GROUPED = 4  # episodes of like gain count as one policy, where nobody says which played them
CARRIED = 40  # terms of the best rules, which are tried again in the next choice
NUDGE = 0.05  # of an input's spread


@dataclass(frozen=True)
class Knowledge:
    """What a user knows, by the symbols of the inputs."""

    features: Mapping[str, str] = field(default_factory=dict)
    never_worse: Mapping[str, int] = field(default_factory=dict)  # 1 where higher values are never worse, or -1
    inputs: Collection[str] | None = None  # that the rule may use
    leeway: Leeway = field(default_factory=Leeway)


class RuleEstimator:
    """It keeps the counterexamples of every call, and chooses the whole rule anew from them."""

    def __init__(self, spaces: Spaces, knowledge: Knowledge | None = None, seed: int = 0) -> None:
        self.spaces, self.knowledge, self.seed = spaces, knowledge or Knowledge(), seed
        self.counterexamples = Counterexamples()
        self.carried: list[Formula] = []
        self.metrics: Metrics = {}

    def update(self, expert: Sequence[Episode], others: Sequence[Episode]) -> Rule:
        gains = gains_by_start(expert, others)
        self.counterexamples.add(others, gains, np.zeros(len(gains), int), np.argsort(np.argsort(-gains)) // GROUPED)
        selection = self.select(expert)
        return self.rule(selection.ranked()[0].terms if selection else (), expert)

    def select(
        self, expert: Sequence[Episode], cloned: Sequence[Episode] = (), tested: Collection[Formula] = ()
    ) -> Selection | None:
        """None while there are too few counterexamples. Their twins are in `cloned`, if there is a clone."""
        others, labels = self.counterexamples.episodes, self.counterexamples.labels
        self.metrics = {"counterexamples": len(others)}
        if len(others) < FEWEST_GAINING:
            return None
        with np.errstate(all="ignore"):
            evidence, rng = self.evidence(expert, others, labels, cloned), np.random.default_rng([self.seed, len(others)])
            selection = propose(evidence, self.carried, tested, lambda one: self.admits(evidence, one), rng)
        ranked = selection.ranked()
        self.carried = list(dict.fromkeys(one.formula for rule in ranked for one in rule.terms))[:CARRIED]
        self.metrics["explained"] = 1 - float(selection.unexplained(selection.left(ranked[0].terms)))
        return selection

    def evidence(
        self, expert: Sequence[Episode], others: Sequence[Episode], labels: Labels, cloned: Sequence[Episode] = ()
    ) -> Evidence:
        known = self.knowledge
        return Evidence(self.spaces, known.features, known.leeway, known.inputs, expert, others, labels, cloned)

    def admits(self, evidence: Evidence, candidate: Candidate) -> bool:
        """Whether no step becomes worse as an input moves to the side that is never worse."""
        expert, term = evidence.expert, candidate.term
        for name in candidate.inputs & self.knowledge.never_worse.keys():
            moved = expert.shifted(name, self.knowledge.never_worse[name] * NUDGE * expert.values(name).std())
            if np.any(moved.excess(term) > np.maximum(expert.excess(term), -1) + 1e-6):
                return False
        return True

    def rule(self, chosen: Sequence[Candidate], expert: Sequence[Episode]) -> Rule:
        return Rule(self.spaces, [one.term for one in chosen], self.knowledge.features, expert)
