"""A simulator that is fitted to a log, and answers: what if the actions in this episode had been others?

Each step is the recorded one, plus what the fit makes of the difference from it. So the log's own disturbances come
again, and a signal that no action reaches is replayed as it was.
"""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

import numpy as np

from icrl.core.spaces import Spaces
from icrl.core.types import Array, Episode, Opaque, Step, Task, not_known
from icrl.envs.fitted.regression import MEMBERS, Fit, Library, fit
from icrl.envs.fitted.reward_formula import RewardFormula

# Shares of its error that a feature must remove. Under feedback, the state alone predicts nearly as well as the action
# that moves it, so an action is the first choice.
ACTION, OWN_PAST, OTHER, PRODUCT, PAID = 0.005, 0.02, 0.05, 0.15, 0.03
FORESEEN = 0.2  # the same, beside a signal's own last move
CAUSED = 0.75  # of the variance of a move, that the observations alone explain
NEAR_ENOUGH = 0.01  # of the reward's variance. A closer fit takes stray terms, which an adversary would milk.
SIDE = 8.0  # the steepness of a sign, for each deviation
COASTING = 0.1  # of the fit's usual error, that the last move alone leaves
TALLY = 0.9999  # correlation of an input's move with the reward
FITTED_STEPS, FEWEST_MOVES = 20_000, 90
REACH = 0.5  # ranges of the data, that a state may go past them
AT_A_STOP, FEWEST_TIES = 0.005, 3  # of an input's values


def can_be_modelled(episodes: Sequence[Episode]) -> bool:
    return sum(max(0, len(episode.rewards) - 2) for episode in episodes) >= FEWEST_MOVES


def ends_of(values: Array, reach: float | Array) -> Array:
    """The lowest value that each column can take, and the highest. One that often stands at its extreme ends there."""
    low, high = values.min(0), values.max(0)
    at_low, at_high = ((values == end).sum(0) >= max(FEWEST_TIES, AT_A_STOP * len(values)) for end in (low, high))

    def highest(top: Array, bottom: Array, stops: Array, mirrored: Array) -> Array:
        free = top + reach * (top - bottom)
        # A stop often has its mirror, and what keeps its sign, as a distance does, is not taken through zero.
        free = np.where(mirrored & (-bottom / 2 < top) & (top <= -bottom), -bottom, free)
        return np.where(stops, top, np.where(top < 0, np.minimum(free, top / 4), free))

    return np.array([-highest(-low, -high, at_low, at_high), highest(high, low, at_high, at_low)])


