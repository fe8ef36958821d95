"""Collect the signals that a reader finds in a log, and make tables with unique names of them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from icrl.core.spaces import input_name
from icrl.core.types import Array
from icrl.demos.data import check_count
from icrl.demos.formats import limits
from icrl.demos.messages import short_list
from icrl.demos.table import NotARecordingError, Table


class Signal(NamedTuple):
    """One value for each sample."""

    name: str
    values: Array  # numbers with NaN for an invalid sample, or text as objects with None
    unit: str = ""
    is_action: bool = False


def spread(name: str, values: Array, parts: Sequence[str] = ()) -> list[Signal]:
    """Make a signal of each column of `values`. They take the names in `parts`, if there is one for each."""
    rows = values.reshape(len(values), -1)
    if len(parts) != rows.shape[1]:
        parts = [""] if rows.shape[1] == 1 else [str(index) for index in range(rows.shape[1])]
    return [Signal(input_name(f"{name} {part}"), column) for part, column in zip(parts, rows.T, strict=True)]


class Recording:
    """What a format's reader adds its signals and its warnings to."""

    def __init__(self) -> None:
        self._clocks: list[tuple[Array | None, list[Signal]]] = []
        self._notes: dict[str, dict[str, None]] = {}
        self._values = 0
        self.sentences: list[str] = []  # warnings that are whole sentences

    def add(self, time: Array | None, signals: Iterable[Signal]) -> None:
        """Add signals that were sampled together, at these times in seconds."""
        kept = [signal for signal in signals if len(signal.values)]
        self._values += sum(len(signal.values) for signal in kept)
        check_count(self._values)
        if kept:
            self._clocks.append((time, kept))

    def note(self, what: str, name: str) -> None:
        """Warn that something holds for this name. All names with the same note share one warning."""
        self._notes.setdefault(what, {})[repr(name[:100])] = None

    def leave_out(self, name: str, reason: str) -> None:
        self.note(f"Left out, {reason}", name)

    def warnings(self) -> list[str]:
        return self.sentences + [f"{what}: {short_list(list(names))}." for what, names in self._notes.items()]

    def tables(self) -> list[Table]:
        if not self._clocks:
            raise NotARecordingError(
                " ".join(["holds no signals.", *self.warnings(), "Check that it is the right file."])
            )
        titles, tables = iter(self._unique_names()), []
        for time, signals in self._clocks:
            table = Table({} if time is None else {"time": np.asarray(time, float)})
            tables.append(table)
            for signal in signals:
                name = table.add(next(titles), _column(signal.values))
                if signal.unit:
                    table.units[name] = signal.unit
                if signal.is_action:
                    table.fixed_roles.setdefault("action", {})[name] = name
        tables[0].warnings = self.warnings()
        return tables

    def _unique_names(self) -> list[str]:
        """Number all the signals that share a name, so that a rule cannot take one for another."""
        names = [signal.name for _, signals in self._clocks for signal in signals]
        limits.check_columns(len(names))
        uses = Counter(map(input_name, names))
        if any(time is not None for time, _ in self._clocks):
            uses["time"] += 1
        numbers = {plain: count(1) for plain, times in uses.items() if times > 1}
        for index, name in enumerate(names):
            if (plain := input_name(name)) in numbers:
                names[index] = next(f"{plain}_{n}" for n in numbers[plain] if f"{plain}_{n}" not in uses)
                self.note("Numbered, since several signals have one name", f"{name} as {names[index]}")
        return names


def _column(values: Array) -> Array:
    """Convert a signal to a table's column: text without None, flags as 0 and 1, and numbers in native byte order."""
    if values.dtype == object:
        return np.array([(text or "").strip() for text in values], object)
    return values.astype(np.uint8 if values.dtype == bool else values.dtype.newbyteorder("="), copy=False)
