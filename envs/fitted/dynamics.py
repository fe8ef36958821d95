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

# A move is the change of an observation in one step. To enter its fit, a feature must remove this share of the error:
ACTION = 0.005  # an action. It comes first, since under feedback the state alone predicts nearly as well.
OWN_PAST = 0.02  # the observation itself, or its previous move
OTHER = 0.05  # another observation
PRODUCT = 0.15  # a product of two inputs
FORESEEN = 0.2  # any other input, where the observation's previous move is in the fit already
REWARD_FEATURE = 0.03  # any feature, in the fit of the reward

CAUSED = 0.75  # if the observations explain this share of a move's variance, the previous move is left out
NEAR_ENOUGH = 0.01  # of the reward's variance. A closer fit takes stray terms, which an adversary would exploit.
SIGN_STEEPNESS = 8.0  # the slope of a smoothed sign, for each standard deviation
COASTING = 0.1  # a signal moves by itself if repeating its previous move leaves this share of the fit's error
REWARD_COUNTER = 0.9999  # an observation whose move has this correlation with the reward only adds the reward up
FITTED_STEPS = 20_000  # the most that are fitted
FEWEST_MOVES = 90  # that a log needs for a model
REACH = 0.5  # a state may go past the range of the data by this share of that range
AT_A_STOP = 0.005  # an extreme is a hard stop if this share of an input's values equal it,
FEWEST_TIES = 3  # and at least this many


def can_be_modelled(episodes: Sequence[Episode]) -> bool:
    return sum(max(0, len(episode.rewards) - 2) for episode in episodes) >= FEWEST_MOVES


def ends_of(values: Array, reach: float | Array) -> Array:
    """Return the lowest value that each column can take, and the highest. It never passes a hard stop."""
    low, high = values.min(0), values.max(0)
    at_low, at_high = ((values == end).sum(0) >= max(FEWEST_TIES, AT_A_STOP * len(values)) for end in (low, high))

    def highest(top: Array, bottom: Array, stops: Array, mirrored: Array) -> Array:
        free = top + reach * (top - bottom)
        # A stop often has its mirror, and what keeps its sign, as a distance does, is not taken through zero.
        free = np.where(mirrored & (-bottom / 2 < top) & (top <= -bottom), -bottom, free)
        return np.where(stops, top, np.where(top < 0, np.minimum(free, top / 4), free))

    return np.array([-highest(-low, -high, at_low, at_high), highest(high, low, at_high, at_low)])


