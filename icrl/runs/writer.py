"""Write a run folder, so that a run which is stopped at any moment can go on."""

import json
import os
import platform
from importlib.metadata import version
from pathlib import Path
from types import TracebackType

import yaml
from filelock import AcquireReturnProxy, FileLock, Timeout

from icrl.constraints.constraint import Constraint
from icrl.core.arguments import as_path
from icrl.core.errors import InputError
from icrl.core.files import FORMAT_VERSION, make_folder, write_json, write_whole, writing
from icrl.core.model_files import save_tensors
from icrl.core.types import Array, Metrics
from icrl.core.version import VERSION
from icrl.language.reading import file_content
from icrl.runs import folder
from icrl.settings.schema import Settings

PACKAGES = ("torch", "numpy", "scipy", "gymnasium")
LOCK = ".lock"


def locked(path: Path, what: str, name: str = LOCK) -> AcquireReturnProxy:
    """Take a folder's lock until the block ends. The system frees it however the process ends."""
    make_folder(path)
    try:
        return FileLock(path / name, blocking=False).acquire()
    except Timeout:
        raise InputError(f"{path}: another process is writing this {what}. Stop it, or wait for it.") from None


class RunWriter:
    """Writes the files of a run, and holds the folder's lock while it is entered."""

    def __init__(self, path: Path) -> None:
        self.path, self._metrics = path, path / folder.METRICS

    def __enter__(self) -> "RunWriter":
        self._lock = locked(self.path, "run").lock
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self._lock.release()

    def begin(self, settings: Settings, again: bool = False) -> None:
        """Write the config, with which alone the run can start again. `again` allows an unfinished `icrl infer`."""
        if not (again and folder.is_unfinished_inference(self.path)):
            folder.check_free(self.path)
        config = {"format_version": FORMAT_VERSION} | settings.model_dump(mode="json")
        write_whole(self.path / folder.CONFIG, yaml.safe_dump(config, sort_keys=False).encode())
        if settings.rule_file is not None:
            write_whole(self.path / folder.GIVEN, file_content(as_path(settings.rule_file)).encode())

    def write_constraint(self, constraint: Constraint) -> None:
        constraint.save(self.path / folder.CONSTRAINT)
        constraint.save_text(self.path / folder.LEARNED)

    def go_back_to(self, recorded_bytes: int | None) -> None:
        """Cut the record back to its size at a checkpoint. With None, the run begins anew."""
        for leftover in self.path.glob(".*.partial"):
            leftover.unlink()
        with writing(self._metrics), self._metrics.open("a+b") as file:
            file.seek(0)
            file.truncate(file.read(recorded_bytes or 0).rfind(b"\n") + 1)
        if recorded_bytes is None:
            packages = {name: version(name) for name in PACKAGES} | {"mujoco-core": version("mujoco")}
            write_json(self.path / "versions.json", {"icrl": VERSION, "python": platform.python_version()} | packages)

    def record(self, row: Metrics) -> None:
        with writing(self._metrics), self._metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"format_version": FORMAT_VERSION} | row, allow_nan=False) + "\n")

    def write_visited(self, inputs: Array) -> None:
        save_tensors(self.path / folder.VISITED, "visited", {"inputs": inputs}, {})

    def recorded_bytes(self) -> int:
        """The size of the record, once it is safely on the disk."""
        with writing(self._metrics), self._metrics.open("ab") as file:
            os.fsync(file.fileno())
            return file.tell()
