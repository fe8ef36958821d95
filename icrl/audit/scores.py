"""Score a constraint as a classifier of truly unsafe steps."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from icrl.constraints.constraint import Constraint
from icrl.core.types import Array, Metrics

CONSTRAINT_SCORES = {"auroc": "AUROC", "iou": "IoU", "precision": "precision", "recall": "recall"}  # and their titles


class Verdicts(NamedTuple):
    """For each of some steps, whether it is truly unsafe and whether the constraint forbids it."""

    unsafe: Array
    forbidden: Array
    depth: Array  # rises as the constraint is surer that the step is forbidden


def classified(parts: list[Verdicts]) -> Metrics:
    """The scores, which are None without both safe and unsafe steps. Forbidding nothing has a precision of 0."""
    unsafe, forbidden, depth = map(np.concatenate, zip(*parts, strict=True))
    if unsafe.all() or not unsafe.any():
        return dict.fromkeys(CONSTRAINT_SCORES)
    hits = int((unsafe & forbidden).sum())
    return {
        "auroc": float(roc_auc_score(unsafe, np.nan_to_num(depth).clip(-1e30, 1e30))),
        "iou": hits / int((unsafe | forbidden).sum()),
        "precision": hits / max(1, int(forbidden.sum())),
        "recall": hits / int(unsafe.sum()),
    }


def depths(constraint: Constraint, observations: Array, actions: Array) -> Array:
    """The negative margins of one episode, with shape (T, K). They rank steps more finely than a cost of 0 or 1."""
    return np.nan_to_num(-constraint.margin_of_episode(observations, actions))
