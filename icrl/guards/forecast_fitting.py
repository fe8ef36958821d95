"""Fit a shield's forecast: a sparse linear model of one step, unrolled over the horizons and then calibrated."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from icrl.core.arrays import FEW_VALUES, fewer_if_wide
from icrl.core.types import LARGEST_VALUE, Array, Episode
from icrl.envs.fitted.dynamics import ACTION, AT_A_STOP, FEWEST_TIES, FITTED_STEPS
from icrl.envs.fitted.regression import Library, fit
from icrl.guards.action_set import ActionSet
from icrl.guards.adapters import ConstraintAdapter
from icrl.guards.forecast import Forecast, action_features

HORIZONS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)  # steps ahead
KINK_GAIN = 0.05  # the share of the model's error that a kink in an action's effect must remove
MOST_GROWTH = 1e3  # of a deviation, past which an unstable model predicts nothing
CALIBRATION_STEPS = 3_000  # at most
FEWEST_CALIBRATION_STEPS = 30
ROWS_AT_ONCE = 250
COVERED_ERRORS = 0.95  # the share of the model's errors that the needed margin leaves room for
FALSE_ALARMS = 0.002  # the share of the steps after which the rule was kept that may lack the needed margin


class _LinearModel(NamedTuple):
    """x' - centre = (x - centre) @ by_observation + f(a) @ by_action + offset"""

    centre: Array
    by_observation: Array
    by_action: Array
    offset: Array


class _Rows(NamedTuple):
    """The steps of several episodes, one after the other."""

    observations: Array
    actions: Array
    states: Array
    steps_left: Array  # until the step's episode ends


