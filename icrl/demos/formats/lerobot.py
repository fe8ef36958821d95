"""LeRobot's data sets, v2 and v3. Both keep their rows in Parquet files, which `meta/info.json` describes."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from icrl.core.errors import InputError
from icrl.core.files import read_bytes
from icrl.core.spaces import MAX_WIDTH
from icrl.core.types import Array
from icrl.demos.formats import limits
from icrl.demos.formats.recording import Recording, Signal, spread

MAX_INFO_BYTES = 2**24
COUNTERS = ("timestamp", "frame_index", "index")
RENAMED = {"episode_index": "episode", "next.reward": "reward"}


def read(folder: Path, recording: Recording) -> None:
    info = json.loads(read_bytes(folder / "meta" / "info.json", MAX_INFO_BYTES))
    features = info["features"]
    bulk = {key for key, feature in features.items() if _is_bulk(feature)}
    table = _table(sorted((folder / "data").rglob("[!.]*.parquet")), bulk)
    table = table.sort_by([("episode_index", "ascending"), ("timestamp", "ascending")])
    signals = []
    for key in (key for key in table.column_names if key not in COUNTERS):
        column = table[key].cast(pa.string()) if key == "task_index" else table[key]  # a label, and no quantity
        if (values := _values(column.combine_chunks())) is None:
            recording.leave_out(key, "as neither numbers, text nor lists of one length")
            continue
        names = _part_names(features.get(key, {}).get("names")) if key not in (*RENAMED, "task_index") else []
        name = key if RENAMED.get(key) in table.column_names else RENAMED.get(key, key)
        is_action = key.partition(".")[0] in ("action", "actions") and values.dtype != object
        parts = spread(name, values, [] if names == [key] else names)
        signals += [Signal(part.name, part.values, is_action=is_action) for part in parts]
    recording.add(_seconds(table["timestamp"].to_numpy(), info["fps"]), signals)


def _is_bulk(feature: dict[str, Any]) -> bool:
    return feature["dtype"] in ("image", "video", "audio") or np.prod(feature.get("shape", 1)) > MAX_WIDTH


def _table(files: list[Path], bulk: set[str]) -> pa.Table:
    if not files:
        raise InputError("has no Parquet files in data/. Download them, or convert the data set to LeRobot v2 or v3.")
    tables, count, size = [], 0, 0
    for file in files:
        try:
            content = parquet.ParquetFile(file)
            about, keys = content.metadata, [key for key in content.schema_arrow.names if key not in bulk]
            groups = map(about.row_group, range(about.num_row_groups))
            chunks = [group.column(index) for group in groups for index in range(about.num_columns)]
            skipped = tuple(f"{key}." for key in bulk)
            kept = [chunk for chunk in chunks if not f"{chunk.path_in_schema}.".startswith(skipped)]
            limits.check_values(count := count + sum(chunk.num_values for chunk in kept))
            limits.check_unpacked(size := size + sum(chunk.total_uncompressed_size for chunk in kept), limits.MAX_BYTES)
            tables.append(content.read(keys))
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{file.parent.name}/{file.name}: {error}") from None
    return pa.concat_tables(tables, promote_options="permissive")


def _values(column: pa.Array) -> Array | None:
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    if isinstance(column, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        return _vectors(column)
    if pa.types.is_boolean(column.type):
        column = column.cast(pa.uint8())
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_string, pa.types.is_large_string)
    return column.to_numpy(zero_copy_only=False) if any(is_kind(column.type) for is_kind in kinds) else None


def _vectors(column: pa.Array) -> Array | None:
    given = column.drop_null()
    items = _values(given.flatten())
    if items is None or items.dtype == object or not items.size or len(given.value_lengths().unique()) > 1:
        return None
    limits.check_values(len(column) * items.size // len(given))
    places = np.flatnonzero(column.is_valid().to_numpy(zero_copy_only=False))
    return pd.DataFrame(items.reshape(len(given), -1), places).reindex(range(len(column))).to_numpy()


def _part_names(names: Any) -> list[str]:
    """They come as a list, as lists under keys such as `motors`, or as a mapping from each name to its place."""
    if isinstance(names, dict):
        is_placed = all(isinstance(place, int) for place in names.values())
        names = sorted(names, key=names.__getitem__) if is_placed else list(names.values())
    if isinstance(names, list):
        return [name for part in names for name in _part_names(part)]
    return [] if names is None else [str(names)]


def _seconds(stamps: Array, fps: float) -> Array:
    """Stamps have single precision. Those that were rounded from a frame's time get that time back."""
    exact = np.round(stamps.astype(float) * fps) / fps
    return np.where(exact.astype(stamps.dtype) == stamps, exact, stamps)
