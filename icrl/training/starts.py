"""Begin episodes where the demonstrations did, in a simulator whose state cannot be set."""

import numpy as np
from scipy.spatial import KDTree

from icrl.core.types import Array, Simulator

TRIAL_STARTS = 200  # resets that show how near a start can come
NEAREST_SHARE = 0.05  # a start is near enough if it would be among this share of them
MOST_RESETS = 300  # of one copy. Fewer than one in a million is still far after so many.


def reset_near(simulator: Simulator, wanted: Array) -> Array:
    """Reset each copy until its start is among the nearest to one of the `wanted`, and give the observations."""
    every = np.ones(simulator.size, bool)
    trials = np.concatenate([simulator.reset(every) for _ in range(1 + TRIAL_STARTS // simulator.size)])
    spread = np.where(np.ptp(trials, axis=0) > 0, trials.std(0), np.inf)
    tree = KDTree(wanted / spread)
    near = np.quantile(tree.query(trials / spread)[0], NEAREST_SHARE, method="lower")
    is_far = every
    for _ in range(MOST_RESETS):
        observations = simulator.reset(is_far)
        is_far = tree.query(observations / spread)[0] > near
        if not is_far.any():
            break
    return observations
