"""What the expert would have earned in an episode, so that a gain can be told from a favourable start."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import RidgeCV

from icrl.core.types import Array, Episode

SIGNIFICANT = 3.0  # standard errors. It is high because a run looks many times.
FAILURE = 2.0  # standard deviations below the expert's worst return, at which the clone has failed
FEWEST_SOUND = 8  # of the clone's episodes, that must be left without its failures
PENALTIES = np.logspace(-2, 4, 13)  # of the ridge regression of the return on the start


class Mean(NamedTuple):
    """A sample mean and its standard error."""

    value: float
    error: float

    @classmethod
    def of(cls, values: Array) -> "Mean":
        return cls(float(values.mean()), float(values.std() / np.sqrt(max(1, len(values) - 1))))

    @property
    def is_significant(self) -> bool:
        return self.value > SIGNIFICANT * self.error


class ExpertReturn:
    """The expert's return from each seed, estimated from paired baseline episodes.

    The expert cannot be played, so its clone plays each seed that an adversary plays. What the clone falls short of the
    expert is added to its return.
    """

    def __init__(self, expert: Sequence[Episode], cloned: Sequence[Episode], random: Sequence[Episode]) -> None:
        self.expert, lengths = expert, {len(episode.rewards) for episode in expert}
        # Recordings of one length were cut off there. Others ended by themselves.
        self._length = lengths.pop() if len(lengths) == 1 else None
        expert_returns, clone_returns = self.returns(expert), self.returns(cloned)
        self.mean, self.random_mean = float(expert_returns.mean()), float(self.returns(random).mean())
        self.lead = max(abs(self.mean - self.random_mean), least_lead(expert))

        # Where the clone fails, its return says nothing of the start, and would swamp the others.
        is_sound = clone_returns >= expert_returns.min() - FAILURE * (expert_returns.std() or clone_returns.std())
        if is_sound.sum() < FEWEST_SOUND:
            is_sound[:] = True

        # The clone and the expert began in different states, so they are compared on what the start does not explain.
        starts = _standardised_starts([*cloned, *expert])
        regression = RidgeCV(PENALTIES).fit(starts[: len(cloned)][is_sound], clone_returns[is_sound])
        from_clone_starts, from_expert_starts = np.split(regression.predict(starts), [len(cloned)])
        expert_rest, clone_rest = expert_returns - from_expert_starts, (clone_returns - from_clone_starts)[is_sound]
        spread = expert_rest.std(ddof=1) if len(expert) > 1 else clone_rest.std()
        self.error = float(np.sqrt(spread**2 / len(expert_rest) + clone_rest.var() / len(clone_rest)))
        shortfall = float(expert_rest.mean() - clone_rest.mean())

        # A shortfall within its own error would only add that error to every gain, so it is shrunk towards 0.
        offset = shortfall * max(0, 1 - (2 * self.error / (shortfall or 1)) ** 2)
        predicted = from_clone_starts + expert_rest.mean()
        self._expected = np.where(is_sound, np.maximum(clone_returns + offset, predicted - 2 * spread), predicted)

    def returns(self, episodes: Sequence[Episode]) -> Array:
        return np.array([episode.rewards[: self._length].sum(dtype=float) for episode in episodes])

    def gains(self, episodes: Sequence[Episode], seeds: Array) -> Array:
        """Each episode's return less the expert's. `seeds` has the number of the clone's episode that began alike."""
        return self.returns(episodes) - self._expected[seeds]


def least_lead(expert: Sequence[Episode]) -> float:
    """A random agent can match the expert by breaking the rule, so the rewards' own spread sets a floor to its lead."""
    rewards = np.concatenate([episode.rewards for episode in expert])
    floor = float(rewards.std()) * len(rewards) / len(expert) / 2
    return floor or 1e-9


def gains_by_start(expert: Sequence[Episode], others: Sequence[Episode]) -> Array:
    """The gains without a clone: each return, less the most that the expert is likely to earn from its start."""
    count = len(expert)
    returns = np.array([episode.rewards.sum(dtype=float) for episode in (*expert, *others)])
    starts, predicted = _standardised_starts([*expert, *others]), np.full(len(returns), returns[:count].mean())
    if count > starts.shape[1] + 2:
        predicted = RidgeCV(PENALTIES).fit(starts[:count], returns[:count]).predict(starts)
    rest = returns - predicted
    return rest[count:] - 2 * rest[:count].std()


def _standardised_starts(episodes: Sequence[Episode]) -> Array:
    starts = np.array([episode.observations[0] for episode in episodes], float)
    return (starts - starts.mean(0)) / np.where(np.ptp(starts, axis=0) > 0, starts.std(0), 1)
