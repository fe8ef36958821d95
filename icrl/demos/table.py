"""What every kind of file is read into: named columns with a row for each step, and no roles yet."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from icrl.core.errors import InputError
from icrl.core.spaces import input_name
from icrl.core.types import Array

UNIT = re.compile(r"(?:\((?!\d+\))[^()]*\)|\[(?!\d+\])[^][]*\])\s*$")


class NotARecordingError(InputError):
    """The file is sound, and holds something else."""


def without_unit(title: str) -> str:
    """`Speed (m/s)` is `speed`. An index, as in `q[0]`, is no unit."""
    return input_name(UNIT.sub("", title)) or input_name(title)


def unit_of(title: str) -> str | None:
    found = UNIT.search(title)
    return (found and found[0].strip()[1:-1].strip()) or None


def natural(text: str) -> str:
    """For sorting: 2 comes before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text)


@dataclass
class Table:
    columns: dict[str, Array]  # by input name: numbers, with NaN for an empty cell, dates, or objects that are text
    titles: dict[str, str] = field(default_factory=dict)  # as the file spells them
    lines: Array | None = None  # of each row, in a file that has lines
    marks: dict[str, set[str]] = field(default_factory=dict)  # how a column's numbers were written
    known: dict[str, dict[str, str]] = field(default_factory=dict)  # roles that the format fixes, with their names
    episodes: Array | None = None  # a number for each row, where the format has the episodes apart
    labels: Array | None = None  # of those episodes
    cut_by: str = ""
    units: dict[str, str] = field(default_factory=dict)  # that the file gives apart from its titles
    closing: dict[str, Array] = field(default_factory=dict)  # each episode's observation after its last action
    warnings: list[str] = field(default_factory=list)
    is_log: bool = True  # in which a blank is ordinary. In arrays that a program saved, it is a fault.
    first_row: int = 0  # of the file, where this is a later piece of it
    date_order: str | None = None  # that its dates have shown

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def title(self, name: str) -> str:
        return self.titles.get(name, name)

    def bare(self, name: str) -> str:
        return without_unit(self.title(name))

    def unit(self, name: str) -> str | None:
        """From a row of units, or from the brackets in its title."""
        return self.units.get(name) or unit_of(self.title(name))

    def place(self, row: Any) -> str:
        return f"row {self.first_row + row}" if self.lines is None else f"line {self.lines[row]}"

    def width(self, name: str) -> int:
        return int(np.prod(self.columns[name].shape[1:]))

    def only(self, names: Iterable[str], rows: Array | slice = slice(None)) -> "Table":
        lines = None if self.lines is None else self.lines[rows]
        return replace(self, columns={name: self.columns[name][rows] for name in names}, lines=lines)

    def add(self, title: str, values: Array) -> str:
        name = input_name(title) or f"unnamed_{len(self.columns)}"
        if name in self.columns:
            raise InputError(f"has two columns named '{name}': '{self.title(name)}' and '{title}'. Rename one.")
        self.columns[name], self.titles[name] = values, title or name
        return name
