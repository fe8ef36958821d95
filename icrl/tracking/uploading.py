"""Send runs that finished without W&B."""

from pathlib import Path

from icrl.core.errors import InputError, require
from icrl.core.types import Metrics
from icrl.runs import folder
from icrl.runs.mirror import mirror_finished


def upload_all(path: Path, mode: str, entity: str | None, project: str | None) -> Metrics:
    require("wandb", "wandb")
    runs = [run for run in folder.runs_in(path) if (run / folder.SUMMARY).exists()]
    if not runs or mode.strip().lower() == "disabled":
        raise InputError(f"{path}: nothing to send. Give a finished run or a folder of them, online or offline.")
    given = {"wandb.mode": mode, "wandb.entity": entity, "wandb.project": project}
    changes = {key: value for key, value in given.items() if value}
    failures: list[str] = []
    for sent, run in enumerate(runs):
        mirror_finished(run, changes, failures.append)
        if failures:
            raise ConnectionError(f"{failures[0].splitlines()[0]} Before it, {sent} of {len(runs)} runs were sent.")
    return {"sent": len(runs)}
