"""What the good episodes show of each input: whether it follows the clock, the actions or another input."""

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from icrl.constraints.synthesis.evidence import Sample
from icrl.constraints.synthesis.operands import MOST_LEVELS
from icrl.core.types import Array
from icrl.language.tree import Name

LAGS, FORECAST_ROWS = 3, 3_000
DRIVEN = 0.3  # of the error of a forecast. Actions that remove so much count as driving an input wholly.
STRETCHES = 12  # of an episode's time
LEAVES = 32  # of a tree that imitates an action
EXACT = 0.003  # of a variance. A regression that leaves less counts as exact.


class Traits:
    """Each is a mapping from the name of an input, or of a user's feature."""

    def __init__(self, sample: Sample, variables: Sequence[str], actions: Collection[str]) -> None:
        self._sample, self._atoms, self._actions = sample, variables, sorted(actions)
        steps, good = sample.steps, sample.rows[: sample.split]
        # From 0 at an episode's first step to 1 at its last.
        self.phases = steps.times[sample.rows] / np.maximum(1, steps.lengths[steps.owners[sample.rows]] - 1)
        rows = good[steps.times[good] >= LAGS]
        self._rows = rows[:: 1 + len(rows) // FORECAST_ROWS]
        self.time_share = {
            variable: self.share_timed(sample.signal(Name(variable))[: sample.split]) for variable in variables
        }
        self.controllability = {variable: self._driven(variable) for variable in variables}
        self.saturated = {variable: self._saturated(variable) for variable in variables}

    def share_timed(self, good: Array) -> float:
        """The share of their variance that the time within the episode explains."""
        good = good.astype(float)
        stretches = np.minimum(self.phases[: len(good)] * STRETCHES, STRETCHES - 1).astype(int)
        usual = np.bincount(stretches, good) / np.bincount(stretches).clip(min=1)
        return float(usual[stretches].var() / (good.var() or 1))

    def _saturated(self, variable: str) -> Array:
        """Whether it stands at the very end of its range, in each good step."""
        values = self._sample.signal(Name(variable))
        good = values[: self._sample.split]
        return np.asarray(((good == values.min()) | (good == values.max())) & (len(np.unique(values)) > MOST_LEVELS))

    def _columns(self, names: Sequence[str], lags: Sequence[int]) -> Array:
        """A standardised row for each lag of each name."""
        values = (np.nan_to_num(self._sample.steps.values(name), posinf=0, neginf=0) for name in names)
        rows = np.array([own[self._rows - lag] for own in values for lag in lags]).reshape(-1, len(self._rows))
        return np.asarray((rows - rows.mean(1, keepdims=True)) / rows.std(1, keepdims=True).clip(min=1e-30))

    def _driven(self, variable: str) -> float:
        """Granger's test: the log share of the error of a forecast from its own past that the past actions remove."""
        if variable in self._actions or not self._has_rows:
            return 0.0
        (wanted,), pasts = self._columns([variable], [0]), self._columns([variable, *self._actions], range(1, LAGS + 1))

        def error(known: Array) -> float:
            misses = wanted - np.linalg.lstsq(known.T, wanted)[0] @ known
            return float(misses.var() / (len(wanted) - len(known)))

        removed = 1 - error(pasts) / (error(pasts[:LAGS]) or 1)
        return float(np.log(np.clip(removed / DRIVEN, 0.02, 1)))

    @property
    def _has_rows(self) -> bool:
        return len(self._rows) >= 10 * LAGS * len(self._actions) > 0

    @cached_property
    def _observations(self) -> list[str]:
        return [variable for variable in self._atoms if variable not in self._actions]

    @cached_property
    def _control_law(self) -> tuple[Array, Array]:
        """Of a linear law for the actions: the share of each that it leaves, and how much each observation helps."""
        seen = self._observations
        if not self._has_rows:
            return np.ones(len(self._actions)), np.zeros(len(seen))
        known = np.concatenate([self._columns(seen, [0]), self._columns([*seen, *self._actions], [1])])
        actions, count = self._columns(self._actions, [0]), len(self._rows)
        inverse = np.linalg.inv(known @ known.T / count + 1e-6 * np.eye(len(known)))
        weights = inverse @ known @ actions.T / count
        left = (actions - weights.T @ known).var(1).clip(min=1e-6)
        # Without an observation and its lag, the error grows by w' inv(their block of the inverse) w.
        pairs = np.arange(2 * len(seen)).reshape(2, -1).T
        blocks, own = inverse[pairs[:, :, None], pairs[:, None]], weights[pairs]
        growth = (own * np.linalg.solve(blocks, own)).sum(1)
        return left, np.log1p(growth / left).max(1)

    @cached_property
    def predictability(self) -> dict[str, float]:
        """Of an action: how exactly it follows from the observations, by a straight line or by thresholds."""
        left = self._control_law[0]
        if self._has_rows and self._observations:
            seen, actions = (self._columns(names, [0]).T for names in (self._observations, self._actions))
            half = len(seen) // 2
            trees = (DecisionTreeRegressor(max_leaf_nodes=LEAVES, random_state=0) for _ in self._actions)
            misses = [
                own[half:] - tree.fit(seen[:half], own[:half]).predict(seen[half:])
                for tree, own in zip(trees, actions.T, strict=True)
            ]
            left = np.minimum(left, np.mean(np.square(misses), axis=1))
        return dict(zip(self._actions, (-np.log(left + EXACT)).tolist(), strict=True))

    @cached_property
    def influence(self) -> dict[str, float]:
        """Of an observation: how much the actions depend on it, and on no other in its place."""
        return dict(zip(self._observations, np.sqrt(self._control_law[1].clip(0, 3)).tolist(), strict=True))

    @cached_property
    def last_action_copies(self) -> dict[str, str]:
        """Of an action: the observation that shows its last value, if one does."""
        columns, rows = self._sample.steps.columns, self._rows
        pairs = ((action, seen) for action in self._actions for seen in self._observations if seen in columns)
        return {
            action: seen
            for action, seen in pairs
            if len(rows) and np.allclose(columns[seen][rows], columns[action][rows - 1], rtol=1e-5, atol=0)
        }

    @cached_property
    def redundancy(self) -> dict[str, float]:
        """Of an observation: how exactly some other one follows it."""
        if not len(self._rows):
            return dict.fromkeys(self._observations, 0.0)
        seen = self._columns(self._observations, [0])
        shared = (seen @ seen.T / len(self._rows)) ** 2 * (1 - np.eye(len(seen)))
        left = (1 - shared.max(1, initial=0)).clip(min=0)
        return dict(zip(self._observations, (-np.log(left + EXACT)).tolist(), strict=True))
