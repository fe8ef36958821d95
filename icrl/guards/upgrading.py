"""Complete a shield of format version 1, which has a value and nothing else, from its run's episodes."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from icrl.core.errors import InputWarning
from icrl.core.spaces import Spaces
from icrl.core.types import Episode
from icrl.guards.drivers import Track
from icrl.guards.fitting import ROUNDS, STEPS, familiar, fitted_parts
from icrl.guards.forecast import fit_forecast
from icrl.guards.guides import Guides
from icrl.guards.plants import plant_of_run
from icrl.guards.repertoire import Repertoire
from icrl.guards.shield import Parts, Shield
from icrl.guards.trial import buffered
from icrl.guards.value import SafetyValue
from icrl.logs.inputs import episodes_of
from icrl.runs.sources import SourceRun

FITTED_REACH = 3.0  # deviations of the steps that a value was fitted on
SINGLE_STEPS = 2_000


def upgraded(
    source: SourceRun, value: SafetyValue, spaces: Spaces, about: Mapping[str, Any], rng: np.random.Generator
) -> Shield:
    """It never makes the run's simulator, which may need a module."""
    spaces = replace(spaces, dt=source.spaces.dt or (source.demos.dt if source.demos else None))
    if source.from_logs:
        # Its value counted on actions that the log never shows, so it is tried again without them.
        plant = plant_of_run(source, None, rng)
        task = replace(plant.task, spaces=spaces)
        track = Track(plant.constraint, task, plant.repertoire, plant.expert, (), STEPS // ROUNDS, rng)
        episodes = [drive.episode for _ in range(2) for drive in track.drive(None)]
        shield, _ = buffered(fitted_parts(plant.constraint, track, value.lowered(-about["buffer"]), episodes), track)
        return Shield(shield.parts, {**about, **shield.about})
    repertoire, size = Repertoire.of(spaces), spaces.observation_size
    if source.demos is not None:
        episodes = episodes_of(source.demos)
    else:
        # A transfer keeps only single steps. From those the forecast learns no motion, and the value decides alone.
        rows = np.vstack([np.append(value.centre[:size], value.resting[0]), source.visited[:SINGLE_STEPS]])
        episodes = [Episode(row[None, :size], row[None, size:], np.zeros(1)) for row in rows]
        said = f"This shield cannot find the quickest way back to its rule. Run `icrl shield {source.path} --refit`."
        warnings.warn(said, InputWarning, stacklevel=2)
    guides, (low, high) = Guides.of(source.constraint, episodes), familiar(episodes)
    centre, reach = value.centre[:size], FITTED_REACH * value.size[:size]
    ends = np.array([np.minimum(low, centre - reach), np.maximum(high, centre + reach)])
    forecast = fit_forecast(guides, repertoire, episodes, rng)
    return Shield(Parts(spaces, repertoire, ends, value, guides, forecast), about)
