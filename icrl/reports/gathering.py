"""Read a study, a run or a folder of runs into rows: the seeds of one method under one set of settings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict

from icrl.api.audits import keep_audit, lacks_audit
from icrl.core.errors import InputError
from icrl.core.model_files import damage_in
from icrl.runs import folder
from icrl.settings import catalog
from icrl.settings.resolve import flatten
from icrl.settings.safeguards import help_given
from icrl.settings.schema import ShiftSettings
from icrl.settings.yaml_input import read_config
from icrl.studies.folder import PLAN, StudyFolder
from icrl.studies.plan import MACHINE_KEYS, MAX_TRIALS, Study, Trial

MAX_AUDITS = 6  # made for one report, since each takes seconds. A study's runs have their own.
NOT_A_VARIANT = (*MACHINE_KEYS, "task", "method", "seed", "source", "shift.", "penalty.reward_unit")


class StoredRecord(BaseModel):
    """The part of a JSON file that a report reads. A number that is not finite counts as damage."""

    model_config = ConfigDict(allow_inf_nan=False)


class Scores(StoredRecord):
    """An agent's scores."""

    reward: float | None  # a run from logs alone has no agent
    feasible_reward: float | None
    violation_rate: float | None

    @property
    def earned(self) -> float | None:
        """The feasible reward, where a true cost defines one."""
        return self.reward if self.feasible_reward is None else self.feasible_reward


class Summary(Scores):
    """A run's `summary.json`."""

    env_steps: int
    train_seconds: float
    constraint_inputs: list[str] | None
    verdict: str | None = None
    help: str | None = None
    source: Scores | None = None
    source_policy: Scores | None = None


class Audit(StoredRecord):
    """A run's `audit.json`."""

    rule: str
    expert_feasible: float
    unsafe_caught: float | None
    safe_kept: float | None
    cannot_tell: list[str]
    rule_agreement: float = 1.0
    auroc: float | None = None
    iou: float | None = None
    precision: float | None = None
    recall: float | None = None


class Planned(StoredRecord):
    """The scores of a policy that was solved for exactly."""

    reward: float
    cost: float
    cost_with_slips: float


class StoredSolution(StoredRecord):
    """The `summary.json` of `icrl solve`."""

    source: Planned
    target: Planned
    expert: dict[str, Planned]
    least_unsafe_scale: float | None = None


class Label(NamedTuple):
    """What the runs of one row have in common."""

    task: str
    method: str
    variant: str
    shift: str


@dataclass
class Result:
    """One run, with what could be read of it."""

    trial: Trial
    name: str
    path: Path
    state: str = "finished"
    problem: str = ""
    summary: Summary | None = None
    audit: Audit | None = None
    solution: StoredSolution | None = None
    help: str = ""

    @property
    def label(self) -> Label:
        return Label(self.trial.task, self.trial.method, self.trial.variant, self.trial.shift)


@dataclass
class ResultRow:
    """The runs that differ only in their seed."""

    label: Label
    results: list[Result] = field(default_factory=list)

    @property
    def summaries(self) -> list[Summary]:
        return [result.summary for result in self.results if result.summary]

    @property
    def worst(self) -> Result | None:
        """The seed that earned least."""
        scored = {index: result.summary.earned or 0 for index, result in enumerate(self.results) if result.summary}
        return self.results[min(scored, key=scored.__getitem__)] if scored else None

    @property
    def help(self) -> str:
        return next((result.help for result in self.results if result.help), "")

    @property
    def name(self) -> str:
        return f"{self.label.method} ({self.label.variant})" if self.label.variant else self.label.method


class Gathered(NamedTuple):
    """All that a report is made from."""

    study: Study
    results: list[Result]
    rows: list[ResultRow]  # of training; exact solutions have none

    @property
    def panels(self) -> dict[str, list[ResultRow]]:
        """The rows that faced the same task, by its name."""
        panels = defaultdict(list)
        for row in self.rows:
            task, shift = row.label.task, row.label.shift
            panels[f"{task}, shifted: {shift}" if shift else task].append(row)
        return panels


