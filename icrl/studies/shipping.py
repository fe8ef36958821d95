"""Carry a trial to a machine that shares no disk, and its files back."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from icrl.core.files import make_folder, write_whole
from icrl.runs import folder
from icrl.settings import catalog
from icrl.studies.trial import TrialJob, repoint

Files = dict[str, bytes]  # by their paths within a folder

# A checkpoint is read before the record that it points into, and written after it. The summary marks a whole run.
READ_FIRST = (folder.AUDIT, folder.SUMMARY, folder.CHECKPOINT)


class Parcel(NamedTuple):
    job: TrialJob
    run: Files  # what there is of it so far
    parent: Files
    inputs: dict[str, tuple[str, Files]]  # for each setting that names a user's file or folder, its name and content


def read_run(run: Path) -> Files:
    """It may be under way."""
    names = {file.name for file in run.glob("[!.]*") if file.is_file()} | {folder.WANDB_ID}
    ordered = [*READ_FIRST, *sorted(names - set(READ_FIRST))]
    return {name: (run / name).read_bytes() for name in ordered if (run / name).exists()}


def write_files(path: Path, files: Files) -> None:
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
    trial, settings = parcel.job.trial, dict(parcel.job.trial.settings)
    for key, (name, files) in parcel.inputs.items():
        write_files(scratch / key, files)
        settings[key] = str(scratch / key / name)
    task = settings["task"] if parcel.job.trial.settings["task"] == trial.task else trial.task
    run, parent = scratch / "runs" / parcel.job.path.name, parcel.job.parent and scratch / "parent"
    write_files(run, parcel.run)
    write_files(scratch / "parent", parcel.parent)
    return TrialJob(trial.model_copy(update={"task": task, "settings": settings}), run, parent)


def store(job: TrialJob, files: Files) -> None:
    """What came back names the worker's paths, so it is given this machine's."""
    if folder.SUMMARY in files:
        summary = json.loads(files[folder.SUMMARY]) | {"task": job.paths["task"]}
        files = files | {folder.SUMMARY: (json.dumps(summary, indent=2) + "\n").encode()}
    write_files(job.path, files)
    if folder.CONFIG in files:
        recorded = {"demos": str(job.path / folder.DEMOS)} if job.trial.demonstrations else {}
        repoint(job.path, job.paths | recorded)


def _user_files(job: TrialJob) -> Iterator[tuple[str, Path]]:
    for key, value in job.paths.items():
        is_path = {"task": catalog.is_map(value), "method": catalog.is_yaml(value), "source": False}.get(key, True)
        if is_path and (path := Path(value).expanduser().absolute()).exists():
            yield key, path
