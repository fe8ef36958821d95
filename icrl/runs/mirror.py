"""Mirror a run in W&B. Another process follows `metrics.jsonl`, so training never calls or waits for it."""

import json
import os
import secrets
import shlex
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from icrl.core.files import make_folder, write_whole
from icrl.runs import folder
from icrl.settings import catalog
from icrl.settings.resolve import changed
from icrl.settings.schema import Settings

FAILED = "W&B failed"
LOG = "mirror.log"
FINISHED_SECONDS = 300  # that the mirror may take after a finished run
STOPPED_SECONDS = 10  # and after one that was stopped
# The user's own environment wins over these.
DEFAULTS = {
    "WANDB_PROJECT": "icrl",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_INIT_TIMEOUT": "20",
    "WANDB_FINISH_TIMEOUT": "60",
}


def run_id(run: Path) -> str:
    """The run's id in W&B, which is made once and then kept. A W&B sweep's agent gives its own."""
    if not (run / folder.WANDB_ID).exists():
        given = os.environ.get("WANDB_RUN_ID") if "WANDB_SWEEP_ID" in os.environ else None
        make_folder(run)
        write_whole(run / folder.WANDB_ID, (given or secrets.token_hex(8)).encode())
    return (run / folder.WANDB_ID).read_text().strip()


@contextmanager
def mirrored(run: Path, settings: Settings, warn: Callable[[str], None], may_import: bool = True) -> Iterator[None]:
    """Mirror the run during the block. `warn` is called if that fails, and `may_import` lets it run a user's task."""
    if settings.wandb.mode == "disabled":
        yield
        return
    request = {
        "run": str(run.absolute()),
        "id": run_id(run),
        "may_import": may_import,
        "record": str((run / folder.METRICS).absolute()),
        "config": settings.model_dump(mode="json") | {"method": catalog.method(settings.method).name},
    }
    make_folder(run / folder.WANDB)
    # Until it is synced, W&B would keep an offline run's artifacts in the home folder, which ends with a container.
    staging = {"WANDB_DATA_DIR": str(run.absolute() / folder.WANDB)} if settings.wandb.mode == "offline" else {}
    with (run / folder.WANDB / LOG).open("wb") as log:
        # In a session of its own, Ctrl-C does not cut it off. It ends when this process does, or writes to it.
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "icrl.tracking.follower", json.dumps(request)],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env=DEFAULTS | staging | os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,
        )
    watcher = threading.Thread(target=_watch, args=(process, run, warn), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        with suppress(subprocess.TimeoutExpired):
            process.communicate(b"\n", timeout=FINISHED_SECONDS if (run / folder.SUMMARY).exists() else STOPPED_SECONDS)
        process.kill()
        watcher.join()


def mirror_finished(run: Path, changes: Mapping[str, Any], warn: Callable[[str], None]) -> None:
    if (run / folder.CONFIG).exists():  # an exact solution has no record to send
        with mirrored(run, changed(folder.read_settings(run), changes), warn, may_import=False):
            pass


def _watch(process: "subprocess.Popen[bytes]", run: Path, warn: Callable[[str], None]) -> None:
    if status := process.wait():
        lines = (run / folder.WANDB / LOG).read_text("utf-8", "replace").strip().splitlines()
        cause = lines[-1] if lines and status > 0 else "it did not end in time"
        warn(
            f"{FAILED}: {cause}\nThe run goes on without it, and {folder.METRICS} has every number. "
            f"Send it later: icrl wandb upload {shlex.quote(str(run))}"
        )
