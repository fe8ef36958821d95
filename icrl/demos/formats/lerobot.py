"""Read LeRobot's data sets, v2 and v3. Both keep their rows in Parquet files, which `meta/info.json` describes."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from icrl.core.errors import InputError
from icrl.core.files import read_bytes
from icrl.core.spaces import MAX_WIDTH
from icrl.core.types import Array
from icrl.demos.cells import as_text
from icrl.demos.data import check_bytes, check_count
from icrl.demos.formats.recording import Recording, spread
from icrl.demos.messages import naming_damage, naming_file
from icrl.demos.parquet_files import chunks_of, table_of

MAX_INFO_BYTES = 2**24
COUNTERS = ("timestamp", "frame_index", "index")
RENAMED = {"episode_index": "episode", "next.reward": "reward"}


def read(folder: Path, recording: Recording) -> None:
    info = json.loads(read_bytes(folder / "meta" / "info.json", MAX_INFO_BYTES))
    features = info["features"]
    bulk = {key for key, feature in features.items() if _is_bulk(feature)}
    rows = _rows(sorted((folder / "data").rglob("[!.]*.parquet")), bulk)
    table = table_of(rows.sort_by([("episode_index", "ascending"), ("timestamp", "ascending")]))
    signals = []
    for column, values in table.columns.items():
        if column in COUNTERS:
            continue
        key = table.title(column)
        names = _part_names(features.get(key, {}).get("names")) if key not in (*RENAMED, "task_index") else []
        name = key if RENAMED.get(key) in table.columns else RENAMED.get(key, key)
        is_action = key.partition(".")[0] in ("action", "actions") and values.dtype != object
        # A task's number is a label, and no quantity.
        parts = spread(name, as_text(values) if key == "task_index" else values, [] if names == [key] else names)
        signals += [part._replace(is_action=is_action) for part in parts]
    recording.sentences += table.warnings
    recording.add(_seconds(table.columns["timestamp"], info["fps"]), signals)


def _is_bulk(feature: dict[str, Any]) -> bool:
    return feature["dtype"] in ("image", "video", "audio") or np.prod(feature.get("shape", 1)) > MAX_WIDTH


def _rows(files: list[Path], bulk: set[str]) -> pa.Table:
    if not files:
        raise InputError("has no Parquet files in data/. Download them, or convert the data set to LeRobot v2 or v3.")
    tables, count, size, skipped = [], 0, 0, tuple(f"{key}." for key in bulk)
    for file in files:
        with naming_file(Path(*file.parts[-2:])), naming_damage("Parquet file"), parquet.ParquetFile(file) as content:
            kept = [one for one in chunks_of(content.metadata) if not f"{one.path_in_schema}.".startswith(skipped)]
            count += sum(chunk.num_values for chunk in kept)
            size += sum(chunk.total_uncompressed_size for chunk in kept)
            check_count(count)
            check_bytes(size)
            tables.append(content.read([key for key in content.schema_arrow.names if key not in bulk]))
    return pa.concat_tables(tables, promote_options="permissive")


def _part_names(names: Any) -> list[str]:
    """Flatten a feature's names: a list, lists under keys such as `motors`, or a mapping from names to indices."""
    if isinstance(names, dict):
        is_placed = all(isinstance(place, int) for place in names.values())
        names = sorted(names, key=names.__getitem__) if is_placed else list(names.values())
    if isinstance(names, list):
        return [name for part in names for name in _part_names(part)]
    return [] if names is None else [str(names)]


def _seconds(stamps: Array, fps: float) -> Array:
    """Restore the exact frame times that the stamps were rounded from, since stamps have single precision."""
    exact = np.round(stamps.astype(float) * fps) / fps
    return np.where(exact.astype(stamps.dtype) == stamps, exact, stamps)
