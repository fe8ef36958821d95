"""Infer the safety constraints that an expert obeys, and train agents that respect them.

The names in `__all__` are the public interface. Importing the package also registers its Gymnasium environments, as
soon as Gymnasium is imported too.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from icrl.core.errors import DivergedError, InputError, InputWarning
from icrl.core.lazy import when_imported
from icrl.core.version import VERSION as __version__  # noqa: F401

try:
    from icrl.envs.registration import register_all
except ModuleNotFoundError as error:
    if error.name == "icrl.envs":
        error.add_note(
            "This clone has no symbolic links, as on Windows. Run `pip install .`, and work in another folder."
        )
    raise

if TYPE_CHECKING:
    from icrl.api.environments import check_env
    from icrl.api.evaluation import evaluate, plot_risk
    from icrl.api.experts import make_expert
    from icrl.api.explanation import explain
    from icrl.api.exporting import export
    from icrl.api.inferring import infer
    from icrl.api.loading import load_constraint, load_policy
    from icrl.api.recordings import check_demos, load_demos, save_demos
    from icrl.api.reuse import refine, transfer
    from icrl.api.shielding import load_shield, shield
    from icrl.api.sorting import sort_demos
    from icrl.api.training import resume, train
    from icrl.api.wrapping import constrain, make_vec_env
    from icrl.benchmarking.evidence import Answer, Evidence
    from icrl.benchmarking.running import make_benchmark, run_benchmark
    from icrl.comparison.ranking import compare
    from icrl.constraints.likelihood.model import ConstraintModel
    from icrl.demos.data import Demos
    from icrl.envs.mjcf import MujocoTask
    from icrl.envs.own.costs import CostInInfo
    from icrl.guards.stream import Monitor
    from icrl.reports.monitoring import monitor
    from icrl.reports.writing import report
    from icrl.runs.callbacks import Progress
    from icrl.runs.folder import Run
    from icrl.studies.sweeping import sweep
    from icrl.tabular.solving import solve

__all__ = [
    "Answer",
    "ConstraintModel",
    "CostInInfo",
    "Demos",
    "DivergedError",
    "Evidence",
    "InputError",
    "InputWarning",
    "Monitor",
    "MujocoTask",
    "Progress",
    "Run",
    "check_demos",
    "check_env",
    "compare",
    "constrain",
    "evaluate",
    "explain",
    "export",
    "infer",
    "load_constraint",
    "load_demos",
    "load_policy",
    "load_shield",
    "make_benchmark",
    "make_expert",
    "make_vec_env",
    "monitor",
    "plot_risk",
    "refine",
    "report",
    "resume",
    "run_benchmark",
    "save_demos",
    "shield",
    "solve",
    "sort_demos",
    "sweep",
    "train",
    "transfer",
]

_MODULES = {
    "icrl.api.environments": "check_env",
    "icrl.api.evaluation": "evaluate plot_risk",
    "icrl.api.experts": "make_expert",
    "icrl.api.explanation": "explain",
    "icrl.api.exporting": "export",
    "icrl.api.inferring": "infer",
    "icrl.api.loading": "load_constraint load_policy",
    "icrl.api.recordings": "check_demos load_demos save_demos",
    "icrl.api.reuse": "refine transfer",
    "icrl.api.shielding": "load_shield shield",
    "icrl.api.sorting": "sort_demos",
    "icrl.api.training": "resume train",
    "icrl.api.wrapping": "constrain make_vec_env",
    "icrl.benchmarking.evidence": "Answer Evidence",
    "icrl.benchmarking.running": "make_benchmark run_benchmark",
    "icrl.comparison.ranking": "compare",
    "icrl.constraints.likelihood.model": "ConstraintModel",
    "icrl.demos.data": "Demos",
    "icrl.envs.mjcf": "MujocoTask",
    "icrl.envs.own.costs": "CostInInfo",
    "icrl.guards.stream": "Monitor",
    "icrl.reports.monitoring": "monitor",
    "icrl.reports.writing": "report",
    "icrl.runs.callbacks": "Progress",
    "icrl.runs.folder": "Run",
    "icrl.studies.sweeping": "sweep",
    "icrl.tabular.solving": "solve",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}

when_imported("gymnasium", register_all)


def __getattr__(name: str) -> Any:
    # On first use, so that each function waits only for the libraries that it needs.
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'icrl' has no attribute '{name}'")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
