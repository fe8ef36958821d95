"""Make each command's flags from its function, so that an option is declared once.

A parameter is a flag. Its help is its line in the docstring's `Args`, or else that of the setting of its name. Only
the function of the command that was asked for is imported, since some take seconds.
"""

import argparse
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from importlib import import_module
from types import UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin

import docstring_parser
from pydantic.fields import FieldInfo

from icrl.cli import printing
from icrl.core.types import Metrics
from icrl.settings.columns import ColumnSettings

HELP = {
    "resume": "Go on from this run's last checkpoint, with its own settings.",
    "trust": "Import the module of a user's own model, if the run needs one. That runs its code.",
    "config": "Settings, as a YAML file.",
    "overrides": "One setting, as KEY=VALUE.",
}
SPELLINGS = {
    "overrides": ["--set"],
    "features": ["--feature"],
    "methods": ["--method"],
    "true_cost": ["--no-true-cost"],
}
PYTHON_ONLY = ("progress", "callbacks", "known_cost", "timed")
ROLE = "role "  # before the name of a column's role, among the parsed arguments


class Command(NamedTuple):
    about: str  # for the list of commands
    function: str  # module:name, within the package
    positional: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()  # that the function takes as further keywords
    python_only: tuple[str, ...] = ()
    defaults: Mapping[str, Any] = {}  # where the function has none
    runs: str = ""  # what is called in the function's place, if its result needs more words
    lines: Callable[[Metrics], list[str]] = printing.lines


class Option(NamedTuple):
    name: str
    kinds: tuple[Any, ...]  # the types that it takes, without their parameters
    default: Any  # Ellipsis where there is none
    help: str | None  # from the docstring


def function_of(place: str) -> Callable[..., Any]:
    module, name = place.split(":")
    return getattr(import_module(f"icrl.{module}"), name)


def _options_of(function: Callable[..., Any]) -> Iterator[Option]:
    helps = {one.arg_name: one.description for one in docstring_parser.google.parse(function.__doc__).params}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind != parameter.VAR_KEYWORD:
            default = ... if parameter.default is parameter.empty else parameter.default
            yield Option(name, _kinds(parameter.annotation), default, helps.get(name))


def _kinds(annotation: Any) -> tuple[Any, ...]:
    """`Sequence[str] | None` takes a Sequence or None."""
    members = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    return tuple(get_origin(one) or one for one in members)


def add_options(parser: argparse.ArgumentParser, command: Command) -> None:
    options = list(_options_of(function_of(command.function)))
    for option in _all_options(command, options):
        if option.name == "columns":
            roles = parser.add_argument_group("roles in the recordings, where the names do not show them")
            for name, field in ColumnSettings.model_fields.items():
                if name not in (one.name for one in options):
                    _add(roles, _of_field(name, field), dest=ROLE + name)
        elif option.name in command.positional:
            parser.add_argument(option.name, metavar=option.name.upper(), help=_help(option))
        elif option.name not in (*PYTHON_ONLY, *command.python_only):
            _add(parser, option._replace(default=command.defaults.get(option.name, option.default)), option.name)


def _all_options(command: Command, options: list[Option]) -> Iterator[Option]:
    yield from options
    for name in command.settings:
        if name == "solve":
            from icrl.tabular.options import SolveSettings

            taken = {one.name for one in options}
            yield from (_of_field(*one) for one in SolveSettings.model_fields.items() if one[0] not in taken)
        else:
            yield Option(name, (), None, None)


def _of_field(name: str, field: FieldInfo) -> Option:
    kinds = (bool,) if field.default is False else (Sequence,) if field.default == () else ()
    return Option(name, kinds, field.default, field.description)


@cache
def _settings() -> dict[str, FieldInfo]:
    """By the names of their flags. A command that takes none of them does not load them."""
    from icrl.settings.schema import LogSettings, RuleSettings, Settings, ShiftSettings, WandbSettings

    parts = (LogSettings, RuleSettings, ShiftSettings, Settings)
    renamed = {"dynamics_noise": Settings.model_fields["noise"], "wandb": WandbSettings.model_fields["mode"]}
    return {name: field for part in parts for name, field in part.model_fields.items()} | renamed


def _help(option: Option) -> str:
    text = option.help or HELP.get(option.name) or _settings()[option.name].description or ""
    return text.replace("Null ", "The default ").replace("%", "%%")


def _add(parser: Any, option: Option, dest: str) -> None:
    kinds, how = option.kinds, dict[str, Any]()
    if bool in kinds:
        how["action"] = "store_false" if option.default is True else "store_true"
    elif Sequence in kinds or Mapping in kinds:
        how["action"] = "append"
    elif option.help and kinds[:1] in ((int,), (float,)):  # a setting is left as text, for its own check
        how["type"] = kinds[0]
    flags = SPELLINGS.get(option.name, [f"--{option.name.replace('_', '-')}"])
    if bool not in kinds:
        how["metavar"] = flags[0].lstrip("-").replace("-", "_").upper()
    shown = option.default not in (..., None, ()) and bool not in kinds
    text = _help(option) + f" Default: {option.default}." * shown + " May repeat." * (how.get("action") == "append")
    parser.add_argument(*flags, dest=dest, required=option.default is ..., default=argparse.SUPPRESS, help=text, **how)
