"""Keep a way open where the expert passes between two forbidden regions.

A scripted expert's path has no width, and a constraint that closed in on it would leave no room for any agent.
"""

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from icrl.constraints.likelihood.model import ConstraintModel
from icrl.core.types import FORBIDDEN, Array

PROBES = 4_000
MAX_STEPS = 4_000
LEAST_PINCHED = 0.02  # of the probes


class Corridor:
    """All steps are scaled."""

    remembered = ("centres", "sides")

    def __init__(self, model: ConstraintModel, half_width: float, rng: np.random.Generator) -> None:
        self.model, self.half_width, self.rng = model, half_width, rng
        self.centres = self.sides = np.zeros((0, len(model.spaces.input_names)), np.float32)

    def widen(self, expert: Array) -> bool:
        """Look for the expert's steps that are hemmed in from opposite sides. Whether there were enough to matter."""
        if not self.half_width:
            return False
        moving = self.model.used.cpu().numpy() & (np.array(self.model.spaces.input_levels) == 0)
        centres = self.rng.choice(expert, PROBES)
        offsets = self.rng.standard_normal(centres.shape, np.float32) * moving
        offsets *= self.half_width / (np.linalg.norm(offsets, axis=1, keepdims=True) + 1e-9)
        # A little inside, so that a corridor of full width counts as open.
        pinched = self._forbidden(centres + 0.7 * offsets) & self._forbidden(centres - 0.7 * offsets)
        if pinched.mean() < LEAST_PINCHED:
            return False
        centres, offsets = centres[pinched], offsets[pinched]
        self.centres = self.rng.permutation(np.concatenate([self.centres, centres]))[:MAX_STEPS]
        self.sides = self.rng.permutation(np.concatenate([self.sides, centres + offsets, centres - offsets]))[
            :MAX_STEPS
        ]
        return True

    def outside(self, views: Tensor) -> Tensor:
        """Which of these views of steps lie clear of it."""
        clear = np.ones(len(views), bool)
        for mask in self.model.masks.cpu().numpy() if len(self.centres) else ():
            clear &= KDTree(self.centres * mask).query(views.cpu().numpy())[0] > 1.2 * self.half_width
        return torch.as_tensor(clear, device=views.device)

    def _forbidden(self, steps: Array) -> Array:
        costs = self.model.costs(torch.as_tensor(steps, device=self.model.limits.device), cautious=True)
        return costs.cpu().numpy() > FORBIDDEN
