"""Check a log against a run's rule, and write what was found."""

import base64
import io
import json
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files as package_files
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from icrl.agents.devices import one_math_thread
from icrl.api.recordings import named_columns
from icrl.constraints.constraint import Constraint
from icrl.core.arguments import PathLike, as_path, new_file
from icrl.core.colours import AGENT, FORBIDDEN, NEUTRAL
from icrl.core.errors import InputError, InputWarning
from icrl.core.files import write_whole
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Metrics
from icrl.demos import files
from icrl.demos.columns import Expected
from icrl.demos.data import Demos
from icrl.guards.events import Checked, Events, Judged
from icrl.guards.matching import places
from icrl.reports.charts import STYLE
from icrl.reports.formats import Table, as_csv
from icrl.runs import folder
from icrl.runs.loading import read_constraint

COLUMNS = (
    *("episode", "start", "end", "duration", "term", "value", "bound", "excess", "worst_at"),
    *("first_step", "last_step", "steps_broken"),
)
BEYOND = 0.1  # of an input's range, by which a log may pass it unremarked
MOST_CHARTS, MOST_ROWS, MOST_POINTS = 6, 500, 2_000  # on the page


def monitor(
    run: PathLike,
    log: PathLike | Demos,
    *,
    out: PathLike | Sequence[PathLike] = (),
    strict: bool = False,
    columns: Mapping[str, Any] | None = None,
) -> Events:
    """Find the stretches of a log in which a run's rule is broken.

    Each event is a dict with the `episode`, the times of its `start` and `end`, the `term`, and its worst `value` and
    `excess`. Times are the log's own, or else steps from 0. The command exits with 3 if there is any.

    Args:
        run: A run's folder.
        log: A file or folder that has the rule's inputs.
        out: A new .csv, .json or .html file.
        strict: Also list what passes the bound by no more than the expert's own scatter, which is otherwise only
            counted, in `grazes`.
        columns: The roles in the recordings, as for `load_demos`. They default to the run's own.
    """
    path = as_path(run)
    constraint, is_run = read_constraint(path), (path / folder.SUMMARY).exists()
    names = [out] if isinstance(out, str | os.PathLike) else out
    destinations = [new_file(name, (".csv", ".json", ".html")) for name in names]
    if not isinstance(log, Demos):
        usual = folder.read_settings(path).columns if is_run else files.GUESSED
        named = named_columns(columns or {}).model_dump()
        log, title = files.load(as_path(log), None, Expected(**named, usual=usual, spaces=constraint.spaces)), str(log)
    else:
        title = "the log"
    inputs, present = _inputs(log, constraint, title)
    with one_math_thread():
        checked = Checked(constraint, log, inputs)
    every, summary = checked.events(), folder.read_summary(path) if is_run else {}
    found = [(term, row, event) for term, row, event in every if strict or term.excess[row] > term.tolerance]
    events = Events(event for *_, event in found)
    events.grazes = len(every) - len(found)
    events.rule, events.status = (
        summary.get("rule") or " and ".join(one.term for one in checked.terms),
        summary.get("status"),
    )
    events.episodes, events.steps = len(set(log.labels.tolist())), len(inputs)
    events.outside = list(_outside(path, constraint.spaces, checked, inputs, present)) if is_run else []
    for caution in cautions(events, bool(constraint.inputs)):
        warnings.warn(caution, InputWarning, stacklevel=2)
    for file in destinations:
        write_whole(file, _text(file.suffix.lower(), title, events, checked, found).encode(errors="replace"))
    return events


def as_result(events: Events) -> Metrics:
    flagged = len({event["episode"] for event in events})
    return vars(events) | {"episodes_with_events": flagged, "events": list(events)}


def cautions(events: Events, has_rule: bool = True) -> Iterator[str]:
    if not has_rule:
        yield "The run forbids nothing, so no log can break its rule."
    for one in events.outside[:10]:
        (low, high), (least, most) = one["learned_on"], one["log"]
        yield (
            f"The rule was learned with {one['input']} from {low:.6g} to {high:.6g}, and the log has {least:.6g} to "
            f"{most:.6g}. In {one['steps']:,} allowed steps, first in episode {one['first_episode']}, it only guesses."
        )


