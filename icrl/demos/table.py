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
    """The file is not damaged, but holds something other than a recording."""


def without_unit(title: str) -> str:
    """Turn `Speed (m/s)` into `speed`. An index, as in `q[0]`, is not a unit."""
    return input_name(UNIT.sub("", title)) or input_name(title)


def unit_of(title: str) -> str | None:
    """Return the unit in the brackets that end a title, if there is one."""
    found = UNIT.search(title)
    if found is None:
        return None
    return found[0].strip()[1:-1].strip() or None


def natural_key(text: str) -> str:
    """Return a key for sorting in which 2 comes before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text)


@dataclass
class Table:
    """A file's columns, and what its format says about them."""

    columns: dict[str, Array]  # by input name: numbers, with NaN for an empty cell, dates, or objects that are text
    titles: dict[str, str] = field(default_factory=dict)  # as the file spells them
    lines: Array | None = None  # of each row, in a file that has lines
    notations: dict[str, set[str]] = field(default_factory=dict)  # whether a column's numbers had points or commas
    fixed_roles: dict[str, dict[str, str]] = field(
        default_factory=dict
    )  # that the format fixes: role -> column -> name
    episodes: Array | None = None  # a number for each row, where the format has the episodes apart
    labels: Array | None = None  # of those episodes
    cut_by: str = ""  # what told those episodes apart, in words
    units: dict[str, str] = field(default_factory=dict)  # that the file gives apart from its titles
    final_observations: dict[str, Array] = field(
        default_factory=dict
    )  # each episode's observation after its last action
    warnings: list[str] = field(default_factory=list)
    is_log: bool = True  # In a log, a blank is ordinary. In arrays that a program saved, it is a fault.
    first_row: int = 0  # its number in the file, if this is a later piece of one
    date_order: str | None = None  # that its dates have shown

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def title(self, name: str) -> str:
        return self.titles.get(name, name)

    def bare_name(self, name: str) -> str:
        """Return a column's name without its unit."""
        return without_unit(self.title(name))

    def unit(self, name: str) -> str | None:
        """Return a column's unit, from a row of units or from the brackets in its title."""
        return self.units.get(name) or unit_of(self.title(name))

    def place(self, row: Any) -> str:
        """Say where a row is in the file, for a message."""
        return f"row {self.first_row + row}" if self.lines is None else f"line {self.lines[row]}"

    def width(self, name: str) -> int:
        return int(np.prod(self.columns[name].shape[1:]))

    def only(self, names: Iterable[str], rows: Array | slice = slice(None)) -> "Table":
        lines = None if self.lines is None else self.lines[rows]
        return replace(self, columns={name: self.columns[name][rows] for name in names}, lines=lines)

    def add(self, title: str, values: Array) -> str:
        """Add a column, and return the name that its title becomes."""
        name = input_name(title) or f"unnamed_{len(self.columns)}"
        if name in self.columns:
            raise InputError(f"has two columns named '{name}': '{self.title(name)}' and '{title}'. Rename one.")
        self.columns[name], self.titles[name] = values, title or name
        return name
