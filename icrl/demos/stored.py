"""Write and read demonstrations as icrl saves them: as an .npz that comes back exactly, or as CSV."""

import csv
import io
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from icrl.core.files import FORMAT_VERSION
from icrl.core.types import Array
from icrl.demos.data import Demos, checked_demos

REQUIRED = ("observations", "actions", "episode_lengths")
OPTIONAL = ("rewards", "observation_names", "action_names", "times")
ROWS_AT_ONCE = 10_000


def npz_bytes(demos: Demos) -> bytes:
    """Write an .npz. A column of text is saved as codes and JSON, since NumPy would pad all cells to the longest."""
    about: dict[str, Any] = {"extras": {}}
    arrays: dict[str, Any] = {}
    if demos.episode_labels is not None:
        about["episode_labels"] = demos.episode_labels.tolist()
    if demos.units or demos.time_unit != "s":
        about |= {"units": dict(demos.units), "time_unit": demos.time_unit}
    for at, (name, values) in enumerate(demos.extras.items()):
        if values.dtype == object:
            codes: dict[str, int] = {}
            arrays[f"extra_{at}"] = [codes.setdefault(cell, len(codes)) for cell in values]
            about["extras"][name] = list(codes)
        else:
            arrays[f"extra_{at}"] = values
            about["extras"][name] = None
    if about != {"extras": {}}:
        arrays["about"] = np.frombuffer(json.dumps(about).encode(), np.uint8)
    # The required arrays come last, so that damage which hides the end of the list cannot go unnoticed.
    arrays |= {name: rows for name in (*OPTIONAL, *REQUIRED) if (rows := getattr(demos, name)) is not None}
    content = io.BytesIO()
    np.savez_compressed(content, format_version=FORMAT_VERSION, **arrays)
    return content.getvalue()


def from_npz(arrays: Mapping[str, Array]) -> Demos:
    about = json.loads(arrays["about"].tobytes()) if "about" in arrays else {"extras": {}}
    extras = {
        name: arrays[f"extra_{at}"] if texts is None else np.array(texts, object)[arrays[f"extra_{at}"]]
        for at, (name, texts) in enumerate(about["extras"].items())
    }
    given = {name: arrays[name] for name in (*REQUIRED, *OPTIONAL) if name in arrays or name in REQUIRED}
    units = {str(name): str(unit) for name, unit in about.get("units", {}).items()}
    labels, time_unit = about.get("episode_labels"), str(about.get("time_unit", "s"))
    return checked_demos(**given, episode_labels=labels, extras=extras, units=units, time_unit=time_unit)


def csv_bytes(demos: Demos) -> bytes:
    columns, units = _columns_and_units(demos)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    if units:
        writer.writerow(_cells(np.array([units.get(title, "") for title in columns], object)))
    for first in range(0, len(demos.actions), ROWS_AT_ONCE):
        parts = (_cells(values[first : first + ROWS_AT_ONCE]) for values in columns.values())
        writer.writerows(zip(*parts, strict=True))
    return text.getvalue().encode()


def _columns_and_units(demos: Demos) -> tuple[dict[str, Array], dict[str, str]]:
    """Title the columns so that reading the file gives each its role again."""
    lengths, labels = demos.episode_lengths, demos.labels
    are_unique = len(set(labels.tolist())) == len(labels)
    columns = {"episode": np.repeat(labels if are_unique else np.arange(len(labels)), lengths), "step": demos.steps}
    units = {}
    if demos.times is not None:
        columns["time"] = demos.times
        if demos.time_unit != "s":
            units["time"] = demos.time_unit
    observation_names, action_names = demos.names
    for prefix, role, names, rows in (
        ("obs_", "observation_", observation_names, demos.observations),
        ("action_", "action_", action_names, demos.actions),
    ):
        for name, values in zip(names, rows.T, strict=True):
            title = name if name.startswith(role) else prefix + name
            columns[title] = values
            if name in demos.units:
                units[title] = demos.units[name]
    if demos.rewards is not None:
        columns["reward"] = demos.rewards
    extras = dict(demos.extras)
    if not are_unique:
        extras["label"] = np.repeat(labels, lengths)
    columns |= {f"info_{name}" if name in columns else name: values for name, values in extras.items()}
    return columns, units


def _cells(values: Array) -> list[Any]:
    """Return a column's cells. Text that begins like a formula gets an apostrophe, or a spreadsheet would run it."""
    if values.dtype != object:
        return values.tolist()
    return [f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell for cell in values]
