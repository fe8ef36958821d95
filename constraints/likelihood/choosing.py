"""Choose the estimator that fits a network, from the method and the settings."""

from icrl.constraints.likelihood.estimator import LikelihoodEstimator
from icrl.constraints.likelihood.pucl import PositiveUnlabelled
from icrl.constraints.likelihood.soft import SoftEstimator
from icrl.core.errors import InputError
from icrl.settings import catalog
from icrl.settings.schema import Settings


def estimator_class(settings: Settings) -> type[LikelihoodEstimator]:
    method = catalog.method(settings.method)
    is_unlabelled = method.estimator == "positive-unlabelled"
    if not settings.constraint.soft:
        return PositiveUnlabelled if is_unlabelled else LikelihoodEstimator
    if is_unlabelled:
        raise InputError(f"method '{method.name}' takes every step of the expert's as free. With --soft, use another.")
    if settings.constraint.inputs is None:
        raise InputError("a network cannot choose the inputs of a soft constraint. Name them in `constraint.inputs`.")
    return SoftEstimator
