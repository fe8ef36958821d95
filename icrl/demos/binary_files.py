"""The arrays of .npz, HDF5 and Parquet files. Their sizes are checked before any is read."""

import math
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from icrl.core.errors import InputError
from icrl.core.spaces import MAX_WIDTH, input_name
from icrl.core.types import Array
from icrl.demos.data import check_bytes, check_count
from icrl.demos.table import Table

MAX_ARRAYS, MAX_DEPTH = 200_000, 8
INPUTS = ("observations", "observation", "obs", "actions", "action", "acts")


def _is_wanted(path: str, shape: tuple[int, ...], holds_objects: bool, warnings: list[str]) -> bool:
    """An array that cannot be a column is left out, unless it is all of the observation or the action."""
    width = shape[-1] if len(shape) == 2 or (input_name(path) in INPUTS and len(shape) > 1) else math.prod(shape[1:])
    if not holds_objects and width <= MAX_WIDTH:
        return True
    if input_name(path) in INPUTS:
        if holds_objects:
            raise InputError(f"'{path}' holds Python objects. Lay the episodes end to end in one array of numbers.")
        raise InputError(f"'{path}' has {width} columns, over the limit of {MAX_WIDTH}. Give one step a row.")
    what = "Python objects or lists of any length" if holds_objects else f"over {MAX_WIDTH:,} numbers a step"
    if (said := f"'{path.rpartition('/')[2]}' holds {what}, and is left out.") not in warnings:
        warnings.append(said)
    return False


def read_npz(file: Path, warnings: list[str]) -> dict[str, Array]:
    with zipfile.ZipFile(file) as archive:
        check_bytes(sum(member.file_size for member in archive.infolist()))
        members = {member.filename.removesuffix(".npy").strip().lower(): member for member in archive.infolist()}
        if len(members) < len(archive.infolist()):
            raise InputError("has two arrays whose names differ only in case. Keep one.")
        wanted, count = {}, 0
        for name, member in members.items():
            with archive.open(member) as stream:  # opening also checks its name
                shape, dtype = _described(stream) if member.filename.endswith(".npy") else ((), np.dtype(object))
            if _is_wanted(name, shape, dtype.hasobject, warnings):
                check_count(count := count + math.prod(shape))
                wanted[name] = member
        return {name: _read_array(archive, member) for name, member in wanted.items()}


def _described(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    first_version = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0)(stream)
    return shape, dtype


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    with archive.open(member) as stream:
        values = npy.read_array(stream, allow_pickle=False)
        if stream.read(1):  # the checksum is tested at the end
            raise ValueError("an array is longer than its header says")
    return values


def read_hdf5(file: Path, warnings: list[str]) -> dict[str, Array]:
    import h5py

    with h5py.File(file) as content:
        wanted, count, size = {}, 0, 0
        for path in datasets(content):
            item = content[path]
            is_text = h5py.check_string_dtype(item.dtype) is not None
            if _is_wanted(path, item.shape, item.dtype.hasobject and not is_text, warnings):
                check_count(count := count + item.size)
                check_bytes(size := size + item.nbytes)
                wanted[path] = item.asstr() if is_text else item
        return {path: np.asarray(item[()]) for path, item in wanted.items()}


def datasets(content: Any) -> list[str]:
    """The paths of an open HDF5 file's arrays. None may lie in another file."""
    import h5py

    links: dict[str, Any] = {}
    content.visititems_links(lambda path, link: links.update({path: link}) or len(links) > MAX_ARRAYS or None)
    if len(links) > MAX_ARRAYS or any(path.count("/") >= MAX_DEPTH for path in links):
        raise InputError(f"has over the limit of {MAX_ARRAYS:,} arrays, or of {MAX_DEPTH} levels. Save fewer.")
    found = []
    # Links to other files come first, so that no other link is followed through one.
    for path in sorted(links, key=lambda path: not isinstance(links[path], h5py.ExternalLink)):
        item = None if isinstance(links[path], h5py.ExternalLink) else content[path]
        if item is None or (isinstance(item, h5py.Dataset) and (item.is_virtual or item.external)):
            raise InputError(f"'{path}' lies in another file, which is not opened. Copy its data into this one.")
        found += [path] * (isinstance(item, h5py.Dataset) and item.shape is not None)
    return found


def read_parquet(file: Path) -> Table:
    import pyarrow as pa
    from pyarrow import parquet

    about = parquet.read_metadata(file)
    chunks = [about.row_group(at).column(one) for at in range(about.num_row_groups) for one in range(about.num_columns)]
    check_count(sum(chunk.num_values for chunk in chunks))
    check_bytes(sum(chunk.total_uncompressed_size for chunk in chunks))
    if not about.num_rows:
        raise InputError("has no rows. Record at least one step.")
    texts = {chunk.path_in_schema for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"}
    content = parquet.ParquetFile(file, read_dictionary=list(texts)).read()
    while any(pa.types.is_struct(kind) for kind in content.schema.types):
        content = content.flatten()
    table = Table({})
    for title, column in zip(content.column_names, content.columns, strict=True):
        if (values := _from_arrow(column.combine_chunks())) is None:
            table.warnings.append(f"'{title}' holds no numbers, text, times or lists of one length, and is left out.")
        else:
            table.add(title, values)
    return table


def _from_arrow(column: Any) -> Array | None:
    import pyarrow as pa

    from icrl.demos.cells import as_text

    kind, types = column.type, pa.types
    if types.is_dictionary(kind):
        values = _from_arrow(column.dictionary)
        empty = "" if values is not None and values.dtype == object else np.nan
        return None if values is None else np.append(values, empty)[column.indices.fill_null(-1).to_numpy()]
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        widths = column.value_lengths().fill_null(0).to_numpy()
        items = _from_arrow(column.flatten())
        if items is None or items.dtype == object or len(set(widths[widths > 0])) != 1:
            return None
        items = items.reshape(np.count_nonzero(widths), -1)
        check_count(len(widths) * items.shape[1])
        rows = np.full((len(widths), items.shape[1]), np.nan, np.result_type(items, np.float32))
        rows[widths > 0] = items
        return rows
    if types.is_duration(kind):
        return column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
    if types.is_temporal(kind) or types.is_string(kind) or types.is_large_string(kind):
        return as_text(column.cast(pa.string()).to_pandas())
    if types.is_boolean(kind) or types.is_decimal(kind) or types.is_null(kind):
        column = column.cast(pa.float64())
    return column.to_numpy(zero_copy_only=False) if types.is_primitive(column.type) else None
