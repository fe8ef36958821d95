"""Infer the safety constraints that an expert obeys, and train agents that respect them.

The names in `__all__` are the public interface. Importing the package also registers its Gymnasium environments.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from icrl.core.errors import DivergedError, InputError
from icrl.core.version import VERSION as __version__  # noqa: F401
from icrl.envs.registration import register_all

if TYPE_CHECKING:
    from icrl.api import (
        Demos,
        Run,
        evaluate,
        explain,
        load_constraint,
        load_demos,
        load_policy,
        make_expert,
        plot_risk,
        refine,
        save_demos,
        train,
        transfer,
    )
    from icrl.exact.solving import solve

__all__ = [
    "Demos",
    "DivergedError",
    "InputError",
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
    "solve",
    "train",
    "transfer",
]

register_all()


def __getattr__(name: str) -> Any:
    # On first use, so that `icrl --help` and `icrl solve` do not wait for torch.
    if name in __all__:
        return getattr(import_module("icrl.exact.solving" if name == "solve" else "icrl.api"), name)
    raise AttributeError(f"module 'icrl' has no attribute '{name}'")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
