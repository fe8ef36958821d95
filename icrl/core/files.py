"""Read files within a size limit, write them whole or not at all, and check their format version."""

import json
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from icrl.core.errors import InputError

FORMAT_VERSION = 2


def check_version(path: Path, version: object) -> None:
    if str(version) not in map(str, range(1, FORMAT_VERSION + 1)):
        raise InputError(
            f"{path}: has format version {version}, and this icrl reads up to {FORMAT_VERSION}. Upgrade icrl."
        )


def stored_folder_of(path: Path) -> Path | None:
    """Return the folder of the run or study that this path lies in, if any. Such a folder may be someone else's."""

    def is_stored(home: Path) -> bool:
        records = ("metrics.jsonl", "summary.json", "versions.json")
        is_run = (home / "config.yaml").is_file() and any((home / name).is_file() for name in records)
        return is_run or ((home / "study.json").is_file() and (home / "runs").is_dir())

    return next(filter(is_stored, (path.resolve(), *path.resolve().parents)), None)


def check_size(path: Path, limit: int) -> None:
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    if not os.access(path, os.R_OK):
        raise InputError(f"{path}: cannot be read. Check its permissions.")
    if path.stat().st_size > limit:
        raise InputError(f"{path}: larger than the limit of {limit:,} bytes. Check that it is the right file.")


def read_bytes(path: Path, limit: int) -> bytes:
    check_size(path, limit)
    return path.read_bytes()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Add the file's name to any `OSError` in the block. The error of a full disk names no file by itself."""
    try:
        yield
    except OSError as error:
        error.filename = str(path)
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary file that replaces `path` when the block ends. A crash leaves the earlier file as it was."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with writing(path):
            yield partial
            with partial.open("ab") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def optional(path: Path) -> Iterator[None]:
    """Turn an error in the block into a warning, for a file such as a picture that the result can do without."""
    try:
        yield
    except Exception as error:  # Matplotlib, a full disk or a user's model
        warnings.warn(f"{path} could not be made ({type(error).__name__}: {error}). The result is whole.", stacklevel=3)


def write_whole(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_json(path: Path, content: dict[str, Any]) -> dict[str, Any]:
    """Write the content with the format version added, and return what was written."""
    content = {"format_version": FORMAT_VERSION} | content
    write_whole(path, (json.dumps(content, indent=2, allow_nan=False) + "\n").encode())
    return content


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot make this folder ({error.strerror}). Choose another path.") from None
    if not os.access(path, os.W_OK):
        raise InputError(f"{path}: cannot write in this folder. Choose another path.")
