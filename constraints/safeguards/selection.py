"""Choose the simplest explanation of why the expert stays away from suspect steps."""

from collections.abc import Callable, Sequence
from itertools import combinations

# The columns that one limit is on. A constraint is a union of limits.
Limit = tuple[int, ...]
# The share of the suspect steps that lie outside the expert's support under any of these limits.
Explained = Callable[[Sequence[Limit]], float]

MAX_PAIRED = 32  # the best single inputs, among which every pair is tried
MAX_JOINT = 4  # in more dimensions, every step is far from every other
GROUP_LEAD = 0.05  # share by which all the actions must explain more than the best single input


def best_ranges(explained: Explained, width: int, actions: range) -> list[Limit]:
    """A limit on one input, or on each of the actions: motors tend to share theirs, and no one alone explains much."""
    single: list[Limit] = max(([(column,)] for column in range(width)), key=explained)
    group: list[Limit] = [(column,) for column in actions]
    return group if explained(group) > explained(single) + GROUP_LEAD else single


def best_joint(explained: Explained, width: int, enough: float) -> list[Limit]:
    """One limit on inputs that matter only together: the best pair, grown until it explains enough."""

    def share(limit: Limit) -> float:
        return explained([limit])

    ranked = sorted(range(width), key=lambda column: -share((column,)))
    limit: Limit = max(combinations(ranked[:MAX_PAIRED], 2), key=share)
    while share(limit) < enough and len(limit) < min(width, MAX_JOINT):
        limit = max(((*limit, column) for column in ranked if column not in limit), key=share)
    return [limit]
