"""Put the threshold where the expert's steps and the start states are feasible."""

import numpy as np
import torch
from torch import Tensor

from icrl.constraints.model import ConstraintModel
from icrl.core.types import Array

START_COPIES = 8
ROUNDING = 1e-4  # the same row can score a little differently in another batch, or on another device


def around_starts(
    starts: Array, observation_size: int, expert: Array, margin: Array, rng: np.random.Generator
) -> Array:
    """Start states with room to move. No agent chose them, so they cannot be forbidden.

    The actions there are the expert's, since the agent did choose its own.
    """
    rows = np.tile(starts, (START_COPIES, 1))
    rows[len(starts) :] += margin * rng.choice([-1, 1], rows[len(starts) :].shape)
    rows[:, observation_size:] = expert[rng.integers(len(expert), size=len(rows)), observation_size:]
    return rows


def calibrate(model: ConstraintModel, expert: Tensor, starts: Tensor, outliers: float) -> None:
    """The strictest threshold that allows every start, and all but a share `outliers` of the expert's steps."""
    scores = model.scores(expert)
    lowest = torch.cat([scores.kthvalue(1 + int(outliers * len(scores))).values[None], model.scores(starts)]).min()
    model.threshold.copy_(lowest - ROUNDING * (1 + lowest.abs()))
    model.calibrated.fill_(True)
