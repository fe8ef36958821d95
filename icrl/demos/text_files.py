"""CSV files and Excel sheets, as a logger or a spreadsheet saves them. pandas reads the cells."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow

from icrl.core.errors import InputError, unknown
from icrl.core.spaces import MAX_WIDTH, input_name
from icrl.core.types import Array
from icrl.demos import cells
from icrl.demos.data import check_bytes, check_count
from icrl.demos.names import has_role, is_label
from icrl.demos.table import NotARecordingError, Table, without_unit
from icrl.settings.schema import ColumnSettings

SEPARATORS = ",;\t| "
MAX_TITLE_LINES = 100
MAX_LINE = 2**20  # characters
MAX_COLUMNS = 4 * MAX_WIDTH
MAX_WORKBOOK_BYTES = 2**28  # unpacked
CHUNK_CELLS = 2**21
SPARE = 2  # columns past the header's, which show a row that has too many cells
NUMERIC = re.compile(r"\s*[-+\N{MINUS SIGN}]?[.,]?\d[\d.,:]*(e[-+]?\d+)?\s*|\s*[\[(]\W*\d.*", re.IGNORECASE)
NOT_UTF8 = "is not UTF-8 text. Save it as CSV UTF-8."

Opener = Callable[[], Any]


@contextmanager
def _only_member(path: Path) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive:
        files = [one for one in archive.infolist() if not (one.is_dir() or Path(one.filename).name.startswith("."))]
        if len(files) != 1:
            raise NotARecordingError(f"holds {len(files)} files. Unpack it, and give the folder.")
        with archive.open(files[0]) as member:
            yield member


PACKINGS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pyarrow.input_stream(path, "zstd"),
    ".zip": _only_member,
}


def read_csv(path: Path, named: ColumnSettings) -> Table:
    return _read(partial(PACKINGS.get(path.suffix.lower(), partial(Path.open, mode="rb")), path), named)


def read_workbook(path: Path, named: ColumnSettings) -> Table:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        check_bytes(sum(member.file_size for member in archive.infolist()), MAX_WORKBOOK_BYTES)
    with path.open("rb") as file:
        sheets = {sheet.title: sheet for sheet in openpyxl.load_workbook(file, True, data_only=True).worksheets}
        for sheet in sheets.values():
            sheet.reset_dimensions()  # some programs state them wrongly
        name, text, count = _sheet_name(sheets, named.sheet), io.StringIO(), 0
        writer = csv.writer(text, delimiter="\t")
        for row in sheets[name].values:
            check_count(count := count + 1 + len(row))
            check_bytes(text.tell())
            writer.writerow(row)
    table = _read(partial(io.BytesIO, text.getvalue().encode()), named)
    if named.sheet is None and (others := [title for title in sheets if title != name and _start(sheets[title])]):
        table.warnings.append(f"Only the sheet '{name}' holds a table. Skipped: {', '.join(others)}.")
    return table


def _start(sheet: Any) -> list[Any]:
    return [row for row in islice(sheet.values, 2 * MAX_TITLE_LINES) if any(cell is not None for cell in row)]


def _sheet_name(sheets: dict[str, Any], asked: str | None) -> str:
    if asked is not None:
        spelled = {title.strip().lower(): title for title in sheets}
        if asked.strip().lower() not in spelled:
            raise unknown("sheet", asked, sheets)
        return spelled[asked.strip().lower()]
    tables = [
        title
        for title, sheet in sheets.items()
        if any(sum(bool(NUMERIC.fullmatch(str(cell))) for cell in row) > 1 for row in _start(sheet))
    ]
    if len(tables) > 1:
        raise InputError(f"has a table on each of the sheets {', '.join(tables)}. Choose one with --sheet.")
    return (tables or list(sheets))[0]


class Header(NamedTuple):
    titles: list[str]
    separator: str
    lines: int  # down to the first row of values
    widest: int  # of the first rows
    has_commas: bool  # in their numbers
    units: list[str]  # from a row below the titles
    warnings: list[str]


def _read(opener: Opener, named: ColumnSettings) -> Table:
    try:
        with opener() as file, _text(file) as text:
            header = _header(list(islice(_lines(text), MAX_TITLE_LINES + 10)), named)
        with opener() as file:
            _check_size(file, header.separator)
        with opener() as file, _text(file) as text:
            list(islice(_lines(text), header.lines))
            return _table(text, header, named)
    except UnicodeDecodeError:
        raise InputError(NOT_UTF8) from None
    except (csv.Error, pd.errors.ParserError) as error:
        if found := re.search(r"in line (\d+), saw (\d+)", str(error)):
            raise _too_wide(header.lines + int(found[1]), int(found[2]), header) from None
        raise InputError(f"is not readable as CSV ({str(error).strip()}). Check its quotation marks.") from None


def _text(file: IO[bytes]) -> IO[str]:
    return io.TextIOWrapper(file, "utf-8-sig")


def _lines(text: IO[str]) -> Iterator[str]:
    return iter(lambda: text.readline(MAX_LINE), "")


def _header(lines: list[str], named: ColumnSettings) -> Header:
    """Of the first lines under each separator, the one that best names the rows below it."""
    if "\0" in "".join(lines[:1]):
        raise InputError(NOT_UTF8)
    asked, best = named.names, None
    for separator in SEPARATORS:
        rows = [_cells(line, separator) for line in lines]
        filled = [at for at, row in enumerate(rows) if any(row)]
        counts = [sum(bool(NUMERIC.fullmatch(cell)) for cell in row) for row in rows]
        for at in (at for at in filled if at < MAX_TITLE_LINES):
            names = {without_unit(cell) for cell in rows[at] if cell and not NUMERIC.fullmatch(cell)} - {""}
            after = [rows[later] for later in filled if later > at][:10]
            fits = all(len(row) > 1 for row in after[:1]) and sum(map(bool, rows[at])) > 1
            if separator == " ":  # which also parts the words of a title, and the items of a list
                lower = next((later for later in filled if later > at and counts[later] > 1), at)
                fits = fits and lower > at and not any(mark in lines[at] + lines[lower] for mark in SEPARATORS[1:-1])
                fits = fits and "," not in lines[at] and sum(map(bool, rows[lower])) <= len(rows[at])
            rank = sum(name in asked or has_role(name) for name in names), len(names) - counts[at]
            if names and fits and (best is None or rank > best[0]):
                best = rank, separator, rows, at, [later for later in filled if later > at], counts
    if best is None or (not best[0][0] and best[0][1] < 2):
        raise NotARecordingError(
            f"has no header in its first {MAX_TITLE_LINES} lines. "
            "Name the columns in a first line, such as: episode,obs_0,obs_1,action_0,reward."
        )
    _, separator, rows, at, below, counts = best
    widest = max(len(row) for row in rows[at:])
    if widest > MAX_COLUMNS:
        raise InputError(f"has {widest:,} columns, over the limit of {MAX_COLUMNS:,}. Use fewer.")
    if any(count >= max(2, len(rows[at]) - 1) for count in counts[:at]):
        raise InputError(f"has rows of numbers above its header in line {at + 1}. Move the header to the top.")
    commas = any("," in cell and re.fullmatch(r"[-+]?[\d,]+", cell) for row in rows[at:] for cell in row)
    if len(below) > 1 and not counts[below[0]] and counts[below[1]]:
        said = f"Line {below[0] + 1} has no numbers, and is taken as the columns' units."
        units = [re.sub(r"[][]|^\((.*)\)$", r"\1", cell).strip() for cell in rows[below[0]]]
        return Header(rows[at], separator, below[0] + 1, widest, commas, units, [said])
    return Header(rows[at], separator, at + 1, widest, commas, [], [])


def _cells(line: str, separator: str) -> list[str]:
    # numpy.savetxt writes its header as a comment.
    row = next(csv.reader([line.removeprefix("# ").rstrip("\n")], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in row]


def _check_size(file: IO[bytes], separator: str) -> None:
    """Counting is quick, and reading is not."""
    count = size = 0
    while block := file.read(2**20):
        codes = np.frombuffer(block, np.uint8)
        check_count(count := count + int(np.count_nonzero((codes == ord(separator)) | (codes == ord("\n")))))
        check_bytes(size := size + len(block))


def _too_wide(line: int, count: int, header: Header) -> InputError:
    return InputError(
        f"line {line} has {count} cells, but the header has {len(header.titles)}. "
        "If its numbers have decimal commas, save it with semicolons between the cells."
    )


def _table(text: IO[str], header: Header, named: ColumnSettings) -> Table:
    titles, width = header.titles, header.widest + SPARE
    # As numbers, the labels 1.1 and 1.10 would be one.
    labels = [at for at, title in enumerate(titles) if is_label(title) or input_name(title) in named.episode]
    pieces: list[list[Array]] = [[] for _ in titles]
    marks: list[set[str]] = [set() for _ in titles]
    lines: list[Array] = []
    for chunk in pd.read_csv(
        text,
        sep=header.separator,
        names=range(width),
        index_col=False,
        dtype="str" if header.has_commas else dict.fromkeys(labels, "category"),
        skipinitialspace=True,
        skip_blank_lines=False,
        keep_default_na=False,
        na_values=[""],
        chunksize=1 + CHUNK_CELLS // width,
        low_memory=False,
    ):
        check_count(int(chunk.index.stop) * len(titles))
        columns = [_values(chunk[at], at in labels, marks[at] if at < len(titles) else set()) for at in range(width)]
        filled = np.array([_filled(column) for column in columns])
        numbers = header.lines + 1 + chunk.index.to_numpy()
        if (over := filled[len(titles) :].any(0)).any():
            raise _too_wide(numbers[over][0], 1 + np.flatnonzero(filled[:, over.argmax()])[-1], header)
        kept = filled.any(0)
        lines.append(numbers[kept])
        for piece, column in zip(pieces, columns, strict=False):
            piece.append(column if kept.all() else column[kept])
    if not sum(map(len, lines)):
        raise InputError("has a header and no rows. Record at least one step.")
    table = Table({}, lines=np.concatenate(lines), warnings=header.warnings)
    for at, (title, piece, used) in enumerate(zip(titles, pieces, marks, strict=True)):
        values = _joined(piece)
        piece.clear()
        if title or _filled(values).any():
            table.marks[name := table.add(title, values)] = used
            if at < len(header.units) and header.units[at] not in ("", "-"):
                table.units[name] = header.units[at]
    return table


def _values(column: pd.Series, is_label: bool, marks: set[str]) -> Array:
    if column.dtype.kind in "biuf":
        values = column.to_numpy(copy=True)
        if column.dtype.kind == "f" and "point" not in marks and (values[np.isfinite(values)] % 1).any():
            marks.add("point")
        return values
    found = None if is_label else cells.parsed(column, marks)
    return cells.as_text(column) if found is None else found


def _filled(values: Array) -> Array:
    return values != "" if values.dtype == object else (values == values).any(tuple(range(1, values.ndim)))


def _joined(pieces: list[Array]) -> Array:
    """A column that is text in one chunk is text in all. A chunk of empty cells fits any."""
    pieces = [piece for piece in pieces if len(piece)]
    kinds = {(piece.dtype == object, piece.shape[1:]) for piece in pieces if _filled(piece).any()} or {(False, ())}
    is_text, shape = min(kinds)
    if len(kinds) > 1 or is_text:
        return np.concatenate([cells.as_text(piece if piece.ndim == 1 else piece.tolist()) for piece in pieces])
    return np.concatenate([one if _filled(one).any() else np.full((len(one), *shape), np.nan) for one in pieces])
