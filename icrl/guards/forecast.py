"""Where an action leads, by a low-order model that extrapolates in straight lines.

The observations move by  x' = A x + B f(a) + c,  where f is piecewise linear in each action. After a first action, the
best one is held. The learned value knows only the steps that it was fitted on, and this has the rule's own margins
anywhere. So it says which action gets back soonest, and it overrules a value that is too hopeful.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from icrl.constraints.rules.rule import Rule
from icrl.core.arrays import FEW_VALUES, fewer_if_wide, library
from icrl.core.types import LARGEST_VALUE, Array, Episode
from icrl.envs.fitted.dynamics import ACTION, AT_A_STOP, FEWEST_TIES, FITTED_STEPS
from icrl.envs.fitted.regression import Library, fit
from icrl.guards.guides import Guides
from icrl.guards.repertoire import Repertoire, clipped
from icrl.guards.value import like, repeated

HORIZONS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)  # steps ahead
KINK = 0.05  # the share of its error that a bend in an action's effect must remove
MOST_GROWTH = 1e3  # of a deviation, past which an unstable model foretells nothing
CHECKED_STEPS, AT_ONCE, FEWEST_CHECKED = 3_000, 250, 30
FALSE_ALARMS, COVERED = 0.002, 0.95  # shares of the steps after which the rule was kept; of the model's errors
FADING = 0.5  # of a breach's weight, from one horizon to the next
ROOM_WEIGHT = 1e-3  # of the room within one term, beside the breach of another


class BackupPlan(NamedTuple):
    """For n steps and each horizon: the best action to hold, and the observations but for the first action's part."""

    held: Array
    observed: Array


class Forecast(NamedTuple):
    """Of the C observations that the constraint reads, at H horizons, from F features of an action."""

    levels: Array  # (levels, actions) that may be held
    usual: Array  # the action that the others keep while one is tried
    centre: Array  # of all observations
    by_observation: Array  # (observations, H*C)
    by_first: Array  # (F, H*C)
    by_held: Array  # (H, F, C)
    offset: Array  # (H, C)
    ends: Array  # (2, C), which hold a flag to its values
    whole: Array  # (C,): 1 where an observation is a whole number
    units: Array  # (K,), of the guides
    needed: Array  # (H, K): the margin, in those units, below which a breach is to be expected

    def plan(self, guides: Guides, observations: Array, states: Array) -> BackupPlan:
        """Each action's best level is found by itself, after a first step of the usual action."""
        xp, (count, size) = library(observations), self.levels.shape
        deviations = observations - like(self.centre, observations)
        coasting = self._by_horizon(deviations @ like(self.by_observation, deviations)) + like(self.offset, deviations)
        axes = np.repeat(np.eye(size), count, axis=0)
        tried = axes * np.tile(self.levels, (size, 1)) + (1 - axes) * self.usual
        effects = self._first_part(self.usual)[:, None] + _features(tried, self.levels) @ self.by_held
        observed = coasting[:, :, None] + like(effects, coasting)
        held = xp.broadcast_to(like(tried, coasting), (*observed.shape[:-1], size))
        margins = self._margins(guides, observed, held, states)
        scores = (margins.clip(max=0.0) + ROOM_WEIGHT * xp.log(1 + margins.clip(min=0.0))).sum(-1)
        chosen = scores.reshape(-1, len(self.offset), size, count).argmax(-1)
        levels = like(self.levels, coasting)
        best = xp.stack([levels[:, at][chosen[..., at]] for at in range(size)], -1)
        held_part = _features(best, self.levels)[:, :, None] @ like(self.by_held, best)
        return BackupPlan(best, coasting + held_part[:, :, 0])

    def margins(self, guides: Guides, plan: BackupPlan, tried: Array, states: Array) -> Array:
        """(n, tried, H, K), where each of `tried` is the first action."""
        observed = plan.observed[:, None] + self._first_part(tried)
        held = library(tried).broadcast_to(plan.held[:, None], (*observed.shape[:-1], tried.shape[-1]))
        return self._margins(guides, observed, held, states)

    def shortfalls(self, guides: Guides, plan: BackupPlan, tried: Array, states: Array) -> tuple[Array, Array]:
        """(n, tried) each: the cumulative violation that no later action avoids, and the same with the model's errors.

        Nearer horizons weigh more, since a held action says less and less of what could be done.
        """
        margins, weights = self.margins(guides, plan, tried, states), FADING ** np.arange(len(self.needed))[:, None]
        certain, likely = (
            (like(weights, tried) * (like(needed, tried) - margins).clip(min=0.0)).sum(-1).sum(-1)
            for needed in (self.needed.clip(max=0), self.needed)
        )
        return certain, likely

    def _first_part(self, actions: Array) -> Array:
        return self._by_horizon(_features(actions, self.levels) @ like(self.by_first, actions))

    def _by_horizon(self, rows: Array) -> Array:
        return rows.reshape(*rows.shape[:-1], *self.offset.shape)

    def _margins(self, guides: Guides, observed: Array, actions: Array, states: Array) -> Array:
        """What the rule remembers stays as it is now."""
        if self.whole.any():
            rounded = clipped(observed.round(), self.ends)
            observed = library(observed).where(like(self.whole, observed) > 0, rounded, observed)
        return guides(observed, actions, repeated(states, actions)) / like(self.units, actions)


