"""A rule, and a run's policy and shield, as files that need nothing of this package."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from icrl.constraints.constraint import Constraint
from icrl.constraints.rules.rule import Rule
from icrl.core.arguments import PathLike, as_path, new_file
from icrl.core.errors import InputError, unknown
from icrl.core.files import write_whole
from icrl.core.spaces import input_name, symbol
from icrl.exports.c import c_files
from icrl.exports.casadi_module import casadi_module
from icrl.exports.stl import stl_file
from icrl.language.reading import is_rule_file, read_rule
from icrl.language.specification import Input
from icrl.runs.loading import on_its_own_inputs, read_constraint

FORMATS = ("onnx", "c", "casadi", "stl")

Files = dict[str, tuple[str, bytes]]  # by what each holds: its name and its content


def export(
    run: PathLike,
    out: PathLike,
    format: str = "onnx",
    *,
    name: str = "rule",
    inputs: Sequence[str] = (),
    trust: bool = False,
) -> dict[str, str]:
    """Write a rule as ONNX, C, CasADi or STL, with its verdict and its margins.

    As ONNX, its shield and a run's policy are written too. It gives the path of each file, by what the file holds.

    Args:
        run: A run's folder, or a .rule file.
        out: The folder for the new files.
        format: onnx, c (C99), casadi (for an MPC) or stl (for RTAMT).
        name: For c, casadi and stl: the name of the files, which also begins each name in C.
        inputs: The members of a group such as lidar_*, with commas between them, if the .rule file does not list them.
    """
    path = as_path(run)
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name):
        raise InputError(f"bad value {name!r} for 'name'. Give words of a to z and digits, such as van_2.")
    if inputs and not is_rule_file(path):
        raise InputError(f"{path}: a run knows its inputs. Give 'inputs' only with a .rule file.")
    if format != "onnx":
        rule = _rule_of_file(path, inputs) if is_rule_file(path) else read_constraint(path, trust)
        return _written(_source(rule, path, format, name), as_path(out))
    from icrl.api import onnx_files  # which loads torch

    if is_rule_file(path):
        files = onnx_files.of_rule(_rule_of_file(path, inputs)) | onnx_files.of_shield(path, trust)
    else:
        files = onnx_files.of_run(path, trust)
    return _written(files, as_path(out))


def _rule_of_file(path: Path, inputs: Sequence[str]) -> Rule:
    """The rule of a file, in which the `inputs` are declared too."""
    written = read_rule(path)
    listed = inputs if isinstance(inputs, str) else ",".join(inputs)
    members = [symbol(input_name(name)) for name in listed.split(",") if name.strip()]
    added = {member: Input() for member in members if member not in written.declared}
    _check_has_terms(bool(written.terms), path)
    rule = on_its_own_inputs(replace(written, declared={**written.declared, **added}))
    if unused := [member for member in added if member not in rule.specification.inputs]:
        raise InputError(f"{path}: no term uses the input '{unused[0]}'. Check its spelling in 'inputs'.")
    return rule


def _check_has_terms(has_terms: bool, path: Path) -> None:
    if not has_terms:
        raise InputError(f"{path}: the rule has no terms, so every step would be unknown. Give one that has some.")


def _source(rule: Constraint, path: Path, format: str, name: str) -> Files:
    """The files of the formats that are source code, which only a rule has."""
    if not isinstance(rule, Rule):
        raise InputError(f"{path}: its constraint is a network, which exports only as onnx. Leave out the format.")
    terms = rule.specification.only(rule.specification.terms)
    _check_has_terms(bool(terms.terms), path)
    if format == "c":
        header, source = c_files(terms, name)
        return {"header": (f"{name}.h", header.encode()), "source": (f"{name}.c", source.encode())}
    if format == "casadi":
        return {"casadi": (f"{name}_casadi.py", casadi_module(terms, name).encode())}
    # A run without a clock counts time in steps. A file may just not say how long they take.
    step = terms.step if is_rule_file(path) else rule.memory.dt
    return {"stl": (f"{name}.stl", stl_file(terms, name, step).encode())}


def _written(files: Files, out: Path) -> dict[str, str]:
    """Write all the files or none, since a header without its source would stand in the way of the next try."""
    paths = {key: new_file(out / name, [Path(name).suffix]) for key, (name, _) in files.items()}
    try:
        for key, (_, content) in files.items():
            write_whole(paths[key], content)
    except BaseException:
        for path in paths.values():
            path.unlink(missing_ok=True)
        raise
    return {key: str(path) for key, path in paths.items()}
