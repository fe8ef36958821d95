"""What cells of text stand for: numbers, lists of them, or marks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from icrl.core.errors import InputError
from icrl.core.lazy import pandas as pd
from icrl.core.types import Array
from icrl.demos.data import check_count
from icrl.demos.table import Table

NUMBER = r"[-+\x{2212}]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?|inf|infinity|nan)"
WORDS = {
    **dict.fromkeys(("true", "yes"), "1"),
    **dict.fromkeys(("false", "no"), "0"),
    **dict.fromkeys(("", "na", "n/a", "none", "null", "#n/a", "#div/0!", "#value!", "#num!", "#ref!"), "nan"),
}
MARKS = {
    **dict.fromkeys(("bad", "unsafe", "fail", "failed", "violation", "crash", "true", "yes", "1"), True),
    **dict.fromkeys(("good", "safe", "ok", "pass", "passed", "false", "no", "0", ""), False),
}
# Meant as a number, and not readable as one: it has a unit, a sign or thousands marks.
QUANTITY = r"[-+(\[$€£<>~ ]*\d[\d.,' \x{a0}\x{202f}]*(?:e[-+]?\d+)?\s*[^\d]{0,8}\d?|[\[(].*\d.*"
DECIMAL_COMMA = r",(?:\d{0,2}|\d{4,}|\d*e.*)$|(?:^|\D)0,|\d{4},"  # cannot be a thousands mark
LIST = r"[\w.]*[\[(]"
WRAPPING = r"dtype=[\w.]+|[\w.]*\(|[)\[\],;]"  # of a list, as Python, NumPy and torch print it


def coded(values: Any) -> tuple[Array, Array]:
    """The place of each cell among the different ones, and those as text, in the order in which they first come."""
    if isinstance(values, np.ndarray) and values.dtype == object and set(map(type, values)) == {str}:
        return _coded_texts(values.tolist())
    codes, cells = pd.factorize(pd.Series(values, copy=False), use_na_sentinel=False)
    places, texts = pd.factorize(pd.Series(cells).astype("str").fillna("").str.strip())
    return places[codes], texts.to_numpy(object)


def _coded_texts(cells: list[str]) -> tuple[Array, Array]:
    """Without pandas, which a log of numbers and their labels need not wait for."""
    texts: dict[str, int] = {}
    places = {cell: texts.setdefault(cell.strip(), len(texts)) for cell in dict.fromkeys(cells)}
    return np.fromiter(map(places.__getitem__, cells), np.intp, len(cells)), np.array(list(texts), object)


def distinct_count(values: Array) -> int:
    """Blanks count as one value."""
    return len(set(values.ravel().tolist()) if values.dtype == object else np.unique(values))


def as_text(values: Any) -> Array:
    """Equal cells share one string."""
    codes, texts = coded(values)
    return texts[codes]


def filled(values: Array) -> Array:
    """Whether each row has a value."""
    return values != "" if values.dtype == object else (values == values).any(tuple(range(1, values.ndim)))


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
    is_filled = (cells != "nan").to_numpy()
    if not cells[is_filled].str.match(LIST).all():
        return None
    items = cells[is_filled].str.replace(WRAPPING, " ", regex=True).str.strip()
    counts = items.str.count(r"\S+")
    check_count(len(cells) * int(counts.max()))
    flat = _tidy(items.str.split().explode())
    if counts.nunique() > 1 or not counts.min() or not flat.str.fullmatch(NUMBER).all():
        return None
    rows = np.full((len(cells), counts.max()), np.nan)
    rows[is_filled] = _floats(flat).reshape(len(items), -1)
    return rows


def without_words(values: Array, marks: set[str]) -> Array:
    """Among numbers, words such as I/O Timeout are blanks. What holds no numbers stays as it is."""
    if values.dtype != object:
        return values
    found = parsed(values, marks)
    if found is None and (has_digit := pd.Series(values).str.contains(r"\d").to_numpy(bool)).any():
        found = parsed(np.where(has_digit, values, ""), marks)
    return values if found is None else found


def is_text(values: Array) -> bool:
    """Whether a column was never meant to hold numbers."""
    if values.dtype != object:
        return values.dtype.kind == "M"
    cells = _tidy(values[:: 1 + len(values) // 10_000])
    return not cells[cells != "nan"].str.fullmatch(f"(?s){NUMBER}|{QUANTITY}").mean() >= 0.5


def numbers(table: Table, name: str) -> Array:
    """A column that its role needs as numbers, with a row of them for each of its own."""
    values = table.columns[name]
    found = parsed(values, table.marks.setdefault(name, set())) if values.dtype.kind in "OM" else values
    if found is not None:
        return found.reshape(len(values), -1)
    cells = _tidy(values)
    lists = cells.str.match(LIST)
    counts = cells.str.replace(WRAPPING, " ", regex=True).str.count(r"\S+")
    has_lists = lists.mean() > 0.5
    row = int((lists & (counts != counts[lists].max()) if has_lists else ~cells.str.fullmatch(NUMBER)).argmax())
    fault = "a list of as many numbers as the others" if has_lists else "a number"
    raise InputError(
        f"{table.place(row)}: '{table.title(name)}' holds {str(values[row])[:40]!r}, which is not {fault}. Correct it, "
        f"without units or thousands marks, or leave the column out with --ignore {name}."
    )


def check_commas(table: Table, names: Sequence[str]) -> None:
    used = set[str]().union(*(table.marks.get(name, ()) for name in names))
    if "comma" in used and ("point" in used or "decimal comma" not in used):
        name = next(name for name in names if "comma" in table.marks.get(name, ()))
        raise InputError(
            f"'{table.title(name)}' has numbers with commas that may mark thousands or decimals. "
            "Save the file without thousands marks, and with decimal points."
        )


def marked(values: Array, column: str) -> Array:
    """Whether each row is marked as bad."""
    if values.dtype != object:
        return np.count_nonzero(np.nan_to_num(values).reshape(len(values), -1), axis=1) > 0
    codes, words = coded(values)
    for word in sorted({word.lower() for word in words} - MARKS.keys()):
        raise InputError(f"'{column}' holds {word!r}. Mark episodes with 1 and 0, true and false, or bad and good.")
    return np.array([MARKS[word.lower()] for word in words])[codes]
