"""From an id, a class, a factory or an environment to a way of making copies of it."""

import sys
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path
from traceback import walk_tb
from typing import Any, NamedTuple

import gymnasium
from gymnasium.vector import VectorEnv

from icrl.core.errors import InputError, unknown
from icrl.core.files import stored_folder_of
from icrl.envs.own.copying import copied
from icrl.settings import catalog


class Maker(NamedTuple):
    """A way to make copies of a user's environment."""

    make: Callable[[], Any]
    time_limit: int | None = None  # that is left to the caller
    shared: bool = False  # whether `make` gives the same one each time
    original: Any = None  # that `make` copies


def imported(module: str) -> Any:
    """Import a user's module. The current folder is searched too, but never a run's or a study's."""
    places = [*sys.path, here := str(Path.cwd())]
    for name in () if module in sys.modules else module.split("."):
        spec = PathFinder.find_spec(name, places)
        if spec and spec.origin and (home := stored_folder_of(Path(spec.origin))):
            raise InputError(f"{home}: holds the module '{module}', which is not run. Move it out to use it.")
        places = list((spec and spec.submodule_search_locations) or ())
    if here not in sys.path and not stored_folder_of(Path(here)):
        sys.path.append(here)
    try:
        return import_module(module)
    except Exception as error:  # the user's code can raise anything
        advice = _import_advice(module, error)
        raise InputError(f"importing '{module}' failed ({type(error).__name__}: {error}). {advice}") from error


def _import_advice(module: str, error: Exception) -> str:
    """The path is at fault only if the module itself was not found."""
    missing = error.name if isinstance(error, ModuleNotFoundError) else None
    running = [frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__)]
    if any(name.partition(".")[0] == "safety_gymnasium" for name in (*running, missing or "")):
        return (
            "Safety-Gymnasium 1.0.0 needs Gymnasium 0.28.1 and MuJoCo 2.3.3, so it cannot be used beside icrl. "
            "Record episodes with it in a Python environment of its own, and give them to `icrl infer`."
        )
    if missing and f"{module}.".startswith(f"{missing}."):
        return "Run the command in its folder, or put that folder on PYTHONPATH."
    if missing:
        return f"The module was found, but it needs '{missing}'. Install that, or put it on PYTHONPATH."
    return "The module was found, and the error comes from its code or from a package that it imports."


def is_at_hand(task: str) -> bool:
    """Whether it can be made with no module of the user's that is not imported yet."""
    module, _, identifier = task.rpartition(":")
    return module in sys.modules if module else identifier in gymnasium.registry


def named_object(name: str) -> Any:
    module, _, identifier = name.rpartition(":")
    return getattr(imported(module), identifier, None) if module and not catalog.is_label(name) else None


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
    return Maker(partial(copied, environment), original=environment)


def _by_name(name: str, options: Mapping[str, Any]) -> Maker:
    if name == catalog.LOGS_ALONE:
        raise InputError(catalog.NO_SIMULATOR)
    if catalog.is_label(name):
        raise InputError(
            f"the environment {name} was given in Python, and no file holds it. "
            "Give it again there, as task=, or register it and train with --task module:Id."
        )
    module, _, identifier = name.rpartition(":")
    found = named_object(name)
    # Only an environment's class: a run folder must not be able to name any function and have it called.
    if isinstance(found, type) and issubclass(found, gymnasium.Env | VectorEnv):
        return Maker(partial(found, **options))
    if identifier not in gymnasium.registry:
        fix = (
            "Give an id that the module registers, an Env class or an icrl.MujocoTask"
            if module
            else "For your own, write module:Id"
        )
        raise InputError(f"{unknown('Gymnasium id', identifier, gymnasium.registry)} {fix}.")
    # Gymnasium's checker and time limit would refuse a step of six values.
    make = partial(gymnasium.make, identifier, max_episode_steps=-1, disable_env_checker=True, **options)
    return Maker(make, gymnasium.registry[identifier].max_episode_steps)
