"""The `icrl` command. Each verb imports only the libraries that it needs."""

import argparse
import json
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any, TextIO

import icrl
from icrl.cli.commands import COMMANDS, GROUPS
from icrl.cli.parser import ROLE, Command, add_options, function_of
from icrl.core.errors import DivergedError, InputError, InputWarning, Interrupted
from icrl.core.terminal import printable
from icrl.core.types import Metrics

EVENTS_FOUND, NOT_ALL_JUDGED = 3, 4  # exit statuses


def main(argv: Sequence[str] | None = None) -> int:
    words = _with_formulas(sys.argv[1:] if argv is None else argv)
    try:
        arguments = vars(parser_for(words[:2]).parse_args(words))
        command, as_json = arguments.pop("command"), arguments.pop("json")
        with warnings.catch_warnings(action="default", category=InputWarning):
            warnings.showwarning = lambda message, *_, **__: _say(f"icrl: warning: {message}", sys.stderr)
            result = _result(command, arguments)
    except (InputError, DivergedError, OSError) as error:
        _say("\n".join([f"icrl: error: {error}", *getattr(error, "__notes__", ())]), sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt as stop:
        print(f"icrl: interrupted. {stop}".strip(), file=sys.stderr)
        return 128 + (stop.signal_number if isinstance(stop, Interrupted) else signal.SIGINT)
    _say(json.dumps(result) if as_json else "\n".join(command.lines(result)), sys.stdout)
    if result.get("failed"):
        return 1
    return EVENTS_FOUND if result.get("events") else NOT_ALL_JUDGED if result.get("unjudged") else 0


def _say(text: str, stream: TextIO) -> None:
    """A reader such as `head` may stop early, which changes no exit status."""
    try:
        print(printable(text), file=stream, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # Python flushes it once more as it exits


def _result(command: Command, arguments: dict[str, Any]) -> Metrics:
    options = {name: value for name, value in arguments.items() if not name.startswith(ROLE)}
    if columns := {name.removeprefix(ROLE): arguments[name] for name in arguments if name not in options}:
        options["columns"] = columns
    if "overrides" in options:
        from icrl.settings.yaml_input import parse_assignments

        options["overrides"] = parse_assignments(options["overrides"])
    result = function_of(command.runs or command.function)(**{**command.defaults, **options})
    if isinstance(result, dict):
        return result
    files = {"learned_rule": result.path / "learned.rule", "picture": result.path / "result.png"}
    return result.summary | {key: str(file) if file.exists() else None for key, file in files.items()}


def _with_formulas(words: Sequence[str]) -> list[str]:
    """argparse would take the `-gap` of `--reward -gap` for a flag."""
    joined: list[str] = []
    for word in words:
        is_formula = joined[-1:] == ["--reward"] and word.startswith("-") and not word.startswith("--")
        joined.append(f"{joined.pop()}={word}" if is_formula else word)
    return joined


def parser_for(asked: Sequence[str] | None = None) -> argparse.ArgumentParser:
    """Only the command that the `asked` words begin with gets its flags, or with None every command."""
    about = (icrl.__doc__ or "").partition("\n")[0]
    parser = argparse.ArgumentParser(prog="icrl", description=about, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=icrl.__version__)
    groups = {"": parser.add_subparsers(required=True, metavar="COMMAND")}
    for words, command in COMMANDS.items():
        group, _, name = words.rpartition(" ")
        if group not in groups:
            groups[group] = (
                groups[""].add_parser(group, help=GROUPS[group]).add_subparsers(required=True, metavar="ACTION")
            )
        own = groups[group].add_parser(name, help=command.about, description=command.about, allow_abbrev=False)
        own.set_defaults(command=command)
        if asked is None or f"{' '.join(asked)} ".startswith(f"{words} "):
            add_options(own, command)
        own.add_argument("--json", action="store_true", help="Print the result as one JSON object.")
    return parser
