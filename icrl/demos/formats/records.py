"""Gather nested records, such as JSON objects and decoded messages, into a column for each field."""

from array import array
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from icrl.core.types import Array
from icrl.demos.data import check_count
from icrl.demos.formats import limits
from icrl.demos.formats.recording import Recording, Signal

Field = tuple[str | int, ...]  # the keys and indices that lead to a value


class Records:
    """Records that arrive one at a time. A list of over `longest_list` values is bulk data, and is left out."""

    def __init__(self, longest_list: int) -> None:
        self.rows = 0
        self._longest_list = longest_list
        self._columns: dict[Field, tuple[array[int], list[Any]]] = defaultdict(lambda: (array("i"), []))
        self._bulk: set[Field] = set()

    def append(self, record: Any) -> int:
        """Add a record, and return the number of values that it held."""
        found: list[tuple[Field, Any]] = []
        self._flatten((), record, found)
        for field, value in found:
            rows, values = self._columns[field]
            rows.append(self.rows)
            values.append(value)
        self.rows += 1
        limits.check_columns(len(self._columns))
        check_count(self.rows * len(self._columns))
        return len(found)

    def signals(self, prefix: Field, recording: Recording) -> list[Signal]:
        for field in sorted(self._bulk, key=str):
            recording.leave_out(_name(prefix + field), f"as lists of over {self._longest_list:,} values")
        # A null says nothing of a field's shape, so it is no column beside the parts that the field has elsewhere.
        parents = {field[:end] for field in self._columns for end in range(len(field))}
        return [
            Signal(_name(prefix + field), self._column(rows, values))
            for field, (rows, values) in self._columns.items()
            if not any(field[:end] in self._bulk for end in range(len(field) + 1))
            and not (field in parents and all(value is None for value in values))
        ]

    def _flatten(self, field: Field, value: Any, found: list[tuple[Field, Any]]) -> None:
        if value is None or isinstance(value, float | int | str):
            found.append((field, value))
            return
        limits.check_depth(len(field) + 1)
        if isinstance(value, Mapping):
            for key, part in value.items():
                self._flatten((*field, key), part, found)
        elif field not in self._bulk:
            start = len(found)
            if len(value) <= self._longest_list:
                for index, part in enumerate(value.tolist() if isinstance(value, np.ndarray) else value):
                    self._flatten((*field, index), part, found)
            if max(len(value), len(found) - start) > self._longest_list:
                self._bulk.add(field)
                del found[start:]

    def _column(self, rows: "array[int]", values: list[Any]) -> Array:
        kinds = set(map(type, values))
        if str in kinds:
            column = np.full(self.rows, None)
            column[rows] = [None if value is None else str(value) for value in values]
            return column
        # Whole numbers stay exact, as a stamp in nanoseconds or a long label needs.
        if kinds <= {int, bool} and len(rows) == self.rows and max(map(abs, values)) < 2**63:
            return np.array(values, np.int64)
        column = np.full(self.rows, np.nan)
        column[rows] = np.array(values, float)
        return column


def _name(field: Field) -> str:
    return "_".join(str(part) for part in field if part != "")
