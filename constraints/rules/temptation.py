"""A provisional bound, for where no policy has beaten the expert: the wall that an explorer learns to go through."""

from collections.abc import Callable

import numpy as np

from icrl.constraints.rules import inputs
from icrl.constraints.rules.evidence import Candidate, Evidence
from icrl.constraints.rules.steps import Steps

FAR = 2.0  # tails past the edge
MOST = 0.4  # of its episodes, and of their steps, at least
LEARNED = 2.0  # times as far as a random agent goes


def temptation(evidence: Evidence, random: Steps, admits: Callable[[Candidate], bool]) -> Candidate | None:
    """The evidence is an explorer's. A clumsy agent also leaves the expert's range, but no further than by chance."""

    def strength(one: Candidate) -> float:
        far = one.tails > FAR
        if far.mean() < MOST or (broken := one.forbidden[far].mean()) < MOST:
            return 0.0
        learned, by_chance = (np.median(steps.peaks(steps.excess(one.term))) for steps in (evidence.others, random))
        return float(broken * np.log(np.median(one.tails[far]))) if learned > LEARNED * by_chance else 0.0

    formulas = inputs.bounds(evidence.expert, evidence.atoms, evidence.progress)
    found = [one for one in map(evidence.candidate, formulas) if one is not None and admits(one) and strength(one)]
    return max(found, key=strength, default=None)
