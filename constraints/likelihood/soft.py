"""A soft constraint: costly steps are allowed, up to a budget in each episode.

The setting is that of ICL (Gaurav et al., 2023). As in MT-ICL (Kim et al., 2023), nobody gives the budget: it is what
the expert spends. docs/methods/variants.md explains it.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from icrl.constraints.likelihood.estimator import REWARD_STEPS_PER_ROUND, LikelihoodEstimator
from icrl.constraints.likelihood.fitting import START_SHARE
from icrl.constraints.likelihood.model import ConstraintModel
from icrl.constraints.safeguards.calibration import ROUNDING
from icrl.core.types import Array, Episode, Metrics

INSTANCE_NOISE = 0.5  # the noise that is added to every step, in the expert's standard deviations
THRESHOLDS = 500  # how many are tried
LEAST_GAP = 0.5  # a threshold needs this share of the greatest gap between the agent's spending and the expert's
LOW_QUANTILE = 0.1  # this quantile of the expert's spending, over its maximum, says how evenly its episodes spend


def likeliest_threshold(expert: Sequence[Array], nominal: Array) -> float:
    """Choose the score at or below which a step costs. `expert` has the scores of each of its episodes.

    The nominal steps must overspend, and every episode of the expert's must spend about the same, as under a budget.
    """
    thresholds = np.quantile(np.concatenate([*expert, nominal]), np.linspace(0, 1, THRESHOLDS))
    spent = np.array([np.searchsorted(np.sort(scores), thresholds, "right") for scores in expert])
    nominal_share = np.searchsorted(np.sort(nominal), thresholds, "right") / len(nominal)
    gap = nominal_share - spent.sum(0) / sum(map(len, expert))
    # The 1 lets a budget of 0 count as fully spent.
    evenness = (1 + np.quantile(spent, LOW_QUANTILE, axis=0)) / (1 + spent.max(0))
    # A part of the costly region can be a budget too, such as the way into it. So take the most that is overspent.
    is_overspent = gap >= LEAST_GAP * gap.max()
    return float(thresholds[np.argmax(np.where(is_overspent, nominal_share * evenness, 0))])


class SoftEstimator(LikelihoodEstimator):
    """Learns which steps are costly, and how many of them an episode may have."""

    labels_every_step = False

    def update(self, expert: Sequence[Episode], others: Sequence[Episode]) -> ConstraintModel:
        if expert is not self.expert.episodes:
            self.expert = self.expert.of(expert, self.scaled)
        self.expert.learn_rewards(others, REWARD_STEPS_PER_ROUND)
        counterexamples = self.expert.returns.above_expert(others, ties=True)
        is_beaten = self.beats_expert(others)
        self.expert_was_beaten |= is_beaten
        metrics: Metrics = {"out_earning": len(counterexamples) / len(others)}
        # Episodes that are only labelled bad have no rewards, and so all tie with the expert.
        if is_beaten or len(counterexamples) == len(others):
            metrics |= self._fit(counterexamples, self.starts_after(others))
        state = {"inputs": self.model.inputs, "confirmed": self.confirmed, "expert_cost": self.expert_cost()}
        self.metrics = metrics | state | {"budget": self.model.budget}
        return self.model

    def _fit(self, counterexamples: Sequence[Episode], starts: Array) -> Metrics:
        """Every step counts: a costly one need not be far from the expert's, who takes such steps too."""
        model, self.confirmed = self.model, True
        self._use([self.selection.candidates])
        # No agent chose the start states, so they count as allowed.
        start_steps = self.rng.choice(starts, 1 + int(START_SHARE * len(self.expert.steps)))
        [allowed] = model.views(model.tensor(np.concatenate([self.expert.steps, start_steps])))
        nominal = self.fitting.pooled(self._viewed([self.steps_of(counterexamples)]))
        metrics = model.fit(
            lambda: self._with_noise(allowed), nominal._replace(inputs=self._with_noise(nominal.inputs))
        )
        expert_views = [model.views(model.tensor(self.scaled(episode.inputs)))[0] for episode in self.expert.episodes]
        expert_scores = [model.scores(view).cpu().numpy() for view in expert_views]
        threshold = likeliest_threshold(expert_scores, model.scores(nominal.inputs).cpu().numpy())
        model.thresholds[0] = threshold + ROUNDING * (1 + abs(threshold))
        model.calibrated.fill_(True)
        model.set_budget(self.expert.episodes)
        return metrics | {"evidence_steps": len(nominal.inputs)}

    def _with_noise(self, steps: Tensor) -> Tensor:
        """Add instance noise. Without it, any narrow band that a precise expert keeps to would look free."""
        is_continuous = self.model.used & ~self.model.tensor(self.expert.support.discrete)
        return steps + INSTANCE_NOISE * is_continuous * torch.randn_like(steps)
