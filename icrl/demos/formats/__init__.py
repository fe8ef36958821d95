"""The log formats of robots, vehicles and labs. Each is parsed by its own library, which is imported on first use."""

import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from icrl.core.errors import InputError, InputWarning, require

if TYPE_CHECKING:
    import pandas as pd


class Format(NamedTuple):
    title: str
    module: str  # of this package. Its `read(path, recording)` adds the signals to the recording.
    needs: tuple[str, ...] = ()
    extra: str = ""
    repair: str = "Copy or save it again."


LEROBOT = Format("LeRobot data set", "lerobot")
ROS_BAG = Format("ROS bag", "ros_bags", ("rosbags",), "ros", "Copy it again, or reindex it with ROS's tools.")
MCAP = Format(
    "MCAP file", "mcap_files", ("mcap", "mcap_protobuf", "rosbags"), "ros", "Copy it again, or run `mcap recover`."
)
BY_SUFFIX = {
    **dict.fromkeys((".bag", ".db3"), ROS_BAG),
    ".mcap": MCAP,
    ".ulg": Format("ULog file", "ulog", ("pyulog",), "ulog"),
    **dict.fromkeys((".mf4", ".mdf"), Format("MDF file", "mdf", ("asammdf",), "mdf")),
    ".mat": Format("MATLAB file", "matlab"),
    **{
        suffix + packing: Format("JSON file", "json_records")
        for suffix in (".json", ".jsonl", ".ndjson")
        for packing in ("", ".gz")
    },
}
SUFFIXES = tuple(BY_SUFFIX)


def reader_for(path: Path) -> "Callable[[Path], list[pd.DataFrame]] | None":
    """The reader of this file or folder, or None where it has none of these formats.

    A reader gives a frame for each clock, with the column `time` in seconds where the format has one. No other name
    is in two frames. `attrs["units"]` maps a frame's columns to their units, and `attrs["actions"]` lists its actions.
    """
    found = _format_of(path)
    return None if found is None else partial(_read, found)


def _format_of(path: Path) -> Format | None:
    if not path.is_dir():
        return next((found for suffix, found in BY_SUFFIX.items() if path.name.lower().endswith(suffix)), None)
    if (path / "meta" / "info.json").is_file() and (path / "data").is_dir():
        return LEROBOT
    # A folder of tables may have a metadata.yaml of its own.
    if (path / "metadata.yaml").is_file() and any(one.suffix in (".db3", ".mcap", ".zstd") for one in path.iterdir()):
        return ROS_BAG
    return None


def _read(kind: Format, path: Path) -> "list[pd.DataFrame]":
    from icrl.demos.formats.recording import Recording

    recording = Recording()
    try:
        for package in kind.needs:
            require(package, kind.extra)
        if path.is_file() and not path.stat().st_size:
            raise InputError("is empty. Copy or record it again.")
        import_module(f"{__name__}.{kind.module}").read(path, recording)
        frames = recording.frames()
    except InputError as error:
        raise InputError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from None
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"{path}: cannot be read ({error}). Check the path and its permissions.") from None
    except Exception as error:  # each library raises its own
        # Some quote the file at length, with its control characters.
        cause = f"{type(error).__name__}: {repr(str(error)[:200])[1:-1]}"
        raise InputError(f"{path}: is truncated or damaged, or is no {kind.title} ({cause}). {kind.repair}") from None
    for warning in recording.warnings():
        warnings.warn(f"{path}: {warning}", InputWarning, stacklevel=2)
    return frames
