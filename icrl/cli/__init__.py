"""The `icrl` command: parse the arguments, call the command's function, print its result, and give the exit status."""

import argparse
import json
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any, TextIO

import icrl
from icrl.cli.commands import COMMANDS, GROUPS, Command
from icrl.cli.flags import COLUMNS
from icrl.core.errors import DivergedError, InputError, InputWarning, Interrupted
from icrl.core.terminal import printable
from icrl.core.types import Metrics

FAILED, BAD_INPUT, EVENTS_FOUND, NOT_ALL_JUDGED = 1, 2, 3, 4  # exit statuses
SIGNALLED = 128  # the shell's convention adds the signal's number to this


def main(argv: Sequence[str] | None = None) -> int:
    words = _with_reward_joined(sys.argv[1:] if argv is None else argv)
    try:
        arguments = vars(make_parser().parse_args(words))
        command, as_json = arguments.pop("command"), arguments.pop("json")
        with warnings.catch_warnings(action="default", category=InputWarning):
            warnings.showwarning = lambda message, *_, **__: _say(f"icrl: warning: {message}", sys.stderr)
            result = _call(command, arguments)
    except (InputError, DivergedError, OSError) as error:
        _say("\n".join([f"icrl: error: {error}", *getattr(error, "__notes__", ())]), sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else FAILED
    except KeyboardInterrupt as stop:
        print(f"icrl: interrupted. {stop}".strip(), file=sys.stderr)
        return SIGNALLED + (stop.signal_number if isinstance(stop, Interrupted) else signal.SIGINT)
    _say(json.dumps(result) if as_json else "\n".join(command.lines(result)), sys.stdout)
    return _exit_status(result)


def make_parser() -> argparse.ArgumentParser:
    about = (icrl.__doc__ or "").partition("\n")[0]
    parser = argparse.ArgumentParser(prog="icrl", description=about, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=icrl.__version__)
    top_level = parser.add_subparsers(required=True, metavar="COMMAND")
    groups = {"": top_level}
    for words, command in COMMANDS.items():
        group, _, name = words.rpartition(" ")
        if group not in groups:
            groups[group] = top_level.add_parser(group, help=GROUPS[group]).add_subparsers(
                required=True, metavar="ACTION"
            )
        own = groups[group].add_parser(name, help=command.about, description=command.about, allow_abbrev=False)
        own.set_defaults(command=command)
        roles = own.add_argument_group("roles in the recordings, where the names do not show them")
        for flag in command.flags:
            flag.add_to(roles if flag.keyword.startswith(COLUMNS) else own)
        own.add_argument("--json", action="store_true", help="Print the result as one JSON object.")
    return parser


def _with_reward_joined(words: Sequence[str]) -> list[str]:
    """Turn `--reward -gap` into `--reward=-gap`, since argparse would take the formula for a flag."""
    joined: list[str] = []
    for word in words:
        has_one_dash = word.startswith("-") and not word.startswith("--")
        if has_one_dash and joined[-1:] == ["--reward"]:
            joined[-1] = f"--reward={word}"
        else:
            joined.append(word)
    return joined


def _call(command: Command, arguments: dict[str, Any]) -> Metrics:
    """Call the command's function. A run that it returns is given as its summary, with the paths of its files."""
    options: dict[str, Any] = {}
    for keyword, value in arguments.items():
        if keyword.startswith(COLUMNS):
            options.setdefault("columns", {})[keyword.removeprefix(COLUMNS)] = value
        else:
            options[keyword] = value
    if "overrides" in options:
        from icrl.settings.yaml_input import parse_assignments

        options["overrides"] = parse_assignments(options["overrides"])
    result = command.call(**options)
    if isinstance(result, dict):
        return result
    files = {"learned_rule": result.path / "learned.rule", "picture": result.path / "result.png"}
    return result.summary | {key: str(file) if file.exists() else None for key, file in files.items()}


def _exit_status(result: Metrics) -> int:
    if result.get("failed"):
        return FAILED
    if result.get("events"):
        return EVENTS_FOUND
    if result.get("unjudged"):
        return NOT_ALL_JUDGED
    return 0


def _say(text: str, stream: TextIO) -> None:
    """Print a text. A reader such as `head` may stop early, which changes no exit status."""
    try:
        print(printable(text), file=stream, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # Python flushes it once more as it exits
