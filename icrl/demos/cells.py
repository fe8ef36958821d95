"""What cells of text stand for: numbers, lists of them, or times."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from icrl.core.errors import InputError
from icrl.core.types import Array
from icrl.demos.data import check_count
from icrl.demos.table import Table

NUMBER = r"[-+\x{2212}]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?|inf|infinity|nan)"
WORDS = {
    **dict.fromkeys(("true", "yes"), "1"),
    **dict.fromkeys(("false", "no"), "0"),
    **dict.fromkeys(("", "na", "n/a", "none", "null"), "nan"),
}
# Meant as a number, and not readable as one: it has a unit, a sign or thousands marks.
QUANTITY = r"[-+(\[$€£<>~ ]*\d[\d.,' \x{a0}\x{202f}]*(?:e[-+]?\d+)?\s*[^\d]{0,8}\d?|[\[(].*\d.*"
DECIMAL_COMMA = r",(?:\d{0,2}|\d{4,}|\d*e.*)$|(?:^|\D)0,|\d{4},"  # cannot be a thousands mark
WRAPPING = r"dtype=[\w.]+|[\w.]*\(|[)\[\],;]"  # of a list, as Python, NumPy and torch print it
DAY = 86_400


def as_text(values: Any) -> Array:
    """Equal cells share one string."""
    codes, texts = pd.factorize(pd.Series(values, copy=False).astype("str").fillna("").str.strip())
    return texts.to_numpy(object)[codes]


def _tidy(values: Any) -> pd.Series:
    return pd.Series(values, copy=False).astype("str").fillna("").str.strip().str.lower().replace(WORDS)


def _floats(cells: pd.Series) -> Array:
    plain = cells.str.replace(",", ".").str.replace("\N{MINUS SIGN}", "-")
    return plain.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)


def parsed(values: Any, marks: set[str]) -> Array | None:
    """Numbers if every cell is one or is empty, and rows of them if every cell is a list of one length."""
    cells = _tidy(values)
    if cells.str.fullmatch(NUMBER).all():
        signs = {"comma": ",", "decimal comma": DECIMAL_COMMA, "point": r"\."}
        marks.update(mark for mark, pattern in signs.items() if cells.str.contains(pattern).any())
        return _floats(cells)
    filled = (cells != "nan").to_numpy()
    if not cells[filled].str.match(r"[\w.]*[\[(]").all():
        return None
    items = cells[filled].str.replace(WRAPPING, " ", regex=True).str.strip()
    counts = items.str.count(r"\S+")
    check_count(len(cells) * int(counts.max()))
    flat = _tidy(items.str.split().explode())
    if counts.nunique() > 1 or not counts.min() or not flat.str.fullmatch(NUMBER).all():
        return None
    rows = np.full((len(cells), counts.max()), np.nan)
    rows[filled] = _floats(flat).reshape(len(items), -1)
    return rows


def is_text(values: Array) -> bool:
    """Whether a column was never meant to hold numbers."""
    if values.dtype != object:
        return False
    cells = _tidy(values[:: 1 + len(values) // 10_000])
    return not cells[cells != "nan"].str.fullmatch(f"(?s){NUMBER}|{QUANTITY}").mean() >= 0.5


def numbers(table: Table, name: str) -> Array:
    """A column that its role needs as numbers."""
    values = table.columns[name]
    if values.dtype != object:
        return values
    if (found := parsed(values, table.marks.setdefault(name, set()))) is not None:
        return found
    cells = _tidy(values)
    lists = cells.str.match(r"[\w.]*[\[(]")
    counts = cells.str.replace(WRAPPING, " ", regex=True).str.count(r"\S+")
    has_lists = lists.mean() > 0.5
    row = int((lists & (counts != counts[lists].max()) if has_lists else ~cells.str.fullmatch(NUMBER)).argmax())
    fault = "a list of as many numbers as the others" if has_lists else "a number"
    raise InputError(
        f"{table.place(row)}: '{table.title(name)}' holds {values[row][:40]!r}, which is not {fault}. Correct it, "
        f"without units or thousands marks, or leave the column out with --ignore {name}."
    )


def check_commas(table: Table, names: Iterable[str]) -> None:
    marks = {name: table.marks.get(name, set()) for name in names}
    used = set().union(*marks.values())
    if "comma" in used and ("point" in used or "decimal comma" not in used):
        name = next(name for name in marks if "comma" in marks[name])
        raise InputError(
            f"'{table.title(name)}' has numbers with commas that may mark thousands or decimals. "
            "Save the file without thousands marks, and with decimal points."
        )


def seconds(values: Array) -> Array | None:
    """From numbers, ISO dates or times of day. Other dates can be read in two ways, and give None."""
    if values.ndim > 1:
        return None
    if values.dtype != object:
        return values.astype(float)
    cells = pd.Series(values).astype("str")
    if cells.str.fullmatch(r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)?").all():
        whole = cells.str.replace(",", ".").str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True)
        return np.unwrap(pd.to_timedelta(whole, errors="coerce").dt.total_seconds().to_numpy(), period=DAY)
    if not cells.str.match(r"\d{4}-\d\d-\d\d").all():
        return parsed(values, set())
    moments = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
    return (moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()
