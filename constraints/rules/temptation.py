"""A provisional bound, for where no rule explains a gain: the wall that an explorer is paid to go through."""

from collections.abc import Callable

import numpy as np

from icrl.constraints.rules.candidates import Candidate, Dataset
from icrl.constraints.rules.inputs import bounds, follows
from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Term
from icrl.core.types import Array

FAR = 2.0  # tails past the edge
OFTEN, MOST = 0.1, 0.4  # of the episodes that go so far, and of their steps that are past the edge, at least
SHARP = 0.01  # of the expert's range. A bound counts half where its episodes' extremes differ by this much.
PAYS = 0.5  # correlation


def temptation(data: Dataset, admits: Callable[[Candidate], bool]) -> Candidate | None:
    """The evidence is explorers'. A clumsy agent also leaves the expert's range, but is not paid for that."""

    def strength(one: Candidate) -> float:
        far = one.tails > FAR
        if far.mean() < OFTEN or one.forbidden[far].mean() < MOST or not _pays(data.others, one.term):
            return 0.0
        blunt = one.edge.scatter / (np.ptp(data.expert.values(one.formula.expression)) or 1)
        return float(np.mean(far * one.forbidden) / (1 + blunt / SHARP))

    formulas = bounds(data.expert, data.atoms, data.progress)
    found = [one for one in map(data.candidate, formulas) if one is not None and admits(one) and strength(one)]
    return max(found, key=strength, default=None)


def _pays(steps: Steps, term: Term) -> bool:
    """Whether the reward past the bound follows how far out a step ends, or how far out it moves.

    That is judged within episodes, since a better explorer may also be further out for no reason.
    """
    excess, owners = steps.excess(term), steps.owners[:-1]
    moves, rewards, past = np.diff(excess), steps.rewards[:-1], (excess[:-1] > 0) & (steps.times[1:] > 0)

    def centred(values: Array, which: Array) -> Array:
        means = np.bincount(owners[which], values[which]) / np.bincount(owners[which])
        return values[which] - means[owners[which]]

    tried = (excess[1:], past), (moves, past & (moves > 0))
    return any(follows(centred(values, which), centred(rewards, which), PAYS) > 0 for values, which in tried)
