"""Monitor the recordings of a folder side by side, in threads or on Ray, and join what they show in order."""

import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from threading import Event
from typing import Any

from icrl.core.errors import InputError, require
from icrl.core.processes import core_count
from icrl.core.types import Metrics
from icrl.core.waiting import waiting
from icrl.demos import files, folders
from icrl.demos.contents import place_of, signature_of
from icrl.demos.data import Demos
from icrl.demos.folders import RecordingPaths
from icrl.demos.messages import with_file_name
from icrl.demos.minari_sets import dataset_id
from icrl.demos.pieces import Continuation, Piece, pieces_of
from icrl.demos.signals import MissingInputError
from icrl.demos.table import NotARecordingError
from icrl.demos.units import check_units
from icrl.guards.events import Events
from icrl.guards.findings import UNKNOWN, EpisodeId, Excerpt, Findings, InputRange, MonitorJob, Stretch, worst_of

AHEAD = 2  # recordings that are submitted for each worker, ahead of the one whose turn it is
PROGRESS_SECONDS = 3.0
NOT_READ = "may hold logs, and is not read with its folder. Move it out, and monitor what it holds."
NO_STRETCH = dict.fromkeys(("start", "end", "duration", "reason", "first_step", "last_step"))

Source = RecordingPaths | Demos
Submit = Callable[..., Future[Any]]


def scan(
    job: MonitorJob, log: Path | Demos, threads: int | None, ray: str | None, progress: bool
) -> tuple[Events, list[tuple[Metrics, Excerpt]], list[str]]:
    """Judge a log. Return its events, excerpts of the worst of them, and warnings."""
    if isinstance(log, Demos):
        report = _Report(job, None, [], [])
        report.add(_judged(job, 0, log))
        return report.finished()
    found, skipped = folders.files_in(log)
    rotated = folders.rotated(skipped)
    found, skipped = rotated + found, [one for one in skipped if one not in rotated]
    aside = folders.side_files(found)
    signature = partial(signature_of, settings=job.settings)
    own = folders.recordings_in([file for file in found if file not in aside], signature)
    report = _Report(job, log, [*own, *((file,) for file in aside)], skipped, aside)
    shown = time.perf_counter()
    with (
        _workers(threads, ray, len(report.recordings) > 1) as (submit, count),
        waiting("Monitoring", progress and len(found) == 1, PROGRESS_SECONDS),
    ):
        for findings in _in_order(job, report.recordings, submit, count):
            report.add(findings)
            if progress and time.perf_counter() - shown > PROGRESS_SECONDS:
                print(report.progress(), file=sys.stderr, flush=True)
                shown = time.perf_counter()
    return report.finished()


@contextmanager
def _workers(threads: int | None, address: str | None, is_parallel: bool) -> Iterator[tuple[Submit, int]]:
    """Give a function that submits work, and the number of workers.

    Threads suffice, since NumPy, Arrow and pandas work without the interpreter's lock.
    """
    if threads is not None and not (isinstance(threads, int) and threads >= 1):
        raise InputError(f"bad value {threads!r} for 'threads'. Give a whole number of at least 1.")
    if address is None:
        count = threads or (core_count() if is_parallel else 1)
        pool, stop = ThreadPoolExecutor(count), Event()
        try:
            yield partial(pool.submit, stop=stop), count
        finally:
            stop.set()  # after Ctrl-C, no thread reads a long file to its end
            pool.shutdown(wait=False, cancel_futures=True)
        return
    require("ray", "ray")
    import ray

    from icrl.studies.ray_pool import RayConnection

    with closing(RayConnection(address)):
        remote = ray.remote(_in_folder)
        count = threads or max(1, int(ray.cluster_resources().get("CPU", 1)))
        yield (lambda *call: remote.remote(Path.cwd(), *call).future()), count


def _in_folder(
    folder: Path, function: Callable[..., Any], job: MonitorJob, number: int, recording: RecordingPaths
) -> Any:
    """Call the function with the recording's paths under `folder`, since Ray's workers have another current one."""
    return function(job, number, tuple(file if dataset_id(file) else folder / file for file in recording))


def _in_order(
    job: MonitorJob, recordings: Sequence[RecordingPaths], submit: Submit, workers: int
) -> Iterator[Findings]:
    """Workers judge each recording as if it began afresh. One that goes on with the one before is judged here.

    While recordings keep going on so, as a logger's hourly files do, the workers only read them.
    """
    waiting, ahead, before = iter(enumerate(recordings)), deque[Future[Any]](), Findings(-1)
    for number, recording in enumerate(recordings):
        for later in islice(waiting, AHEAD * workers - len(ahead)):
            ahead.append(submit(_read if before.goes_on else _judged, job, *later))
        result = ahead.popleft().result()
        if isinstance(result, Findings) and not _may_go_on(before, result, job):
            before = result
        else:
            pieces = [result] if isinstance(result, Piece) else pieces_of(recording, job.settings)
            before = Findings(number, before.open_episodes).read(job, pieces)
        yield before


def _may_go_on(before: Findings, found: Findings, job: MonitorJob) -> bool:
    continuations = before.continuations(found.opening, job.settings, False) if found.opening else {}
    return any(how is not Continuation.BEGINS for how in continuations.values())


def _judged(job: MonitorJob, number: int, source: Source, stop: Event | None = None) -> Findings:
    pieces = takewhile(lambda _: not (stop and stop.is_set()), pieces_of(source, job.settings))
    return Findings(number).read(job, pieces)


