"""The public functions that need torch."""

from icrl.api.evaluation import evaluate, plot_risk
from icrl.api.explanation import explain
from icrl.api.loading import load_constraint, load_demos, load_policy, save_demos
from icrl.api.reuse import refine, transfer
from icrl.api.training import make_expert, train
from icrl.demos.data import Demos
from icrl.runs.folder import Run

__all__ = [
    "Demos",
    "Run",
    "evaluate",
    "explain",
    "load_constraint",
    "load_demos",
    "load_policy",
    "make_expert",
    "plot_risk",
    "refine",
    "save_demos",
    "train",
    "transfer",
]
