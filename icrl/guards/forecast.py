"""The forecast: where an action leads by a linear model, if the best backup action is held after it.

The observations move by  x' = A x + B f(a) + c,  where f is piecewise linear in each action. The safety value knows
only the steps that it was fitted on, while the forecast reads the constraint's own margins anywhere. So it says which
action gets back soonest, and it vetoes a value that is too hopeful. `forecast_fitting` fits it.
"""

from typing import NamedTuple

import numpy as np

from icrl.core.arrays import library
from icrl.core.types import Array
from icrl.guards.adapters import ConstraintAdapter
from icrl.guards.arrays import clipped, like, repeated

HORIZON_DISCOUNT = 0.5  # of a violation's weight, from one horizon to the next
MARGIN_WEIGHT = 1e-3  # of the margin within one term, beside the violation of another


class BackupPlan(NamedTuple):
    """The best action to hold after the first, for each of n steps and H horizons."""

    held: Array  # (n, H, actions)
    observed: Array  # (n, H, C): the observations at each horizon, without the first action's effect


class Forecast(NamedTuple):
    """Predicts the C observations that the constraint reads, at H horizons, from F features of an action.

    The names of its fields are the keys in a shield's file.
    """

    levels: Array  # (levels, actions): the values at which each action may be held
    usual: Array  # the median action, which the other actions keep while one is tried
    centre: Array  # the mean of each observation
    by_observation: Array  # (observations, H*C): the effect of the present observations
    by_first: Array  # (F, H*C): the effect of the first action
    by_held: Array  # (H, F, C): the effect of the action that is held after it
    offset: Array  # (H, C)
    ends: Array  # (2, C): the lowest and highest values, to which whole numbers are clipped
    whole: Array  # (C,): 1 where an observation is a whole number
    units: Array  # (K,): what each term's margin is divided by
    needed: Array  # (H, K): the margin, in those units, below which a violation is likely

    def plan(self, adapter: ConstraintAdapter, observations: Array, states: Array) -> BackupPlan:
        """Find each action's best level by itself, after a first step with the usual action."""
        xp = library(observations)
        level_count, action_size = self.levels.shape
        deviations = observations - like(self.centre, observations)
        drift = self._by_horizon(deviations @ like(self.by_observation, deviations)) + like(self.offset, deviations)

        is_varied = np.repeat(np.eye(action_size), level_count, axis=0)
        candidates = is_varied * np.tile(self.levels, (action_size, 1)) + (1 - is_varied) * self.usual
        effects = self._first_effect(self.usual)[:, None] + action_features(candidates, self.levels) @ self.by_held
        observed = drift[:, :, None] + like(effects, drift)
        held = xp.broadcast_to(like(candidates, drift), (*observed.shape[:-1], action_size))
        margins = self.margins_at(adapter, observed, held, states)
        scores = (margins.clip(max=0.0) + MARGIN_WEIGHT * xp.log(1 + margins.clip(min=0.0))).sum(-1)

        chosen = scores.reshape(-1, len(self.offset), action_size, level_count).argmax(-1)
        levels = like(self.levels, drift)
        best = xp.stack([levels[:, action][chosen[..., action]] for action in range(action_size)], -1)
        held_effect = action_features(best, self.levels)[:, :, None] @ like(self.by_held, best)
        return BackupPlan(best, drift + held_effect[:, :, 0])

    def margins(self, adapter: ConstraintAdapter, plan: BackupPlan, candidates: Array, states: Array) -> Array:
        """The margins with each candidate as the first action, with shape (n, candidates, H, K)."""
        observed = plan.observed[:, None] + self._first_effect(candidates)
        held = library(candidates).broadcast_to(plan.held[:, None], (*observed.shape[:-1], candidates.shape[-1]))
        return self.margins_at(adapter, observed, held, states)

    def violations(
        self, adapter: ConstraintAdapter, plan: BackupPlan, candidates: Array, states: Array
    ) -> tuple[Array, Array]:
        """Each candidate's cumulative violation that no backup action avoids, and the same with room for model errors.

        Nearer horizons weigh more, since one held action says less and less of what could be done.
        """
        margins = self.margins(adapter, plan, candidates, states)
        weights = like(HORIZON_DISCOUNT ** np.arange(len(self.needed))[:, None], candidates)

        def shortfall(needed: Array) -> Array:
            return (weights * (like(needed, candidates) - margins).clip(min=0.0)).sum(-1).sum(-1)

        return shortfall(self.needed.clip(max=0)), shortfall(self.needed)

    def margins_at(self, adapter: ConstraintAdapter, observed: Array, actions: Array, states: Array) -> Array:
        """The margins at predicted observations, in `units`. What the rule remembers stays as it is now."""
        if self.whole.any():
            rounded = clipped(observed.round(), self.ends)
            observed = library(observed).where(like(self.whole, observed) > 0, rounded, observed)
        return adapter.forecast_margins(observed, actions, repeated(states, actions)) / like(self.units, actions)

    def _first_effect(self, actions: Array) -> Array:
        return self._by_horizon(action_features(actions, self.levels) @ like(self.by_first, actions))

    def _by_horizon(self, rows: Array) -> Array:
        return rows.reshape(*rows.shape[:-1], *self.offset.shape)


def action_features(actions: Array, levels: Array) -> Array:
    """The piecewise-linear basis f(a): each action's offset from its lowest level, and its distance from inner ones."""
    knots = levels[: max(1, len(levels) - 1)]
    offsets = actions[..., None, :] - like(knots, actions)
    features = library(actions).concatenate([offsets[..., :1, :], abs(offsets[..., 1:, :])], axis=-2)
    return features.reshape(*actions.shape[:-1], knots.size)
