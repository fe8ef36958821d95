"""Checks of the arguments that several public functions take."""

import os
from collections.abc import Collection
from numbers import Real
from pathlib import Path

from icrl.core.errors import InputError
from icrl.core.files import make_folder

PathLike = str | os.PathLike[str]


def as_path(path: PathLike) -> Path:
    return Path(path).expanduser()


def check_dt(dt: float | None) -> float | None:
    if dt is not None and not (isinstance(dt, Real) and 0 < dt < float("inf")):
        raise InputError(f"bad value {dt!r} for 'dt'. Give the seconds from row to row, above 0.")
    return dt


def check_episodes(episodes: int) -> None:
    if not 1 <= episodes <= 100_000:
        raise InputError(f"bad value {episodes} for 'episodes'. Give a whole number from 1 to 100,000.")


def new_file(name: PathLike, suffixes: Collection[str]) -> Path:
    """Check that a file can be written under this name without replacing another, and make its folder."""
    path = as_path(name)
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: cannot be written in that format. End its name with {' or '.join(suffixes)}.")
    if path.exists():
        raise InputError(f"{path}: already exists. Choose another name, or delete it first.")
    make_folder(path.parent)
    return path
