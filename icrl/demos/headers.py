"""Find the line that names a text table's columns, and with it the separator."""

import csv
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from icrl.core.errors import InputError
from icrl.core.spaces import MAX_WIDTH, numbered_names
from icrl.demos.names import has_role
from icrl.demos.table import NotARecordingError, without_unit

SEPARATORS = ",;\t| "
MAX_TITLE_LINES = 100
MAX_COLUMNS = 4 * MAX_WIDTH
# A number, a date, a list or a word that stands for a number.
VALUE = re.compile(
    r"[-+\N{MINUS SIGN}]?[.,]?\d[\d.,:]*(e[-+]?\d+)?|\d+[-/.]\w+[-/.]\d.*|[\[(]\W*\d.*|nan|-?inf|true|false"
    r"|[a-z]{3}[a-z,. ]* \d\d?,? [\d, ]*\d:\d\d.*",
    re.IGNORECASE,
)


class TextRow(NamedTuple):
    """One row of a text table, cut into cells."""

    cells: list[str]
    line: int  # in which it ends, from 1
    values: int  # how many of its cells are values, and not names


class Header(NamedTuple):
    """The top of a text table."""

    titles: list[str]
    separator: str
    lines: int  # down to the first row of values
    below: list[TextRow]  # the first rows of values
    units: list[str]  # from a row below the titles


def rows_of(lines: list[str], separator: str) -> Iterator[TextRow]:
    """Yield the rows that are not empty. A leading comment sign is dropped, since NumPy and MATLAB write headers so."""
    reader = csv.reader((re.sub("^[#%] ", "", line) for line in lines), delimiter=separator, skipinitialspace=True)
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield TextRow(cells, reader.line_num, sum(bool(VALUE.fullmatch(cell)) for cell in cells))


def header_of(lines: list[str], asked: Collection[str], may_lack: bool) -> Header:
    """Try each separator, and choose the row that best names those below it.

    `asked` has the names in the user's flags. If the table `may_lack` a header, its columns are then numbered.
    """
    tables = {separator: list(rows_of(lines, separator)) for separator in SEPARATORS}
    ranks = {
        (separator, at): _rank(row, asked)
        for separator, rows in tables.items()
        for at, row in enumerate(rows)
        if row.line <= MAX_TITLE_LINES and _could_name(row, rows[at + 1 : at + 11], separator)
    }
    if not ranks or max(ranks.values()) < (0, 2):
        return _numbered(tables, may_lack)
    separator, at = max(ranks, key=ranks.__getitem__)
    above = tables[separator][:at]
    titles, *below = tables[separator][at:]
    if any(row.values >= max(2, len(titles.cells) - 1) for row in above):
        raise InputError(f"has rows of numbers above its header in line {titles.line}. Move the header to the top.")
    # A row of units may follow, and a data logger adds one that says how it sampled.
    note_rows = next((count for count, row in enumerate(below[:3]) if row.values), 0)
    units = [re.sub(r"[][]|^\((.*)\)$", r"\1", cell).strip() for cell in below[0].cells] if note_rows else []
    return _checked(Header(titles.cells, separator, [titles, *below][note_rows].line, below[note_rows:], units))


def _rank(row: TextRow, asked: Collection[str]) -> tuple[int, int]:
    """Rank a possible header by its known names, and then by how many more names than values it has."""
    names = {without_unit(cell) for cell in row.cells if not VALUE.fullmatch(cell)} - {""}
    return sum(name in asked or has_role(name) for name in names), len(names) - row.values


def _could_name(row: TextRow, below: list[TextRow], separator: str) -> bool:
    width = sum(map(bool, row.cells))
    if width < 2 or row.values == width or any(len(one.cells) < 2 for one in below[:1]):
        return False
    if separator != " ":
        return True
    # A space also parts the words of a title, and the items of a list.
    values = [one for one in below if one.values > 1]
    if re.search("[,;\t|]", "".join(row.cells)) or any(re.search("[;\t|]", "".join(one.cells)) for one in values):
        return False
    return any(sum(map(bool, one.cells)) == width for one in values)


def _numbered(tables: dict[str, list[TextRow]], may_lack: bool) -> Header:
    """Make up a header for a table that has only numbers."""
    for separator, rows in tables.items():
        below = [row for row in rows if row.values > 1 and row.values == sum(map(bool, row.cells))]
        if may_lack and below and below == rows[-len(below) :]:
            titles = list(numbered_names("column", below[0].values))
            return _checked(Header(titles, separator, below[0].line - 1, below, []))
    raise NotARecordingError(
        f"has no header in its first {MAX_TITLE_LINES} lines. "
        "Name the columns in a first line, such as: episode,obs_0,obs_1,action_0,reward."
    )


def _checked(header: Header) -> Header:
    if (widest := max([len(header.titles), *(len(row.cells) for row in header.below)])) > MAX_COLUMNS:
        raise InputError(f"has {widest:,} columns, over the limit of {MAX_COLUMNS:,}. Use fewer.")
    return header
