"""Check a log against a rule, and write what was found."""

import json
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from icrl.core.arguments import PathLike, as_path, check_dt, new_file
from icrl.core.errors import InputWarning
from icrl.core.files import write_whole
from icrl.core.types import Metrics
from icrl.demos import files
from icrl.demos.data import Demos
from icrl.demos.log_settings import MonitoredLogSettings
from icrl.guards.events import Events
from icrl.guards.findings import Excerpt, MonitorJob
from icrl.guards.target import Target
from icrl.reports.formats import ReportTable, as_csv
from icrl.reports.scanning import scan
from icrl.settings.columns import named_columns

COLUMNS = (
    *("episode", "start", "end", "duration", "term", "value", "bound", "excess", "worst_at"),
    *("first_step", "last_step", "steps_broken", "verdict", "reason"),
)
MOST_CHARTS = 6  # on the page


def monitor(
    run: PathLike,
    log: PathLike | Demos,
    *,
    out: PathLike | Sequence[PathLike] = (),
    dt: float | None = None,
    trust: bool = False,
    columns: Mapping[str, Any] | None = None,
    threads: int | None = None,
    ray: str | None = None,
    progress: bool = True,
) -> Events:
    """Find the stretches of a log in which a rule is broken, and those that it cannot judge.

    Each event is a dict with the `episode`, the times of its `start` and `end`, the `term`, and its worst `value` and
    `excess`. Times are the log's own, or else steps from 0. The result's `unjudged` has the stretches that the rule
    cannot vouch for. The command exits with 3 if there is an event, and otherwise with 4 if there is such a stretch.

    Args:
        run: A run's folder, or a `.rule` file.
        log: A file or folder that has the rule's inputs, of any size.
        out: A new .csv, .json or .html file.
        dt: The seconds from row to row, for a log without a clock.
        columns: The roles in the recordings, as for `load_demos`. They default to the run's own.
        threads: How many files are worked on at once. By default one for each core.
        ray: Work on Ray: `local`, or the address of a cluster whose machines all see the log's path.
    """
    target, names = Target.read(as_path(run), trust), [out] if isinstance(out, str | os.PathLike) else out
    destinations = [new_file(name, (".csv", ".json", ".html")) for name in names]
    usual = files.GUESSED if isinstance(log, Demos) else target.usual
    # How the run's files were written is the likeliest for this one too.
    spelling = {"encoding": usual.encoding, "date_order": usual.date_order}
    expected = MonitoredLogSettings(
        **named_columns(spelling | dict(columns or {})).model_dump(),
        usual=usual,
        spaces=target.spaces,
        needed=tuple(target.needed),
        rule=target.rule,
        needs_clock=target.rule.is_clocked and check_dt(dt) is None,
    )
    charts = MOST_CHARTS * any(file.suffix.lower() == ".html" for file in destinations)
    with target.math_threads():
        source = log if isinstance(log, Demos) else as_path(log)
        events, excerpts, notes = scan(
            MonitorJob(target, expected, check_dt(dt), charts), source, threads, ray, progress
        )
    for note in (*notes, *cautions(events)):
        warnings.warn(note, InputWarning, stacklevel=2)
    title = "the log" if isinstance(log, Demos) else str(log)
    for file in destinations:
        write_whole(file, _text(file.suffix.lower(), title, events, excerpts).encode(errors="replace"))
    return events


def as_result(events: Events) -> Metrics:
    counts = {"episodes_with_events": len({event["episode"] for event in events}), "steps_unjudged": _unjudged(events)}
    return vars(events) | counts | {"events": list(events)}


def _unjudged(events: Events) -> int:
    return sum(one["last_step"] - one["first_step"] + 1 for one in events.unjudged if one["first_step"] is not None)


def cautions(events: Events) -> Iterator[str]:
    unread = [one for one in events.unjudged if one["first_step"] is None]
    for first in unread[:1]:
        yield f"{len(unread):,} file(s) could not be read, and are not known to be safe. The first is {first['reason']}"
    for first in [one for one in events.unjudged if one["first_step"] is not None][:1]:
        yield (
            f"{_unjudged(events):,} of {events.steps:,} steps could not be judged, and are not known to be safe. "
            f"The first is in episode {first['episode']!r}, where {first['reason']}."
        )


def _text(suffix: str, title: str, events: Events, excerpts: list[tuple[Metrics, Excerpt]]) -> str:
    if suffix == ".csv":
        stretches = {"forbidden": events, "unknown": events.unjudged}
        rows = [dict.fromkeys(COLUMNS) | one | {"verdict": kind} for kind, some in stretches.items() for one in some]
        return as_csv(ReportTable(list(COLUMNS), rows))
    if suffix == ".json":
        return json.dumps(as_result(events), indent=2) + "\n"
    from icrl.reports.events_page import page  # which loads Matplotlib

    return page(Path(title).name, as_result(events), list(cautions(events)), excerpts)
