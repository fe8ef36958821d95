"""Read CSV files and Excel sheets, as a logger or a spreadsheet saves them. pandas reads all but plain numbers."""

from __future__ import annotations

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow

from icrl.core.errors import InputError, unknown
from icrl.core.lazy import pandas as pd
from icrl.core.spaces import input_name
from icrl.demos import cells, names
from icrl.demos.data import NARROWEST, check_bytes, check_count
from icrl.demos.headers import MAX_TITLE_LINES, VALUE, Header, header_of, rows_of
from icrl.demos.log_settings import ClockedLogSettings, MonitoredLogSettings
from icrl.demos.plain_numbers import NotPlainError, plain_pieces
from icrl.demos.table import NotARecordingError, Table, without_unit
from icrl.settings.columns import ColumnSettings

MAX_LINE = 2**20  # characters
MAX_WORKBOOK_BYTES = 2**28  # unpacked
CHUNK_CELLS = 2**21  # that pandas parses at a time
SPARE = 2  # columns past the header's, which show a row that has too many cells
TOTAL = re.compile(r"((grand |sub)?totals?|sum|average|avg|mean|summe|gesamt)\W*", re.IGNORECASE)
WITH_COMMA = re.compile(r"[-+]?\d*,[\d,]*")
OPEN_QUOTE = re.compile(r'(^|[,;\t|])"[^",;\t|]+$')
WHOLE_LIST = re.compile(rf"{cells.LIST}\W*(\d|nan|inf|true|false).*[\])]\s*", re.DOTALL | re.IGNORECASE)
HALF_A_NUMBER = re.compile(r"[-+.]|[-+]?[\d.]+e[-+]?", re.IGNORECASE)


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        files = [one for one in archive.infolist() if not (one.is_dir() or Path(one.filename).name.startswith("."))]
        if len(files) != 1:
            raise NotARecordingError(f"holds {len(files)} files. Unpack it, and give the folder.")
        return archive.open(files[0])


PACKINGS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pyarrow.input_stream(path, "zstd"),
    ".zip": _only_member,
}


class _Layout(NamedTuple):
    """What the first lines of a file show about how to parse the rest."""

    header: Header
    width: int  # with spare columns
    labels: list[int]  # the columns that stay text
    has_commas: bool  # within its numbers
    piece_rows: int | None


class _WholeLines(io.TextIOBase):
    """The rows below a header, without a half-written last line. With `keeps`, that line's whole cells stay."""

    def __init__(self, text: IO[str], header: Header, keeps: bool) -> None:
        self._text, self._header, self._keeps = text, header, keeps
        self._lines, self.warnings = header.lines, list[str]()

    def read(self, size: int | None = -1) -> str:
        block = self._text.read(size or -1) + self._text.readline(MAX_LINE)
        whole, end, last = block.rpartition("\n")
        if len(last) >= MAX_LINE:
            raise InputError(f"has a line over the limit of {MAX_LINE:,} characters. Give one step a line.")
        self._lines += whole.count("\n") + len(end)
        return whole + end + self._finished(last)

    def _finished(self, line: str) -> str:
        """Return what can be trusted of a last line that has no line break."""
        titles, separator = self._header.titles, self._header.separator
        is_in_quotes = line.count('"') % 2
        if is_in_quotes and not OPEN_QUOTE.search(line):  # it ends a cell of several lines
            return line
        for row in rows_of([line], separator):
            usual = min((len(one.cells) for one in self._header.below if one.cells != row.cells), default=0)
            if is_in_quotes or len(row.cells) < min(usual, len(titles)) or HALF_A_NUMBER.fullmatch(row.cells[-1]):
                lost = min(len(row.cells), len(titles)) - 1
                is_kept = self._keeps and lost and not any(map(names.places_a_row, titles[lost:]))
                fate = "so its last cell is unknown" if is_kept else "and is left out"
                self.warnings.append(f"Line {self._lines + 1} was not finished, {fate}.")
                return line.rpartition(separator)[0] if is_kept else ""
        return line


def read_csv(path: Path, settings: ColumnSettings, piece_cells: int | None) -> Iterator[Table]:
    """Yield the file's table, in pieces of about `piece_cells` cells if that is given."""
    opener = partial(PACKINGS.get(path.suffix.lower(), partial(Path.open, mode="rb")), path)
    return _read(opener, settings.encoding, settings, piece_cells, ".dat" in map(str.lower, path.suffixes))


