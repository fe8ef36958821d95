"""Complete a shield of format version 1, which has a value and nothing else, from its run's episodes."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from icrl.core.errors import InputWarning
from icrl.core.spaces import Spaces
from icrl.core.types import Episode
from icrl.guards.action_set import ActionSet
from icrl.guards.adapters import adapter_for
from icrl.guards.controllers import Testbed
from icrl.guards.fitting import ROUNDS, STEPS, familiar_range, parts_with_forecast
from icrl.guards.forecast_fitting import fit_forecast
from icrl.guards.plants import plant_of_run
from icrl.guards.shield import Shield, ShieldParts
from icrl.guards.trial import with_best_buffer
from icrl.guards.value import SafetyValue
from icrl.logs.inputs import episodes_of
from icrl.runs.sources import SourceRun

FAMILIAR_DEVIATIONS = 3.0  # around the mean of the steps that a value was fitted on
SINGLE_STEPS = 2_000  # of a transfer's, at most


def upgraded(
    source: SourceRun, value: SafetyValue, spaces: Spaces, about: Mapping[str, Any], rng: np.random.Generator
) -> Shield:
    """The whole shield. The run's simulator is never made for it, since that may need a user's module."""
    spaces = replace(spaces, dt=source.spaces.dt or (source.demos.dt if source.demos else None))
    if source.from_logs:
        return _tried_again(source, value, spaces, about, rng)
    action_set, size = ActionSet.of(spaces), spaces.observation_size
    if source.demos is not None:
        episodes = episodes_of(source.demos)
    else:
        # A transfer keeps only single steps. From those the forecast learns no motion, and the value decides alone.
        rows = np.vstack([np.append(value.centre[:size], value.fallback_samples[0]), source.visited[:SINGLE_STEPS]])
        episodes = [Episode(row[None, :size], row[None, size:], np.zeros(1)) for row in rows]
        message = f"This shield cannot find the quickest way back to its rule. Run `icrl shield {source.path} --refit`."
        warnings.warn(message, InputWarning, stacklevel=2)
    low, high = familiar_range(episodes)
    centre, reach = value.centre[:size], FAMILIAR_DEVIATIONS * value.spread[:size]
    familiar = np.array([np.minimum(low, centre - reach), np.maximum(high, centre + reach)])
    adapter = adapter_for(source.constraint, episodes)
    forecast = fit_forecast(adapter, action_set, episodes, rng)
    return Shield(ShieldParts(spaces, action_set, familiar, value, adapter, forecast), about)


def _tried_again(
    source: SourceRun, value: SafetyValue, spaces: Spaces, about: Mapping[str, Any], rng: np.random.Generator
) -> Shield:
    """The value of a shield from logs counted on actions that the log never shows, so it has a trial without them."""
    plant = plant_of_run(source, None, rng)
    task = replace(plant.task, spaces=spaces)
    testbed = Testbed(plant.constraint, task, plant.action_set, plant.expert, (), STEPS // ROUNDS, rng)
    episodes = [played.episode for _ in range(2) for played in testbed.play(None)]
    without_buffer = value.lowered(-about["buffer"])
    shield, _ = with_best_buffer(parts_with_forecast(plant.constraint, testbed, without_buffer, episodes), testbed)
    return Shield(shield.parts, {**about, **shield.about})
