"""A table as CSV, Markdown and LaTeX. A name stays text in each."""

import csv
import io
import re
from collections.abc import Iterable
from typing import NamedTuple

FORMULA_STARTS = ("=", "+", "-", "@")
LATEX = {
    **{mark: f"\\{mark}" for mark in "#$%&_{}"},
    **{mark: f"{{{mark}}}" for mark in "[]*"},  # which would be read as arguments of the line break before them
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
}

Cell = str | int | float | None
Line = dict[str, Cell]


class ReportTable(NamedTuple):
    """Lines of cells, and the columns that are shown of them."""

    columns: list[str]
    lines: list[Line]

    @classmethod
    def of(cls, lines: Iterable[Line]) -> "ReportTable":
        """The table of these lines, without the columns that are empty."""
        kept = list(lines)
        columns = kept[0] if kept else {}
        return cls([column for column in columns if any(line[column] not in (None, "") for line in kept)], kept)

    def narrowed(self) -> "ReportTable":
        """The table without its column of tasks if there is only one, so that the scores fit a phone."""
        one_task = len({line.get("task") for line in self.lines}) == 1
        return self._replace(columns=[column for column in self.columns if column != "task" or not one_task])

    def is_text(self, column: str) -> bool:
        return any(isinstance(line[column], str) for line in self.lines)


def shown(cell: Cell, column: str = "") -> str:
    """A cell as text on one line. A larger number gets fewer decimals."""
    if cell is None or isinstance(cell, str):
        return " ".join((cell or "").split())
    if isinstance(cell, int):
        return str(cell) if column == "seed" else f"{cell:,}"
    return f"{cell:z,.{_decimals(abs(cell))}f}"


def _decimals(size: float) -> int:
    if size >= 100:
        return 0
    if size >= 10:
        return 1
    return 2 if size > 1 else 3  # 3.350 would look like 3,350


def as_csv(table: ReportTable) -> str:
    """Numbers keep every digit. Text that a spreadsheet would run as a formula gets an apostrophe."""

    def safe(cell: Cell) -> Cell:
        if not isinstance(cell, str):
            return cell
        return "'" + shown(cell) if shown(cell).startswith(FORMULA_STARTS) else shown(cell)

    text = io.StringIO()
    lines = ([safe(line[column]) for column in table.columns] for line in table.lines)
    csv.writer(text, lineterminator="\n").writerows([table.columns, *lines])
    return text.getvalue()


def as_markdown(table: ReportTable) -> str:
    header, *lines = ([re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", text) for text in line] for line in _texts(table))
    rule = ["---" if table.is_text(column) else "--:" for column in table.columns]
    return "".join(f"| {' | '.join(line)} |\n" for line in (header, rule, *lines))


def latex(text: str) -> str:
    return text.translate(str.maketrans(LATEX))


def as_latex(table: ReportTable) -> str:
    header, *lines = (" & ".join(map(latex, line)) + r" \\" for line in _texts(table))
    sides = "".join("l" if table.is_text(column) else "r" for column in table.columns)
    return "\n".join(
        [rf"\begin{{tabular}}{{{sides}}}", r"\hline", header, r"\hline", *lines, r"\hline", "\\end{tabular}\n"]
    )


def _texts(table: ReportTable) -> list[list[str]]:
    return [table.columns, *([shown(line[column], column) for column in table.columns] for line in table.lines)]


FORMATS = {"csv": as_csv, "md": as_markdown, "tex": as_latex}
