"""Choose the fewest inputs that tell suspect steps from the expert's."""

from collections.abc import Callable, Sequence
from itertools import combinations

# The share of the suspect steps that lie outside the expert's support in these columns.
Explained = Callable[[Sequence[int]], float]

MAX_PAIRED = 32  # the best single inputs, among which every pair is tried
MAX_INPUTS = 6  # in more dimensions, every step is far from every other


def best_input(explained: Explained, width: int, least: float) -> list[int]:
    """The one input that explains most, if that is at least the share `least`."""
    share, column = max((explained([column]), column) for column in range(width))
    return [column] if share >= least else []


def extend_inputs(explained: Explained, width: int, chosen: Sequence[int], gain: float) -> list[int]:
    """Forward selection, in which each input must explain a further share `gain`.

    The first move also tries pairs, for inputs that matter only together. Such a pair counts as one input where no
    single one would do.
    """
    chosen = list(chosen)
    share = explained(chosen)
    while len(chosen) < min(width, MAX_INPUTS) and share + gain <= 1:
        ranked = sorted(((explained([*chosen, new]), [new]) for new in range(width) if new not in chosen), reverse=True)
        best_share, best = ranked[0]
        bar = best_share + gain if best_share >= share + gain else share + gain
        if not chosen and bar <= 1 and width > 1:
            pairs = combinations([new for _, [new] in ranked[:MAX_PAIRED]], 2)
            pair_share, pair = max((explained(pair), list(pair)) for pair in pairs)
            if pair_share >= bar:
                best_share, best = pair_share, pair
        if best_share < share + gain:
            break
        chosen, share = chosen + best, best_share
    return sorted(chosen)
