"""Choose the simplest union of terms that allows the expert's episodes and forbids what gains over them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from icrl.constraints.rules.edges import Leeway, edge_of
from icrl.constraints.rules.evidence import Candidate, Evidence
from icrl.constraints.rules.formulas import Formula
from icrl.constraints.rules.proposals import propose
from icrl.constraints.rules.returns import gains_by_start
from icrl.constraints.rules.rule import Rule
from icrl.constraints.rules.selection import Ranked, Selection
from icrl.constraints.rules.steps import Steps
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Episode, Metrics

MAX_STEPS = 80_000  # of counterexamples
FEWEST_GAINING = 3  # episodes
CARRIED = 8  # rules whose terms are tried again in the next choice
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
        self.others: list[Episode] = []
        self.gains, self.twins, self.batches = np.zeros(0), np.zeros(0, int), np.zeros(0, int)
        self.carried: list[Formula] = []
        self.metrics: Metrics = {}

    def update(self, expert: Sequence[Episode], others: Sequence[Episode]) -> Rule:
        self.add(others, gains_by_start(expert, others))
        selection = self.select(expert)
        return self.rule(selection.ranked()[0].terms if selection else (), expert)

    def add(self, others: Sequence[Episode], gains: Array, twins: Array | None = None) -> None:
        """Past the limit on steps, each call keeps an equal share, spread from its highest gain to its lowest."""
        order = np.argsort(-gains, kind="stable")[: (gains > 0).sum()]
        self.others += [others[at] for at in order]
        added = gains[order], order if twins is None else twins[order], np.full(len(order), self.batches.max(initial=0) + 1)
        self.gains, self.twins, self.batches = map(np.append, (self.gains, self.twins, self.batches), added)
        ranks = np.arange(len(self.batches)) - np.searchsorted(self.batches, self.batches)
        turns = np.lexsort((ranks, np.bincount(self.batches)[self.batches] * (ranks * 0.618034 % 1)))
        lengths = np.array([len(episode.rewards) for episode in self.others], int)[turns]
        kept = np.sort(turns[np.cumsum(lengths) - lengths < MAX_STEPS])
        self.others = [self.others[at] for at in kept]
        self.gains, self.twins, self.batches = self.gains[kept], self.twins[kept], self.batches[kept]

    def select(
        self, expert: Sequence[Episode], cloned: Sequence[Episode] = (), tested: Collection[Formula] = ()
    ) -> Selection | None:
        """None while there are too few counterexamples. `twins` count in `cloned`."""
        self.metrics = {"counterexamples": len(self.others)}
        if len(self.others) < FEWEST_GAINING:
            return None
        with np.errstate(all="ignore"):
            evidence = self.evidence(expert, self.others, self.gains, cloned, self.twins if cloned else None)
            rng = np.random.default_rng([self.seed, self.batches.max()])
            selection = propose(evidence, self.carried, tested, lambda one: self.admits(evidence, one), rng)
        ranked = selection.ranked()
        self.carried = list(dict.fromkeys(one.formula for rule in ranked[:CARRIED] for one in rule.terms))
        self.metrics["explained"] = 1 - float(selection.unexplained(selection.left(ranked[0].terms)))
        return selection

    def evidence(
        self,
        expert: Sequence[Episode],
        others: Sequence[Episode],
        gains: Array,
        cloned: Sequence[Episode] = (),
        twins: Array | None = None,
    ) -> Evidence:
        known = self.knowledge
        return Evidence(self.spaces, known.features, known.leeway, expert, others, gains, cloned, twins, known.inputs)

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
