"""Read the YAML that users write: config, method and study files, and the values of `--set`."""

import reprlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from icrl.core.errors import InputError, unknown
from icrl.core.files import FORMAT_VERSION, check_version, read_bytes
from icrl.settings.fields import plain_key, requirement
from icrl.settings.migrations import warn_of_retired_keys, with_todays_keys

MAX_BYTES = 64 * 1024
MAX_DEPTH = 8

Model = TypeVar("Model", bound=BaseModel)


def read_config(path: Path, will_run: bool = False) -> dict[str, Any]:
    """Read a YAML file of `key: value` lines. Its format version is checked and left out.

    What version 1 stored gets today's keys. If the settings `will_run`, a warning names those that no longer act.
    """
    tree = _parse(read_bytes(path, MAX_BYTES), str(path))
    if not isinstance(tree, dict | None):
        raise InputError(f"{path}: expected `key: value` lines, such as `steps: 100000`.")
    tree = tree or {}
    version = tree.pop("format_version", FORMAT_VERSION)
    check_version(path, version)
    if version == 1 and will_run:
        warn_of_retired_keys(tree)
    return with_todays_keys(tree) if version == 1 else tree


def plain_keys(tree: Mapping[Any, Any], source: str) -> dict[str, Any]:
    """Normalise the spelling of the keys, and leave out those without a value."""
    plain = {plain_key(key): value for key, value in tree.items()}
    if len(plain) < len(tree):
        raise InputError(f"{source}: a key is set twice, in two spellings. Keep one.")
    return {key: value for key, value in plain.items() if value is not None}


def validated(model: type[Model], tree: Mapping[Any, Any], source: str) -> Model:
    """Make a model from a file's keys. An error names the `source`, the key and the fix."""
    given = plain_keys(tree, source)
    if unknown_keys := given.keys() - model.model_fields.keys():
        raise InputError(f"{source}: {unknown('key', min(unknown_keys), model.model_fields)}")
    try:
        return model.model_validate(given)
    except ValidationError as error:
        fault = error.errors()[0]
        key, value = str(fault["loc"][0]), reprlib.repr(fault["input"])
        if fault["type"] == "missing":
            raise InputError(f"{source}: '{key}' is missing. Add it.") from None
        raise InputError(f"{source}: bad value {value} for '{key}'. {requirement(error)}.") from None


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Read each `KEY=VALUE` of `--set`, whose value is YAML."""
    values = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not text.strip():
            raise InputError(f"--set {assignment}: expected KEY=VALUE, such as ppo.epochs=5.")
        values[key] = _parse(text, f"--set {key}")
    return values


class _Loader(yaml.SafeLoader):
    """A loader that refuses a repeated key, of which plain YAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = set()
        for key, _ in node.value:
            if str(key.value) in keys:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is set twice", problem_mark=key.start_mark)
            keys.add(str(key.value))
        return super().construct_mapping(node, deep)


def _check_structure(text: bytes | str) -> None:
    """Refuse deep nesting and aliases, with which a small file could fill the stack or the memory."""
    depth = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        mark: Any = event.start_mark
        if depth > MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"nested over {MAX_DEPTH} levels deep", problem_mark=mark)
        if isinstance(event, yaml.AliasEvent):
            raise yaml.MarkedYAMLError(problem="aliases are not read", problem_mark=mark)


def _parse(text: bytes | str, source: str) -> Any:
    try:
        _check_structure(text)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{source}{line}: {error.problem}. Write `key: value` lines, indented with spaces.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{source}: not readable as YAML ({str(error).splitlines()[0]}). Save it as UTF-8.") from None
