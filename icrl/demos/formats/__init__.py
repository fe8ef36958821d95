"""The log formats of robots, vehicles and labs. Each is parsed by its own library, which is imported on first use."""

from functools import partial
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from icrl.core.errors import InputError, require
from icrl.demos.formats.recording import Recording
from icrl.demos.messages import naming_damage
from icrl.demos.table import Table


class Format(NamedTuple):
    """A format that has a reader in this package."""

    title: str
    module: str  # of this package. Its `read(path, recording)` adds the signals to the recording.
    needs: tuple[str, ...] = ()  # the optional packages that its reader imports
    extra: str = ""  # of icrl's, which installs them
    repair: str = "Copy or save it again."  # the advice for a damaged file
    is_apart: bool = True  # whether it is read in a process of its own


LEROBOT = Format("LeRobot data set", "lerobot", is_apart=False)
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
        suffix + packing: Format("JSON file", "json_records", is_apart=False)
        for suffix in (".json", ".jsonl", ".ndjson")
        for packing in ("", ".gz")
    },
}
SUFFIXES = tuple(BY_SUFFIX)


def format_of(path: Path) -> Format | None:
    if not path.is_dir():
        return next((found for suffix, found in BY_SUFFIX.items() if path.name.lower().endswith(suffix)), None)
    if (path / "meta" / "info.json").is_file() and (path / "data").is_dir():
        return LEROBOT
    # A folder of tables may have a metadata.yaml of its own.
    if (path / "metadata.yaml").is_file() and any(one.suffix in (".db3", ".mcap", ".zstd") for one in path.iterdir()):
        return ROS_BAG
    return None


def read(kind: Format, path: Path) -> list[Table]:
    """Return a table for each of the file's clocks, with the column `time` in seconds where the format has one."""
    if not kind.is_apart:
        return read_here(kind, path)
    from icrl.demos.formats.worker import read_apart

    return read_apart(partial(read_here, kind), path)


def read_here(kind: Format, path: Path) -> list[Table]:
    """Read a file in this process."""
    for package in kind.needs:
        require(package, kind.extra)
    if path.is_file() and not path.stat().st_size:
        raise InputError("is empty. Copy or record it again.")
    recording = Recording()
    with naming_damage(kind.title, kind.repair):
        import_module(f"{__name__}.{kind.module}").read(path, recording)
        return recording.tables()