def read_workbook(path: Path, settings: ColumnSettings) -> Table:
    """Read one sheet, by way of CSV, so that its header and its cells are understood in the same way."""
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        check_bytes(sum(member.file_size for member in archive.infolist()), MAX_WORKBOOK_BYTES)
    with path.open("rb") as file:
        sheets = {sheet.title: sheet for sheet in openpyxl.load_workbook(file, True, data_only=True).worksheets}
        for sheet in sheets.values():
            sheet.reset_dimensions()  # some programs state them wrongly
        starts = {title: list(islice(sheet.values, 2 * MAX_TITLE_LINES)) for title, sheet in sheets.items()}
        name, text, count = _sheet_name(starts, settings.sheet), io.StringIO(), 0
        writer = csv.writer(text, delimiter="\t")
        for row in sheets[name].values:
            count += 1 + len(row)
            check_count(count)
            check_bytes(text.tell())
            writer.writerow(row)
    [table] = _read(partial(io.BytesIO, text.getvalue().encode()), None, settings, None, False)
    others = [title for title in sheets if title != name and any(map(any, starts[title]))]
    if settings.sheet is None and others:
        table.warnings.append(f"Only the sheet '{name}' holds a table. Skipped: {', '.join(others)}.")
    return table


def _sheet_name(starts: dict[str, list[Any]], asked: str | None) -> str:
    """Return the sheet that was asked for, or else the only one with a table. `starts` has each one's first rows."""
    if asked is not None:
        for title in starts:
            if title.strip().lower() == asked.strip().lower():
                return title
        raise unknown("sheet", asked, starts)
    tables = [
        title
        for title, rows in starts.items()
        if any(sum(bool(VALUE.fullmatch(str(cell).strip())) for cell in row) > 1 for row in rows)
    ]
    if len(tables) > 1:
        raise InputError(f"has a table on each of the sheets {', '.join(tables)}. Choose one with --sheet.")
    return (tables or list(starts))[0]


