"""From an id, a class, a factory or an environment to a way of making copies of it."""

import sys
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
from gymnasium.vector import VectorEnv

from icrl.core.errors import InputError, unknown
from icrl.settings import catalog


class Maker(NamedTuple):
    make: Callable[[], Any]
    time_limit: int | None = None  # that is left to the caller
    shared: bool = False  # whether `make` gives the same one each time


def imported(module: str) -> Any:
    """A module of the user's. As under `python`, the current folder is searched too."""
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        return import_module(module)
    except Exception as error:  # the user's code can raise anything
        raise InputError(
            f"importing '{module}' failed ({type(error).__name__}: {error}). "
            "Run the command in its folder, or put that folder on PYTHONPATH."
        ) from error


def maker(name: str, environment: Any, options: Mapping[str, Any]) -> Maker:
    """`environment` is what a Python caller gave in place of a name."""
    if environment is None:
        return _by_name(name, options)
    if not hasattr(environment, "step") or isinstance(environment, type):
        if not callable(environment):
            raise InputError(f"'task' is a {type(environment).__name__}. Give a name, an environment or a factory.")
        return Maker(partial(environment, **options))
    if options:
        raise InputError("'env.options' cannot change an environment that is already made. Give its class or id.")
    if isinstance(environment, VectorEnv):
        return Maker(lambda: environment, shared=True)
    return Maker(partial(deepcopy, environment))


def _by_name(name: str, options: Mapping[str, Any]) -> Maker:
    if catalog.is_label(name):
        raise InputError(
            f"the environment {name} was given in Python, and no file holds it. "
            "Give it again there, as task=, or register it and train with --task module:Id."
        )
    module, _, identifier = name.rpartition(":")
    found = getattr(imported(module), identifier, None) if module else None
    # Only an environment's class: a run folder must not be able to name any function and have it called.
    if isinstance(found, type) and issubclass(found, gymnasium.Env | VectorEnv):
        return Maker(partial(found, **options))
    if identifier not in gymnasium.registry:
        fix = "Give an id that the module registers, or an Env class" if module else "For your own, write module:Id"
        raise InputError(f"{unknown('Gymnasium id', identifier, gymnasium.registry)} {fix}.")
    # Gymnasium's checker and time limit would refuse a step of six values.
    make = partial(gymnasium.make, identifier, max_episode_steps=-1, disable_env_checker=True, **options)
    return Maker(make, gymnasium.registry[identifier].max_episode_steps)
