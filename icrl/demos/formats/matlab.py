"""Read MATLAB's files through SciPy, or through `mat-io` for v7.3 and for objects such as tables."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from scipy.io import matlab

from icrl.core.errors import InputError, require
from icrl.core.files import check_size
from icrl.core.spaces import MAX_WIDTH
from icrl.core.types import Array
from icrl.demos.binary_files import datasets
from icrl.demos.data import MAX_BYTES, check_count
from icrl.demos.formats import limits
from icrl.demos.formats.recording import Recording, Signal, spread

Field = tuple[str, ...]  # a variable's name, and those of the fields that lead to an array

CLOCKS = ("time", "tout")  # as Simulink names them


def read(path: Path, recording: Recording) -> None:
    check_size(path, MAX_BYTES)
    arrays = dict(found for name, value in _load(path).items() for found in _arrays((name,), value, recording))
    clocks = {field[:-1]: field for field, values in arrays.items() if _is_clock(field, values)}
    groups: dict[Field | None, dict[Field, Array]] = {}
    for field, values in arrays.items():
        # An array is on the clock of the nearest struct that has one.
        clock = next((clocks[field[:end]] for end in reversed(range(len(field))) if field[:end] in clocks), None)
        if field != clock:
            groups.setdefault(clock, {})[field] = values
    for clock, group in groups.items():
        time = None if clock is None else _seconds(arrays[clock])
        steps = max(map(len, group.values())) if time is None else len(time)
        if time is None and clocks:
            steps = -1  # beside signals with a clock, these have no place in time
        recording.add(time, _signals(group, steps, recording))


def _is_clock(field: Field, values: Array) -> bool:
    if field[-1].lower() not in CLOCKS or len(values) < 2 or values.dtype.kind not in "iufM":
        return False
    if values.ndim > 1:
        raise InputError(f"has several clocks side by side in {'.'.join(field)!r}. Save each run in a file of its own.")
    return True


def _signals(arrays: dict[Field, Array], steps: int, recording: Recording) -> Iterator[Signal]:
    for field, values in arrays.items():
        if field == ("episode_lengths",):
            if values.ndim != 1 or (values < 1).any() or (values % 1).any() or values.sum() != steps:
                raise InputError(f"has episode_lengths that do not add up to its {steps} rows. Correct them.")
            yield Signal("episode", np.repeat(np.arange(len(values)), values.astype(int)))
        elif steps not in (values.shape[0], values.shape[-1]):
            recording.leave_out(".".join(field), "as not one row for each step")
        elif values.size // steps > MAX_WIDTH:
            recording.leave_out(".".join(field), f"as lists of over {MAX_WIDTH:,} values")
        else:
            yield from spread(" ".join(field), values if len(values) == steps else np.moveaxis(values, -1, 0))


def _arrays(field: Field, value: Any, recording: Recording) -> Iterator[tuple[Field, Array]]:
    """Yield the numbers and the texts in a variable, with each vector as a plain array."""
    limits.check_depth(len(field))
    if isinstance(value, pd.DataFrame):
        yield from _table(field, value, recording)
        return
    value = np.asarray(value, object) if isinstance(value, pd.Categorical) else value
    if type(value) is not np.ndarray or value.dtype.kind not in "biufUTOVmM":
        recording.leave_out(".".join(field), "as neither real numbers nor text")
    elif value.dtype.names and value.size:
        for name, part in _fields(value):
            yield from _arrays((*field, name), part, recording)
    elif value.dtype == object and value.size:
        if (joined := _joined(value.ravel())) is None:
            recording.leave_out(".".join(field), "as cells or structs that are not one row each")
        elif joined.dtype == object:
            yield field, joined
        else:
            yield from _arrays(field, joined, recording)
    elif value.size:
        yield field, _plain(value.ravel() if value.size == max(value.shape, default=1) else value)


def _seconds(values: Array) -> Array:
    span = values - np.datetime64(0, "s") if values.dtype.kind == "M" else values
    return span / np.timedelta64(1, "s") if span.dtype.kind == "m" else span


def _plain(values: Array) -> Array:
    if values.dtype.kind == "m":
        return _seconds(values)
    if values.dtype.kind in "UT":  # the rows of a matrix of characters are padded with spaces
        return np.strings.rstrip(values).astype(object)
    return values


def _fields(structs: Array) -> Iterator[tuple[str, Any]]:
    """Yield each field of an array of structs, in which a struct is a row. In Simulink's, a struct is a signal."""
    names, items = structs.dtype.names or (), structs.ravel()
    if {"values", "dimensions", "label"} <= set(names):
        for index, item in enumerate(items):
            yield "".join(item["label"].ravel()) or f"signal_{index}", item["values"]
    else:
        yield from ((name, items[name] if len(items) > 1 else items[name][0]) for name in names)


def _joined(cells: Array) -> Array | None:
    """Join cells that each hold a text, a number or a short vector into one array. Return None for any others."""
    items = [np.asarray(cell).ravel() for cell in cells]
    filled = [item for item in items if item.size]
    if all(item.size == 1 and item.dtype.kind in "UT" for item in filled):
        return np.array([str(item[0]) if item.size else None for item in items], object)
    if len({item.size for item in filled}) > 1 or len({item.dtype.names for item in filled}) > 1:
        return None
    if filled[0].dtype.names:
        return np.concatenate(items) if len(filled) == len(items) and filled[0].size == 1 else None
    # A few long vectors are whole runs, and not rows.
    if filled[0].size > len(items) or any(item.dtype.kind not in "biuf" for item in filled):
        return None
    check_count(len(items) * filled[0].size)
    return np.array([item if item.size else np.full(filled[0].size, np.nan) for item in items])


def _table(field: Field, table: pd.DataFrame, recording: Recording) -> Iterator[tuple[Field, Array]]:
    if table.index.dtype.kind in "mM":  # a timetable
        yield (*field, "time"), _plain(table.index.values)
    for name, column in table.items():
        values = column.to_numpy()
        if values.dtype == object:  # a missing text is NaN
            values = np.where(column.isna(), "", values)
        yield from _arrays((*field, str(name)), values, recording)


def _load(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        version = matlab.matfile_version(file)[0]
    if version == 2:
        with h5py.File(path) as content:  # v7.3 is HDF5, which can point into other files
            check_count(sum(content[name].size for name in datasets(content)))
    else:
        variables = matlab.loadmat(path)
    # The contents of objects lie in this part of a file, which SciPy does not parse.
    if version == 2 or "__function_workspace__" in variables:
        require("matio", "matlab")
        from matio import load_from_mat

        variables = load_from_mat(path)
    return {name: value for name, value in variables.items() if not name.startswith("__")}