def _read(
    opener: Callable[[], Any], encoding: str | None, settings: ColumnSettings, piece_cells: int | None, may_lack: bool
) -> Iterator[Table]:
    try:
        with io.TextIOWrapper(opener(), encoding or "utf-8") as text:
            lines = [text.readline(MAX_LINE).removeprefix("\ufeff") for _ in range(MAX_TITLE_LINES + 10)]
        if "\0" in lines[0]:
            raise UnicodeError
        header = header_of(lines, settings.names, may_lack)
        for row in csv.reader(lines[: header.lines], delimiter=header.separator, skipinitialspace=True):
            _check_quotes(row, header)
        if piece_cells is None:
            with opener() as file:
                _check_size(file, header.separator)
        yield from _tables(partial(_rows, opener, encoding, header, settings), header, settings, piece_cells)
    except UnicodeError:
        raise InputError(
            f"is not {encoding or 'UTF-8'} text. Name its encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from None
    except csv.Error as error:
        raise _unreadable(error) from None


@contextmanager
def _rows(
    opener: Callable[[], Any], encoding: str | None, header: Header, settings: ColumnSettings
) -> Iterator[_WholeLines]:
    with io.TextIOWrapper(opener(), encoding or "utf-8") as text:
        for _ in range(header.lines):
            text.readline(MAX_LINE)
        yield _WholeLines(text, header, isinstance(settings, MonitoredLogSettings))


def _unreadable(error: Exception) -> InputError:
    return InputError(f"is not readable as CSV ({str(error).strip()}). Check its quotation marks.")


def _check_size(file: IO[bytes], separator: str) -> None:
    """Count the cells before parsing them, which is much slower."""
    count = size = 0
    while block := file.read(2**20):
        # Spaces may also pad the cells, so only those before a cell count.
        codes = np.frombuffer(block, np.uint8)
        parts = codes == ord(separator)
        ends = np.count_nonzero(parts[:-1] & ~parts[1:] if separator == " " else parts) + block.count(b"\n")
        count += int(ends)
        size += len(block)
        check_count(count)
        check_bytes(size)


def _check_quotes(texts: Iterable[str], header: Header) -> None:
    """Refuse a cell in which two stray quotation marks enclose whole rows. A note or a list may span lines."""
    for text in (text for text in texts if "\n" in text and not WHOLE_LIST.fullmatch(text)):
        parts = text.replace("\n", header.separator).split(header.separator)
        shortest = max(2, min(map(len, [header.titles, *(row.cells for row in header.below)])))
        if text.count(header.separator) + 1 >= shortest and any(VALUE.fullmatch(part.strip()) for part in parts):
            raise InputError(f"has a quoted cell that encloses other rows: {text[:60]!r}. Check its quotation marks.")


def _too_wide(line: int, count: int, header: Header) -> InputError:
    return InputError(
        f"line {line} has {count} cells, but the header has {len(header.titles)}. "
        "If its numbers have decimal commas, save it with semicolons between the cells."
    )


def _tables(
    rows: Callable[[], AbstractContextManager[_WholeLines]],
    header: Header,
    settings: ColumnSettings,
    piece_cells: int | None,
) -> Iterator[Table]:
    """Read with Arrow while the rows are plain numbers, and with pandas from there. Both cut the same pieces."""
    width = max([len(header.titles), *(len(row.cells) for row in header.below)]) + SPARE
    # As numbers, the labels 1.1 and 1.10 would be one.
    asked = {
        *settings.episode,
        *settings.split,
        *settings.tag,
        *(settings.labels if isinstance(settings, ClockedLogSettings) else ()),
    }
    labels = [at for at, title in enumerate(header.titles) if names.is_label(title) or _spellings(title) & asked]
    has_commas = any(WITH_COMMA.fullmatch(cell) for row in header.below for cell in row.cells)
    layout = _Layout(header, width, labels, has_commas, _chunk_rows(piece_cells, width) if piece_cells else None)
    count = 0
    if not has_commas:
        with suppress(NotPlainError), rows() as text:
            for table in _plain_tables(text, layout):
                yield table
                count += 1
            if count:
                return
    with rows() as text:
        try:
            yield from islice(_any_tables(text, layout, settings), count, None)
        except pd.errors.ParserError as error:
            if found := re.search(r"in line (\d+), saw (\d+)", str(error)):
                raise _too_wide(header.lines + int(found[1]), int(found[2]), header) from None
            raise _unreadable(error) from None


def _chunk_rows(cells: int, width: int) -> int:
    return 2 + cells // max(NARROWEST, width)


def _plain_tables(text: _WholeLines, layout: _Layout) -> Iterator[Table]:
    pieces, first_row = plain_pieces(text, layout.header, layout.labels, layout.piece_rows), 0
    for piece, following in pairwise(chain(pieces, [None])):
        assert piece is not None
        warnings = _about_units(layout.header) + (text.warnings if following is None else [])
        table = Table({}, lines=piece.lines, warnings=warnings, first_row=first_row)
        yield _with_columns(table, layout, piece.counts, piece.columns)
        first_row += len(piece.lines)


def _any_tables(text: _WholeLines, layout: _Layout, settings: ColumnSettings) -> Iterator[Table]:
    header, width, labels, has_commas, piece_rows = layout
    chunks = pd.read_csv(
        text,
        sep=header.separator,
        names=range(width),
        index_col=False,
        dtype="str" if has_commas else dict.fromkeys(labels, "str"),
        skipinitialspace=True,
        skip_blank_lines=False,
        keep_default_na=False,
        na_values=[""],
        chunksize=piece_rows or _chunk_rows(CHUNK_CELLS, width),
        low_memory=False,
    )
    trimmed = (_trimmed(chunk, header, piece_rows is None) for chunk in chunks)
    frames = filter(len, trimmed if piece_rows else [pd.concat(trimmed)])
    first_row = 0
    for frame, following in pairwise(chain(frames, [None])):
        assert frame is not None
        warnings = _about_units(header)
        if following is None:
            warnings += text.warnings
            frame = _without_footer(frame, header, settings, warnings)
        table = Table({}, lines=frame.index.to_numpy(), warnings=warnings, first_row=first_row)
        yield _with_columns(table, layout, frame.count().tolist(), frame)
        first_row += len(frame)
    if not first_row:
        raise InputError("has a header and no rows. Record at least one step.")


def _about_units(header: Header) -> list[str]:
    return [f"Line {header.lines} has no numbers, and is taken as the columns' units."] if header.units else []


def _spellings(title: str) -> set[str]:
    return {input_name(title), without_unit(title)}


def _trimmed(chunk: pd.DataFrame, header: Header, is_limited: bool) -> pd.DataFrame:
    """Keep the header's columns and the rows that are not empty, and index them by their lines in the file."""
    count = len(header.titles)
    if is_limited:
        check_count(int(chunk.index.stop) * count)
    chunk.index += header.lines + 1
    for at in chunk.select_dtypes("str"):
        _check_quotes(chunk[at][chunk[at].str.contains("\n", regex=False)], header)
        chunk[at] = chunk[at].str.strip().replace("", None)
    is_filled = chunk.notna().to_numpy()
    if (over := is_filled[:, count:].any(1)).any():
        raise _too_wide(chunk.index[over.argmax()], 1 + np.flatnonzero(is_filled[over.argmax()])[-1], header)
    return chunk.iloc[:, :count][is_filled.any(1)]


def _without_footer(frame: pd.DataFrame, header: Header, settings: ColumnSettings, warnings: list[str]) -> pd.DataFrame:
    """Drop the last rows that begin with a word such as Total, or that hold only a text that no other row has."""
    for _ in range(min(len(frame) - 1, MAX_TITLE_LINES)):
        last = frame.iloc[-1].dropna()
        start = str(last.iloc[0])
        is_remark = len(last) == 1 and not VALUE.fullmatch(start) and frame.iloc[:10].count(axis=1).median() > 2
        is_total = TOTAL.fullmatch(start) and not (
            isinstance(settings, MonitoredLogSettings) and _may_be_a_step(frame, header, settings)
        )
        if not (is_total or is_remark) or (frame[last.index[0]] == last.iloc[0]).sum() > 1:
            break
        warnings.append(f"Line {frame.index[-1]} is a total or a remark, and is left out.")
        frame = frame.iloc[:-1]
    return frame


def _may_be_a_step(frame: pd.DataFrame, header: Header, settings: ColumnSettings) -> bool:
    """Return whether a monitor must judge a last row that looks like a total.

    It drops one only if the row has no time, and its word stands in a column of numbers or dates.
    """
    word, *filled = frame.iloc[-1].dropna().index
    asked = {*settings.time, *settings.step, "t", "date"}
    clocks = {at for at, title in enumerate(header.titles) if names.is_clock(title) or _spellings(title) & asked}
    return not (clocks and clocks.isdisjoint(filled) and VALUE.fullmatch(str(frame[word].dropna().iloc[0])))


def _with_columns(table: Table, layout: _Layout, counts: list[int], columns: Any) -> Table:
    """Add the parsed `columns`, which are arrays or series, to the table. `counts` has the filled cells of each."""
    header = layout.header
    for at, title in _titles(header.titles, counts).items():
        column, notations = columns[at], set[str]()
        if column.dtype.kind in "biuf":
            values = np.asarray(column)
            if values.dtype.kind == "f" and (abs(values) > abs(np.trunc(values))).any():
                notations.add("point")
        else:
            numbers = None if at in layout.labels else cells.parsed(column, notations)
            values = cells.as_text(column) if numbers is None else numbers
        name = table.add(title, values)
        table.notations[name] = notations
        if at < len(header.units) and header.units[at] not in ("", "-"):
            table.units[name] = header.units[at]
    return table


def _titles(titles: list[str], counts: list[int]) -> dict[int, str]:
    """Return the title of each column to keep, by its index.

    An export of nested messages has an empty column for each parent, and repeats the names of their parts. Such a part
    gets its parent's name before its own.
    """
    uses, found, parent = Counter(map(input_name, filter(None, titles))), {}, ""
    for at, (title, count) in enumerate(zip(titles, counts, strict=True)):
        is_repeated = uses[input_name(title)] > 1
        if not count:
            parent = f"{parent}.{title}" if at and not counts[at - 1] else title
        if count or (title and not is_repeated):
            found[at] = f"{parent}.{title}" if is_repeated and parent else title
    return found
