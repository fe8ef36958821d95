"""From a method to the estimator that fits its network."""

from icrl.constraints.likelihood.estimator import LikelihoodEstimator
from icrl.constraints.likelihood.pucl import PositiveUnlabelled
from icrl.settings import catalog
from icrl.settings.schema import Settings


def estimator_class(settings: Settings) -> type[LikelihoodEstimator]:
    is_unlabelled = catalog.method(settings.method).estimator == "positive-unlabelled"
    return PositiveUnlabelled if is_unlabelled else LikelihoodEstimator
