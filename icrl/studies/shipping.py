"""Carry a trial to a machine that shares no disk, and its files back."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from icrl.core.files import make_folder, write_whole
from icrl.runs import folder
from icrl.settings import catalog
from icrl.studies.trial import TrialJob, update_config

Files = dict[str, bytes]  # by their paths within a folder

# A checkpoint is read before the record that it points into, and written after it. The summary marks a whole run.
READ_FIRST = (folder.AUDIT, folder.SUMMARY, folder.CHECKPOINT)


class Parcel(NamedTuple):
    """A job, with the content of every file that it reads."""

    job: TrialJob
    run: Files  # what the trial has written so far
    parent: Files
    inputs: dict[str, tuple[str, Files]]  # for each setting that names a user's file or folder, its name and content


def read_run(run: Path) -> Files:
    """Read a run's files, in an order that is safe while the run is still writing them."""
    names = {file.name for file in run.glob("[!.]*") if file.is_file()} | {folder.WANDB_ID}
    ordered = [*READ_FIRST, *sorted(names - set(READ_FIRST))]
    return {name: (run / name).read_bytes() for name in ordered if (run / name).exists()}


def write_files(path: Path, files: Files) -> None:
    """Write the files in the opposite order to that in which they were read."""
    for name, content in reversed(files.items()):
        make_folder((path / name).parent)
        write_whole(path / name, content)


def pack(job: TrialJob) -> Parcel:
    inputs = {}
    for key, path in _user_files(job):
        inside = sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]
        inputs[key] = path.name, {file.relative_to(path.parent).as_posix(): file.read_bytes() for file in inside}
    return Parcel(job, read_run(job.path), {} if job.parent is None else read_run(job.parent), inputs)


def unpack(parcel: Parcel, scratch: Path) -> TrialJob:
    """Write the parcel's files into a worker's folder, and give the job with their new paths."""
    trial, settings = parcel.job.trial, dict(parcel.job.trial.settings)
    for key, (name, files) in parcel.inputs.items():
        write_files(scratch / key, files)
        settings[key] = str(scratch / key / name)
    is_moved_to_other_task = trial.settings["task"] != trial.task  # by a shift
    task = trial.task if is_moved_to_other_task else settings["task"]
    run = scratch / "runs" / parcel.job.path.name
    parent = None if parcel.job.parent is None else scratch / "parent"
    write_files(run, parcel.run)
    write_files(scratch / "parent", parcel.parent)
    return TrialJob(trial.model_copy(update={"task": task, "settings": settings}), run, parent)


def store(job: TrialJob, files: Files) -> None:
    """Write what came back from a worker, with this machine's paths in place of the worker's."""
    if folder.SUMMARY in files:
        summary = json.loads(files[folder.SUMMARY]) | {"task": job.paths["task"]}
        files = files | {folder.SUMMARY: (json.dumps(summary, indent=2) + "\n").encode()}
    write_files(job.path, files)
    if folder.CONFIG in files:
        recorded = {"demos": str(job.path / folder.DEMOS)} if job.trial.demonstrations else {}
        update_config(job.path, job.paths | recorded)


def _user_files(job: TrialJob) -> Iterator[tuple[str, Path]]:
    """Yield each setting that names a file or a folder of the user's, with its path."""
    for key, value in job.paths.items():
        is_path = {"task": catalog.is_map(value), "method": catalog.is_yaml(value), "source": False}.get(key, True)
        if not is_path:
            continue
        path = Path(value).expanduser().absolute()
        if path.exists():
            yield key, path