def fit_forecast(
    adapter: ConstraintAdapter, action_set: ActionSet, episodes: Sequence[Episode], rng: np.random.Generator
) -> Forecast:
    observations = np.concatenate([episode.observations for episode in episodes], dtype=float)
    actions = np.concatenate([episode.actions for episode in episodes], dtype=float)
    states = np.concatenate([adapter.constraint.memory.along(episode.inputs) for episode in episodes])
    lengths = [len(episode.rewards) for episode in episodes]
    data = _Rows(observations, actions, states, np.concatenate([np.arange(length)[::-1] for length in lengths]))

    levels, columns = action_set.levels(), adapter.observation_columns
    is_discrete = np.array([len(np.unique(column)) <= FEW_VALUES for column in observations.T])
    is_whole = is_discrete & ~(observations % 1).any(0)
    model = _fit_model(data, levels, is_discrete, rng)
    offsets, by_observation, by_first, by_held = _unrolled(model, observations.std(0), max(lengths) // 2, columns)
    uncalibrated = Forecast(
        levels=levels,
        usual=action_set.nearest(np.median(actions, axis=0)),
        centre=model.centre,
        by_observation=np.hstack(by_observation),
        by_first=np.hstack(by_first),
        by_held=np.array(by_held),
        offset=np.array(offsets),
        ends=np.array([observations.min(0), observations.max(0)])[:, columns],
        whole=is_whole[columns].astype(float),
        units=np.ones(1),
        needed=np.zeros((len(offsets), 1)),
    )
    return _calibrated(uncalibrated, adapter, model, data, rng)


def _fit_model(data: _Rows, levels: Array, is_discrete: Array, rng: np.random.Generator) -> _LinearModel:
    observations, features = data.observations, action_features(data.actions, levels)
    size, centre = observations.shape[1], observations.mean(0)
    rows = np.flatnonzero(data.steps_left > 0)
    # A step that ends against a mechanical stop hides what its action does.
    unsaturated = rows[~_is_saturated(observations, is_discrete)[rows + 1]]
    if len(unsaturated) >= len(rows) / 10:
        rows = unsaturated
    rows = rng.permutation(rows)[: fewer_if_wide(FITTED_STEPS, size + features.shape[1])]
    if not len(rows):
        return _LinearModel(centre, np.eye(size), np.zeros((features.shape[1], size)), np.zeros(size))
    inputs = np.hstack([observations[rows] - centre, features[rows]])
    moves = observations[rows + 1] - observations[rows]
    linear_count = size + data.actions.shape[1]  # of the inputs. The others are kinks.
    least_gains = np.where(np.arange(inputs.shape[1]) < linear_count, ACTION, KINK_GAIN)[:, None] * np.ones(size)
    found = fit(Library.of(inputs, ()), inputs, moves, np.zeros(len(rows), int), least_gains, rng, first=linear_count)
    weights, used = np.zeros(least_gains.shape), found.library.factors[0]
    weights[used] = found.weights[0] / found.library.size[used, None]
    return _LinearModel(centre, np.eye(size) + weights[:size], weights[size:], (moves - inputs @ weights).mean(0))


def _is_saturated(observations: Array, is_discrete: Array) -> Array:
    """Which steps have a continuous observation at an extreme value that many steps share."""
    fewest_ties = max(FEWEST_TIES, AT_A_STOP * len(observations))
    is_saturated = np.zeros(len(observations), bool)
    for extreme in (observations.min(0), observations.max(0)):
        is_at_extreme = observations == extreme
        is_stop = (is_at_extreme.sum(0) >= fewest_ties) & ~is_discrete
        is_saturated |= (is_at_extreme & is_stop).any(1)
    return is_saturated


def _unrolled(model: _LinearModel, spread: Array, most_steps: int, columns: list[int]) -> list[list[Array]]:
    """Four lists with an array for each horizon, which predict the observations in `columns`.

    They are the offset, and the effects of the present observations, of the first action and of the held action.
    """
    # `power` carries a move in the first step to the present step, and `summed` adds that up over the later steps.
    power = np.eye(len(spread))[:, columns]
    summed = 0 * power
    horizons = list[tuple[Array, ...]]()
    for steps in range(1, HORIZONS[-1] + 1):
        next_power = model.by_observation @ power
        has_diverged = (abs(next_power) * spread[:, None] > MOST_GROWTH * spread[columns]).any()
        if horizons and (has_diverged or steps > most_steps):
            break
        if steps in HORIZONS:
            offset = model.centre[columns] + model.offset @ (summed + power)
            horizons.append((offset, next_power, model.by_action @ power, model.by_action @ summed))
        summed, power = summed + power, next_power
    return [list(part) for part in zip(*horizons, strict=True)]


def _calibrated(
    forecast: Forecast, adapter: ConstraintAdapter, model: _LinearModel, data: _Rows, rng: np.random.Generator
) -> Forecast:
    """Set the margin that each horizon needs: enough for the model's errors, but less than safe steps really had.

    So a model that suits the plant badly raises few alarms, and leaves the choice to the safety value.
    """
    observations, actions, states, steps_left = data
    actual = adapter.forecast_margins(observations[:, adapter.observation_columns], actions, states)
    is_kept = (actual >= 0).all(1)
    low, high = np.quantile(actual[is_kept] if is_kept.any() else actual, (0.05, 0.95), axis=0)
    forecast = forecast._replace(units=np.where(high > low, high - low, 1.0))
    rows = rng.permutation(np.flatnonzero(is_kept))[:CALIBRATION_STEPS]
    needed = np.full((len(forecast.offset), actual.shape[1]), -LARGEST_VALUE)  # which asks for nothing
    if len(rows) < FEWEST_CALIBRATION_STEPS:
        return forecast._replace(needed=np.zeros_like(needed))

    planned = _planned_margins(forecast, adapter, data, rows)
    violations_so_far, last_row = np.cumsum(~is_kept), len(steps_left) - 1
    deviation, steps_taken = observations[rows] - model.centre, 0
    for index, horizon in enumerate(HORIZONS[: len(needed)]):
        # Run the model up to this horizon, under the actions that were really taken.
        for step in range(steps_taken, horizon):
            effect = action_features(actions[np.minimum(rows + step, last_row)], forecast.levels) @ model.by_action
            deviation = deviation @ model.by_observation + effect + model.offset
        steps_taken, later = horizon, np.minimum(rows + horizon, last_row)
        stayed_safe = (steps_left[rows] >= horizon) & (violations_so_far[later] == violations_so_far[rows])
        if stayed_safe.sum() >= FEWEST_CALIBRATION_STEPS:
            modelled = (deviation + model.centre)[:, adapter.observation_columns]
            predicted = forecast.margins_at(adapter, modelled, actions[later], states[later])
            errors = predicted - actual[later] / forecast.units
            for_errors = np.quantile(errors[stayed_safe], COVERED_ERRORS, axis=0).clip(min=0)
            lowest_when_safe = np.quantile(planned[stayed_safe, index], FALSE_ALARMS, axis=0)
            without_false_alarms = lowest_when_safe - abs(lowest_when_safe) / 2  # lower still, whatever its sign
            needed[index] = np.minimum(for_errors, without_false_alarms)
    needed[:, np.flatnonzero(adapter.constraint.is_clipped)] = -LARGEST_VALUE  # some action always keeps such a term
    return forecast._replace(needed=needed)


def _planned_margins(forecast: Forecast, adapter: ConstraintAdapter, data: _Rows, rows: Array) -> Array:
    """The margins that the forecast gives these steps, with shape (rows, H, K)."""
    margins = []
    for some in np.array_split(rows, math.ceil(len(rows) / ROWS_AT_ONCE)):
        plan = forecast.plan(adapter, data.observations[some], data.states[some])
        margins.append(forecast.margins(adapter, plan, data.actions[some, None], data.states[some])[:, 0])
    return np.concatenate(margins)
