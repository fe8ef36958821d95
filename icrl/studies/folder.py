"""A study's folder: its plan, a run folder for each trial, and why any failed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from icrl.api.audits import lacks_audit
from icrl.core.errors import InputError
from icrl.core.files import make_folder, write_json, write_whole
from icrl.core.model_files import damage_in
from icrl.runs import folder
from icrl.runs.writer import locked
from icrl.settings.migrations import with_todays_keys
from icrl.studies.plan import Study

PLAN = "study.json"


class StudyFolder:
    """Reads and writes the plan and the failures, and tells the state of each trial from its files."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def run(self, name: str) -> Path:
        return self.path / "runs" / name

    def read(self) -> Study:
        content = folder.read_json(self.path / PLAN)
        with damage_in(self.path / PLAN):
            trials = [trial | {"settings": with_todays_keys(trial["settings"])} for trial in content["trials"]]
            return Study.model_validate({key: content[key] for key in Study.model_fields} | {"trials": trials})

    def merged(self, study: Study) -> Study:
        """Add the stored trials that have begun, so that dropping one from the study's file does not hide it."""
        if not (self.path / PLAN).exists():
            folder.check_free(self.path)
            return study
        planned = {trial.name: trial for trial in study.trials}
        for earlier in self.read().trials:
            if self.state(earlier.name) == "waiting":
                continue
            changed = planned.setdefault(earlier.name, earlier).identity != earlier.identity
            if changed and any(self.run(earlier.name).glob("[!.]*")):
                raise InputError(
                    f"{self.run(earlier.name)}: was run with other settings. "
                    "Choose another --out, name the change as a variant, or delete that folder."
                )
        return study.model_copy(update={"trials": list(planned.values())})

    @contextmanager
    def opened(self, study: Study) -> Iterator[None]:
        """Lock the folder, and store the plan in it."""
        self.merged(study)  # refuses a changed trial before anything is written
        with locked(self.path, "study"):
            write_json(self.path / PLAN, self.merged(study).model_dump())
            yield

    def state(self, name: str) -> str:
        """Say whether a trial is `waiting`, `unfinished`, `finished` or `failed`."""
        if self._failure_file(name).exists():
            return "failed"
        if self._has_result(name) and not lacks_audit(self.run(name)):
            return "finished"
        return "unfinished" if (self.run(name) / folder.CONFIG).exists() else "waiting"

    def failure(self, name: str) -> str:
        """Read why a trial failed: the cause, and then any traceback."""
        return self._failure_file(name).read_text("utf-8", "replace").strip() or "It failed."

    def record_failure(self, name: str, failure: str | None) -> None:
        """Store why a trial failed, or with None forget that it did."""
        if failure is None:
            self._failure_file(name).unlink(missing_ok=True)
        else:
            make_folder(self._failure_file(name).parent)
            write_whole(self._failure_file(name), failure.encode(errors="replace") + b"\n")

    def _failure_file(self, name: str) -> Path:
        return self.path / "failures" / f"{name}.txt"

    def _has_result(self, name: str) -> bool:
        return (self.run(name) / folder.SUMMARY).exists()
