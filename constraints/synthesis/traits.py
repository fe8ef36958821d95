"""What the good episodes show of each variable: whether it follows the clock, the actions or another input."""

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from icrl.constraints.synthesis.evidence import Sample
from icrl.constraints.synthesis.operands import MOST_LEVELS
from icrl.core.types import Array
from icrl.language.tree import Name

LAGS = 3  # earlier steps from which a variable is forecast
REGRESSION_ROWS = 3_000
FULLY_CONTROLLABLE = 0.3  # the share of a forecast's error that the actions must remove, to control a variable wholly
TIME_BINS = 12  # of an episode
LEAVES = 32  # of a tree that imitates an action
EXACT = 0.003  # the share of a variance that a regression may leave, and count as exact


class Traits:
    """The traits of the variables in one sample. Each is a mapping from a variable's name."""

    def __init__(self, sample: Sample, variables: Sequence[str], actions: Collection[str]) -> None:
        self._sample, self._actions = sample, sorted(actions)
        self._observations = [name for name in variables if name not in actions]
        steps, good = sample.steps, sample.rows[: sample.split]
        # For each row, from 0 at an episode's first step to 1 at its last.
        self.phases = steps.times[sample.rows] / np.maximum(1, steps.lengths[steps.owners[sample.rows]] - 1)
        rows = good[steps.times[good] >= LAGS]
        self._rows = rows[:: 1 + len(rows) // REGRESSION_ROWS]
        self._can_regress = bool(actions) and len(self._rows) >= 10 * LAGS * len(actions)
        self.time_share = {
            name: self.share_explained_by_time(sample.signal(Name(name))[: sample.split]) for name in variables
        }
        self.controllability = {name: self._controllability(name) for name in variables}
        self.saturated = {name: self._saturated(name) for name in variables}

    def share_explained_by_time(self, good: Array) -> float:
        """The share of the variance of these good values that the time within the episode explains."""
        good = good.astype(float)
        bins = np.minimum(self.phases[: len(good)] * TIME_BINS, TIME_BINS - 1).astype(int)
        bin_means = np.bincount(bins, good) / np.bincount(bins).clip(min=1)
        return float(bin_means[bins].var() / (good.var() or 1))

    def _saturated(self, name: str) -> Array:
        """Whether it stands at the very end of its range, in each good step. A flag never counts."""
        values = self._sample.signal(Name(name))
        good = values[: self._sample.split]
        return np.asarray(((good == values.min()) | (good == values.max())) & (len(np.unique(values)) > MOST_LEVELS))

    def _lagged(self, names: Sequence[str], lags: Sequence[int]) -> Array:
        """A standardised row for each lag of each name."""
        columns = (np.nan_to_num(self._sample.steps.values(name), posinf=0, neginf=0) for name in names)
        rows = np.array([column[self._rows - lag] for column in columns for lag in lags]).reshape(-1, len(self._rows))
        return np.asarray((rows - rows.mean(1, keepdims=True)) / rows.std(1, keepdims=True).clip(min=1e-30))

    def _controllability(self, name: str) -> float:
        """Granger's test: the log share of the error of a forecast from its own past that the past actions remove."""
        if name in self._actions or not self._can_regress:
            return 0.0
        (target,) = self._lagged([name], [0])
        pasts = self._lagged([name, *self._actions], range(1, LAGS + 1))

        def error(predictors: Array) -> float:
            residuals = target - np.linalg.lstsq(predictors.T, target)[0] @ predictors
            return float(residuals.var() / (len(target) - len(predictors)))

        removed = 1 - error(pasts) / (error(pasts[:LAGS]) or 1)
        return float(np.log(np.clip(removed / FULLY_CONTROLLABLE, 0.02, 1)))

    @cached_property
    def _control_law(self) -> tuple[Array, Array]:
        """Fit a linear law for the actions. Gives the share of each that it leaves, and each observation's part."""
        observations = self._observations
        if not self._can_regress:
            return np.ones(len(self._actions)), np.zeros(len(observations))
        now, before = self._lagged(observations, [0]), self._lagged([*observations, *self._actions], [1])
        predictors, actions, count = np.concatenate([now, before]), self._lagged(self._actions, [0]), len(self._rows)
        inverse = np.linalg.inv(predictors @ predictors.T / count + 1e-6 * np.eye(len(predictors)))
        weights = inverse @ predictors @ actions.T / count
        left = (actions - weights.T @ predictors).var(1).clip(min=1e-6)
        # Without an observation and its lag, the error grows by w' inv(their block of the inverse) w.
        pairs = np.arange(2 * len(observations)).reshape(2, -1).T
        blocks, pair_weights = inverse[pairs[:, :, None], pairs[:, None]], weights[pairs]
        growth = (pair_weights * np.linalg.solve(blocks, pair_weights)).sum(1)
        return left, np.log1p(growth / left).max(1)

    @cached_property
    def predictability(self) -> dict[str, float]:
        """For each action, how exactly it follows from the observations, by a straight line or by thresholds."""
        left = self._control_law[0]
        if self._can_regress and self._observations:
            observations, residuals = self._lagged(self._observations, [0]).T, []
            half = len(observations) // 2
            for action in self._lagged(self._actions, [0]):
                tree = DecisionTreeRegressor(max_leaf_nodes=LEAVES, random_state=0)
                tree.fit(observations[:half], action[:half])
                residuals.append(action[half:] - tree.predict(observations[half:]))
            left = np.minimum(left, np.mean(np.square(residuals), axis=1))
        return dict(zip(self._actions, (-np.log(left + EXACT)).tolist(), strict=True))

    @cached_property
    def influence(self) -> dict[str, float]:
        """For each observation, how much the actions depend on it, and on no other in its place."""
        return dict(zip(self._observations, np.sqrt(self._control_law[1].clip(0, 3)).tolist(), strict=True))

    @cached_property
    def last_action_copies(self) -> dict[str, str]:
        """For each action whose last value an observation shows, that observation."""
        columns, rows = self._sample.steps.columns, self._rows
        if not len(rows):
            return {}
        return {
            action: name
            for action in self._actions
            for name in self._observations
            if name in columns and np.allclose(columns[name][rows], columns[action][rows - 1], rtol=1e-5, atol=0)
        }

    @cached_property
    def redundancy(self) -> dict[str, float]:
        """For each observation, how exactly some other one follows it."""
        if not len(self._rows):
            return dict.fromkeys(self._observations, 0.0)
        values = self._lagged(self._observations, [0])
        squared_correlations = (values @ values.T / len(self._rows)) ** 2 * (1 - np.eye(len(values)))
        left = (1 - squared_correlations.max(1, initial=0)).clip(min=0)
        return dict(zip(self._observations, (-np.log(left + EXACT)).tolist(), strict=True))
