"""Fit a constraint network to its negative samples, so that it still allows the expert."""

from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from icrl.constraints.likelihood.model import ConstraintModel, Nominal
from icrl.constraints.safeguards.calibration import calibrate, stress_hardest
from icrl.constraints.safeguards.corridor import Corridor
from icrl.constraints.safeguards.pool import Pool
from icrl.core.arrays import fewer_if_wide
from icrl.core.types import Array, Metrics
from icrl.settings.schema import SafeguardSettings

POOL_STEPS = 50_000
ENOUGH_RECALL = 0.995  # of the negative samples: a constraint that forbids this much needs no further fit
MAX_FITS = 4
MAX_WIDENINGS = 2
START_SHARE = 0.1  # of the steps that a fit must allow


class Fitting:
    """All steps are scaled. `expert` and `starts` set the threshold, and `allowed` may add generated steps."""

    def __init__(self, model: ConstraintModel, settings: SafeguardSettings, rng: np.random.Generator) -> None:
        self.model, self.settings, self.rng = model, settings, rng
        self.pool = Pool(fewer_if_wide(POOL_STEPS, len(model.spaces.input_names)), rng)
        self.corridor = Corridor(model, settings.corridor, rng)
        self._relearns = settings.pool and settings.calibrate

    def pooled(self, negatives: Nominal) -> Nominal:
        """These, with those of earlier rounds."""
        if not self.settings.pool:
            return negatives
        self.pool.add(negatives.inputs.cpu().numpy())
        return Nominal.apart(self.model.tensor(self.pool.steps()))

    def already_forbids(self, negatives: Nominal, expert: Array, starts: Array) -> bool:
        if not (self._relearns and self.model.calibrated):
            return False
        self._calibrate(expert, starts)
        return self.recall(self._clear(negatives)) >= ENOUGH_RECALL

    def fit(self, allowed: Tensor, negatives: Nominal, expert: Array, starts: Array) -> Metrics:
        if not self._relearns:
            return self._fit_once(allowed, negatives, expert, starts)
        metrics = self._relearn(allowed, self._clear(negatives), expert, starts)
        for _ in range(MAX_WIDENINGS):
            if not self.corridor.widen(expert):
                break
            self._calibrate(expert, starts)
            metrics = self._relearn(allowed, self._clear(negatives), expert, starts)
        return metrics

    def _relearn(self, allowed: Tensor, negatives: Nominal, expert: Array, starts: Array) -> Metrics:
        """Keep whichever model forbids most of the pool. Each allows the expert, since each is calibrated."""
        model = self.model
        best, most = deepcopy(model.state_dict()), self.recall(negatives) if model.calibrated else -1.0
        # A network that is sure a step is feasible has no gradient there, so a new one learns the whole pool.
        model.use_terms(model.columns)
        for _ in range(MAX_FITS):
            metrics = self._fit_once(allowed, negatives, expert, starts)
            if (recall := self.recall(negatives)) > most:
                best, most = deepcopy(model.state_dict()), recall
            if recall >= ENOUGH_RECALL:
                break
        model.load_state_dict(best)
        return metrics

    def _fit_once(self, allowed: Tensor, negatives: Nominal, expert: Array, starts: Array) -> Metrics:
        model, settings = self.model, self.settings
        if not settings.calibrate:
            views = torch.cat(model.views(allowed))
            return model.fit(lambda: views, negatives)
        begun = self.rng.choice(starts, 1 + int(START_SHARE * len(allowed)))
        views = torch.cat(model.views(torch.cat([allowed, model.tensor(begun), model.tensor(self.corridor.sides)])))
        outliers = (settings.expert_outliers + settings.agent_margin) / len(model.masks)
        if settings.classify_first and not model.calibrated:
            model.classify(lambda: stress_hardest(model, views, outliers), negatives)
        metrics = model.fit(lambda: stress_hardest(model, views, outliers), negatives)
        self._calibrate(expert, starts)
        return metrics

    def _calibrate(self, expert: Array, starts: Array) -> None:
        tensor, shares = self.model.tensor, (self.settings.expert_outliers, self.settings.agent_margin)
        calibrate(self.model, tensor(np.concatenate([expert, self.corridor.sides])), tensor(starts), *shares)

    def _clear(self, negatives: Nominal) -> Nominal:
        """Without those in a corridor, if that leaves any."""
        rows = self.corridor.outside(negatives.inputs)
        return negatives.only(rows) if rows.any() else negatives

    def recall(self, negatives: Nominal) -> float:
        """The share of them that an agent would pay for."""
        return self.model.costs(negatives.inputs, cautious=True).mean().item()
