"""Read the rows of a text table that holds only numbers and blanks. Arrow starts sooner than pandas, and is quicker."""

import io
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv

from icrl.core.types import Array
from icrl.demos.headers import Header

# With no other characters, there are no quotes, words or padding that Arrow and pandas could read differently.
PLAIN = b"0123456789.+-eE\n"
BLOCK = 2**20  # characters
LARGEST = 2.0**63  # from here on, pandas keeps whole numbers unsigned, or as text


class NotPlainError(Exception):
    """The rows have other cells, or not one cell for each title."""


class PlainPiece(NamedTuple):
    """Some rows of a table of plain numbers."""

    columns: list[Array]  # numbers with NaN for a blank, or the text of labels
    counts: list[int]  # of each column's filled cells
    lines: Array  # of the file


def plain_pieces(
    text: io.TextIOBase, header: Header, labels: Collection[int], size: int | None
) -> Iterator[PlainPiece]:
    """Yield pieces of `size` lines, or the whole table, without empty rows. The columns in `labels` stay text."""
    if header.separator == " ":  # which may also pad the cells
        raise NotPlainError
    first_line = header.lines + 1
    for content in _lines(text, PLAIN + header.separator.encode(), size):
        columns = list(map(_values, _parsed(content, header, labels).columns))
        filled = [values != "" if values.dtype == object else values == values for values in columns]
        is_kept, counts = np.any(filled, axis=0), [int(np.count_nonzero(one)) for one in filled]
        if is_kept.any():
            kept = columns if is_kept.all() else [values[is_kept] for values in columns]
            yield PlainPiece(kept, counts, first_line + np.flatnonzero(is_kept))
        first_line += len(is_kept)


def _lines(text: io.TextIOBase, allowed: bytes, size: int | None) -> Iterator[bytes]:
    """Yield `size` lines at a time, or all at once. Raise `NotPlainError` at a character that is not `allowed`."""
    blocks, count = list[bytes](), 0
    while block := text.read(BLOCK).encode():
        if block.translate(None, allowed):
            raise NotPlainError
        ends, start = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n")) + 1, 0
        piece_ends = ends[size - count - 1 :: size].tolist() if size else []
        for end in piece_ends:
            yield b"".join([*blocks, block[start:end]])
            blocks, start = [], end
        blocks.append(block[start:])
        count = (count + len(ends)) % size if size else 0
    if any(blocks):
        yield b"".join(blocks)


def _parsed(content: bytes, header: Header, labels: Collection[int]) -> pa.Table:
    names = list(map(str, range(len(header.titles))))
    as_text = {names[at]: pa.dictionary(pa.int32(), pa.string()) for at in labels}
    try:
        return csv.read_csv(
            pa.py_buffer(content),
            csv.ReadOptions(column_names=names, use_threads=False),
            csv.ParseOptions(delimiter=header.separator, ignore_empty_lines=False),
            csv.ConvertOptions(column_types=as_text, null_values=[""]),
        )
    except pa.ArrowInvalid:
        raise NotPlainError from None


def _values(column: pa.ChunkedArray) -> Array:
    if pa.types.is_dictionary(column.type):
        texts = (np.array(one.dictionary.to_pylist(), object)[_numbers(one.indices, np.int32)] for one in column.chunks)
        return np.concatenate(list(texts))
    if pa.types.is_null(column.type):
        return np.full(len(column), np.nan)
    if column.type not in (pa.int64(), pa.float64()):
        raise NotPlainError
    kind = np.int64 if column.type == pa.int64() else np.float64
    values = np.concatenate([_numbers(chunk, kind) for chunk in column.chunks])
    if kind is np.float64 and (abs(values) >= LARGEST).any():
        raise NotPlainError
    return values


def _numbers(chunk: pa.Array, kind: type) -> Array:
    """Read a chunk's numbers from its buffers, since Arrow's own `to_numpy` imports pandas."""
    validity, data = chunk.buffers()
    values: Array = np.frombuffer(data, kind, len(chunk))
    if not chunk.null_count:
        return values
    is_filled = np.unpackbits(np.frombuffer(validity, np.uint8), count=len(chunk), bitorder="little")
    return np.where(is_filled, values, np.nan)
