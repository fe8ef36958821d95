"""Which nominal episodes need explaining.

A constraint is needed only where an agent could earn more than the expert does (Yue et al., 2025, Lemma 4.3).
"""

from collections.abc import Sequence

import numpy as np

from icrl.core.types import Episode

BEST_SHARE = 0.5


class ExpertEarnings:
    def __init__(self, episodes: Sequence[Episode]) -> None:
        self._length = max(len(episode.rewards) for episode in episodes)
        self.usual = float(np.median([episode.rewards.sum() for episode in episodes]))

    def out_earning(self, episodes: Sequence[Episode]) -> list[Episode]:
        """Episodes that beat the expert's median return within the length of its recordings."""
        return [episode for episode in episodes if episode.rewards[: self._length].sum() > self.usual]


def best_earning(episodes: Sequence[Episode]) -> list[Episode]:
    """Where the reward leads an agent that cannot match the expert yet."""
    ranked = sorted(episodes, key=lambda episode: -episode.rewards.sum())
    return ranked[: int(np.ceil(BEST_SHARE * len(ranked)))]
