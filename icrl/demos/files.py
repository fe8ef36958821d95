"""Load demonstrations from a file or a folder, and save them."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from icrl.core.errors import InputError, InputWarning
from icrl.core.files import FORMAT_VERSION, check_size, check_version, make_folder, read_bytes, write_whole
from icrl.core.spaces import Spaces
from icrl.core.types import Task
from icrl.demos import binary_files, minari_sets, pickles, stored
from icrl.demos.data import MAX_BYTES, Demos, Reading, check_count
from icrl.demos.expected import Expected
from icrl.demos.table import NotARecordingError, Table, natural
from icrl.demos.units import check_units
from icrl.settings.schema import ColumnSettings

MAX_PICKLE_BYTES = 2**26
PICKLES, TEXTS, HDF5 = (".pkl", ".pickle"), (".csv", ".tsv"), (".h5", ".hdf5")
PACKED = (".gz", ".bz2", ".xz", ".zst", ".zip")
PLAIN = (".npz", *TEXTS, *PICKLES)  # in a folder, these must be recordings
SUFFIXES = (*PLAIN, *HDF5, ".parquet", ".xlsx", *PACKED)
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
) -> tuple[Demos, Reading]:
    """With `task`, they are fitted to it."""
    if isinstance(path, Demos):
        demos, reading = _with_roles(path, named, None)
        reading.warnings += demos.order_warnings(task.spaces) if task else ()
        return demos.matched_to(task, clip) if task else demos, reading
    parts: dict[Path, Demos] = {}
    (files, skipped), whole, count = _files(path), Reading(), 0
    said: dict[str, list[Path]] = {}
    units: dict[str, str] = {}
    for file in files:
        try:
            with _blame(file):
                part, reading = _read(file, named, None if task is None else task.spaces)
                if parts:
                    first, model = next(iter(parts.items()))
                    part = part.ordered_like(model)
                if task is not None:
                    reading.warnings += part.order_warnings(task.spaces, (bool(named.observation), bool(named.action)))
                    part = part.matched_to(task, clip)
                if parts and part.names != model.names:
                    raise InputError(_misfit(part, model, first))
                check_units(_units(part), units, "an earlier file")
                units |= _units(part)
        except NotARecordingError:
            if file.suffix.lower() in PLAIN or not any(other.suffix.lower() in PLAIN for other in files):
                raise
            skipped.append(file)
            continue
        parts[file], whole.columns = part, whole.columns or reading.columns
        for warning in reading.warnings:
            said.setdefault(warning, []).append(file)
        with _blame(path):
            check_count(count := count + part.observations.size + part.actions.size)
    whole.warnings = [f"{_some(where, 1)}: {warning}" for warning, where in said.items()]
    if skipped:
        whole.warnings.append(f"{path}: skipped, as no recordings: {_some([Path(one.name) for one in skipped])}.")
    if whole.columns.get("episodes by") == ["file"] and not path.is_dir() and not named.episode:
        whole.warnings.append(
            f"{path}: nothing marks its episodes, so all its rows are one. To cut it, give --episode or --done."
        )
    return _joined(parts, whole) if path.is_dir() and files != [path] else parts[path], whole


def _some(files: list[Path], most: int = 8) -> str:
    return ", ".join(map(str, files[:most])) + f" and {len(files) - most} more" * (len(files) > most)


def _units(demos: Demos) -> dict[str, str]:
    return dict(demos.units) | ({} if demos.times is None else {"the time": demos.time_unit})


def _misfit(part: Demos, model: Demos, first: Path) -> str:
    ours, theirs = ([name for names in one.names for name in names] for one in (part, model))
    odd = ", ".join(sorted(set(ours) ^ set(theirs))[:12]) or "their order"
    return f"has other inputs than {first.name}, and differs in {odd}. Keep one task in a folder, or give --ignore."


def _joined(parts: dict[Path, Demos], reading: Reading) -> Demos:
    """A file's name is the label of its only episode, and tells apart the labels that files share."""
    for key in ("rewards", "times"):
        if 0 < len(lacking := [file for file, part in parts.items() if getattr(part, key) is None]) < len(parts):
            reading.warnings.append(f"{_some(lacking, 1)}: has no {key}, so those of the other files are left out.")
    labels = [label for part in parts.values() for label in part.labels.tolist()]
    shared = len(set(labels)) < sum(len(set(part.labels.tolist())) for part in parts.values())
    for file, part in parts.items() if shared else ():
        stem = file.name.removesuffix(file.suffix * (file.suffix.lower() in PACKED)).rsplit(".", 1)[0]
        own = [f"{stem}/{label}" for label in part.labels] if len(part.labels) > 1 else [stem]
        parts[file] = replace(part, episode_labels=np.array(own, object))
    return Demos.join(list(parts.values()))


