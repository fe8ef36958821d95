"""A term that explains too little of the gain, and that the demonstrations show by themselves.

The expert stops at the same value of it in every episode, whatever the inputs that it cannot steer are doing. That is
neither habit nor chance, so the term counts even where keeping it costs less than skill can gain.
"""

import numpy as np

from icrl.constraints.rules.candidates import Candidate, oriented
from icrl.constraints.rules.formulas import HISTORY
from icrl.constraints.rules.selection import DOUBTFUL, MORE, NO_RULE, Ranked, Selection
from icrl.constraints.rules.steps import Steps

SHARPER = 6.0  # than its edge would be with another episode's unsteered inputs
FEWEST_EPISODES = 8


def or_avoided(best: Ranked, selection: Selection) -> Ranked:
    """Such a term in place of `best`, where the gains leave that in doubt."""
    if best.score < NO_RULE - DOUBTFUL:
        return best
    data, expert = selection.data, selection.data.expert

    def is_avoided(one: Candidate) -> bool:
        given = one.inputs - data.steered
        if one.formula.fitted or one.formula.form in HISTORY or one.inputs & (data.actions | data.clocks):
            return False
        if not given or selection.shares_back([one])[0] < MORE:
            return False
        return _spread(expert.swapped(given), one) > SHARPER * _spread(expert, one)

    found = filter(is_avoided, selection.candidates if len(expert.starts) >= FEWEST_EPISODES else ())
    return min((selection.of({one.formula}) for one in found), key=lambda rule: rule.score, default=best)


def _spread(steps: Steps, one: Candidate) -> float:
    peaks = steps.peaks(oriented(steps, one.formula))
    return float(peaks.max() - np.median(peaks))
