"""Demonstrations as icrl saves them: an .npz that comes back exactly, or CSV."""

import csv
import io
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from icrl.core.files import FORMAT_VERSION
from icrl.core.types import Array
from icrl.demos.data import Demos, checked

REQUIRED = ("observations", "actions", "episode_lengths")
OPTIONAL = ("rewards", "observation_names", "action_names", "times")
ROWS_AT_ONCE = 10_000


def npz_bytes(demos: Demos) -> bytes:
    """Text is saved as JSON, once for each different cell, since NumPy would pad all cells to the longest."""
    about: dict[str, Any] = {"extras": {}}
    arrays: dict[str, Any] = {}
    if demos.episode_labels is not None:
        about["episode_labels"] = demos.episode_labels.tolist()
    if demos.units or demos.time_unit != "s":
        about |= {"units": dict(demos.units), "time_unit": demos.time_unit}
    for at, (name, values) in enumerate(demos.extras.items()):
        codes: dict[str, int] = {}
        is_text = values.dtype == object
        arrays[f"extra_{at}"] = [codes.setdefault(cell, len(codes)) for cell in values] if is_text else values
        about["extras"][name] = list(codes) if is_text else None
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
    return checked(**given, episode_labels=labels, extras=extras, units=units, time_unit=time_unit)


def csv_bytes(demos: Demos) -> bytes:
    (seen, done), lengths, labels = demos.names, demos.episode_lengths, demos.labels
    is_unique = len(set(labels.tolist())) == len(labels)
    columns = {
        "episode": np.repeat(labels if is_unique else np.arange(len(labels)), lengths),
        "step": demos.steps,
    }
    columns |= {} if demos.times is None else {"time": demos.times}
    units = {} if demos.times is None or demos.time_unit == "s" else {"time": demos.time_unit}
    for prefix, role, names, rows in (
        ("obs_", "observation_", seen, demos.observations),
        ("action_", "action_", done, demos.actions),
    ):
        titles = {name: prefix * (not name.startswith(role)) + name for name in names}
        columns |= {title: rows[:, at] for at, title in enumerate(titles.values())}
        units |= {title: demos.units[name] for name, title in titles.items() if name in demos.units}
    columns |= {} if demos.rewards is None else {"reward": demos.rewards}
    extras = dict(demos.extras) | ({} if is_unique else {"label": np.repeat(labels, lengths)})
    columns |= {f"info_{name}" if name in columns else name: values for name, values in extras.items()}
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    if units:
        writer.writerow(_cells(np.array([units.get(title, "") for title in columns], object)))
    for first in range(0, len(demos.actions), ROWS_AT_ONCE):
        parts = (_cells(values[first : first + ROWS_AT_ONCE]) for values in columns.values())
        writer.writerows(zip(*parts, strict=True))
    return text.getvalue().encode()


def _cells(values: Array) -> list[Any]:
    """A spreadsheet would run text that begins like a formula."""
    if values.dtype != object:
        return values.tolist()
    return ["'" * cell.lstrip().startswith(tuple("=+-@")) + cell for cell in values]