def _features(actions: Array, levels: Array) -> Array:
    """Each action itself, and then its distance from each inner level."""
    knots = levels[: max(1, len(levels) - 1)]
    offsets = actions[..., None, :] - like(knots, actions)
    features = library(actions).concatenate([offsets[..., :1, :], abs(offsets[..., 1:, :])], axis=-2)
    return features.reshape(*actions.shape[:-1], knots.size)


class _Motion(NamedTuple):
    """x' - centre = (x - centre) @ by_observation + f(a) @ by_action + offset"""

    centre: Array
    by_observation: Array
    by_action: Array
    offset: Array


def fit_forecast(
    guides: Guides, repertoire: Repertoire, episodes: Sequence[Episode], rng: np.random.Generator
) -> Forecast:
    observations, actions, _ = (np.concatenate(rows, dtype=float) for rows in zip(*episodes, strict=True))
    lengths, levels, read = np.array([len(one.rewards) for one in episodes]), repertoire.levels(), guides.observed
    left = np.concatenate([np.arange(length)[::-1] for length in lengths])  # steps, until the episode ends
    is_flag = np.array([len(np.unique(column)) <= FEW_VALUES for column in observations.T])
    motion = _fit_motion(observations, actions, levels, left, is_flag, rng)
    offsets, by_observation, by_first, by_held = _unrolled(motion, observations.std(0), lengths.max() // 2, read)
    is_whole = (is_flag & ~(observations % 1).any(0))[read]
    forecast = Forecast(
        levels,
        repertoire.nearest(np.median(actions, axis=0)),
        motion.centre,
        np.hstack(by_observation),
        np.hstack(by_first),
        np.array(by_held),
        np.array(offsets),
        np.array([observations.min(0), observations.max(0)])[:, read],
        is_whole.astype(float),
        np.ones(1),
        np.zeros((len(offsets), 1)),
    )
    states = np.concatenate([guides.constraint.memory.along(episode.inputs) for episode in episodes])
    return _calibrated(forecast, guides, motion, (observations, actions, states), left, rng)


def _fit_motion(
    observations: Array, actions: Array, levels: Array, left: Array, is_flag: Array, rng: np.random.Generator
) -> _Motion:
    features = _features(actions, levels)
    size, centre, rows = observations.shape[1], observations.mean(0), np.flatnonzero(left > 0)
    # A step that ends against a stop hides what its action does.
    extremes = [observations == end for end in (observations.min(0), observations.max(0))]
    ties = max(FEWEST_TIES, AT_A_STOP * len(observations))
    is_stopped = np.any([(at_end & (at_end.sum(0) >= ties) & ~is_flag).any(1) for at_end in extremes], axis=0)
    free = rows[~is_stopped[rows + 1]]
    rows = free if len(free) >= len(rows) / 10 else rows
    rows = rng.permutation(rows)[: fewer_if_wide(FITTED_STEPS, size + features.shape[1])]
    if not len(rows):
        return _Motion(centre, np.eye(size), np.zeros((features.shape[1], size)), np.zeros(size))
    inputs, moves = (
        np.hstack([observations[rows] - centre, features[rows]]),
        observations[rows + 1] - observations[rows],
    )
    straight = size + actions.shape[1]
    least = np.where(np.arange(inputs.shape[1]) < straight, ACTION, KINK)[:, None] * np.ones(size)
    found = fit(Library.of(inputs, ()), inputs, moves, np.zeros(len(rows), int), least, rng, first=straight)
    weights, used = np.zeros(least.shape), found.library.factors[0]
    weights[used] = found.weights[0] / found.library.size[used, None]
    return _Motion(centre, np.eye(size) + weights[:size], weights[size:], (moves - inputs @ weights).mean(0))


def _unrolled(motion: _Motion, spread: Array, most_steps: int, read: list[int]) -> list[list[Array]]:
    """For each horizon: the offset of the columns `read`, and the parts of the observations and the two actions."""
    power = np.eye(len(spread))[:, read]
    earlier, parts = 0 * power, list[tuple[Array, ...]]()
    for steps in range(1, HORIZONS[-1] + 1):
        # `power` carries a move of the first step to this one, and `earlier` sums that over the steps after the first.
        following = motion.by_observation @ power
        is_wild = (abs(following) * spread[:, None] > MOST_GROWTH * spread[read]).any()
        if parts and (is_wild or steps > most_steps):
            break
        if steps in HORIZONS:
            offset = motion.centre[read] + motion.offset @ (earlier + power)
            parts.append((offset, following, motion.by_action @ power, motion.by_action @ earlier))
        earlier, power = earlier + power, following
    return [list(part) for part in zip(*parts, strict=True)]


def _calibrated(
    forecast: Forecast,
    guides: Guides,
    motion: _Motion,
    steps: tuple[Array, Array, Array],
    left: Array,
    rng: np.random.Generator,
) -> Forecast:
    """Ask for as much margin as the model's errors take, but for less than where the rule was in fact kept.

    So a model that suits the plant badly raises few alarms, and leaves the choice to the learned value.
    """
    observations, actions, states = steps
    actual = guides(observations[:, guides.observed], actions, states)
    is_kept = (actual >= 0).all(1)
    low, high = np.quantile(actual[is_kept] if is_kept.any() else actual, (0.05, 0.95), axis=0)
    forecast = forecast._replace(units=np.where(high > low, high - low, 1.0))
    rows = rng.permutation(np.flatnonzero(is_kept))[:CHECKED_STEPS]
    needed = np.full((len(forecast.offset), actual.shape[1]), -LARGEST_VALUE)
    if len(rows) < FEWEST_CHECKED:
        return forecast._replace(needed=np.zeros_like(needed))
    best = []
    for some in np.array_split(rows, -(-len(rows) // AT_ONCE)):
        plan = forecast.plan(guides, observations[some], states[some])
        best.append(forecast.margins(guides, plan, actions[some, None], states[some])[:, 0])
    foreseen, broken_so_far = np.concatenate(best), np.cumsum(~is_kept)
    deviation, taken = observations[rows] - motion.centre, 0
    for at, horizon in enumerate(HORIZONS[: len(needed)]):
        for step in range(taken, horizon):
            pushed = _features(actions[np.minimum(rows + step, len(left) - 1)], forecast.levels) @ motion.by_action
            deviation = deviation @ motion.by_observation + pushed + motion.offset
        taken, later = horizon, np.minimum(rows + horizon, len(left) - 1)
        stayed = (left[rows] >= horizon) & (broken_so_far[later] == broken_so_far[rows])
        if stayed.sum() >= FEWEST_CHECKED:
            modelled = (deviation + motion.centre)[:, guides.observed]
            errors = forecast._margins(guides, modelled, actions[later], states[later]) - actual[later] / forecast.units
            cushion = np.quantile(errors[stayed], COVERED, axis=0).clip(min=0)
            least = np.quantile(foreseen[stayed, at], FALSE_ALARMS, axis=0)
            needed[at] = np.minimum(cushion, least - abs(least) / 2)
    if isinstance(guides.constraint, Rule):
        needed[:, guides.constraint.is_clipped] = -LARGEST_VALUE  # some action always keeps such a term
    return forecast._replace(needed=needed)
