"""A provisional bound, for where no policy has beaten the expert: the wall that an explorer learns to go through."""

from collections.abc import Callable

import numpy as np

from icrl.constraints.rules import inputs
from icrl.constraints.rules.evidence import Candidate, Evidence

FAR = 2.0  # tails past the edge
MOST_STEPS = 0.4  # of its episodes, at least
PAYING = 0.5  # the correlation between an episode's depth and its return
FEWEST = 6  # episodes


def temptation(evidence: Evidence, admits: Callable[[Candidate], bool]) -> Candidate | None:
    """The gains are an explorer's, over a random agent. A clumsy agent also leaves the expert's range, but less so the
    more it earns."""

    def strength(one: Candidate) -> float:
        far = one.tails > FAR
        if far.sum() < FEWEST or (broken := one.forbidden[far].mean()) < MOST_STEPS:
            return 0.0
        paying = np.corrcoef(one.tails[far], evidence.gains[far])[0, 1]
        return float(paying * broken * np.log(np.median(one.tails[far]))) if paying > PAYING else 0.0

    formulas = inputs.bounds(evidence.expert, evidence.atoms, evidence.progress)
    found = [one for one in map(evidence.candidate, formulas) if one is not None and admits(one) and strength(one)]
    return max(found, key=strength, default=None)
