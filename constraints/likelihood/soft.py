"""A soft constraint: costly steps are allowed, up to a budget in each episode.

The setting is that of ICL (Gaurav et al., 2023). As in MT-ICL (Kim et al., 2023), nobody gives the budget: it is what
the expert spends. docs/methods/variants.md has it in short.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from icrl.constraints.likelihood.estimator import REWARD_FITS, LikelihoodEstimator
from icrl.constraints.likelihood.fitting import START_SHARE
from icrl.constraints.likelihood.model import ConstraintModel
from icrl.constraints.safeguards.calibration import ROUNDING
from icrl.core.types import Array, Episode, Metrics

BLUR = 0.5  # in the expert's standard deviations
THRESHOLDS = 500  # that are tried
OVERSPENT = 0.5  # of the greatest gap between the nominal spending and the expert's
THRIFTY = 0.1  # the quantile of the expert's episodes that says how fully they all spend the budget


def likeliest_threshold(expert: Sequence[Array], nominal: Array) -> float:
    """The score at or below which a step costs. `expert` has the scores of each of its episodes.

    The nominal steps must overspend, and every episode of the expert's must spend about the same, as under a budget.
    """
    thresholds = np.quantile(np.concatenate([*expert, nominal]), np.linspace(0, 1, THRESHOLDS))
    spent = np.array([np.searchsorted(np.sort(scores), thresholds, "right") for scores in expert])
    nominal_share = np.searchsorted(np.sort(nominal), thresholds, "right") / len(nominal)
    gap = nominal_share - spent.sum(0) / sum(map(len, expert))
    # The 1 lets a budget of 0 count as fully spent.
    fullness = (1 + np.quantile(spent, THRIFTY, axis=0)) / (1 + spent.max(0))
    # A part of the costly region can be a budget too, such as the way into it. So take the most that is overspent.
    is_overspent = gap >= OVERSPENT * gap.max()
    return float(thresholds[np.argmax(is_overspent * nominal_share * fullness)])


class SoftEstimator(LikelihoodEstimator):
    labels_every_step = False

    def update(self, expert: Sequence[Episode], others: Sequence[Episode]) -> ConstraintModel:
        if expert is not self.expert.episodes:
            self.expert = self.expert.of(expert, self.scaled)
        self.expert.learn_rewards(others, REWARD_FITS[1])
        rivals, is_beaten = self.expert.returns.above_expert(others, ties=True), self.beats_expert(others)
        self.expert_was_beaten |= is_beaten
        metrics: Metrics = {"out_earning": len(rivals) / len(others)}
        # Episodes that are only labelled bad have no rewards, and so all tie with the expert.
        if is_beaten or len(rivals) == len(others):
            metrics |= self._fit(rivals, self.starts_after(others))
        state = {"inputs": self.model.inputs, "confirmed": self.confirmed, "expert_cost": self.expert_cost()}
        self.metrics = metrics | state | {"budget": self.model.budget}
        return self.model

    def _fit(self, rivals: Sequence[Episode], starts: Array) -> Metrics:
        """Every step counts: a costly one need not be far from the expert's, who takes such steps too."""
        model, self.confirmed = self.model, True
        self._use([self.selection.candidates])
        begun = self.rng.choice(starts, 1 + int(START_SHARE * len(self.expert.steps)))  # no agent chose them
        [allowed] = model.views(model.tensor(np.concatenate([self.expert.steps, begun])))
        nominal = self.fitting.pooled(self._viewed([self.steps_of(rivals)]))
        metrics = model.fit(lambda: self._blurred(allowed), nominal._replace(inputs=self._blurred(nominal.inputs)))
        shown = [model.views(model.tensor(self.scaled(episode.inputs)))[0] for episode in self.expert.episodes]
        *expert_scores, nominal_scores = (model.scores(steps).cpu().numpy() for steps in (*shown, nominal.inputs))
        threshold = likeliest_threshold(expert_scores, nominal_scores)
        model.thresholds[0] = threshold + ROUNDING * (1 + abs(threshold))
        model.calibrated.fill_(True)
        model.set_budget(self.expert.episodes)
        return metrics | {"evidence_steps": len(nominal.inputs)}

    def _blurred(self, steps: Tensor) -> Tensor:
        """Instance noise. Without it, any narrow band that a precise expert keeps to would look free."""
        is_continuous = self.model.used & ~self.model.tensor(self.expert.support.discrete)
        return steps + BLUR * is_continuous * torch.randn_like(steps)
