"""Load demonstrations from a file or a folder, and save them."""

import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from icrl.core.errors import InputError, InputWarning
from icrl.core.files import make_folder, write_whole
from icrl.core.spaces import Spaces
from icrl.core.types import Task
from icrl.demos import folders, minari_sets, stored
from icrl.demos.contents import Content, content_of, place_of, signature_of
from icrl.demos.data import MAX_BYTES, Demos, ReadingReport, check_count
from icrl.demos.messages import naming_file, short_list
from icrl.demos.table import NotARecordingError
from icrl.demos.units import check_units
from icrl.settings.columns import ColumnSettings

GUESSED = ColumnSettings()  # no flags, so every role is guessed


def packaged(task_name: str) -> Path:
    """Return the file of the expert's demonstrations that comes with a built-in task."""
    return Path(__file__).parent / "packaged" / f"{task_name}.npz"


def load(path: Path | Demos, task: Task | None = None, settings: ColumnSettings = GUESSED) -> Demos:
    """Read demonstrations, and raise the warnings that `read` only reports."""
    demos, reading = read(path, task, settings)
    for warning in reading.warnings:
        warnings.warn(warning, InputWarning, stacklevel=3)
    return demos


def read(
    path: Path | Demos, task: Task | None = None, settings: ColumnSettings = GUESSED, clip: bool = True
) -> tuple[Demos, ReadingReport]:
    """Read demonstrations, and report how they were read. With a `task`, they are matched to its inputs."""
    if isinstance(path, Demos):
        demos, reading = _with_roles(path, settings, None)
        if task is not None:
            reading.warnings += demos.order_warnings(task.spaces)
            demos = demos.matched_to(task, clip)
        return demos, reading
    files, skipped = _files(path)
    parts, files_by_warning, units = dict[Path, Demos](), dict[str, list[Path]](), dict[str, str]()
    report, count = ReadingReport(), 0
    for recording in folders.recordings_in(files, partial(signature_of, settings=settings)):
        file = recording[0]
        try:
            with naming_file(place_of(recording)):
                part, reading = _with_roles(
                    content_of(recording, settings), settings, None if task is None else task.spaces
                )
                part = _matched(part, next(iter(parts.items()), None), task, settings, clip, reading)
                check_units(_units(part), units, "an earlier file")
        except NotARecordingError:
            if len(recording) > 1 or folders.is_plain(file) or not any(map(folders.is_plain, files)):
                raise
            skipped.append(file)
            continue
        parts[file] = part
        report.columns = report.columns or reading.columns
        units |= _units(part)
        for warning in reading.warnings:
            files_by_warning.setdefault(warning, []).append(place_of(recording))
        count += part.observations.size + part.actions.size
        with naming_file(path):
            check_count(count)
    report.warnings = warnings_of(path, files_by_warning, skipped)
    if report.columns.get("episodes by") == ["file"] and not path.is_dir() and not settings.episode:
        report.warnings.append(
            f"{path}: nothing marks its episodes, so all its rows are one. "
            "To cut it, give --episode, --done, --span or --split."
        )
    return parts[path] if folders.is_whole(path) else _joined(parts, report), report


def _files(path: Path) -> tuple[list[Path], list[Path]]:
    """Return the files to read, and what else the folder holds."""
    files, skipped = folders.files_in(path)
    aside = folders.side_files(files)
    skipped = sorted(skipped + aside)
    files = [file for file in files if file not in aside]
    if not folders.is_whole(path) and sum(file.stat().st_size for file in files) > MAX_BYTES:
        raise InputError(f"{path}: holds more than the limit of {MAX_BYTES:,} bytes. Use fewer episodes.")
    return files, skipped


def _matched(
    part: Demos,
    first: tuple[Path, Demos] | None,
    task: Task | None,
    settings: ColumnSettings,
    clip: bool,
    reading: ReadingReport,
) -> Demos:
    """Match one file's demonstrations to the task, and to those of the folder's first file."""
    part = part.ordered_like(first[1]) if first else part
    if task is not None:
        reading.warnings += part.order_warnings(task.spaces, (bool(settings.observation), bool(settings.action)))
        part = part.matched_to(task, clip)
    if first and part.names != first[1].names:
        raise InputError(_mismatch_message(part, first[1], first[0]))
    return part


def warnings_of(path: Path, files_by_warning: dict[str, list[Path]], skipped: list[Path]) -> list[str]:
    """Word each warning once, with the files that gave it."""
    found = [f"{short_list(list(dict.fromkeys(where)), 1)}: {warning}" for warning, where in files_by_warning.items()]
    if skipped:
        found.append(f"{path}: skipped, as no recordings: {short_list([Path(one.name) for one in skipped])}.")
    return found


def _units(demos: Demos) -> dict[str, str]:
    return dict(demos.units) | ({} if demos.times is None else {"the time": demos.time_unit})


def _mismatch_message(part: Demos, reference: Demos, first: Path) -> str:
    ours, theirs = ([name for names in one.names for name in names] for one in (part, reference))
    difference = ", ".join(sorted(set(ours) ^ set(theirs))[:12]) or "their order"
    return (
        f"has other inputs than {first.name}, and differs in {difference}. Keep one task in a folder, or give --ignore."
    )


def _joined(parts: dict[Path, Demos], reading: ReadingReport) -> Demos:
    """Join the files of a folder. If they share labels, each label gets its file's name."""
    for key in ("rewards", "times"):
        lacking = [file for file, part in parts.items() if getattr(part, key) is None]
        if 0 < len(lacking) < len(parts):
            reading.warnings.append(
                f"{short_list(lacking, 1)}: has no {key}, so those of the other files are left out."
            )
    labels_by_file = [set(part.labels.tolist()) for part in parts.values()]
    if len(set().union(*labels_by_file)) < sum(map(len, labels_by_file)):
        for file, part in parts.items():
            stem = folders.stem_of(file)
            labels = [f"{stem}/{label}" for label in part.labels] if len(part.labels) > 1 else [stem]
            parts[file] = replace(part, episode_labels=np.array(labels, object))
    return Demos.join(list(parts.values()))


def _with_roles(content: Content, settings: ColumnSettings, spaces: Spaces | None) -> tuple[Demos, ReadingReport]:
    if isinstance(content, Demos) and not (settings.names or settings.span):
        return content, ReadingReport()
    from icrl.demos import arrays, reading, resampling  # imported late, so that icrl's own files load sooner

    if isinstance(content, Demos):
        return reading.demos_of(arrays.as_table(content), settings, spaces)
    table = resampling.on_one_clock(content, settings, partial(reading.possible_inputs, settings=settings))
    return reading.demos_of(table, settings, spaces)


def check_destination(path: Path) -> None:
    if minari_sets.dataset_id(path) is not None:
        return minari_sets.check_free(path)
    if path.suffix.lower() not in (".npz", ".csv"):
        raise InputError(f"{path}: demonstrations are saved as .npz or .csv. End the name so, or write minari:NAME-v0.")
    if path.exists():
        raise InputError(f"{path}: already exists. Choose another name, or delete it first.")
    return make_folder(path.parent)


def save(demos: Demos, path: Path, spaces: Spaces | None = None) -> None:
    check_destination(path)
    if minari_sets.dataset_id(path) is not None:
        minari_sets.write_minari(demos, path, spaces)
    else:
        write_whole(path, (stored.csv_bytes if path.suffix.lower() == ".csv" else stored.npz_bytes)(demos))
