"""The process that `icrl.runs.mirror` starts, so that training never waits for W&B.

It sends the rows of a run's `metrics.jsonl` as they come. Once its standard input has a byte or is closed, the run is
over, and it sends the results.
"""

import json
import os
import shutil
import sys
import threading
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import wandb

from icrl.runs import names

POLL_SECONDS = 1.0


def follow(request: dict[str, Any]) -> None:
    run_is_over = threading.Event()
    threading.Thread(target=_wait_for_end, args=(run_is_over,), daemon=True).start()
    path, config = Path(request["run"]), request["config"]
    online = config["wandb"]["mode"] == "online"
    earlier_offline_runs = list(path.glob("wandb/offline-run-*"))
    run = wandb.init(
        **config.pop("wandb"),
        id=request["id"],
        name=path.name,
        job_type=config["method"],
        dir=path,
        config=config,
        resume="allow" if online else None,
        # This process's machine, command and output say nothing about the training.
        settings=wandb.Settings(
            console="off", x_disable_stats=True, x_disable_meta=True, disable_git=True, finish_timeout_raises=True
        ),
    )
    for group in names.GROUPS:
        run.define_metric(f"{group}/*", step_metric=names.STEPS)
    run.define_metric(f"{names.INFERENCE}/*", step_metric=names.ROUNDS)
    # W&B cannot resume offline, so the whole record is written anew. Online, it has the rows before `run.step`.
    sent = run.step
    for step, row in enumerate(_rows(Path(request["record"]), run_is_over)):
        if step >= sent:
            run.log(names.grouped(row), step=step, commit=True)
    finished = (path / "summary.json").exists()
    if finished:
        from icrl.tracking.results import send_results  # which needs torch

        send_results(run, path, request["may_import"])
    run.finish(exit_code=0 if finished else 1)
    if not online:
        for superseded in earlier_offline_runs:
            shutil.rmtree(superseded, ignore_errors=True)


def _wait_for_end(run_is_over: threading.Event) -> None:
    os.read(sys.stdin.fileno(), 1)  # without the lock of `sys.stdin`, which Python takes as it exits
    run_is_over.set()


def _rows(record: Path, run_is_over: threading.Event) -> Iterator[dict[str, Any]]:
    """Yield the rows as they are written. Those that mark a resume are left out, so that a resume shifts no row."""
    with record.open("rb") as file:
        unread, last = b"", False
        while not last:
            last = run_is_over.wait(POLL_SECONDS)
            *lines, unread = (unread + file.read()).split(b"\n")
            yield from (row for row in map(json.loads, lines) if row["kind"] != "resume")


if __name__ == "__main__":
    try:
        follow(json.loads(sys.argv[1]))
    except Exception as error:  # the run reports the last line
        traceback.print_exc()
        wandb.teardown()
        sys.exit(" ".join(str(error).split()) or type(error).__name__)
