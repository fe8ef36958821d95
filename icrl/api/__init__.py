"""The public functions that need torch."""

from icrl.api.evaluation import evaluate, plot_risk
from icrl.api.experts import make_expert
from icrl.api.explanation import explain
from icrl.api.exporting import export
from icrl.api.inferring import infer
from icrl.api.loading import load_constraint, load_policy
from icrl.api.reuse import refine, transfer
from icrl.api.shielding import load_shield, shield
from icrl.api.training import resume, train
from icrl.api.wrapping import constrain, make_vec_env
from icrl.runs.folder import Run

__all__ = [
    "Run",
    "constrain",
    "evaluate",
    "explain",
    "export",
    "infer",
    "load_constraint",
    "load_policy",
    "load_shield",
    "make_expert",
    "make_vec_env",
    "plot_risk",
    "refine",
    "resume",
    "shield",
    "train",
    "transfer",
]
