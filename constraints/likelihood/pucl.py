"""Positive-unlabelled constraint learning (Peng and Billard, 2024). docs/methods/pucl.md explains the method.

The expert's steps are feasible. A nominal step is unlabelled, since most steps of a bad episode are harmless. So the
model's loss gets only the reliable negatives: steps far from the expert's, in episodes that earn as much as it does.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from icrl.constraints.likelihood.estimator import LEAST_EPISODES, LikelihoodEstimator
from icrl.constraints.likelihood.model import Nominal
from icrl.constraints.safeguards.support import Support, Term
from icrl.core.types import Array, Episode

NEAR_SHARE = 0.9  # this share of the expert's steps lie within the threshold of its other episodes
FOLDS = 5  # parts into which the demonstrations are dealt


class Neighbourhood(Support):
    """The support within PUCL's distance threshold, which is how far the demonstrations lie from each other."""

    def measured_reach(self, steps: Array) -> float:
        folds = self.owners % FOLDS
        if not np.ptp(folds):  # one demonstration has no other to be measured against
            return super().measured_reach(steps)
        distances = [KDTree(steps[folds != fold]).query(steps[folds == fold])[0] for fold in np.unique(folds)]
        return float(np.quantile(np.concatenate(distances), NEAR_SHARE))


def expanded(is_negative: Array, steps: Array, owners: Array, expert: Array) -> Array:
    """Add a negative for each episode that has none, since it may have only grazed what is forbidden.

    That is its step nearest to the other episodes' negatives, unless the step is nearer still to one of the expert's.
    """
    if not is_negative.any():
        return is_negative
    to_negatives, tree = KDTree(steps[is_negative]).query(steps)[0], KDTree(expert)
    grown = is_negative.copy()
    for episode in np.setdiff1d(owners, owners[is_negative]):
        nearest = np.where(owners == episode, to_negatives, np.inf).argmin()
        grown[nearest] = to_negatives[nearest] < tree.query(steps[nearest])[0]
    return grown


class PositiveUnlabelled(LikelihoodEstimator):
    """PUCL's estimator, which gives any model's loss the reliable negatives alone."""

    support_class = Neighbourhood
    grows_terms = True
    labels_every_step = False

    @property
    def paired_by(self) -> Term:
        """A return is compared with that of the demonstration that began nearest."""
        return tuple(range(self.model.spaces.observation_size))

    def beats_expert(self, episodes: Sequence[Episode]) -> bool:
        """A few episodes are enough, since each is compared with a demonstration from its own start."""
        return len(self.expert.returns.above_expert(episodes)) >= LEAST_EPISODES

    def _counterexamples(self, episodes: Sequence[Episode], above: Sequence[Episode]) -> Sequence[Episode]:
        if self.settings.filter_evidence:
            return super()._counterexamples(episodes, above)
        return self.expert.returns.above_expert(episodes, ties=True)

    def _negatives(self, steps: Nominal, terms: list[Term], starts: Array) -> list[Nominal]:
        rows, owners = steps.inputs.cpu().numpy(), steps.trajectories.cpu().numpy()
        negatives = []
        for term in terms:
            # A step x is a reliable negative if min_e |x - e| > d, over the expert's steps e.
            is_far = self.expert.support.outside(rows, [term], starts)
            is_negative = expanded(is_far, rows[:, term], owners, self.expert.steps[:, term])
            negatives.append(steps.only(self.model.tensor(is_negative)))
        return negatives