class DynamicsModel:
    """A sparse regression of each observation's move. Without a formula for the `reward`, that is fitted too."""

    def __init__(self, episodes: Sequence[Episode], reward: RewardFormula | None, rng: np.random.Generator) -> None:
        self.lengths = np.array([len(episode.rewards) for episode in episodes])
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.reward = reward
        self.observations = np.concatenate([episode.observations for episode in episodes], dtype=float)
        self.actions = np.concatenate([episode.actions for episode in episodes], dtype=float)
        self.rewards = np.concatenate([episode.rewards for episode in episodes], dtype=float)
        self.is_last = np.isin(np.arange(len(self.observations)), self.starts + self.lengths - 1)
        self.moves = np.where(self.is_last[:, None], 0, np.roll(self.observations, -1, axis=0) - self.observations)
        self.previous_moves = np.roll(self.moves, 1, axis=0)
        self.ends = ends_of(self.observations, REACH)
        self._middle = (self.observations.min(0) + self.observations.max(0)) / 2
        self._spread = self.observations.std(0) + 1e-300
        self.is_integer = ~(self.observations % 1).any(0)
        # An episode's first step has no move before it, and its last none after.
        rows = np.flatnonzero(~self.is_last & ~np.roll(self.is_last, 1))
        rows = np.sort(rng.permutation(rows)[:FITTED_STEPS])
        owners = np.searchsorted(self.starts, rows, side="right") - 1
        self.motion = self._fit_motion(rows, owners, rng)
        self.reward_counters = self._reward_counters(rows) if reward is None else np.zeros(self.observations.shape[1])
        self.controllable = self._controllable(self.motion.uses())
        self.reward_fit = None if reward else self._fit_reward(rows, owners, rng)

    def _fit_motion(self, rows: Array, owners: Array, rng: np.random.Generator) -> Fit:
        """Fit the moves. Each refit bars the features that only seem to cause some observation's move."""
        moves, previous_moves = self.moves[rows], self.previous_moves[rows]
        inputs = np.concatenate([self.observations[rows], self.actions[rows], previous_moves], axis=1)
        size = self.observations.shape[1]
        step_size = size + self.actions.shape[1]
        library = Library.of(inputs, [*range(size, step_size), *range(size)])

        # `least` has a row for each feature and a column for each observation. Infinity bars the feature.
        first, second = library.factors[..., None]
        is_product, is_previous_move, is_no_observation = second >= 0, first >= step_size, first >= size
        is_own = ~is_product & (first % step_size == np.arange(size))
        kinds = [is_own, is_previous_move, is_product, is_no_observation]
        least = np.select(kinds, [OWN_PAST, np.inf, PRODUCT, ACTION], OTHER)

        def fitted(thresholds: Array) -> Fit:
            return fit(library, inputs, moves, owners, thresholds, rng, first=step_size)

        # A smoothed sensor repeats its own previous move better than any cause explains it, as speeds do a gap's.
        is_caused = fitted(np.where(is_no_observation | is_product, np.inf, least)).explained > CAUSED
        least = np.where(is_own & is_previous_move & is_caused, np.inf, least)
        motion = fitted(least)

        # An expert that foresees a smooth outside signal seems to move it a little.
        is_smooth = motion.uses()[step_size:].diagonal()
        if is_smooth.any():
            least = np.where(is_smooth & ~is_own, np.maximum(least, FORESEEN), least)
            motion = fitted(least)

        # A signal that the expert follows seems moved by the follower, but in most steps it only goes on as it did.
        residuals = moves - motion.library(inputs) @ motion.weights[0]
        fit_error = np.median(abs(residuals - np.mean(residuals, 0)), 0)
        repeat_error = np.median(abs(moves - previous_moves), 0)
        is_steady = (repeat_error < COASTING * fit_error) & (repeat_error < COASTING * np.median(abs(moves), 0))
        coasts = is_steady & (motion.explained < REWARD_COUNTER)
        if coasts.any():
            motion = fitted(np.where(coasts & ~is_own, np.inf, least))
        return motion

    def _reward_counters(self, rows: Array) -> Array:
        """Return each observation's move for a unit of reward if it only adds that up, or else 0."""
        moves, rewards = self.moves[rows] - self.moves[rows].mean(0), self.rewards[rows] - self.rewards[rows].mean()
        together, sizes = rewards @ moves, np.linalg.norm(moves, axis=0) * np.linalg.norm(rewards)
        return np.where(np.abs(together) > REWARD_COUNTER * sizes, together / (rewards @ rewards or 1), 0)

    def _controllable(self, uses: Array) -> Array:
        """Mark the observations that an action moves, at once or through others."""
        size = self.observations.shape[1]
        controllable = uses[size:-size].any(0) | (self.reward_counters != 0)
        while (more := controllable | uses[:size][controllable].any(0)).sum() > controllable.sum():
            controllable = more
        return controllable

    def _fit_reward(self, rows: Array, owners: Array, rng: np.random.Generator) -> Fit:
        inputs = self.reward_inputs(self.observations[rows], self.actions[rows], self.moves[rows])
        size, step_size = self.observations.shape[1], self.observations.shape[1] + self.actions.shape[1]
        controllable, uncontrollable = np.flatnonzero(self.controllable), np.flatnonzero(~self.controllable)
        multiplied = [
            *range(size, step_size),
            *step_size + size + controllable,
            *step_size + size + uncontrollable,
            *range(size),
            *step_size + controllable,
        ]
        library = Library.of(inputs, multiplied)
        least = np.full((library.factors.shape[1], 1), REWARD_FEATURE)
        return fit(library, inputs, self.rewards[rows, None], owners, least, rng, floor=NEAR_ENOUGH)

    @property
    def responds(self) -> bool:
        """Whether the actions have any effect on the reward."""
        reached = np.concatenate([self.controllable, np.ptp(self.actions, axis=0) > 0])
        if self.reward is not None:
            used = self.reward.inputs
            return any(name in used for name in np.array(self.reward.names)[reached])
        assert self.reward_fit is not None
        return bool(self.reward_fit.uses()[np.concatenate([reached, self.controllable, self.controllable])].any())

    def reward_inputs(self, observations: Array, actions: Array, moves: Array) -> Array:
        """Return all that a reward may depend on."""
        moves = moves * (self.reward_counters == 0)  # a counter of the reward is no cause of it
        # The last part is where a controllable observation ends up, or on which side of its middle any other stands.
        sides = np.tanh(SIGN_STEEPNESS * (observations - self._middle) / self._spread)
        return np.concatenate(
            [observations, actions, moves, np.where(self.controllable, observations + moves, sides)], axis=1
        )

    def task(self, spaces: Spaces) -> Task:
        opaque = Opaque((), np.array(self.ends), lambda: False)
        return Task(spaces, int(self.lengths.max()), not_known, not_known, (), partial(Replay, self), opaque=opaque)


