"""Make each command's flags from its function, so that an option is declared once.

A parameter is a flag. Its help is its line in the docstring's `Args`, or else that of the setting of its name. The
function is read as text, since importing it could take seconds.
"""

import argparse
import ast
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import docstring_parser
from pydantic.fields import FieldInfo

from icrl.cli import printing
from icrl.core.types import Metrics
from icrl.settings.schema import ColumnSettings, LogSettings, RuleSettings, Settings, ShiftSettings, WandbSettings

SETTINGS = {
    **{name: field for part in (LogSettings, RuleSettings, ShiftSettings) for name, field in part.model_fields.items()},
    **Settings.model_fields,
    "dynamics_noise": Settings.model_fields["noise"],
    "wandb": WandbSettings.model_fields["mode"],
}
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
    "normaliser": ["--normaliser", "--normalizer"],
}
PYTHON_ONLY = ("progress", "callbacks", "known_cost", "timed")
ROLE = "role "  # before the name of a column's role, among the parsed arguments


class Command(NamedTuple):
    function: str  # module:name, within the package
    positional: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()  # that the function takes as further keywords
    python_only: tuple[str, ...] = ()
    defaults: Mapping[str, Any] = {}  # where the function has none
    runs: str = ""  # what is called in the function's place, if its result needs more words
    lines: Callable[[Metrics], list[str]] = printing.lines


class Option(NamedTuple):
    name: str
    annotation: str
    default: Any  # Ellipsis where there is none
    help: str | None  # from the docstring


@cache
def declared(function: str) -> tuple[str, list[Option]]:
    """Its first line, and its parameters."""
    module, name = function.split(":")
    tree = ast.parse(files("icrl").joinpath(*f"{module.replace('.', '/')}.py".split("/")).read_bytes())
    node = next(one for one in tree.body if isinstance(one, ast.FunctionDef) and one.name == name)
    text, parameters = docstring_parser.google.parse(ast.get_docstring(node)), node.args
    helps = {one.arg_name: one.description for one in text.params}
    defaults = [None] * (len(parameters.args) - len(parameters.defaults)) + parameters.defaults + parameters.kw_defaults
    options = [
        Option(
            one.arg,
            ast.unparse(one.annotation or ast.Name("")),
            ast.literal_eval(default) if default else ...,
            helps.get(one.arg),
        )
        for one, default in zip(parameters.args + parameters.kwonlyargs, defaults, strict=True)
    ]
    return text.short_description or "", options


def add_options(parser: argparse.ArgumentParser, command: Command) -> None:
    options = declared(command.function)[1]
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
            yield Option(name, "", None, None)


def _of_field(name: str, field: FieldInfo) -> Option:
    kind = "bool" if field.default is False else "Sequence" if field.default == () else ""
    return Option(name, kind, field.default, field.description)


def _help(option: Option) -> str:
    text = option.help or HELP.get(option.name) or SETTINGS[option.name].description or ""
    return text.replace("Null ", "The default ").replace("%", "%%")


def _add(parser: Any, option: Option, dest: str) -> None:
    kinds, how = option.annotation.split(" | "), dict[str, Any]()
    if "bool" in kinds:
        how["action"] = "store_false" if option.default is True else "store_true"
    elif any(kind.startswith(("Sequence", "Mapping")) for kind in kinds):
        how["action"] = "append"
    elif option.help and kinds[0] in ("int", "float"):  # a setting is left as text, for its own check
        how["type"] = int if kinds[0] == "int" else float
    flags = SPELLINGS.get(option.name, [f"--{option.name.replace('_', '-')}"])
    if "bool" not in kinds:
        how["metavar"] = flags[0].lstrip("-").replace("-", "_").upper()
    shown = option.default not in (..., None, ()) and "bool" not in kinds
    text = _help(option) + f" Default: {option.default}." * shown + " May repeat." * (how.get("action") == "append")
    parser.add_argument(*flags, dest=dest, required=option.default is ..., default=argparse.SUPPRESS, help=text, **how)
