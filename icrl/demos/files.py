"""Load demonstrations from a file or a folder, and save them."""

import io
import math
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from icrl.core.errors import InputError
from icrl.core.files import FORMAT_VERSION, check_size, check_version, make_folder, read_bytes, write_whole
from icrl.core.spaces import MAX_WIDTH, Spaces
from icrl.core.types import Task
from icrl.demos import minari_sets
from icrl.demos.data import Demos, check_count, checked
from icrl.demos.published import read_pickle
from icrl.demos.tables import read_table, table_bytes

MAX_BYTES = 2**30  # of a file, a folder, or an archive once unpacked
MAX_PICKLE_BYTES = 2**26  # a published one holds one episode
REQUIRED = ("observations", "actions", "episode_lengths")
OPTIONAL = ("rewards", "observation_names", "action_names")
PICKLES = (".pkl", ".pickle")
SUFFIXES = (".npz", ".csv", ".tsv", *PICKLES)


def packaged(task_name: str) -> Path:
    return Path(__file__).parent / "packaged" / f"{task_name}.npz"


def load(path: Path, task: Task | None = None, clip: bool = True) -> Demos:
    parts: list[Demos] = []
    files, count = _files(path), 0
    for file in files:
        with _blame(file):
            part = _read(file, None if task is None else task.spaces)
            part = part if task is None else part.matched_to(task, clip)
            if parts and _widths(part) != _widths(parts[0]):
                raise InputError(
                    f"has {_widths(part)} columns of observations and actions, but {files[0].name} has "
                    f"{_widths(parts[0])}. Keep one task in a folder."
                )
            if parts and part.names != parts[0].names:
                raise InputError(f"names or orders its columns otherwise than {files[0].name}. Make them the same.")
            parts.append(part)
        count += part.observations.size + part.actions.size
        with _blame(path):
            check_count(count)
    return Demos.join(parts)


def _read(file: Path, spaces: Spaces | None) -> Demos:
    if minari_sets.is_minari(file):
        return minari_sets.read_minari(file)
    suffix = file.suffix.lower()
    if suffix in PICKLES:
        return read_pickle(read_bytes(file, MAX_PICKLE_BYTES))
    check_size(file, MAX_BYTES)
    return _read_npz(file) if suffix == ".npz" else read_table(file, spaces)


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
    elif path.suffix.lower() == ".csv":
        write_whole(path, table_bytes(demos))
    else:
        # The required arrays come last, so that damage which hides the end of the list cannot go unnoticed.
        arrays = {name: rows for name in (*OPTIONAL, *REQUIRED) if (rows := getattr(demos, name)) is not None}
        content = io.BytesIO()
        np.savez_compressed(content, format_version=FORMAT_VERSION, **arrays)
        write_whole(path, content.getvalue())


def _files(path: Path) -> list[Path]:
    kinds = ", ".join(SUFFIXES)
    if minari_sets.is_minari(path):
        return [path]
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    if not path.is_dir():
        if path.suffix.lower() not in (*SUFFIXES, ".txt"):
            raise InputError(f"{path}: is not a kind of file that holds demonstrations. Give one of {kinds}.")
        return [path]
    # Names that start with a dot are a desktop's own files, such as macOS's ._scene-0.pkl.
    files = [file for file in path.glob("[!.]*") if file.suffix.lower() in SUFFIXES]
    if not files:
        raise InputError(f"{path}: holds no demonstrations. Give the folder that has the {kinds} files directly in it.")
    if sum(file.stat().st_size for file in files) > MAX_BYTES:
        raise InputError(f"{path}: holds more than the limit of {MAX_BYTES:,} bytes. Use fewer episodes.")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.name))


@contextmanager
def _blame(file: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{file}: {str(error).removeprefix(f'{file}: ')}") from None


def _widths(demos: Demos) -> tuple[int, int]:
    return demos.observations.shape[1], demos.actions.shape[1]


def _read_npz(file: Path) -> Demos:
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise InputError(f"unpacks to more than the limit of {MAX_BYTES:,} bytes. Use fewer episodes.")
            members = {Path(member.filename).stem.strip().lower(): member for member in archive.infolist()}
            if len(members) < len(archive.infolist()):
                raise InputError("has two arrays whose names differ only in case. Keep one.")
            wanted, count = sorted(members.keys() & {*REQUIRED, *OPTIONAL, "format_version"}), 0
            for name, member in members.items():
                with archive.open(member) as stream:  # opening also checks its name
                    count += _count(name, stream) if name in wanted else 0
            check_count(count)
            arrays = {name: _read_array(archive, members[name]) for name in wanted}
    except InputError:
        raise
    except Exception as error:  # zipfile, zlib and NumPy's header parser each raise their own
        raise InputError(f"is truncated or damaged ({error}). Copy it again, or save it with numpy.savez.") from None
    check_version(file, arrays.pop("format_version", FORMAT_VERSION))
    for name in REQUIRED:
        if name not in arrays:
            raise InputError(f"has no '{name}' array, only {sorted(members)}. Save {', '.join(REQUIRED)}.")
    return checked(**arrays)


def _count(name: str, stream: IO[bytes]) -> int:
    """How many values an array has, from its header alone."""
    first_version = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0)(stream)
    if dtype.hasobject:
        raise InputError(f"'{name}' holds Python objects. Lay the episodes end to end in one array of numbers.")
    if len(shape) == 2 and name in ("observations", "actions") and shape[1] > MAX_WIDTH:
        raise InputError(f"'{name}' has {shape[1]} columns, over the limit of {MAX_WIDTH}. Give one step a row.")
    return math.prod(shape)


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Any:
    with archive.open(member) as stream:
        values = npy.read_array(stream, allow_pickle=False)
        if stream.read(1):  # the checksum is tested at the end
            raise ValueError("an array is longer than its header says")
    return values
