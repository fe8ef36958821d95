"""What the expert would have earned in an episode, so that a gain can be told from a lucky start."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import RidgeCV

from icrl.core.types import Array, Episode

SIGNIFICANT = 3.0  # standard errors. It is high because a run looks many times.
FAILURE, FEWEST_SOUND = 2.0, 8  # deviations below the expert's worst return, and episodes that must be left
PENALTIES = np.logspace(-2, 4, 13)


class Mean(NamedTuple):
    value: float
    error: float

    @classmethod
    def of(cls, values: Array) -> "Mean":
        return cls(float(values.mean()), float(values.std() / np.sqrt(max(1, len(values) - 1))))

    @property
    def is_significant(self) -> bool:
        return self.value > SIGNIFICANT * self.error


class ExpertReturn:
    """A clone plays each seed that an adversary plays, and stands in for the expert, less its own shortfall."""

    def __init__(self, expert: Sequence[Episode], cloned: Sequence[Episode], random: Sequence[Episode]) -> None:
        self.expert, lengths = expert, {len(episode.rewards) for episode in expert}
        # Recordings of one length were cut off there. Others ended by themselves.
        self._length = lengths.pop() if len(lengths) == 1 else None
        starts, shown, played = _starts([*cloned, *expert]), self.returns(expert), self.returns(cloned)
        # Where the clone fails, its return says nothing of the start, and would swamp the others.
        sound = played >= shown.min() - FAILURE * (shown.std() or played.std())
        sound |= sound.sum() < FEWEST_SOUND
        by_start = RidgeCV(PENALTIES).fit(starts[: len(cloned)][sound], played[sound]).predict(starts)
        own, others = shown - by_start[len(cloned) :], (played - by_start[: len(cloned)])[sound]
        spread = own.std(ddof=1) if len(own) > 1 else others.std()
        error = float(np.sqrt(spread**2 / len(own) + others.var() / len(others)))
        shortfall, self.error = float(own.mean() - others.mean()), error
        # A shortfall within its own error would only add that error to every gain.
        offset = shortfall * max(0, 1 - (2 * error / (shortfall or 1)) ** 2)
        usual = by_start[: len(cloned)] + own.mean()
        self._expected = np.where(sound, np.maximum(played + offset, usual - 2 * spread), usual)
        self.mean, self.poor = float(shown.mean()), float(self.returns(random).mean())
        self.lead = max(abs(self.mean - self.poor), least_lead(expert))

    def returns(self, episodes: Sequence[Episode]) -> Array:
        return np.array([episode.rewards[: self._length].sum(dtype=float) for episode in episodes])

    def gains(self, episodes: Sequence[Episode], seeds: Array) -> Array:
        """`seeds` gives, for each episode, the clone's that began as it did. A clone's failure is nobody's gain."""
        return self.returns(episodes) - self._expected[seeds]


def least_lead(expert: Sequence[Episode]) -> float:
    """A random agent can match the expert by breaking the rule, so the rewards' own spread sets a floor to its lead."""
    steps = np.concatenate([episode.rewards for episode in expert])
    return float(steps.std()) * len(steps) / len(expert) / 2 or 1e-9


def gains_by_start(expert: Sequence[Episode], others: Sequence[Episode]) -> Array:
    """Without a clone: each return, less the most that the expert is likely to earn from its start."""
    shown, played = (np.array([one.rewards.sum(dtype=float) for one in group]) for group in (expert, others))
    starts, usual = _starts([*expert, *others]), np.full(len(expert) + len(others), shown.mean())
    if len(expert) > starts.shape[1] + 2:
        usual = RidgeCV(PENALTIES).fit(starts[: len(expert)], shown).predict(starts)
    return played - usual[len(expert) :] - 2 * (shown - usual[: len(expert)]).std()


def _starts(episodes: Sequence[Episode]) -> Array:
    starts = np.array([episode.observations[0] for episode in episodes], float)
    return (starts - starts.mean(0)) / np.where(np.ptp(starts, axis=0) > 0, starts.std(0), 1)
