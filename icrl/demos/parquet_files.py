"""Read Parquet files into tables, through Arrow."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from icrl.core.errors import InputError
from icrl.core.types import Array
from icrl.demos.cells import as_text
from icrl.demos.data import NARROWEST, check_bytes, check_count
from icrl.demos.table import Table


def read_parquet(file: Path, piece_cells: int | None) -> Iterator[Table]:
    """Yield the file's table, in pieces of about `piece_cells` cells if that is given."""
    metadata = parquet.read_metadata(file)
    chunks = chunks_of(metadata)
    if not metadata.num_rows:
        raise InputError("has no rows. Record at least one step.")
    count, size = sum(chunk.num_values for chunk in chunks), sum(chunk.total_uncompressed_size for chunk in chunks)
    width = max(NARROWEST, count // metadata.num_rows)
    rows = min(metadata.num_rows, 2 + piece_cells // width) if piece_cells else metadata.num_rows
    check_count(count * rows // metadata.num_rows)
    check_bytes(size * rows // metadata.num_rows)
    texts = {chunk.path_in_schema for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"}
    with parquet.ParquetFile(file, metadata=metadata, read_dictionary=list(texts), pre_buffer=False) as content:
        first_row, is_whole = 0, rows == metadata.num_rows
        for batch in [content.read(use_threads=False)] if is_whole else content.iter_batches(rows, use_threads=False):
            yield table_of(pa.table(batch), first_row)
            first_row += len(batch)


def chunks_of(metadata: Any) -> list[Any]:
    """Return the metadata of each column in each group of rows."""
    return [
        metadata.row_group(at).column(one)
        for at in range(metadata.num_row_groups)
        for one in range(metadata.num_columns)
    ]


def table_of(content: pa.Table, first_row: int = 0) -> Table:
    table = Table({}, first_row=first_row)
    while any(pa.types.is_struct(kind) for kind in content.schema.types):
        content = content.flatten()
    for title, column in zip(content.column_names, content.columns, strict=True):
        if (values := _values(column.combine_chunks())) is None:
            table.warnings.append(f"'{title}' holds no numbers, text, times or lists of one length, and is left out.")
        else:
            table.add(title, values)
    return table


def _values(column: Any) -> Array | None:
    """Convert a column to NumPy, or return None if it is of a kind that no table holds."""
    kind, types = column.type, pa.types
    if isinstance(kind, pa.BaseExtensionType):  # such as a tensor
        return _values(column.storage)
    if types.is_dictionary(kind):
        values = _values(column.dictionary)
        if values is None:
            return None
        blank = "" if values.dtype == object else np.nan
        return np.append(values, blank)[column.indices.fill_null(-1).to_numpy()]
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return _rows(column)
    if types.is_duration(kind):
        return column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
    if (types.is_temporal(kind) and not types.is_timestamp(kind)) or kind in (pa.string(), pa.large_string()):
        return as_text(column.cast(pa.string()).to_pandas())
    if types.is_boolean(kind) or types.is_decimal(kind) or types.is_null(kind):
        column = column.cast(pa.float64())
    return column.to_numpy(zero_copy_only=False) if types.is_primitive(column.type) else None


def _rows(lists: Any) -> Array | None:
    """Convert a column of lists to a matrix, or return None unless they hold numbers and have one length."""
    widths = lists.value_lengths().fill_null(0).to_numpy()
    items = _values(lists.flatten())
    if items is None or items.dtype.kind in "OM" or len(np.unique(widths[widths > 0])) != 1:
        return None
    items = items.reshape(np.count_nonzero(widths), -1)
    check_count(len(widths) * items.shape[1])
    rows = np.full((len(widths), items.shape[1]), np.nan, np.result_type(items, np.float32))
    rows[widths > 0] = items
    return rows
