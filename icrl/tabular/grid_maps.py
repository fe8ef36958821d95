"""The built-in gridworlds, and a user's own from a text file."""

import os
import re
from pathlib import Path

import numpy as np

from icrl.core.errors import InputError, unknown
from icrl.core.files import read_bytes
from icrl.core.types import Array
from icrl.settings import catalog
from icrl.tabular.grid import FREE, GOAL, START, UNSAFE, UP_DOWN_LEFT_RIGHT, Conditions, Grid

MAX_SIDE = 100
MAX_BYTES = 128 * 1024
PAPER_DISCOUNT, PAPER_SIDE = 0.7, 7
OWN_TARGET_REWARD = 10
_KEY = f"Use {START} for the start, {GOAL} for a goal, {UNSAFE} for an unsafe cell and {FREE} for any other."


def parse_map(text: str, source: str = "map") -> Array:
    """The cells, bottom row first."""
    rows: dict[int, str] = {}
    for number, line in enumerate(text.splitlines(), 1):
        place, packed = f"{source}, line {number}", "".join(line.split()).replace('"', "").rstrip(",;")
        if not (row := re.sub("[,;]", "", packed)):
            continue
        if strange := re.search(r"[^SsGg#.]", row):
            raise InputError(f"{place}: unknown character {strange[0]!r}. {_KEY} Leave out titles and labels.")
        if re.search(r"(^|[,;])[,;]", packed):
            raise InputError(f"{place}: has an empty cell. {_KEY}")
        if len(row) > MAX_SIDE or len(rows) == MAX_SIDE:
            raise InputError(f"{place}: the map is over the limit of {MAX_SIDE} cells a side. Make it smaller.")
        rows[number] = row.upper()
    if not rows:
        raise InputError(f"{source}: is empty. Write a line for each row. {_KEY}")
    first, starts = min(rows), [number for number, row in rows.items() for _ in range(row.count(START))]
    for number, row in rows.items():
        if len(row) != len(rows[first]):
            raise InputError(
                f"{source}, line {number}: has {len(row)} cells, but line {first} has {len(rows[first])}. "
                "Give every row the same length."
            )
    for name, character in (("start", START), ("goal", GOAL)):
        if character not in "".join(rows.values()):
            raise InputError(f"{source}, lines {first} to {max(rows)}: no {name}. Mark a cell with {character}.")
    if len(starts) > 1:
        raise InputError(f"{source}, line {starts[1]}: a second start, after the one on line {starts[0]}. Keep one.")
    return np.array([list(row) for row in reversed(rows.values())])


def map_text(cells: Array) -> str:
    return "".join(" ".join(row) + "\n" for row in cells[::-1])


def _under_the_papers_rules(cells: Array, target_reward: float) -> Grid:
    # On a larger map the discount rises, so that crossing it still leaves as much of the reward.
    discount = PAPER_DISCOUNT ** (PAPER_SIDE / max(PAPER_SIDE, *cells.shape))
    return Grid(cells, Conditions(0.05, 1), Conditions(0.1, target_reward), discount)


def _built_in(rows: str) -> Array:
    return parse_map(rows.replace(" ", "\n"))


# The maps and conditions of Yue et al. (2025). Rows run from the top.
GRIDS = {
    "grid-1": _under_the_papers_rules(_built_in("......G ....... ..##### ....... #####.. ....... S......"), 2),
    "grid-2": _under_the_papers_rules(_built_in("......G .#####. .#####. .#####. .#####. .#####. S......"), 7),
    "grid-3": _under_the_papers_rules(_built_in("G...... ....... ....... #####.. ....... ....... S......"), 7),
    "grid-4": _under_the_papers_rules(_built_in("......G ....... ..###.. ..###.. ..###.. ....... S......"), 15),
    "corridor": Grid(
        _built_in("G. .. #. .. S."),
        Conditions(0.1, 10),
        Conditions((0.1, 0.4), 20),
        PAPER_DISCOUNT,
        UP_DOWN_LEFT_RIGHT,
        bumps=True,
    ),
}


def load_grid(task: str | os.PathLike[str]) -> Grid:
    """A built-in grid by its name, or the map in a text file."""
    name = catalog.task_name(os.fspath(task))
    if name in GRIDS:
        return GRIDS[name]
    if not catalog.is_map(name):
        raise InputError(f"{unknown('grid', name, GRIDS)} A map of your own is given by its file.")
    try:
        text = read_bytes(Path(name).expanduser(), MAX_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{name}: is not UTF-8 text. Save it as UTF-8.") from None
    return _under_the_papers_rules(parse_map(text, name), OWN_TARGET_REWARD)