class DynamicsModel:
    """Without a formula for the `reward`, that is fitted too."""

    def __init__(self, episodes: Sequence[Episode], reward: RewardFormula | None, rng: np.random.Generator) -> None:
        self.lengths = np.array([len(episode.rewards) for episode in episodes])
        self.starts, self.reward = np.cumsum(self.lengths) - self.lengths, reward
        self.seen, self.done, self.paid = (np.concatenate(one, dtype=float) for one in zip(*episodes, strict=True))
        self.last = np.isin(np.arange(len(self.seen)), self.starts + self.lengths - 1)
        self.moves = np.where(self.last[:, None], 0, np.roll(self.seen, -1, axis=0) - self.seen)
        self.earlier = np.roll(self.moves, 1, axis=0)
        self.ends = ends_of(self.seen, REACH)
        self._middle, self._spread = (self.seen.min(0) + self.seen.max(0)) / 2, self.seen.std(0) + 1e-300
        self.whole = ~(self.seen % 1).any(0)
        # An episode's first step has no move before it, and its last none after.
        rows = np.flatnonzero(~self.last & ~np.roll(self.last, 1))
        rows = np.sort(rng.permutation(rows)[:FITTED_STEPS])
        owners = np.searchsorted(self.starts, rows, side="right") - 1
        self.motion = self._fit_motion(rows, owners, rng)
        self.tallies = self._tallies(rows) * (reward is None)
        self.controllable = self._reached(self.motion.uses())
        self.reward_fit = None if reward else self._fit_pay(rows, owners, rng)

    def _fit_motion(self, rows: Array, owners: Array, rng: np.random.Generator) -> Fit:
        inputs = np.concatenate([self.seen[rows], self.done[rows], self.earlier[rows]], axis=1)
        size, now = self.seen.shape[1], self.seen.shape[1] + self.done.shape[1]
        library = Library.of(inputs, [*range(size, now), *range(size)])
        first, second = library.factors[..., None]
        own = (second < 0) & (first % now == np.arange(size))
        least = np.select([own, first >= now, second >= 0, first >= size], [OWN_PAST, np.inf, PRODUCT, ACTION], OTHER)

        def fitted(bars: Array) -> Fit:
            return fit(library, inputs, self.moves[rows], owners, bars, rng, first=now)

        # A smoothed sensor repeats its own last move better than any cause explains it, as speeds do a gap's.
        caused = fitted(np.where((first >= size) | (second >= 0), np.inf, least)).explained > CAUSED
        motion = fitted(least := np.where(own & (first >= now) & caused, np.inf, least))
        # An expert that foresees a smooth outside signal seems to move it a little.
        smooth = motion.uses()[now:].diagonal()
        motion = (
            fitted(least := np.where(smooth & ~own, np.maximum(least, FORESEEN), least)) if smooth.any() else motion
        )
        # One that it follows seems moved by the follower. In most steps it only goes on as it did.
        moves, predicted = self.moves[rows], motion.library(inputs) @ motion.weights[0]
        missed, turned = (
            np.median(abs(one), 0)
            for one in (moves - predicted - np.mean(moves - predicted, 0), moves - self.earlier[rows])
        )
        coasts = (
            (turned < COASTING * missed) & (turned < COASTING * np.median(abs(moves), 0)) & (motion.explained < TALLY)
        )
        return fitted(np.where(coasts & ~own, np.inf, least)) if coasts.any() else motion

    def _tallies(self, rows: Array) -> Array:
        """For each input that only sums the reward, its move for a unit of that. It is no cause of the reward."""
        moves, paid = self.moves[rows] - self.moves[rows].mean(0), self.paid[rows] - self.paid[rows].mean()
        together, sizes = paid @ moves, np.linalg.norm(moves, axis=0) * np.linalg.norm(paid)
        return np.where(np.abs(together) > TALLY * sizes, together / (paid @ paid or 1), 0)

    def _reached(self, uses: Array) -> Array:
        """The observations that an action moves, at once or through others."""
        size = self.seen.shape[1]
        controllable = uses[size:-size].any(0) | (self.tallies != 0)
        while (more := controllable | uses[:size][controllable].any(0)).sum() > controllable.sum():
            controllable = more
        return controllable

    def _fit_pay(self, rows: Array, owners: Array, rng: np.random.Generator) -> Fit:
        inputs = self.paying(self.seen[rows], self.done[rows], self.moves[rows])
        size, now = self.seen.shape[1], self.seen.shape[1] + self.done.shape[1]
        controllable, outside = np.flatnonzero(self.controllable), np.flatnonzero(~self.controllable)
        multiplied = [
            *range(size, now),
            *now + size + controllable,
            *now + size + outside,
            *range(size),
            *now + controllable,
        ]
        library = Library.of(inputs, multiplied)
        least = np.full((library.factors.shape[1], 1), PAID)
        return fit(library, inputs, self.paid[rows, None], owners, least, rng, floor=NEAR_ENOUGH)

    @property
    def responds(self) -> bool:
        """Whether the actions have any effect on the reward."""
        reached = np.concatenate([self.controllable, np.ptp(self.done, axis=0) > 0])
        if self.reward is not None:
            used = self.reward.inputs
            return any(name in used for name in np.array(self.reward.names)[reached])
        assert self.reward_fit is not None
        return bool(self.reward_fit.uses()[np.concatenate([reached, self.controllable, self.controllable])].any())

    def paying(self, seen: Array, done: Array, moves: Array) -> Array:
        """What a reward may depend on: also where a step ends, and on which side an outside signal stands."""
        moves, sides = moves * (self.tallies == 0), np.tanh(SIDE * (seen - self._middle) / self._spread)
        return np.concatenate([seen, done, moves, np.where(self.controllable, seen + moves, sides)], axis=1)

    def task(self, spaces: Spaces) -> Task:
        opaque = Opaque((), np.array(self.ends), lambda: False)
        return Task(spaces, int(self.lengths.max()), not_known, not_known, (), partial(Replay, self), opaque=opaque)


class Replay:
    """Each episode takes one of the log's, and one member of the fit."""

    remembered: ClassVar[tuple[str, ...]] = ()

    def __init__(self, model: DynamicsModel, task: Task, size: int, rng: np.random.Generator, threads: int) -> None:
        self.model, self.size, self.rng = model, size, rng
        self.rows, self.members = np.zeros((2, size), int)
        self.seen, self.earlier = np.zeros((2, size, model.seen.shape[1]))
        self.states = np.zeros((size, model.reward.memory.size if model.reward else 0))

    def reset(self, which: Array) -> Array:
        model, count = self.model, int(which.sum())
        self.rows[which] = model.starts[self.rng.integers(len(model.starts), size=count)]
        self.members[which] = self.rng.integers(MEMBERS, size=count)
        self.seen[which], self.earlier[which], self.states[which] = model.seen[self.rows[which]], 0, 0
        return self.seen.copy()

    def step(self, actions: Array) -> Step:
        model, rows = self.model, self.rows
        seen, done, moves = model.seen[rows], model.done[rows], model.moves[rows]
        ours, theirs = [self.seen, actions, self.earlier], [seen, done, model.earlier[rows]]
        moved = moves + self._more(model.motion, np.concatenate(ours, axis=1), np.concatenate(theirs, axis=1))
        after = np.where(model.controllable, (self.seen + moved).clip(*model.ends), seen + moves)
        after = np.where(model.whole, after.round(), after)
        if model.reward_fit is None:
            assert model.reward is not None
            inputs = np.concatenate([self.seen, actions], axis=1)
            rewards = model.reward(inputs, self.states)
            rewards = np.where(np.isfinite(rewards), rewards, model.paid.min())
            self.states = model.reward.memory.after(self.states, inputs)
        else:
            both = model.paying(self.seen, actions, after - self.seen), model.paying(seen, done, moves)
            more = self._more(model.reward_fit, *both)
            after = np.where(model.tallies, self.seen + moves + model.tallies * more, after)
            rewards = model.paid[rows] + more[:, 0]
        self.seen, self.earlier, self.rows = after, after - self.seen, rows + ~model.last[rows]
        return Step(after.copy(), rewards, np.zeros((self.size, 1)), np.zeros(self.size, bool), model.last[rows])

    def _more(self, fitted: Fit, ours: Array, theirs: Array) -> Array:
        features = fitted.library(np.concatenate([ours, theirs]))
        return fitted.difference(features[: self.size] - features[self.size :], self.members)
