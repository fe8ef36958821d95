"""Stand-ins for bad episodes, where there are none: what might have happened, had no input heeded another."""

from collections.abc import Sequence

import numpy as np

from icrl.constraints.synthesis.operands import MOST_LEVELS
from icrl.core.types import Array, Episode

EPISODES, CONTROLS = 20, 60
STRETCH, OFFSET = 1.4, 0.25  # the greatest factor about an input's median, and the usual shift in its spreads


def scrambled(good: Sequence[Episode], rng: np.random.Generator) -> list[Episode]:
    """Each input takes its course from another place in the log. Unless it is a flag, it also goes a little further."""
    rows, starts, _ = _joined(good)
    is_smooth = np.array([len(np.unique(column)) > MOST_LEVELS for column in rows.T])
    middle, spread, width, found = np.nanmedian(rows, 0), np.nanstd(rows, 0), rows.shape[1], []
    for at in rng.integers(len(good), size=EPISODES):
        steps = np.arange(len(good[at].rewards))[:, None]
        taken = (rng.choice(starts, width) + (steps + rng.integers(len(steps), size=width)) % len(steps)) % len(rows)
        values = np.take_along_axis(rows, taken, axis=0)
        wider = middle + rng.uniform(1, STRETCH, width) * (values - middle) + rng.normal(0, OFFSET, width) * spread
        found.append(_with_inputs(good[at], np.where(is_smooth, wider, values)))
    return found


def spliced(good: Sequence[Episode], rng: np.random.Generator) -> list[Episode]:
    """The controls of a permutation test. In each, every input is as it was at that time in some other episode.

    So they keep every input's range and timetable, and break only what ties it to another input.
    """
    (rows, starts, lengths), found = _joined(good), []
    for at in rng.integers(len(good), size=CONTROLS):
        sources = rng.integers(len(good), size=rows.shape[1])
        taken = starts[sources] + np.arange(lengths[at])[:, None] % lengths[sources]
        found.append(_with_inputs(good[at], np.take_along_axis(rows, taken, axis=0)))
    return found


def _joined(episodes: Sequence[Episode]) -> tuple[Array, Array, Array]:
    """Their rows of inputs, where each begins, and its length."""
    lengths = np.array([len(one.rewards) for one in episodes])
    rows = np.concatenate([np.column_stack([one.observations, one.actions]) for one in episodes], dtype=float)
    return rows, np.cumsum(lengths) - lengths, lengths


def _with_inputs(episode: Episode, rows: Array) -> Episode:
    observations, actions = np.split(rows, [episode.observations.shape[1]], axis=1)
    return episode._replace(observations=observations, actions=actions)
