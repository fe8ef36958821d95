"""Fit a constraint network to its negative samples, so that it still allows the expert."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial

import numpy as np
import torch
from torch import Tensor

from icrl.constraints.likelihood.model import ConstraintModel, Nominal
from icrl.constraints.safeguards.calibration import calibrate, stress_hardest
from icrl.constraints.safeguards.pool import NominalBuffer
from icrl.core.arrays import fewer_if_wide
from icrl.core.types import Array, Metrics
from icrl.settings.schema import SafeguardSettings

POOL_STEPS = 50_000  # negative samples that are kept from all rounds
ENOUGH_RECALL = 0.995  # a constraint that forbids this share of the negative samples needs no further fit
MAX_FITS = 4  # fits by the method's loss alone, before one that starts as a classifier
START_SHARE = 0.1  # start states that join the allowed steps, as a share of those
OUTLIERS = 0.002  # the share of the expert's steps that may be forbidden
AGENT_MARGIN = 0.018  # a further share that costs the agent, so that its own noise does not carry it over the bound


class Fitting:
    """Trains a model and calibrates its thresholds.

    All steps are scaled. `expert` and `starts` set the thresholds. `allowed` is the expert's steps with any generated
    ones.
    """

    def __init__(
        self, model: ConstraintModel, settings: SafeguardSettings, rng: np.random.Generator, cautious: bool
    ) -> None:
        self.model, self.settings, self.rng, self._cautious = model, settings, rng, cautious
        self.pool = NominalBuffer(fewer_if_wide(POOL_STEPS, len(model.spaces.input_names)), rng)
        self._relearns = settings.pool and settings.calibrate

    def pooled(self, negatives: Nominal) -> Nominal:
        """Add these negative samples to the pool, and return those of all rounds."""
        if not self.settings.pool:
            return negatives
        self.pool.add(negatives.inputs.cpu().numpy())
        return Nominal.apart(self.model.tensor(self.pool.steps()))

    def already_forbids(self, negatives: Nominal, expert: Array, starts: Array) -> bool:
        if not (self._relearns and self.model.calibrated):
            return False
        self._calibrate(expert, starts)
        return self.recall(negatives) >= ENOUGH_RECALL

    def fit(self, allowed: Tensor, negatives: Nominal, expert: Array, starts: Array) -> Metrics:
        if self._relearns:
            return self._relearn(allowed, negatives, expert, starts)
        return self._fit_once(allowed, negatives, expert, starts)

    def _relearn(self, allowed: Tensor, negatives: Nominal, expert: Array, starts: Array) -> Metrics:
        """Keep whichever model forbids most of the pool. Each allows the expert, since each is calibrated."""
        model = self.model
        best = deepcopy(model.state_dict())
        best_recall = self.recall(negatives) if model.calibrated else -1.0
        for attempt in range(MAX_FITS + 1):
            # A network that is sure a step is feasible has no gradient there, so a new one learns the whole pool.
            if attempt in (0, MAX_FITS):
                model.use_terms(model.columns)
            # The method's own loss can also miss a second region, so the last attempt starts as a classifier.
            if attempt == MAX_FITS:
                model.classify(self._hardest(allowed, starts), negatives)
            metrics = self._fit_once(allowed, negatives, expert, starts)
            if (recall := self.recall(negatives)) > best_recall:
                best, best_recall = deepcopy(model.state_dict()), recall
            if recall >= ENOUGH_RECALL:
                break
        model.load_state_dict(best)
        return metrics

    def _fit_once(self, allowed: Tensor, negatives: Nominal, expert: Array, starts: Array) -> Metrics:
        if not self.settings.calibrate:
            views = torch.cat(self.model.views(allowed))
            return self.model.fit(lambda: views, negatives)
        metrics = self.model.fit(self._hardest(allowed, starts), negatives)
        self._calibrate(expert, starts)
        return metrics

    def _hardest(self, allowed: Tensor, starts: Array) -> Callable[[], Tensor]:
        """Return a source of allowed steps and some starts, with extra weight on those that set the threshold."""
        model = self.model
        start_steps = self.rng.choice(starts, 1 + int(START_SHARE * len(allowed)))
        views = torch.cat(model.views(torch.cat([allowed, model.tensor(start_steps)])))
        return partial(stress_hardest, model, views, sum(self._shares()) / len(model.masks))

    def _calibrate(self, expert: Array, starts: Array) -> None:
        calibrate(self.model, self.model.tensor(expert), self.model.tensor(starts), *self._shares())

    def _shares(self) -> tuple[float, float]:
        """Return the share of the expert's steps that may be forbidden, and the further share that costs the agent."""
        levels = np.array(self.model.spaces.input_levels)
        # A discrete value that the expert took is allowed, however seldom it did.
        is_discrete = levels[self.model.used.cpu().numpy()].all()
        outliers = self.settings.expert_outliers
        if outliers is None:
            outliers = 0 if is_discrete else OUTLIERS
        margin = AGENT_MARGIN if self._cautious and not is_discrete else 0
        return outliers, margin

    def recall(self, negatives: Nominal) -> float:
        """Return the share of the negative samples that an agent would pay for."""
        return self.model.costs(negatives.inputs, cautious=True).mean().item()