def _read(job: MonitorJob, _: int, recording: RecordingPaths, stop: Event | None = None) -> Piece | None:
    """Read a recording as one piece. Give None if it is longer or has a fault, so that it is read in its turn."""
    try:
        piece = next(pieces_of(recording, job.settings))
    except InputError:
        return None
    return None if piece.file_goes_on else piece


class _Report:
    """Joins the findings of the recordings, and keeps only what the result needs."""

    def __init__(
        self,
        job: MonitorJob,
        log: Path | None,
        recordings: list[RecordingPaths],
        skipped: list[Path],
        aside: Sequence[Path] = (),
    ) -> None:
        self.recordings, self._job, self._log, self._aside = recordings, job, log, aside
        self._unread = list(filter(folders.may_hold_logs, skipped))
        self._skipped = [one for one in skipped if one not in self._unread]
        self._has_plain = any(folders.is_plain(recording[0]) for recording in recordings)
        self._stretches = list[Stretch]()
        self._charted = list[Stretch]()  # the worst so far, which keep their excerpts
        self._ranges = dict[str, InputRange]()
        self._units = dict[str, str]()
        self._warnings = dict[str, list[Path]]()  # each with the files that gave it
        self._errors = dict[int, InputError]()  # by the recording's number
        self._episode_counts = list[int]()  # of each recording
        self._labels, self._labels_repeat = set[Any](), False
        self._episodes, self._steps, self._rule = 0, 0, ""

    def add(self, found: Findings) -> None:
        try:
            check_units(found.units, self._units, "an earlier file")
        except InputError as error:
            found = Findings(found.recording, error=error)
        place = place_of(self.recordings[found.recording]) if self.recordings else Path("the log")
        if not found.steps and self._is_no_log(place, found.error):
            self._skipped.append(place)
        elif found.error:
            self._errors[found.recording] = with_file_name(place, found.error) if self._log else found.error
        for warning in found.warnings:
            self._warnings.setdefault(warning, []).append(place)
        for name, own in found.ranges.items():
            self._ranges.setdefault(name, InputRange()).add(own)
        self._stretches += found.stretches
        if self._job.charts:
            charted = self._charted + [one for one in found.stretches if one.excerpt]
            self._charted = worst_of(charted, self._job.charts)
            for one in set(charted) - set(self._charted):
                one.excerpt = None
        self._labels_repeat |= not self._labels.isdisjoint(found.labels)
        if not self._labels_repeat:
            self._labels |= found.labels
        self._episode_counts.append(found.episodes)
        self._episodes, self._steps = self._episodes + len(found.labels), self._steps + found.steps
        self._units, self._rule = self._units | found.units, self._rule or found.rule

    def _is_no_log(self, place: Path, error: InputError | None) -> bool:
        """Whether the file is no log, and may be skipped. A damaged log may not, since it could hide an event."""
        if place in self._aside:
            return isinstance(error, NotARecordingError | MissingInputError)
        is_other_kind = self._has_plain and place.suffix.lower() not in (*folders.PLAIN, *folders.PACKED)
        return is_other_kind and not folders.rotated([place]) and isinstance(error, NotARecordingError)

    def progress(self) -> str:
        judged, total = len(self._episode_counts), len(self.recordings)
        events = sum(stretch.term != UNKNOWN for stretch in self._stretches)
        return f"{judged / total:4.0%}  {judged:,} of {total:,} files, {self._steps:,} rows, {events:,} events"

    def _label(self, episode: EpisodeId) -> Any:
        """An episode's label. Where files repeat labels, it is `file/label`, or `file` if that has one episode."""
        if not self._labels_repeat:
            return episode.label
        stem = folders.stem_of(self.recordings[episode.recording][0])
        return f"{stem}/{episode.label}" if self._episode_counts[episode.recording] > 1 else stem

    def finished(self) -> tuple[Events, list[tuple[Metrics, Excerpt]], list[str]]:
        if not self._steps:
            raise next(iter(self._errors.values()))
        self._stretches.sort(key=lambda one: (*one.episode[:2], one.about["first_step"], one.term))
        rows = {one: {"episode": self._label(one.episode)} | one.about for one in self._stretches}
        events, monitored = Events(row for one, row in rows.items() if one.term != UNKNOWN), self._job.monitored
        events.rule = self._rule if monitored.spaces else str(monitored.rule)
        events.status = monitored.status
        events.episodes, events.steps = self._episodes, self._steps
        unread = [(place_of(self.recordings[number]), str(error)) for number, error in self._errors.items()]
        unread += [(place, f"{place}: {NOT_READ}") for place in self._unread]
        events.unjudged = [row for one, row in rows.items() if one.term == UNKNOWN] + [
            {"episode": place.name} | NO_STRETCH | {"reason": reason} for place, reason in unread
        ]
        events.outside = [self._outside(name, own, own.first) for name, own in self._ranges.items() if own.first]
        charted = worst_of((one for one in self._stretches if one.excerpt), self._job.charts)
        notes = (
            list(self._warnings) if self._log is None else files.warnings_of(self._log, self._warnings, self._skipped)
        )
        return events, [(rows[one], one.excerpt) for one in charted if one.excerpt], notes

    def _outside(self, name: str, own: InputRange, first: EpisodeId) -> Metrics:
        return {
            "input": name,
            "learned_on": list(self._job.monitored.rule.declared[name].range or ()),
            "log": [own.low, own.high] if own.low <= own.high else None,
            "steps": own.steps,
            "first_episode": self._label(first),
        }
