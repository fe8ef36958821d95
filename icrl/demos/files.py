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
from icrl.demos.messages import naming_file, some
from icrl.demos.table import NotARecordingError
from icrl.demos.units import check_units
from icrl.settings.columns import ColumnSettings

GUESSED = ColumnSettings()


def packaged(task_name: str) -> Path:
    return Path(__file__).parent / "packaged" / f"{task_name}.npz"


def load(path: Path | Demos, task: Task | None = None, named: ColumnSettings = GUESSED) -> Demos:
    demos, reading = read(path, task, named)
    for warning in reading.warnings:
        warnings.warn(warning, InputWarning, stacklevel=3)
    return demos


def read(
    path: Path | Demos, task: Task | None = None, named: ColumnSettings = GUESSED, clip: bool = True
) -> tuple[Demos, ReadingReport]:
    """With `task`, they are fitted to it."""
    if isinstance(path, Demos):
        demos, reading = _with_roles(path, named, None)
        reading.warnings += demos.order_warnings(task.spaces) if task else ()
        return demos.matched_to(task, clip) if task else demos, reading
    files, skipped = _files(path)
    parts, said, units = dict[Path, Demos](), dict[str, list[Path]](), dict[str, str]()
    whole, count = ReadingReport(), 0
    for recording in folders.recordings_in(files, partial(signature_of, named=named)):
        file = recording[0]
        try:
            with naming_file(place_of(recording)):
                part, reading = _with_roles(content_of(recording, named), named, None if task is None else task.spaces)
                part = _fitted(part, next(iter(parts.items()), None), task, named, clip, reading)
                check_units(_units(part), units, "an earlier file")
        except NotARecordingError:
            if len(recording) > 1 or folders.is_plain(file) or not any(map(folders.is_plain, files)):
                raise
            skipped.append(file)
            continue
        parts[file], whole.columns, units = part, whole.columns or reading.columns, units | _units(part)
        for warning in reading.warnings:
            said.setdefault(warning, []).append(place_of(recording))
        with naming_file(path):
            check_count(count := count + part.observations.size + part.actions.size)
    whole.warnings = warnings_of(path, said, skipped)
    if whole.columns.get("episodes by") == ["file"] and not path.is_dir() and not named.episode:
        whole.warnings.append(
            f"{path}: nothing marks its episodes, so all its rows are one. "
            "To cut it, give --episode, --done, --span or --split."
        )
    return parts[path] if folders.is_whole(path) else _joined(parts, whole), whole


def _files(path: Path) -> tuple[list[Path], list[Path]]:
    """Those to read, and what else a folder holds."""
    files, skipped = folders.files_in(path)
    skipped = sorted(skipped + (aside := folders.side_files(files)))
    files = [file for file in files if file not in aside]
    if not folders.is_whole(path) and sum(file.stat().st_size for file in files) > MAX_BYTES:
        raise InputError(f"{path}: holds more than the limit of {MAX_BYTES:,} bytes. Use fewer episodes.")
    return files, skipped


def _fitted(
    part: Demos,
    first: tuple[Path, Demos] | None,
    task: Task | None,
    named: ColumnSettings,
    clip: bool,
    reading: ReadingReport,
) -> Demos:
    """To the task, and to the folder's first file."""
    part = part.ordered_like(first[1]) if first else part
    if task is not None:
        reading.warnings += part.order_warnings(task.spaces, (bool(named.observation), bool(named.action)))
        part = part.matched_to(task, clip)
    if first and part.names != first[1].names:
        raise InputError(_misfit(part, first[1], first[0]))
    return part


def warnings_of(path: Path, said: dict[str, list[Path]], skipped: list[Path]) -> list[str]:
    """Each once, with the files that gave it."""
    found = [f"{some(list(dict.fromkeys(where)), 1)}: {warning}" for warning, where in said.items()]
    if skipped:
        found.append(f"{path}: skipped, as no recordings: {some([Path(one.name) for one in skipped])}.")
    return found


def _units(demos: Demos) -> dict[str, str]:
    return dict(demos.units) | ({} if demos.times is None else {"the time": demos.time_unit})


def _misfit(part: Demos, model: Demos, first: Path) -> str:
    ours, theirs = ([name for names in one.names for name in names] for one in (part, model))
    odd = ", ".join(sorted(set(ours) ^ set(theirs))[:12]) or "their order"
    return f"has other inputs than {first.name}, and differs in {odd}. Keep one task in a folder, or give --ignore."


def _joined(parts: dict[Path, Demos], reading: ReadingReport) -> Demos:
    """A file's name is the label of its only episode, and tells apart the labels that files share."""
    for key in ("rewards", "times"):
        if 0 < len(lacking := [file for file, part in parts.items() if getattr(part, key) is None]) < len(parts):
            reading.warnings.append(f"{some(lacking, 1)}: has no {key}, so those of the other files are left out.")
    labels = [label for part in parts.values() for label in part.labels.tolist()]
    shared = len(set(labels)) < sum(len(set(part.labels.tolist())) for part in parts.values())
    for file, part in parts.items() if shared else ():
        stem = folders.stem_of(file)
        own = [f"{stem}/{label}" for label in part.labels] if len(part.labels) > 1 else [stem]
        parts[file] = replace(part, episode_labels=np.array(own, object))
    return Demos.join(list(parts.values()))


def _with_roles(content: Content, named: ColumnSettings, spaces: Spaces | None) -> tuple[Demos, ReadingReport]:
    if isinstance(content, Demos) and not (named.names or named.span):
        return content, ReadingReport()
    from icrl.demos import arrays, reading, resampling  # which icrl's own files need not wait for

    if isinstance(content, Demos):
        return reading.demos_of(arrays.as_table(content), named, spaces)
    table = resampling.on_one_clock(content, named, partial(reading.needed_columns, named=named))
    return reading.demos_of(table, named, spaces)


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
