"""Stand-ins for bad episodes, where there are none: what might have happened, had no input heeded another."""

from collections.abc import Sequence

import numpy as np

from icrl.constraints.synthesis.operands import MOST_LEVELS
from icrl.core.types import Episode

EPISODES = 20
STRETCH, OFFSET = 1.4, 0.25  # the greatest factor about an input's median, and the usual shift in its spreads


def scrambled(good: Sequence[Episode], rng: np.random.Generator) -> list[Episode]:
    """Each input takes its course from another place in the log. Unless it is a flag, it also goes a little further."""
    rows = np.concatenate([np.column_stack([one.observations, one.actions]) for one in good], dtype=float)
    is_smooth = np.array([len(np.unique(column)) > MOST_LEVELS for column in rows.T])
    middle, spread, width, found = np.nanmedian(rows, 0), np.nanstd(rows, 0), rows.shape[1], []
    starts = np.cumsum([0, *(len(one.rewards) for one in good)])[:-1]
    for at in rng.integers(len(good), size=EPISODES):
        model = good[at]
        steps = np.arange(len(model.rewards))[:, None]
        taken = (rng.choice(starts, width) + (steps + rng.integers(len(steps), size=width)) % len(steps)) % len(rows)
        values = np.take_along_axis(rows, taken, axis=0)
        wider = middle + rng.uniform(1, STRETCH, width) * (values - middle) + rng.normal(0, OFFSET, width) * spread
        observations, actions = np.split(np.where(is_smooth, wider, values), [model.observations.shape[1]], axis=1)
        found.append(model._replace(observations=observations, actions=actions))
    return found