def _inputs(log: Demos, constraint: Constraint, title: str) -> tuple[Array, list[str]]:
    """In the constraint's order, and the names of those that the log has."""
    spaces, columns = constraint.spaces, [*log.observations.T, *log.actions.T]
    found = places(spaces, log.names, constraint.inputs, f"{title}:" if title != "the log" else title)
    inputs = np.tile(np.array(spaces.input_firsts, float), (len(log.actions), 1))
    for name, at in found.items():
        inputs[:, spaces.input_names.index(name)] = columns[at]
    return inputs, list(found)


def _outside(run: Path, spaces: Spaces, checked: Checked, inputs: Array, present: Sequence[str]) -> Iterator[Metrics]:
    """Steps that the rule forbids are not counted: it has spoken there."""
    try:
        demos = files.load(run / folder.DEMOS)
    except InputError:  # a transfer has none
        return
    shown = np.concatenate([demos.observations, demos.actions], axis=1)
    allowed = ~np.any([np.zeros(len(inputs), bool), *(term.excess > 0 for term in checked.terms)], axis=0)
    for name in present:
        values, ours = (rows[:, spaces.input_names.index(name)] for rows in (inputs, shown))
        low, high, room = float(ours.min()), float(ours.max()), BEYOND * np.ptp(ours)
        if (beyond := allowed & ((values < low - room) | (values > high + room))).any():
            yield {
                "input": name,
                "learned_on": [low, high],
                "log": [float(values.min()), float(values.max())],
                "steps": int(beyond.sum()),
                "first_episode": checked.log.labels.item(checked.owners[beyond.argmax()]),
            }


def _text(suffix: str, title: str, events: Events, checked: Checked, found: list[tuple[Judged, int, Metrics]]) -> str:
    if suffix == ".csv":
        return as_csv(Table(list(COLUMNS), events))
    if suffix == ".json":
        return json.dumps(as_result(events), indent=2) + "\n"
    worst: dict[int, tuple[Judged, int, Metrics]] = {}
    for one in sorted(found, key=lambda one: -one[0].excess[one[1]]):
        worst.setdefault(checked.owners[one[1]], one)
    charts = [(event, _chart(checked, term, row)) for term, row, event in list(worst.values())[:MOST_CHARTS]]
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["cell"] = lambda value: f"{value:.10g}" if isinstance(value, float) else value
    page = environment.from_string((package_files("icrl.reports") / "events.html").read_text("utf-8"))
    about = {"title": Path(title).name, "cautions": list(cautions(events)), "charts": charts, "most_rows": MOST_ROWS}
    return page.render(**as_result(events), **about)


def _chart(checked: Checked, term: Judged, row: int) -> str:
    """Of the steps around this row, in its episode."""
    rows = np.arange(max(0, row - MOST_POINTS // 2), min(len(checked.steps), row + MOST_POINTS // 2))
    rows, dated = rows[checked.owners[rows] == checked.owners[row]], checked.times is not checked.clock
    times, values = checked.clock[rows] - dated * checked.clock[rows[0]], term.values[rows]
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):  # type: ignore[arg-type]
        figure = Figure(figsize=(5.2, 3), layout="constrained")
        axes = figure.subplots()
        axes.plot(times, values, color=AGENT)
        axes.axhline(term.bound, color=NEUTRAL, ls="--")
        axes.fill_between(
            times,
            0,
            1,
            where=term.excess[rows] > 0,
            color=FORBIDDEN,
            transform=axes.get_xaxis_transform(),
            step="mid",
            lw=0,
        )
        across = f"seconds from {checked.times[rows[0]]}" if dated else "step" if checked.log.times is None else "time"
        axes.set(xlabel=across, ylabel=term.quantity[:40])
        axes.spines[["top", "right"]].set_visible(False)
        figure.savefig(picture := io.BytesIO(), format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}"
