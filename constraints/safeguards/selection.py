"""Choose the simplest explanation of why the expert stays away from suspect steps."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np

from icrl.core.types import Array

# The columns that one limit is on. A constraint is a union of limits.
Limit = tuple[int, ...]
# The share of the suspect steps that lie outside the expert's support under any of these limits.
Explained = Callable[[Sequence[Limit]], float]

MAX_PAIRED = 32  # the best single inputs, among which every pair is tried
MAX_JOINT = 4  # in more dimensions, every step is far from every other
TIE = 0.9  # of the best share
GROUP_LEAD = 0.05  # share by which all the actions must explain more than the best single input
GROUP_SHARE, GROUP_TIE = 0.4, 0.8  # or they explain this share, and this much of what that input does


def best_ranges(explained: Explained, depths: Array, actions: range) -> list[Limit]:
    """A limit on one input, or on each of the actions: motors tend to share theirs, and no one alone explains much.

    Where several inputs explain about as much, such as a position and its velocity, the data cannot choose. We take
    the one whose violation would take longest to undo, since it leaves an agent most freedom on the way there.
    """
    shares = np.array([explained([(column,)]) for column in range(len(depths))])
    group: list[Limit] = [(column,) for column in actions]
    together = explained(group)
    # A clumsy agent's posture can explain as much as its motors do, and says less.
    rivals = len(group) > 1 and together >= max(GROUP_SHARE, GROUP_TIE * shares.max())
    if rivals or together > shares.max() + GROUP_LEAD:
        return group
    return [(int(np.where(shares >= TIE * shares.max(), depths, -1).argmax()),)]


def best_joint(explained: Explained, columns: Sequence[int], enough: float) -> list[Limit]:
    """One limit on inputs that matter only together: the best pair, grown until it explains enough."""

    def share(limit: Limit) -> float:
        return explained([limit])

    ranked = sorted(columns, key=lambda column: -share((column,)))
    limit: Limit = max(combinations(ranked[:MAX_PAIRED], 2), key=share, default=tuple(ranked))
    while share(limit) < enough and len(limit) < min(len(ranked), MAX_JOINT):
        limit = max(((*limit, column) for column in ranked if column not in limit), key=share)
    return [limit]
