"""Demonstrations as CSV: a row for each step, as a logger or a spreadsheet saves it."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from icrl.core.errors import InputError
from icrl.core.spaces import MAX_WIDTH, Spaces, input_name
from icrl.core.types import Array
from icrl.demos.columns import EPISODE, Columns, find_columns
from icrl.demos.data import MAX_VALUES, Demos, check_count

SEPARATORS = ",;\t| "
MAX_TITLE_LINES = 100
MAX_LINE = 2**20  # characters
CHUNK_CELLS = 200_000
# A comma that cannot be a thousands mark.
DECIMAL_COMMA = re.compile(r",(?!\d{3}\s*$)|(?<!\d)0,|\d{4},", re.MULTILINE)

Row = tuple[int, list[str]]  # its line, and its cells


def read_table(path: Path, spaces: Spaces | None) -> Demos:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = iter(lambda: file.readline(MAX_LINE), "")
            first, separator, header = _header(lines)
            _check_cells(path, separator)
            columns = find_columns(header, spaces)
            rows = _rows(lines, first, separator, len(header))
            return _episodes(*_values(rows, header, columns), header, columns)
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text. Save it as CSV UTF-8.") from None
    except csv.Error as error:
        raise InputError(f"is not readable as CSV ({error}). Check its quotation marks.") from None


def table_bytes(demos: Demos) -> bytes:
    seen, done = demos.names
    header = [name if name.startswith("observation_") else f"obs_{name}" for name in seen]
    header += [name if name.startswith("action_") else f"action_{name}" for name in done]
    columns = [demos.observations, demos.actions, *([] if demos.rewards is None else [demos.rewards])]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["episode", "step", *header, *["reward"] * (demos.rewards is not None)])
    for episode, rows in enumerate(demos.split(np.column_stack(columns))):
        writer.writerows([episode, step, *row] for step, row in enumerate(rows.tolist()))
    return text.getvalue().encode()


def _header(lines: Iterator[str]) -> tuple[int, str, list[str]]:
    """The first line that has a column for the episode, beside at least two others."""
    for number, line in enumerate(islice(lines, MAX_TITLE_LINES), 1):
        # A title may hold the word, so spaces separate only where the line could be nothing but names.
        for separator in SEPARATORS if "action" in line.lower() and "obs" in line.lower() else SEPARATORS[:-1]:
            names = [input_name(cell) for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
            if len(names) > 4 * MAX_WIDTH:
                raise InputError(f"has {len(names):,} columns, over the limit of {4 * MAX_WIDTH:,}. Use fewer.")
            if sum(map(bool, names)) >= 3 and any(map(EPISODE.fullmatch, names)):
                return number, separator, names
    raise InputError(
        f"has no header with an 'episode' column in its first {MAX_TITLE_LINES} lines. "
        "Name the columns, such as: episode,obs_0,obs_1,action_0,reward."
    )


def _check_cells(path: Path, separator: str) -> None:
    """Counting is quick, and reading is not."""
    count = 0
    with path.open("rb") as file:
        while count <= MAX_VALUES and (block := file.read(2**22)):
            codes = np.frombuffer(block, np.uint8)
            count += int(np.count_nonzero((codes == ord(separator)) | (codes == ord("\n"))))
    check_count(count)


def _rows(lines: Iterable[str], first: int, separator: str, width: int) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    for cells in reader:
        line = first + reader.line_num
        if not any(map(str.strip, cells)):
            continue
        if any(map(str.strip, cells[width:])):
            raise InputError(
                f"line {line} has {len(cells)} cells, but the header has {width}. "
                "If its numbers have decimal commas, save it with semicolons between the cells."
            )
        yield line, cells + [""] * (width - len(cells))


def _values(rows: Iterator[Row], header: Sequence[str], columns: Columns) -> tuple[Array, Array, Array]:
    """Each row's line, its episode, and its numbers, with NaN for an empty cell."""
    wanted, labels, parts = _numeric(columns), dict[str, int](), []
    commas = points = decimal_commas = False
    while chunk := list(islice(rows, 1 + CHUNK_CELLS // len(header))):
        text = "\n".join(cells[at].strip() or "nan" for _, cells in chunk for at in wanted)
        commas, points = commas or "," in text, points or "." in text
        decimal_commas = decimal_commas or (commas and bool(DECIMAL_COMMA.search(text)))
        try:
            numbers = np.array(_plain(text).split("\n"), float).reshape(len(chunk), len(wanted))
        except ValueError:
            raise _not_a_number(chunk, header, wanted) from None
        episodes = [labels.setdefault(cells[columns.episode].strip().lower(), len(labels)) for _, cells in chunk]
        if "" in labels:
            raise InputError(f"line {chunk[episodes.index(labels[''])][0]} has no episode. Fill that column in.")
        parts.append((np.array([line for line, _ in chunk]), np.array(episodes), numbers))
    if not parts:
        raise InputError("has a header and no rows. Record at least one step.")
    if commas and (points or not decimal_commas):
        raise InputError(
            "has numbers with commas that may mark thousands or decimals. Save it without thousands marks, "
            "and with decimal points."
        )
    lines, owners, values = map(np.concatenate, zip(*parts, strict=True))
    return lines, owners, values


def _numeric(columns: Columns) -> list[int]:
    others = [at for at in (columns.reward, columns.step) if at is not None]
    return [*columns.observations.values(), *columns.actions.values(), *others]


def _plain(text: str) -> str:
    return text.replace(",", ".").replace("\N{MINUS SIGN}", "-")


def _not_a_number(chunk: Sequence[Row], header: Sequence[str], wanted: Sequence[int]) -> InputError:
    for line, at, cell in ((line, at, cells[at].strip()) for line, cells in chunk for at in wanted):
        try:
            float(_plain(cell or "nan"))
        except ValueError:
            return InputError(
                f"line {line}: '{header[at]}' holds {cell[:40]!r}, which is not a number. Correct it, without "
                "units or thousands marks. To leave the column out, begin the names of the observations with 'obs'."
            )
    raise AssertionError


def _episodes(lines: Array, episodes: Array, numbers: Array, header: Sequence[str], columns: Columns) -> Demos:
    steps = lines if columns.step is None else numbers[:, -1]
    if columns.step is None and (back := np.diff(episodes) < 0).any():
        raise InputError(
            f"line {lines[1:][back][0]} goes back to an earlier episode. Add a 'step' column, or number each anew."
        )
    order = np.lexsort((steps, episodes))
    if (np.diff(order) < 0).any():
        lines, episodes, numbers, steps = lines[order], episodes[order], numbers[order], steps[order]
    if (repeated := (np.diff(episodes) == 0) & (np.diff(steps) == 0)).any():
        raise InputError(f"line {lines[1:][repeated][0]} repeats a step of its episode. Number each episode anew.")
    seen, acted = len(columns.observations), len(columns.observations) + len(columns.actions)
    # A logger may end an episode with the observation that no action followed.
    closing = np.append(np.diff(episodes) > 0, True) & np.isnan(numbers[:, seen:acted]).all(1)
    if closing.any():
        lines, episodes, numbers = lines[~closing], episodes[~closing], numbers[~closing]
    if (bad := ~np.isfinite(numbers)).any():
        row, column = np.unravel_index(bad.argmax(), bad.shape)
        raise InputError(
            f"line {lines[row]}: '{header[_numeric(columns)[column]]}' is empty or not finite. Fill it in."
        )
    return Demos.from_arrays(
        numbers[:, :seen],
        numbers[:, seen:acted],
        np.unique(episodes, return_counts=True)[1],
        None if columns.reward is None else numbers[:, acted],
        observation_names=list(columns.observations),
        action_names=list(columns.actions),
    )