def _read(file: Path, named: ColumnSettings, spaces: Spaces | None) -> tuple[Demos, Reading]:
    if minari_sets.is_minari(file):
        return _with_roles(minari_sets.read_minari(file, closing=isinstance(named, Expected)), named, spaces)
    return _with_roles(_content(file, named), named, spaces)


def _with_roles(found: Demos | Table, named: ColumnSettings, spaces: Spaces | None) -> tuple[Demos, Reading]:
    if isinstance(named, Expected):
        from icrl.demos import arrays, signals

        return signals.signals_of(arrays.as_table(found) if isinstance(found, Demos) else found, named)
    if isinstance(found, Demos) and not named.names:
        return found, Reading()
    # These need pandas, which icrl's own files need not wait for.
    from icrl.demos import arrays, reading

    return reading.demos_of(arrays.as_table(found) if isinstance(found, Demos) else found, named, spaces)


def _content(file: Path, named: ColumnSettings) -> Demos | Table:
    suffix, said = file.suffix.lower(), list[str]()
    check_size(file, MAX_PICKLE_BYTES if suffix in PICKLES else MAX_BYTES)
    try:
        if suffix in PICKLES:
            found = pickles.read_pickle(read_bytes(file, MAX_PICKLE_BYTES), said)
        elif suffix == ".npz":
            found = binary_files.read_npz(file, said)
            check_version(file, found.get("format_version", FORMAT_VERSION))
            if "format_version" in found:
                return stored.from_npz(found)
        elif suffix in HDF5:
            found = binary_files.read_hdf5(file, said)
        elif suffix == ".parquet":
            return binary_files.read_parquet(file)
        else:
            from icrl.demos import text_files

            return (text_files.read_workbook if suffix == ".xlsx" else text_files.read_csv)(file, named)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each library raises its own
        raise InputError(
            f"is truncated or damaged, or is no {suffix} file ({type(error).__name__}: {error}). Copy or save it again."
        ) from None
    from icrl.demos import arrays

    return found if isinstance(found, Demos) else arrays.table_of(found, named, said)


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


def _files(path: Path) -> tuple[list[Path], list[Path]]:
    """Those to read, and what else a folder holds."""
    kinds = ", ".join(SUFFIXES)
    if minari_sets.is_minari(path):
        return [path], []
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    if not path.is_dir():
        if not (_is_known(path) or path.suffix.lower() == ".txt"):
            raise InputError(f"{path}: is not a kind of file that holds demonstrations. Give one of {kinds}.")
        return [path], []
    # A desktop's own files start with a dot, and Excel's with a tilde.
    found = sorted(path.glob("[!.~]*"), key=lambda file: natural(file.name))
    files = [file for file in found if _is_known(file) and not file.is_dir()]
    if not files:
        raise InputError(f"{path}: holds no demonstrations. Give the folder that has the {kinds} files directly in it.")
    if sum(file.stat().st_size for file in files) > MAX_BYTES:
        raise InputError(f"{path}: holds more than the limit of {MAX_BYTES:,} bytes. Use fewer episodes.")
    unpacked = {file.name for file in files}
    for file in (file for file in files if file.suffix.lower() in PACKED and file.stem in unpacked):
        raise InputError(f"{path}: holds both {file.stem} and {file.name}, which would count twice. Move one out.")
    return files, sorted(set(found) - set(files))


def _is_known(file: Path) -> bool:
    """Only text is read packed."""
    suffix, inner = file.suffix.lower(), Path(file.stem).suffix.lower()
    return suffix in SUFFIXES and (suffix not in PACKED or inner in (*TEXTS, ".txt", ""))


@contextmanager
def _blame(file: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"{file}: {str(error).removeprefix(f'{file}: ')}") from None
