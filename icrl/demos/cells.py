"""Interpret cells of text as numbers, as lists of numbers, or as marks of good and bad rows."""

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
NUMBER_WORDS = {
    **dict.fromkeys(("true", "yes"), "1"),
    **dict.fromkeys(("false", "no"), "0"),
    **dict.fromkeys(("", "na", "n/a", "none", "null", "#n/a", "#div/0!", "#value!", "#num!", "#ref!"), "nan"),
}
IS_BAD = {
    **dict.fromkeys(("bad", "unsafe", "fail", "failed", "violation", "crash", "true", "yes", "1"), True),
    **dict.fromkeys(("good", "safe", "ok", "pass", "passed", "false", "no", "0", ""), False),
}
# A cell that is meant as a number but cannot be read as one, since it has a unit, a sign or thousands marks.
QUANTITY = r"[-+(\[$€£<>~ ]*\d[\d.,' \x{a0}\x{202f}]*(?:e[-+]?\d+)?\s*[^\d]{0,8}\d?|[\[(].*\d.*"
DECIMAL_COMMA = r",(?:\d{0,2}|\d{4,}|\d*e.*)$|(?:^|\D)0,|\d{4},"  # cannot be a thousands mark
LIST = r"[\w.]*[\[(]"
LIST_PUNCTUATION = r"dtype=[\w.]+|[\w.]*\(|[)\[\],;]"  # as Python, NumPy and torch print a list


def factorised(values: Any) -> tuple[Array, Array]:
    """Return a code for each cell, and the distinct texts that the codes index, in the order of first appearance."""
    if isinstance(values, np.ndarray) and values.dtype == object and set(map(type, values)) == {str}:
        return _coded_texts(values.tolist())
    codes, cells = pd.factorize(pd.Series(values, copy=False), use_na_sentinel=False)
    places, texts = pd.factorize(pd.Series(cells).astype("str").fillna("").str.strip())
    return places[codes], texts.to_numpy(object)


def _coded_texts(cells: list[str]) -> tuple[Array, Array]:
    """Do as `factorised` does without pandas, so that a log of numbers and labels need not wait for its import."""
    texts: dict[str, int] = {}
    places = {cell: texts.setdefault(cell.strip(), len(texts)) for cell in dict.fromkeys(cells)}
    return np.fromiter(map(places.__getitem__, cells), np.intp, len(cells)), np.array(list(texts), object)


def distinct_count(values: Array) -> int:
    """Count the distinct values. All blanks count as one."""
    return len(set(values.ravel().tolist()) if values.dtype == object else np.unique(values))


def as_text(values: Any) -> Array:
    """Convert the cells to text. Equal cells share one string."""
    codes, texts = factorised(values)
    return texts[codes]


def filled(values: Array) -> Array:
    """Return whether each row has a value."""
    return values != "" if values.dtype == object else (values == values).any(tuple(range(1, values.ndim)))


def _normalised(values: Any) -> pd.Series:
    return pd.Series(values, copy=False).astype("str").fillna("").str.strip().str.lower().replace(NUMBER_WORDS)


def _floats(cells: pd.Series) -> Array:
    plain = cells.str.replace(",", ".").str.replace("\N{MINUS SIGN}", "-")
    return plain.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)


def parsed(values: Any, notations: set[str]) -> Array | None:
    """Return the cells as numbers, or as rows of numbers if each is a list of one length. Otherwise return None.

    The ways in which the numbers are written, such as with a comma or a point, are added to `notations`.
    """
    cells = _normalised(values)
    if cells.str.fullmatch(NUMBER).all():
        signs = {"comma": ",", "decimal comma": DECIMAL_COMMA, "point": r"\."}
        notations.update(sign for sign, pattern in signs.items() if cells.str.contains(pattern).any())
        return _floats(cells)
    is_filled = (cells != "nan").to_numpy()
    if not cells[is_filled].str.match(LIST).all():
        return None
    items = cells[is_filled].str.replace(LIST_PUNCTUATION, " ", regex=True).str.strip()
    counts = items.str.count(r"\S+")
    check_count(len(cells) * int(counts.max()))
    flat = _normalised(items.str.split().explode())
    if counts.nunique() > 1 or not counts.min() or not flat.str.fullmatch(NUMBER).all():
        return None
    rows = np.full((len(cells), counts.max()), np.nan)
    rows[is_filled] = _floats(flat).reshape(len(items), -1)
    return rows


def without_words(values: Array, notations: set[str]) -> Array:
    """Parse a column of numbers in which words such as I/O Timeout count as blanks. Other columns pass as is."""
    if values.dtype != object:
        return values
    found = parsed(values, notations)
    if found is None and (has_digit := pd.Series(values).str.contains(r"\d").to_numpy(bool)).any():
        found = parsed(np.where(has_digit, values, ""), notations)
    return values if found is None else found


def is_text(values: Array) -> bool:
    """Return whether a column was never meant to hold numbers."""
    if values.dtype != object:
        return values.dtype.kind == "M"
    cells = _normalised(values[:: 1 + len(values) // 10_000])
    return not cells[cells != "nan"].str.fullmatch(f"(?s){NUMBER}|{QUANTITY}").mean() >= 0.5


def numbers(table: Table, name: str) -> Array:
    """Return a column as a matrix of numbers, or raise an error that points at the first cell that is none."""
    values = table.columns[name]
    found = parsed(values, table.notations.setdefault(name, set())) if values.dtype.kind in "OM" else values
    if found is not None:
        return found.reshape(len(values), -1)
    cells = _normalised(values)
    lists = cells.str.match(LIST)
    counts = cells.str.replace(LIST_PUNCTUATION, " ", regex=True).str.count(r"\S+")
    has_lists = lists.mean() > 0.5
    is_wrong = lists & (counts != counts[lists].max()) if has_lists else ~cells.str.fullmatch(NUMBER)
    row = int(is_wrong.argmax())
    fault = "a list of as many numbers as the others" if has_lists else "a number"
    raise InputError(
        f"{table.place(row)}: '{table.title(name)}' holds {str(values[row])[:40]!r}, which is not {fault}. Correct it, "
        f"without units or thousands marks, or leave the column out with --ignore {name}."
    )


def check_commas(table: Table, names: Sequence[str]) -> None:
    """Refuse these columns if their commas could be either thousands marks or decimal commas."""
    used = set[str]().union(*(table.notations.get(name, ()) for name in names))
    if "comma" in used and ("point" in used or "decimal comma" not in used):
        name = next(name for name in names if "comma" in table.notations.get(name, ()))
        raise InputError(
            f"'{table.title(name)}' has numbers with commas that may mark thousands or decimals. "
            "Save the file without thousands marks, and with decimal points."
        )


def marked(values: Array, column: str) -> Array:
    """Return whether each row is marked as bad."""
    if values.dtype != object:
        return np.count_nonzero(np.nan_to_num(values).reshape(len(values), -1), axis=1) > 0
    codes, words = factorised(values)
    if unknown_words := {word.lower() for word in words} - IS_BAD.keys():
        raise InputError(
            f"'{column}' holds {min(unknown_words)!r}. Mark episodes with 1 and 0, true and false, or bad and good."
        )
    return np.array([IS_BAD[word.lower()] for word in words])[codes]
