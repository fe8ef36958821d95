"""Refuse settings that do not suit each other or the task, whatever the method."""

import numpy as np
import torch

from icrl.agents.building import check_agent
from icrl.core.errors import InputError, unknown
from icrl.runs.setup import Setup
from icrl.settings.schema import ShiftSettings
from icrl.training.remembering import remembering


def check_setup(setup: Setup) -> None:
    settings, task = setup.settings, setup.task
    check_agent(task, setup.method, settings)
    if np.size(settings.multiplier.budget) not in (1, setup.cost_count):
        raise InputError(f"'multiplier.budget' must be one number, or one for each of {setup.cost_count} costs.")
    if setup.method.cost == "true" and not task.has_true_cost:
        raise InputError(
            f"'{settings.task}' gave no info['cost'], so nothing can train on its true cost. "
            "Report one in every step, or give `icrl expert` a --policy."
        )
    if settings.refinements and setup.source is None:
        raise InputError("'refinements' needs a run to take a constraint from. Use `icrl refine RUN`.")
    if setup.infers and settings.shift != ShiftSettings():
        raise InputError(
            "a constraint cannot be inferred under a shift, since the expert did not act under it. "
            "Train without `shift`, and then use `icrl transfer`."
        )
    for name in settings.ppo.angles or ():
        if name not in task.spaces.observation_names:
            raise InputError(f"'ppo.angles': {unknown('observation', name, task.spaces.observation_names)}")
    if setup.infers:
        settings.constraint.allowed_inputs(task.spaces)  # which refuses an unknown name
    if setup.start is not None and setup.start.policy is not None:
        with torch.random.fork_rng(devices=[]):
            # Weights that do not fit are refused now, before anything is written.
            setup.start.give_weights(setup.new_agent(remembering(task, setup.start.memory)))
