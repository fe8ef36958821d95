"""Read the YAML that users write: a config file, and the values of `--set`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from icrl.core.errors import InputError
from icrl.core.files import FORMAT_VERSION, check_version, read_bytes

MAX_BYTES = 64 * 1024
MAX_DEPTH = 8


def read_config(path: Path) -> dict[str, Any]:
    tree = _parse(read_bytes(path, MAX_BYTES), str(path))
    if not isinstance(tree, dict | None):
        raise InputError(f"{path}: expected `key: value` lines, such as `steps: 100000`.")
    tree = tree or {}
    check_version(path, tree.pop("format_version", FORMAT_VERSION))
    return tree


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    values = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not text.strip():
            raise InputError(f"--set {assignment}: expected KEY=VALUE, such as ppo.epochs=5.")
        values[key] = _parse(text, f"--set {key}")
    return values


class _Loader(yaml.SafeLoader):
    """Refuses what plain YAML would lose silently or expand without bound."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is set twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _parse(text: bytes | str, source: str) -> Any:
    try:
        depth = 0
        for event in yaml.parse(text, _Loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            mark: Any = event.start_mark
            if depth > MAX_DEPTH:
                raise yaml.MarkedYAMLError(problem=f"nested over {MAX_DEPTH} levels deep", problem_mark=mark)
            if isinstance(event, yaml.AliasEvent):
                raise yaml.MarkedYAMLError(problem="aliases are not read", problem_mark=mark)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{source}{line}: {error.problem}. Write `key: value` lines, indented with spaces.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{source}: not readable as YAML ({str(error).splitlines()[0]}). Save it as UTF-8.") from None
