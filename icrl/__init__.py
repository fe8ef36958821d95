"""Infer the safety constraints that an expert obeys, and train agents that respect them.

The names in `__all__` are the public interface. Importing the package also registers its Gymnasium environments.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from icrl.core.errors import DivergedError, InputError, InputWarning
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
    from icrl.api import (
        Run,
        constrain,
        evaluate,
        explain,
        export,
        infer,
        load_constraint,
        load_policy,
        load_shield,
        make_expert,
        make_vec_env,
        plot_risk,
        refine,
        resume,
        shield,
        train,
        transfer,
    )
    from icrl.comparison.ranking import compare
    from icrl.constraints.model import ConstraintModel
    from icrl.demos.data import Demos
    from icrl.envs.mjcf import MujocoTask
    from icrl.envs.own.costs import CostInInfo
    from icrl.exact.solving import solve
    from icrl.guards.stream import Monitor
    from icrl.recordings import check_demos, check_env, load_demos, save_demos
    from icrl.reports.monitoring import monitor
    from icrl.reports.writing import report
    from icrl.runs.callbacks import Progress
    from icrl.studies.sweeping import sweep

__all__ = [
    "ConstraintModel",
    "CostInInfo",
    "Demos",
    "DivergedError",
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
    "make_expert",
    "make_vec_env",
    "monitor",
    "plot_risk",
    "refine",
    "report",
    "resume",
    "save_demos",
    "shield",
    "solve",
    "sweep",
    "train",
    "transfer",
]

_OUTSIDE_API = {
    "ConstraintModel": "icrl.constraints.model",
    "Progress": "icrl.runs.callbacks",
    "compare": "icrl.comparison.ranking",
    "Monitor": "icrl.guards.stream",
    "monitor": "icrl.reports.monitoring",
    "report": "icrl.reports.writing",
    "sweep": "icrl.studies.sweeping",
    "CostInInfo": "icrl.envs.own.costs",
    "MujocoTask": "icrl.envs.mjcf",
    "Demos": "icrl.demos.data",
    "solve": "icrl.exact.solving",
    **dict.fromkeys(("check_demos", "check_env", "load_demos", "save_demos"), "icrl.recordings"),
}

register_all()


def __getattr__(name: str) -> Any:
    # On first use, so that `icrl --help` and `icrl solve` do not wait for torch.
    if name in __all__:
        return getattr(import_module(_OUTSIDE_API.get(name, "icrl.api")), name)
    raise AttributeError(f"module 'icrl' has no attribute '{name}'")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