class Replay:
    """Simulates the model. Each episode replays one of the log's, under one member of the fitted ensemble."""

    remembered: ClassVar[tuple[str, ...]] = ()

    def __init__(self, model: DynamicsModel, task: Task, size: int, rng: np.random.Generator, threads: int) -> None:
        self.model, self.size, self.rng = model, size, rng
        self.rows, self.members = np.zeros((2, size), int)
        self.observations, self.previous_moves = np.zeros((2, size, model.observations.shape[1]))
        self.states = np.zeros((size, model.reward.memory.size if model.reward else 0))

    def reset(self, which: Array) -> Array:
        model, count = self.model, int(which.sum())
        self.rows[which] = model.starts[self.rng.integers(len(model.starts), size=count)]
        self.members[which] = self.rng.integers(MEMBERS, size=count)
        self.observations[which] = model.observations[self.rows[which]]
        self.previous_moves[which] = self.states[which] = 0
        return self.observations.copy()

    def step(self, actions: Array) -> Step:
        model, rows = self.model, self.rows
        logged, logged_actions, logged_moves = model.observations[rows], model.actions[rows], model.moves[rows]

        # move = the logged move + f(our step) - f(the logged step)
        own_inputs = np.concatenate([self.observations, actions, self.previous_moves], axis=1)
        logged_inputs = np.concatenate([logged, logged_actions, model.previous_moves[rows]], axis=1)
        moves = logged_moves + self._difference(model.motion, own_inputs, logged_inputs)
        after = np.where(model.controllable, (self.observations + moves).clip(*model.ends), logged + logged_moves)
        after = np.where(model.is_integer, after.round(), after)

        if model.reward_fit is None:
            assert model.reward is not None
            inputs = np.concatenate([self.observations, actions], axis=1)
            rewards = model.reward(inputs, self.states)
            rewards = np.where(np.isfinite(rewards), rewards, model.rewards.min())
            self.states = model.reward.memory.after(self.states, inputs)
        else:
            # reward = the logged reward + g(our step) - g(the logged step)
            own_inputs = model.reward_inputs(self.observations, actions, after - self.observations)
            logged_inputs = model.reward_inputs(logged, logged_actions, logged_moves)
            extra = self._difference(model.reward_fit, own_inputs, logged_inputs)
            counted = self.observations + logged_moves + model.reward_counters * extra
            after = np.where(model.reward_counters, counted, after)
            rewards = model.rewards[rows] + extra[:, 0]

        is_last = model.is_last[rows]
        self.previous_moves = after - self.observations
        self.observations = after
        self.rows = np.where(is_last, rows, rows + 1)
        return Step(after.copy(), rewards, np.zeros((self.size, 1)), np.zeros(self.size, bool), truncated=is_last)

    def _difference(self, fitted: Fit, ours: Array, theirs: Array) -> Array:
        features = fitted.library(np.concatenate([ours, theirs]))
        return fitted.difference(features[: self.size] - features[self.size :], self.members)
