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
from icrl.guards.monitored import read_monitored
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
    monitored = read_monitored(as_path(run), trust)
    names = [out] if isinstance(out, str | os.PathLike) else out
    destinations = [new_file(name, (".csv", ".json", ".html")) for name in names]
    usual = files.GUESSED if isinstance(log, Demos) else monitored.columns
    # This log is likely to be written as the run's own were.
    spelling = {"encoding": usual.encoding, "date_order": usual.date_order}
    settings = MonitoredLogSettings(
        **named_columns(spelling | dict(columns or {})).model_dump(),
        usual=usual,
        spaces=monitored.spaces,
        needed=tuple(monitored.needed_inputs),
        rule=monitored.rule,
        needs_clock=monitored.rule.is_clocked and check_dt(dt) is None,
    )
    has_page = any(file.suffix.lower() == ".html" for file in destinations)
    job = MonitorJob(monitored, settings, check_dt(dt), MOST_CHARTS if has_page else 0)
    with monitored.math_threads():
        events, excerpts, notes = scan(job, log if isinstance(log, Demos) else as_path(log), threads, ray, progress)
    for note in (*notes, *cautions(events)):
        warnings.warn(note, InputWarning, stacklevel=2)
    title = "the log" if isinstance(log, Demos) else str(log)
    for file in destinations:
        write_whole(file, _text(file.suffix.lower(), title, events, excerpts).encode(errors="replace"))
    return events


def as_result(events: Events) -> Metrics:
    """The events with their attributes and counts, as the command prints them."""
    counts = {"episodes_with_events": len({event["episode"] for event in events}), "steps_unjudged": _unjudged(events)}
    return vars(events) | counts | {"events": list(events)}


def _unjudged(events: Events) -> int:
    return sum(one["last_step"] - one["first_step"] + 1 for one in events.unjudged if one["first_step"] is not None)


def cautions(events: Events) -> Iterator[str]:
    """Warnings of the files that could not be read, and of the steps that could not be judged."""
    unread = [stretch for stretch in events.unjudged if stretch["first_step"] is None]
    unknown = [stretch for stretch in events.unjudged if stretch["first_step"] is not None]
    if unread:
        first = unread[0]
        yield f"{len(unread):,} file(s) could not be read, and are not known to be safe. The first is {first['reason']}"
    if unknown:
        first = unknown[0]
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
