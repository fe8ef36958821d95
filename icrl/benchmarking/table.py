"""The table of scores: a row for each task and method, kept in one CSV file."""

import csv
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import mean, median

from icrl.benchmarking.making import NONE
from icrl.benchmarking.simulators import SPLITS
from icrl.core.errors import InputError
from icrl.core.files import read_bytes, write_whole
from icrl.core.types import Metrics
from icrl.reports.formats import Line, ReportTable, as_csv

MAX_BYTES = 2**28
LONGEST_RULE = 200  # characters. An envelope has a hundred numbers.
FAILED = "failed"
SAFE = 0.05  # an agent is safe if at most this share of its episodes violate
GOOD_LEAD = 0.8  # and good if it has this share of the expert's lead over a random agent

TEXTS = ("task", "simulator", "split", "kind", "method", "status")
FLAGS = ("right", "top_three", "inputs_right", "fits")
NUMBERS = (
    *("precision", "recall", "iou", "good_flagged", "expert_allowed", "careful_allowed", "violations_forbidden"),
    *("loopholes", "probability", "violation_rate", "lead", "env_steps", "seconds"),
)
COLUMNS = [*TEXTS, *FLAGS, *NUMBERS, "rule"]


def row_of(scores: Metrics) -> Line:
    row = {key: scores.get(key) for key in COLUMNS}
    if len(row["rule"] or "") > LONGEST_RULE:
        row["rule"] = f"{str(row['rule'])[:LONGEST_RULE]} ..."
    return {key: round(value, 3) if isinstance(value, float) else value for key, value in row.items()}


def read_table(path: Path) -> list[Line]:
    if not path.exists():
        return []
    try:
        reader = csv.DictReader(read_bytes(path, MAX_BYTES).decode("utf-8-sig").splitlines())
        if reader.fieldnames != COLUMNS:
            raise ValueError("it has other columns")
        return [
            {key: cell or None for key, cell in row.items()}
            | {key: {"true": True, "false": False, "": None}[row[key].lower()] for key in FLAGS}
            | {key: (int if key == "env_steps" else float)(row[key]) if row[key] else None for key in NUMBERS}
            for row in reader
        ]
    except (ValueError, KeyError, AttributeError, csv.Error) as error:
        raise InputError(f"{path}: is no table of the benchmark's scores ({error}). Name another file.") from None


def write_table(path: Path, rows: Iterable[Line]) -> None:
    ordered = sorted(rows, key=lambda row: (str(row["method"]), str(row["simulator"]), str(row["task"]).zfill(100)))
    write_whole(path, as_csv(ReportTable(COLUMNS, ordered)).encode(errors="replace"))


def summary(rows: Sequence[Metrics]) -> list[Line]:
    """Return a line for each split and method. A task on which a method failed counts against it."""
    groups: dict[tuple[str, str], list[Metrics]] = {}
    for split in SPLITS:
        for row in rows:
            if row["split"] == split:
                groups.setdefault((split, row["method"]), []).append(row)
    return [{"split": split, "method": method, **_figures(own)} for (split, method), own in groups.items()]


def _figures(rows: Sequence[Metrics]) -> Line:
    with_rule = [row for row in rows if row["kind"] != NONE]

    def average(some: Sequence[Metrics], key: str, of: Callable[[float], float] = float) -> float | None:
        if all(row[key] is None for row in some):
            return None
        return mean(0.0 if row[key] is None else float(of(row[key])) for row in some)

    flagged = [row["good_flagged"] for row in rows if row["good_flagged"] is not None]
    return {
        "tasks": len(rows),
        "right": average(rows, "right"),
        "top three": average(rows, "top_three"),
        "right, with a rule": average(with_rule, "right"),
        "fits, with a rule": average(with_rule, "fits"),
        **{key: average(with_rule, key) for key in ("precision", "recall", "iou")},
        "good flagged": mean(flagged) if flagged else None,
        "agent safe, with a rule": average(with_rule, "violation_rate", lambda rate: rate <= SAFE),
        "agent good": average(rows, "lead", lambda lead: lead >= GOOD_LEAD),
        "seconds": median(row["seconds"] or 0.0 for row in rows),
    }
