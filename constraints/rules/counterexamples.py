"""The episodes that gained over the expert, from every experiment so far."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from icrl.core.arrays import fewer_if_wide
from icrl.core.types import Array, Episode, packed, unpacked

MAX_STEPS, FEWEST_KEPT = 70_000, 5  # steps, and episodes however long
GOLDEN = 0.618034  # its multiples spread evenly over 0 to 1


class Labels(NamedTuple):
    """One row for each episode."""

    gains: Array
    twins: Array  # the number of the clone's episode that began as it did
    batches: Array  # the call that added it
    policies: Array  # the number of the policy that played it, or -1 where that played no other
    policy_gains: Array  # that policy's mean gain
    policy_losses: Array  # and what the episodes in which it lost took off that mean


class Counterexamples:
    remembered = ("_stored",)

    def __init__(self) -> None:
        self.episodes: list[Episode] = []
        self.labels = Labels(*(np.zeros(0, kind) for kind in (float, int, int, int, float, float)))

    def add(self, episodes: Sequence[Episode], gains: Array, twins: Array, policies: Array) -> None:
        """`policies` count from 0 in each call. Past the limit on steps, each call keeps an equal, even sample."""
        old, counts = self.labels, np.bincount(policies + 1).clip(min=1)
        means, losses = ((np.bincount(policies + 1, one) / counts)[policies + 1] for one in (gains, (-gains).clip(0)))
        numbers = np.where(policies < 0, -1, policies + old.policies.max(initial=0) + 1)
        new = Labels(gains, twins, np.full(len(gains), old.batches.max(initial=0) + 1), numbers, means, losses)
        order = np.argsort(-gains, kind="stable")[: (gains > 0).sum()]
        order = order[np.argsort(np.arange(len(order)) * GOLDEN % 1)]
        both = Labels(*(np.append(before, after[order]) for before, after in zip(old, new, strict=True)))
        self.episodes += [episodes[at] for at in order]
        turns = np.argsort(np.arange(len(self.episodes)) - np.searchsorted(both.batches, both.batches), kind="stable")
        lengths = np.array([len(episode.rewards) for episode in self.episodes], int)[turns]
        room = fewer_if_wide(MAX_STEPS, episodes[0].observations.shape[1]) if episodes else MAX_STEPS
        kept = np.sort(turns[(np.cumsum(lengths) - lengths < room) | (np.arange(len(turns)) < FEWEST_KEPT)])
        self.episodes, self.labels = [self.episodes[at] for at in kept], Labels(*(column[kept] for column in both))

    def of_best_policy(self) -> list[Episode]:
        best = self.labels.policies[np.where(self.labels.policies < 0, -np.inf, self.labels.policy_gains).argmax()]
        return [episode for episode, policy in zip(self.episodes, self.labels.policies, strict=True) if policy == best]

    @property
    def _stored(self) -> tuple[list[Array], list[Array]]:
        return packed(self.episodes), list(self.labels)

    @_stored.setter
    def _stored(self, stored: tuple[list[Array], list[Array]]) -> None:
        self.episodes, self.labels = unpacked(stored[0]), Labels(*stored[1])
