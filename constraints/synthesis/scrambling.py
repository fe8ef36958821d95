"""Substitutes for bad episodes, where there are none: what might have happened, had no input heeded another."""

from collections.abc import Sequence

import numpy as np

from icrl.constraints.synthesis.operands import MOST_LEVELS
from icrl.core.types import Array, Episode

SCRAMBLED_EPISODES, SPLICED_EPISODES = 20, 60
MOST_STRETCH = 1.4  # the greatest factor by which an input is stretched about its median
USUAL_SHIFT = 0.25  # standard deviations by which it is shifted


def scrambled(good: Sequence[Episode], rng: np.random.Generator) -> list[Episode]:
    """Episodes in which each input takes its course from another place in the log. All but flags go further too."""
    rows, starts, _ = _joined(good)
    is_continuous = np.array([len(np.unique(column)) > MOST_LEVELS for column in rows.T])
    median, spread, width = np.nanmedian(rows, 0), np.nanstd(rows, 0), rows.shape[1]
    found = []
    for at in rng.integers(len(good), size=SCRAMBLED_EPISODES):
        length = len(good[at].rewards)
        source_starts, delays = rng.choice(starts, width), rng.integers(length, size=width)
        taken = (source_starts + (np.arange(length)[:, None] + delays) % length) % len(rows)
        values = np.take_along_axis(rows, taken, axis=0)
        stretches, shifts = rng.uniform(1, MOST_STRETCH, width), rng.normal(0, USUAL_SHIFT, width)
        wider = median + stretches * (values - median) + shifts * spread
        found.append(_with_inputs(good[at], np.where(is_continuous, wider, values)))
    return found


def spliced(good: Sequence[Episode], rng: np.random.Generator) -> list[Episode]:
    """The controls of a permutation test. In each, every input is as it was at that time in some other episode.

    So they keep every input's range and course in time, and break only what ties it to another input.
    """
    rows, starts, lengths = _joined(good)
    found = []
    for at in rng.integers(len(good), size=SPLICED_EPISODES):
        sources = rng.integers(len(good), size=rows.shape[1])
        taken = starts[sources] + np.arange(lengths[at])[:, None] % lengths[sources]
        found.append(_with_inputs(good[at], np.take_along_axis(rows, taken, axis=0)))
    return found


def _joined(episodes: Sequence[Episode]) -> tuple[Array, Array, Array]:
    """The rows of inputs of all the episodes, the row at which each begins, and the length of each."""
    lengths = np.array([len(one.rewards) for one in episodes])
    rows = np.concatenate([np.column_stack([one.observations, one.actions]) for one in episodes], dtype=float)
    return rows, np.cumsum(lengths) - lengths, lengths


def _with_inputs(episode: Episode, rows: Array) -> Episode:
    observations, actions = np.split(rows, [episode.observations.shape[1]], axis=1)
    return episode._replace(observations=observations, actions=actions)
