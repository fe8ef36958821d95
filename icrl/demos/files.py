"""Load demonstrations from a file or a folder, and save them as `.npz`."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from icrl.core.errors import InputError
from icrl.core.files import FORMAT_VERSION, check_version, make_folder, read_bytes, write_whole
from icrl.core.types import Array, Task
from icrl.demos.data import Demos
from icrl.demos.published import read_pickle

MAX_BYTES = 2**30  # of a file, a folder, or an archive once unpacked
REQUIRED = ("observations", "actions", "episode_lengths")
SUFFIXES = (".npz", ".pkl", ".pickle")


def packaged(task_name: str) -> Path:
    return Path(__file__).parent / "packaged" / f"{task_name}.npz"


def load(path: Path, task: Task | None = None) -> Demos:
    parts: list[Demos] = []
    files = _files(path)
    for file in files:
        content = read_bytes(file, MAX_BYTES)
        with _blame(file):
            part = _read_npz(file, content) if file.suffix.lower() == ".npz" else read_pickle(content)
            part = part if task is None else part.matched_to(task)
            if parts and _widths(part) != _widths(parts[0]):
                raise InputError(
                    f"has {_widths(part)} columns of observations and actions, but {files[0].name} has "
                    f"{_widths(parts[0])}. Keep one task in a folder."
                )
            parts.append(part)
            if sum(part.observations.nbytes + part.actions.nbytes for part in parts) > MAX_BYTES:
                raise InputError(f"takes the demonstrations past the limit of {MAX_BYTES:,} bytes. Use fewer episodes.")
    return Demos.join(parts)


def check_destination(path: Path) -> None:
    if path.suffix.lower() != ".npz":
        raise InputError(f"{path}: demonstrations are saved as .npz. End the name with .npz.")
    if path.exists():
        raise InputError(f"{path}: already exists. Choose another name, or delete it first.")
    make_folder(path.parent)


def save(demos: Demos, path: Path) -> None:
    check_destination(path)
    arrays = {name: rows for name, rows in vars(demos).items() if rows is not None}
    content = io.BytesIO()
    np.savez_compressed(content, format_version=FORMAT_VERSION, **arrays)
    write_whole(path, content.getvalue())


def _files(path: Path) -> list[Path]:
    kinds = ", ".join(SUFFIXES)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    if not path.is_dir():
        if path.suffix.lower() not in SUFFIXES:
            raise InputError(f"{path}: is not a kind of file that holds demonstrations. Give one of {kinds}.")
        return [path]
    # Names that start with a dot are a desktop's own files, such as macOS's ._scene-0.pkl.
    files = [file for file in path.glob("[!.]*") if file.suffix.lower() in SUFFIXES]
    if not files:
        raise InputError(f"{path}: holds no demonstrations. Give the folder that has the {kinds} files directly in it.")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.name))


@contextmanager
def _blame(file: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{file}: {str(error).removeprefix(f'{file}: ')}") from None


def _widths(demos: Demos) -> tuple[int, int]:
    return demos.observations.shape[1], demos.actions.shape[1]


def _read_npz(file: Path, content: bytes) -> Demos:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise InputError(f"unpacks to more than the limit of {MAX_BYTES:,} bytes. Use fewer episodes.")
            members = {Path(member.filename).stem.strip().lower(): member for member in archive.infolist()}
            if len(members) < len(archive.infolist()):
                raise InputError("has two arrays whose names differ only in case. Keep one.")
            wanted = members.keys() & {*REQUIRED, "rewards", "format_version"}
            arrays = {name: _read_array(name, archive.read(members[name])) for name in sorted(wanted)}
    except InputError:
        raise
    except Exception as error:  # zipfile, zlib and NumPy's header parser each raise their own
        raise InputError(f"is truncated or damaged ({error}). Copy it again, or save it with numpy.savez.") from None
    check_version(file, arrays.pop("format_version", FORMAT_VERSION))
    for name in REQUIRED:
        if name not in arrays:
            raise InputError(f"has no '{name}' array, only {sorted(members)}. Save {', '.join(REQUIRED)}.")
    return Demos.from_arrays(**arrays)


def _read_array(name: str, content: bytes) -> Array:
    try:
        return np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except ValueError as error:
        if "allow_pickle" in str(error):
            raise InputError(
                f"'{name}' holds Python objects. Lay the episodes end to end in one array of numbers."
            ) from None
        raise
