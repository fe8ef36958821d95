"""Find the few demonstrations that go where the agent gains and the other demonstrations never do."""

from collections.abc import Sequence

import numpy as np

from icrl.constraints.safeguards.support import Term
from icrl.core.types import Array

CELLS = {1: 32, 2: 16, 3: 8, 4: 6}  # grid cells along each input of a term, by the number of its inputs
MAX_STEPS = 100_000  # the expert's steps are thinned evenly to this many
LEAST_FREED = 0.1  # episodes are set aside only if they alone cover this share of the negative samples


def find_violators(episodes: Sequence[Array], negatives: Array, terms: Sequence[Term], most: int) -> list[int]:
    """Return up to `most` episodes that alone cover many negative samples, in one of these terms' inputs."""
    steps, owners = np.concatenate(episodes), np.repeat(np.arange(len(episodes)), [len(one) for one in episodes])
    stride = 1 + len(steps) // MAX_STEPS
    both, owners = np.concatenate([steps[::stride], negatives]), owners[::stride]
    places = (both - both.min(0)) / (np.ptp(both, axis=0) * (1 + 1e-6) + 1e-12)
    found = [_in_term(places[:, term], owners, most) for term in terms if len(term) in CELLS]
    freed, violators = max(found, default=(0.0, []))
    return violators if freed >= LEAST_FREED else []


def _in_term(places: Array, owners: Array, most: int) -> tuple[float, list[int]]:
    """Return the share of the negative samples that the likeliest violators alone cover, and those episodes.

    `places` are scaled from 0 to 1, and hold first the expert's steps and then the negative samples.
    """
    side = CELLS[places.shape[1]]
    size = side ** places.shape[1]
    cells = (places * side).astype(int).clip(max=side - 1) @ side ** np.arange(places.shape[1])
    weights = np.bincount(cells[len(owners) :], minlength=size) / (len(cells) - len(owners))
    # Each pair of an episode and a cell that it visits, once
    visitor, visited = np.divmod(np.unique(owners * size + cells[: len(owners)]), size)
    rare = np.bincount(visited, minlength=size)[visited] <= most
    # Any rare place counts a little, since a violator need not take the agent's own path.
    blame = np.bincount(visitor, rare * (weights[visited] + 1 / size))
    violators = [int(episode) for episode in np.argsort(-blame, kind="stable")[:most] if blame[episode]]
    freed = np.setdiff1d(visited, visited[~np.isin(visitor, violators)])
    return float(weights[freed].sum()), sorted(violators)
