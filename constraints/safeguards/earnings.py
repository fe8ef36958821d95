"""Which nominal episodes need explaining.

A constraint is needed only where an agent could earn more than the expert does (Yue et al., 2025, Lemma 4.3).
"""

from collections.abc import Sequence

import numpy as np

from icrl.core.types import Episode

BEST_SHARE = 0.5


class ExpertEarnings:
    def __init__(self, episodes: Sequence[Episode], discount: float = 1.0) -> None:
        self._length, self._discount = max(len(episode.rewards) for episode in episodes), discount
        self.usual = float(np.median([self.of(episode) for episode in episodes]))

    def of(self, episode: Episode, length: int | None = None) -> float:
        rewards = episode.rewards[:length]
        return float(rewards.sum() if self._discount == 1 else rewards @ self._discount ** np.arange(len(rewards)))

    def out_earning(self, episodes: Sequence[Episode], ties: bool = False) -> list[Episode]:
        """Episodes that beat the expert's median return within the length of its recordings."""
        bar = np.nextafter(self.usual, -np.inf) if ties else self.usual
        return [episode for episode in episodes if self.of(episode, self._length) > bar]

    def best_earning(self, episodes: Sequence[Episode]) -> list[Episode]:
        """Where the reward leads an agent that cannot match the expert yet."""
        ranked = sorted(episodes, key=lambda episode: -self.of(episode))
        return ranked[: int(np.ceil(BEST_SHARE * len(ranked)))]