def gather(path: Path) -> Gathered:
    study, results = _of_study(StudyFolder(path)) if (path / PLAN).exists() else _of_runs(path)
    rows: dict[Label, ResultRow] = {}
    for result in results:
        _read_scores(result)
        if result.trial.kind != "solve":
            rows.setdefault(result.label, ResultRow(result.label)).results.append(result)
    unaudited = [row.worst.path for row in rows.values() if row.worst and lacks_audit(row.worst.path)]
    for run in unaudited[:MAX_AUDITS]:
        with suppress(InputError, OSError):  # it may need the user's code, or the folder be read-only
            keep_audit(run)
    for result in results:
        _read_audit(result)
    return Gathered(study, results, list(rows.values()))


def _of_study(home: StudyFolder) -> tuple[Study, list[Result]]:
    study = home.read()
    results = [Result(trial, trial.name, home.run(trial.name), home.state(trial.name)) for trial in study.trials]
    for result in results:
        result.problem = home.failure(result.name) if result.state == "failed" else ""
    return study, results


def _of_runs(path: Path) -> tuple[Study, list[Result]]:
    runs = folder.runs_in(path)
    if not 0 < len(runs) <= MAX_TRIALS:
        raise InputError(f"{path}: holds {len(runs):,} runs. Give the --out of `icrl train` or of `icrl sweep`.")
    results = [_of_run(run, run.relative_to(path).as_posix() if run != path else run.resolve().name) for run in runs]
    alike = defaultdict(list)
    for result in results:
        alike[result.label].append(result)
    for group in alike.values():
        differing = _differing([result.trial.settings for result in group])
        for result in group:
            variant = ", ".join(f"{key}={result.trial.settings.get(key)}" for key in differing)
            result.trial = result.trial.model_copy(update={"variant": variant})
    return Study(name=path.resolve().name, about="", note="", trials=[]), results


def _of_run(run: Path, name: str) -> Result:
    try:
        settings = folder.read_settings(run)
    except InputError as error:
        return Result(
            Trial(kind="train", task="?", method="?", variant="", seed=0, settings={}), name, run, "failed", str(error)
        )
    shifts = [f"{key}={value}" for key, value in settings.shift if value != getattr(ShiftSettings(), key)]
    is_transfer = settings.source is not None and not settings.refinements
    flat = flatten(settings.model_dump(mode="json"))
    if Path(settings.demos or "").parent.name == run.name:
        flat["demos"] = "its own"
    trial = Trial(
        kind="transfer" if is_transfer else "train",
        task=read_config(run / folder.CONFIG)["task"] if catalog.is_map(settings.task) else settings.task,
        method=catalog.method(settings.method).name,
        variant="",
        shift=", ".join(shifts) or ("transfer" if is_transfer else ""),
        seed=settings.seed,
        settings=flat,
    )
    return Result(trial, name, run, "finished" if (run / folder.SUMMARY).exists() else "unfinished")


def _differing(settings: Sequence[dict[str, Any]]) -> list[str]:
    """The keys in which these runs differ beyond their seed. Such runs are variants, and are not averaged."""
    keys = [key for key in settings[0] if not key.startswith(NOT_A_VARIANT)]
    return [key for key in keys if any(other.get(key) != settings[0][key] for other in settings)]


def _read_scores(result: Result) -> None:
    file = result.path / folder.SUMMARY
    if file.exists():
        with _noting_damage(result, file):
            if result.trial.kind == "solve":
                result.solution = StoredSolution(**folder.read_json(file))
            else:
                result.summary = Summary(**folder.read_json(file))
    if result.summary is not None:
        with suppress(InputError):  # a summary of format version 1 does not say
            result.help = result.summary.help or help_given(folder.read_settings(result.path))


def _read_audit(result: Result) -> None:
    file = result.path / folder.AUDIT
    if file.exists():
        with _noting_damage(result, file):
            result.audit = Audit(**folder.read_json(file))


@contextmanager
def _noting_damage(result: Result, file: Path) -> Iterator[None]:
    try:
        with damage_in(file):
            yield
    except InputError as error:
        result.state, result.problem = "failed", str(error)
