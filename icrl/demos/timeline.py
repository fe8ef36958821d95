"""Merge the samples of several streams into one timeline, and find which sample of each holds at any moment."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from icrl.core.errors import InputError
from icrl.core.lazy import pandas as pd
from icrl.core.types import Array
from icrl.demos import cells, clocks
from icrl.demos.episodes import label_numbers
from icrl.demos.streams import Stream

STALE = 3  # a sample is stale after so many of its signal's long ticks


class Timeline:
    """The moments at which any stream has a sample, numbered in the order of episodes and times.

    `max_age` is how long a sample holds, if the user says.
    """

    def __init__(self, streams: Sequence[Stream], max_age: float | None) -> None:
        if len({one.runs.max() for one in streams}) > 1:
            raise InputError("has signals whose clocks restart unequally often. Label the episodes for --episode.")
        samples = pd.concat(map(_samples, streams), ignore_index=True)
        samples["episode"] = pd.factorize(samples["episode"])[0]
        # Labels and marks hold from the first sample of their time.
        firsts = samples.groupby(["episode", "time"])["repeat"].transform("min")
        samples["repeat"] = samples["repeat"].fillna(firsts).fillna(0)
        numbers = samples.groupby(["episode", "time", "repeat"]).ngroup().to_numpy()
        self.sources = np.unique(numbers, return_index=True)[1]  # one sample of each moment, among all streams'
        self._episodes, self._times = (samples[name].to_numpy()[self.sources] for name in ("episode", "time"))
        starts = np.cumsum([len(one.times) for one in streams])[:-1]
        self.moments_of = dict(zip(streams, np.split(numbers, starts), strict=True))  # the moment of each row
        self._max_age = max_age

    def latest(self, stream: Stream, moments: Array) -> Array:
        """Return the stream's row that holds at each of these moments, or -1 where none does."""
        own = self.moments_of[stream]
        # Among the rows of one moment, one with a mark comes last.
        order = np.argsort(own) if stream.events is None else np.lexsort((stream.events, own))
        places = np.searchsorted(own[order], moments, side="right") - 1
        rows = order[places]
        holds = (places >= 0) & (self._episodes[own[rows]] == self._episodes[moments])
        is_label = all(cells.is_text(stream.table.columns[name]) for name in stream.signals)
        if not is_label:  # a label never goes stale
            holds &= self._times[moments] - self._times[own[rows]] <= self._longest_age(stream)
        return np.where(holds, rows, -1)

    def missed(self, stream: Stream, moments: Array) -> Array:
        """Return the moments of the stream's samples that hold at none of these moments."""
        own = self.moments_of[stream]
        return own[~np.isin(np.arange(len(own)), self.latest(stream, moments))]

    def while_stale(self, stream: Stream) -> Array:
        """Return the moments at which the stream is stale while the log goes on. It may begin a little late."""
        every, own = np.arange(len(self._times)), self.moments_of[stream]
        begins = np.full(self._episodes.max() + 1, np.inf)
        np.minimum.at(begins, self._episodes[own], self._times[own])
        wait = begins[self._episodes] - self._times
        is_about_to_begin = (wait >= 0) & (wait <= self._longest_age(stream))
        return every[(self.latest(stream, every) < 0) & ~is_about_to_begin]

    def _longest_age(self, stream: Stream) -> float:
        """Return how long a sample holds. A stream's only sample shows no rate, and holds for its own moment alone."""
        own = np.sort(self.moments_of[stream])
        ticks = np.diff(self._times[own])[np.diff(self._episodes[own]) == 0]
        return (self._max_age or np.nan_to_num(STALE * clocks.long_tick(ticks))) * (1 + 1e-9)


def _samples(stream: Stream) -> pd.DataFrame:
    """List a stream's samples by episode, time and `repeat`, which orders those that a coarse clock gives one time.

    `repeat` counts back from the last, so that a sample is never taken to be earlier than it may have been.
    """
    episode_ids, labels = label_numbers(stream.table, stream.episode)
    samples = pd.DataFrame({"episode": stream.runs if labels is None else labels[episode_ids], "time": stream.times})
    if stream.lags is not None:
        return samples.assign(repeat=-stream.lags)
    lags = samples.groupby(["episode", "time"]).cumcount(ascending=False)
    return samples.assign(repeat=-lags if stream.events is None else np.nan)
