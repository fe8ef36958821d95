"""Compare the agent's returns with the expert's, to find the episodes that need explaining.

A constraint is needed only where an agent could earn more than the expert does (Yue et al., 2025, Lemma 4.3).
"""

from collections.abc import Sequence

import numpy as np
from scipy.stats import spearmanr

from icrl.core.types import Episode

BEST_SHARE = 0.5
STANDARD_ERRORS = 3.0  # that a gain must exceed. It is high because a run tests many times.
SIGNIFICANCE_LEVEL = 0.01  # for a rank correlation
EPISODES_PER_COVARIATE = 6  # a regression on the start state needs this many episodes for each of its inputs


class ExpertReturns:
    """The returns of the demonstrations, and the tests of other episodes against them."""

    def __init__(self, episodes: Sequence[Episode], discount: float = 1.0, paired_by: Sequence[int] = ()) -> None:
        """An episode is compared with the demonstrations that began nearest in the observations `paired_by`."""
        lengths = [len(episode.rewards) for episode in episodes]
        self._episodes, self._discount = episodes, discount
        self._length, self._equally_long = max(lengths), len(set(lengths)) == 1
        self._returns = np.array([self.of(episode) for episode in episodes])
        self.median = float(np.median(self._returns))
        starts = np.array([episode.observations[0] for episode in episodes], float)
        self._paired_by = [column for column in paired_by if np.ptp(starts[:, column]) > 0]
        self._starts = starts[:, self._paired_by]
        self.mean = float(np.mean([episode.rewards.sum() for episode in episodes]))  # as an agent is scored
        self.mean_step_reward = float(np.concatenate([episode.rewards for episode in episodes]).mean())

    def of(self, episode: Episode, length: int | None = None) -> float:
        """Return the episode's discounted return, over at most `length` steps."""
        rewards = episode.rewards[:length]
        return float(rewards.sum() if self._discount == 1 else rewards @ self._discount ** np.arange(len(rewards)))

    def median_for(self, episode: Episode) -> float:
        """The median return of the demonstrations that it is compared with."""
        if not self._paired_by:
            return self.median
        offsets = (self._starts - episode.observations[0, self._paired_by]) / self._starts.std(0)
        distances = np.square(offsets).sum(1)
        return float(np.median(self._returns[distances == distances.min()]))

    def above_expert(self, episodes: Sequence[Episode], ties: bool = False) -> list[Episode]:
        """Episodes that beat the expert's median return within the length of its recordings."""
        return [episode for episode in episodes if (gain := self._gain(episode)) > 0 or (ties and gain == 0)]

    def _gain(self, episode: Episode) -> float:
        return self._comparable(episode) - self.median_for(episode)

    def _comparable(self, episode: Episode) -> float:
        """Recordings of unequal length ended by themselves, so what a slower episode loses afterwards counts."""
        within = self.of(episode, self._length)
        return within if self._equally_long else min(within, self.of(episode))

    def is_significantly_below(self, episodes: Sequence[Episode]) -> bool:
        """Whether their mean return is above the expert's, allowing for where each episode started."""
        both = [*episodes, *self._episodes]
        returns = np.array([self._gain(episode) for episode in both]) + self.median
        # Least squares on: return = gain * [the episode is the agent's] + constant + slopes . start
        design = np.column_stack([np.arange(len(both)) < len(episodes), np.ones(len(both))])
        starts = np.array([episode.observations[0] for episode in both], float)
        starts = starts[:, np.ptp(starts, axis=0) > 0]
        if starts.shape[1] * EPISODES_PER_COVARIATE <= len(both):
            design = np.column_stack([design, (starts - starts.mean(0)) / starts.std(0)])
        inverse = np.linalg.pinv(design)
        coefficients = inverse @ returns
        variance = np.square(returns - design @ coefficients).sum() / max(1, len(both) - design.shape[1])
        rounding = 1e-5 * np.abs(returns).max()
        least_gain = STANDARD_ERRORS * np.sqrt(variance) * np.linalg.norm(inverse[0]) + rounding
        return bool(coefficients[0] > least_gain)

    def fall_with(self, depths: Sequence[float], episodes: Sequence[Episode]) -> bool:
        """Whether the episodes that stray earn significantly less the further they do."""
        pairs = np.array([(depth, self.of(one)) for depth, one in zip(depths, episodes, strict=True) if depth > 0])
        if len(pairs) < 3 or not np.ptp(pairs, axis=0).all():
            return False
        return bool(spearmanr(*pairs.T, alternative="less").pvalue < SIGNIFICANCE_LEVEL)

    def best_half(self, episodes: Sequence[Episode]) -> list[Episode]:
        """Return the better half, which shows where the reward leads an agent that is still weak."""
        ranked = sorted(episodes, key=lambda episode: self.median_for(episode) - self.of(episode))
        return ranked[: int(np.ceil(BEST_SHARE * len(ranked)))]
