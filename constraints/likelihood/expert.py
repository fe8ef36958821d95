"""The demonstrations as inference uses them: which are trusted, where they go, and what they earn."""

import math
from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np

from icrl.constraints.safeguards.feature_selection import MAX_PAIRED
from icrl.constraints.safeguards.returns import ExpertReturns
from icrl.constraints.safeguards.reward_estimate import RewardEstimate
from icrl.constraints.safeguards.support import Support, Term
from icrl.constraints.safeguards.violators import find_violators
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Episode

MAX_STEPS = 100_000  # the expert's steps are thinned evenly to this many


class ExpertData:
    """Holds the scaled `steps`, the `support` and the `returns` of the demonstrations that are trusted."""

    remembered = ("estimate", "violators")

    def __init__(
        self,
        episodes: Sequence[Episode],
        scaled: Callable[[Array], Array],
        spaces: Spaces,
        discount: float,
        estimate: RewardEstimate | None,
        paired_by: Term = (),
        support_class: type[Support] = Support,
    ) -> None:
        self.episodes, self.estimate, self._discount, self._spaces = episodes, estimate, discount, spaces
        self._scaled = [scaled(episode.inputs) for episode in episodes]
        self._discrete = np.array(spaces.input_levels) > 0
        self._paired_by, self._support_class = paired_by, support_class
        self.violators = []

    def of(self, episodes: Sequence[Episode], scaled: Callable[[Array], Array]) -> "ExpertData":
        """Return the same kind of data for other demonstrations."""
        return ExpertData(
            episodes, scaled, self._spaces, self._discount, self.estimate, self._paired_by, self._support_class
        )

    @property
    def violators(self) -> list[int]:
        """The indices of the demonstrations that are set aside, since they seem to violate the constraint."""
        return self._violators

    @violators.setter
    def violators(self, episodes: list[int]) -> None:
        self._violators = episodes
        scaled = [self._scaled[index] for index in self._trusted]
        self.steps = _thinned(np.concatenate(scaled))
        self.support = self._support_class(scaled, self._discrete)
        if self.estimate is None:
            with_rewards = [self.episodes[index] for index in self._trusted]
        else:
            with_rewards = self.estimate.labelled()
        self.returns = ExpertReturns(with_rewards, self._discount, self._paired_by)

    @property
    def _trusted(self) -> list[int]:
        return sorted(set(range(len(self.episodes))) - set(self.violators))

    def raw_steps(self) -> Array:
        return _thinned(np.concatenate([self.episodes[index].inputs for index in self._trusted]))

    def learn_rewards(self, episodes: Sequence[Episode], iterations: int) -> None:
        if self.estimate is not None and episodes:
            self.estimate.learn(episodes, iterations)
            self.returns = ExpertReturns(self.estimate.labelled(), self._discount, self._paired_by)

    def set_aside(self, negatives: Array, terms: Sequence[Term], candidates: Sequence[int], most: int) -> None:
        """Stop trusting up to `most` demonstrations that alone go where the negative samples are.

        Once there are terms, only their inputs count. No episode is then trusted again, since it would erase what they
        forbid.
        """
        if terms:
            kept = self._trusted
            found = find_violators([self._scaled[at] for at in kept], negatives, terms, most - len(self.violators))
            violators = sorted(self.violators + [kept[index] for index in found])
        else:
            views = [*combinations(candidates, 1), *combinations(candidates[:MAX_PAIRED], 2)]
            violators = find_violators(self._scaled, negatives, views, most)
        if violators != self.violators:
            self.violators = violators


def _thinned(steps: Array) -> Array:
    return np.ascontiguousarray(steps[:: math.ceil(len(steps) / MAX_STEPS)])
