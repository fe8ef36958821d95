"""Find the recordings that a path holds. Each is one file, one folder of a format's own, or a file for each topic.

A topic is a set of signals that were logged together, on a clock of their own.
"""

import os
import re
from collections.abc import Callable
from pathlib import Path

from icrl.core.errors import InputError
from icrl.demos import formats, minari_sets
from icrl.demos.table import natural_key

PICKLES = (".pkl", ".pickle")
TEXTS = (".csv", ".tsv")
HDF5 = (".h5", ".hdf5")
PACKED = (".gz", ".bz2", ".xz", ".zst", ".zip")
PLAIN = (".npz", *TEXTS, *PICKLES)  # in a folder, these must be recordings
SUFFIXES = (*PLAIN, *HDF5, ".parquet", ".xlsx", ".dat", *PACKED)
GENERAL = (".json", ".jsonl", ".ndjson", ".dat", ".mat")  # beside other kinds, these mostly hold settings or notes
ARCHIVES = (*PACKED, ".tar", ".tgz", ".7z", ".rar")
VISIBLE = "[!.~]*"  # A desktop's own files start with a dot, and Excel's with a tilde.
SAMPLED_FILES = 40  # whose columns show whether a folder has a file for each topic

RecordingPaths = tuple[Path, ...]  # its one file or folder, or the file of each topic
Signature = frozenset[str] | None  # the signals of a table that has a clock


def is_whole(path: Path) -> bool:
    """Return whether the path is one recording, and not a folder of them."""
    return minari_sets.is_minari(path) or not path.is_dir() or formats.format_of(path) is not None


def files_in(path: Path) -> tuple[list[Path], list[Path]]:
    """Return the files to read, and what else the folder holds."""
    kinds = ", ".join((*SUFFIXES, *(one for one in formats.SUFFIXES if not one.endswith(PACKED))))
    if minari_sets.is_minari(path):
        return [path], []
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    if is_whole(path):
        if not (_is_known(path) or path.suffix.lower() == ".txt"):
            raise InputError(f"{path}: is not a kind of file that holds demonstrations. Give one of {kinds}.")
        return [path], []
    found = sorted(path.glob(VISIBLE), key=lambda file: natural_key(file.name))
    files = list(filter(_is_known, found))
    if not files:
        raise InputError(f"{path}: holds no demonstrations. Give the folder that has the {kinds} files directly in it.")
    file_names = {file.name for file in files}
    for file in files:
        if file.suffix.lower() in PACKED and file.stem in file_names:
            raise InputError(f"{path}: holds both {file.stem} and {file.name}, which would count twice. Move one out.")
    return files, sorted(set(found) - set(files))


def _is_known(file: Path) -> bool:
    """Return whether there is a reader for this file. Of compressed files, only text is read."""
    suffix, inner = file.suffix.lower(), Path(file.stem).suffix.lower()
    is_read = suffix in SUFFIXES and (suffix not in PACKED or inner in (*TEXTS, ".txt", ".dat", ""))
    return formats.format_of(file) is not None or (is_read and not file.is_dir())


def may_hold_logs(path: Path) -> bool:
    """Judge by names alone whether a path may hold logs. The number or date that ends a rotated file is ignored."""
    if path.is_dir():  # a link is not followed, since it could be a loop
        return path.is_symlink() or not os.access(path, os.R_OK) or any(map(may_hold_logs, path.glob(VISIBLE)))
    return re.sub(r"([-_.]\d+)+$", "", path.name.lower()).endswith((*SUFFIXES, *formats.SUFFIXES, *ARCHIVES))


def is_table(file: Path) -> bool:
    """Return whether it is text, Parquet or a workbook."""
    is_other = file.suffix.lower() in (".npz", *PICKLES, *HDF5) or minari_sets.is_minari(file)
    return not (is_other or formats.format_of(file))


def is_plain(file: Path) -> bool:
    return file.suffix.lower() in PLAIN


def side_files(files: list[Path]) -> list[Path]:
    """Return the files that probably hold settings or notes, because the folder also has other kinds."""
    general = [file for file in files if kind_of(file) in GENERAL]
    return general if len(general) < len(files) else []


def rotated(files: list[Path]) -> list[Path]:
    """Return the text files that logrotate has numbered, as in `log.csv.2.gz`. The oldest comes first."""
    found = [file for file in files if re.search(r"\.[ct]sv\.\d+$", _unpacked(file), re.IGNORECASE)]
    return sorted(found, key=lambda file: natural_key(file.name), reverse=True)


def kind_of(file: Path) -> str:
    """Return the file's suffix, without that of its compression."""
    return Path(_unpacked(file)).suffix.lower()


def stem_of(file: Path) -> str:
    return _unpacked(file).rsplit(".", 1)[0]


def _unpacked(file: Path) -> str:
    return file.stem if file.suffix.lower() in PACKED else file.name


def recordings_in(files: list[Path], signature: Callable[[Path], Signature]) -> list[RecordingPaths]:
    """Group files into recordings.

    Files are topics of one recording if they share no signal, or if each holds the `value` of the signal that it is
    named after. Otherwise each file is a recording.
    """
    one_each: list[RecordingPaths] = [(file,) for file in files]
    sampled = files[:: 1 + len(files) // SAMPLED_FILES]
    if len(files) < 2 or not _are_topics({file: signature(file) for file in sampled}):
        return one_each
    signatures = {file: signature(file) for file in files}
    if not _are_topics(signatures):
        return one_each
    topics: dict[Signature, list[Path]] = {}
    for file, signals in signatures.items():
        topics.setdefault(frozenset([_without_digits(file)]) if signals == {"value"} else signals, []).append(file)
    # Several flights in one folder have each topic equally often. But the signals TI-101 and TI-102 are not two
    # flights, so files of one value must also have the same numbers in every topic.
    are_equally_often = len(set(map(len, topics.values()))) == 1
    numbers = {re.sub(r"\D", "", "".join(map(stem_of, same))) for same in topics.values()}
    if are_equally_often and (len(numbers) == 1 or {"value"} not in signatures.values()):
        return list(zip(*topics.values(), strict=True))
    return [tuple(files)]


def _are_topics(signatures: dict[Path, Signature]) -> bool:
    found = [one for one in signatures.values() if one is not None]
    if len(found) < len(signatures):
        return False
    if all(one == {"value"} for one in found):
        return len(set(map(_without_digits, signatures))) > 1
    return not frozenset.intersection(*found) and max(map(found.count, found)) <= len(found) / 2


def _without_digits(file: Path) -> str:
    return re.sub(r"\d", "", stem_of(file))
