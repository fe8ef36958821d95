"""Put the threshold where the expert's steps and the start states are feasible."""

import numpy as np
import torch
from torch import Tensor

from icrl.constraints.likelihood.model import ConstraintModel
from icrl.core.types import Array

START_COPIES = 8  # of each start state: itself, and the others moved by the margin
HARD_SHARE = 0.02  # the share of the allowed steps, those that score lowest, which get extra weight
ROUNDING = 1e-4  # the same row can score a little differently in another batch, or on another device


def around_starts(
    starts: Array, observation_size: int, expert: Array, margin: Array, rng: np.random.Generator
) -> Array:
    """Return the start states and points around them. No agent chose them, so they cannot be forbidden.

    The action there is the expert's most ordinary one, since the agent did choose its own.
    """
    rows = np.tile(starts, (START_COPIES, 1))
    rows[len(starts) :] += margin * rng.choice([-1, 1], rows[len(starts) :].shape)
    actions = expert[:, observation_size:]
    rows[:, observation_size:] = actions[np.square(actions - np.median(actions, axis=0)).sum(axis=1).argmin()]
    return rows


def stress_hardest(model: ConstraintModel, allowed: Tensor, outliers: float) -> Tensor:
    """Repeat the allowed steps that score lowest until they are half of all.

    The lowest one sets the threshold, while a mean loss would give it up to forbid more.
    """
    skipped, count = int(outliers * len(allowed)), 1 + int(HARD_SHARE * len(allowed))
    hardest = allowed[model.scores(allowed).argsort()[skipped : skipped + count]]
    return torch.cat([allowed, hardest.repeat(len(allowed) // count, 1)])


def calibrate(model: ConstraintModel, expert: Tensor, starts: Tensor, outliers: float, margin: float) -> None:
    """Set the strictest thresholds that allow every start, and all but a share `outliers` of the expert's steps.

    A cautious agent gives up a further share `margin` of them.
    """
    views = list(zip(model.views(expert), model.views(starts), strict=True))
    ranks = [int(share * len(expert) / len(views)) for share in (outliers, outliers + margin)]
    for index, (expert_view, start_view) in enumerate(views):
        lowest = torch.minimum(model.scores(expert_view).sort().values[ranks], model.scores(start_view).min())
        threshold, cautious = lowest - ROUNDING * (1 + lowest.abs())
        model.thresholds[index], model.margins[index] = threshold, cautious - threshold
    model.calibrated.fill_(True)
