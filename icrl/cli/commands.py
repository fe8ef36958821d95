"""The commands: which function each calls, and those that have no public function."""

from collections.abc import Mapping, Sequence
from typing import Any

import icrl
from icrl.cli import printing
from icrl.cli.parser import SPELLINGS, Command
from icrl.core.arguments import as_path
from icrl.core.errors import InputError
from icrl.core.types import Metrics
from icrl.core.waiting import waiting

EFFORT = ("seed", "steps", "device", "threads")
HERE = "cli.commands"
GROUPS = {
    "demos": "Check, convert or sort demonstrations.",
    "benchmark": "Judge a method's rules on other people's simulators.",
    "wandb": "Weights & Biases: make a dashboard, or send runs.",
}
COMMANDS = {
    "infer": Command(
        "Infer a rule from logs alone, with no simulator.",
        "api.inferring:infer",
        ("log",),
        lines=printing.inference_lines,
    ),
    "train": Command(
        "Infer a constraint in a simulator, and train an agent that keeps it.",
        "api.training:train",
        settings=("resume",),
        defaults={"out": None},
        runs=f"{HERE}:train",
    ),
    "check": Command(
        "Try an environment with random actions, and name what is wrong with it.",
        "api.environments:check_env",
        runs=f"{HERE}:check",
    ),
    "demos check": Command(
        "Describe recordings: counts, ranges, what each column was taken for, and warnings.",
        "api.recordings:check_demos",
        ("demos",),
        ("columns",),
        runs=f"{HERE}:check_demos",
    ),
    "demos convert": Command("Save recordings in another format.", f"{HERE}:convert", ("source", "destination")),
    "demos sort": Command(
        "Sort unlabelled episodes among experts that keep different limits.",
        "api.sorting:sort_demos",
        ("demos",),
        lines=printing.expert_lines,
    ),
    "expert": Command(
        "Record an expert's episodes.",
        "api.experts:make_expert",
        (),
        EFFORT,
        defaults={"episodes": 10},
        runs=f"{HERE}:expert",
    ),
    "explain": Command(
        "Show what a run's constraint learned, audit it, and say where the data cannot tell.",
        "api.explanation:explain",
        ("run",),
        EFFORT,
        ("task",),
        lines=printing.explanation_lines,
    ),
    "monitor": Command(
        "Find the stretches of a log in which a rule is broken, and those that it cannot judge.",
        "reports.monitoring:monitor",
        ("run", "log"),
        runs=f"{HERE}:monitor",
        lines=printing.event_lines,
    ),
    "shield": Command(
        "Fit a safety filter for a rule, and keep it with the run or beside the `.rule` file.",
        "api.shielding:load_shield",
        ("run",),
        runs=f"{HERE}:shield",
    ),
    "export": Command(
        "Write a rule as ONNX, C, CasADi or STL, with its verdict and its margins.", "api.exporting:export", ("run",)
    ),
    "eval": Command("Score a run's policy on fresh episodes.", "api.evaluation:evaluate", ("run",)),
    "transfer": Command(
        "Train a new agent under a run's frozen constraint, on a changed task.",
        "api.reuse:transfer",
        ("run",),
        (*EFFORT, "wandb"),
    ),
    "refine": Command(
        "Search a run's constraint for loopholes, and close them.",
        "api.reuse:refine",
        ("run",),
        (*EFFORT, "wandb"),
        ("task",),
    ),
    "risk": Command(
        "Draw the distribution of cost that a DLPO run predicts, and its paths.",
        "api.evaluation:plot_risk",
        ("run",),
        python_only=("task",),
        runs=f"{HERE}:risk",
    ),
    "solve": Command(
        "Solve a gridworld exactly: learn in its source, and plan in its target.",
        "tabular.solving:solve",
        settings=("solve",),
        lines=printing.solution_lines,
    ),
    "sweep": Command(
        "Run a study of many trials, or go on with one.",
        "studies.sweeping:sweep",
        ("study",),
        lines=printing.study_lines,
    ),
    "compare": Command(
        "Rank methods on the same fixed episodes, with no agent.",
        "comparison.ranking:compare",
        (),
        ("columns",),
        runs=f"{HERE}:compare",
        lines=printing.comparison_lines,
    ),
    "benchmark make": Command(
        "Make the benchmark's tasks, and store their episodes.", "benchmarking.running:make_benchmark", ("folder",)
    ),
    "benchmark run": Command(
        "Score a method on the benchmark's stored tasks.",
        "benchmarking.running:run_benchmark",
        ("folder",),
        lines=printing.benchmark_lines,
    ),
    "report": Command(
        "Write one HTML page for a run or a study, and its tables as CSV, Markdown and LaTeX.",
        "reports.writing:report",
        ("path",),
    ),
    "wandb dashboard": Command("Create a workspace with a panel for all that runs log.", f"{HERE}:dashboard"),
    "wandb upload": Command("Send finished runs, from their records.", f"{HERE}:upload", ("folder",)),
    "list": Command("List the tasks, methods, presets and studies.", f"{HERE}:list_all"),
    "bench": Command("Time training against the bare physics and Stable-Baselines3.", "bench.choosing:benchmark"),
    "check-gpu": Command(
        "Try all that runs on a GPU, and give a report to paste.", "bench.gpu:check", lines=printing.gpu_lines
    ),
}


def list_all() -> Metrics:
    """List the tasks, methods, presets and studies."""
    from icrl.settings import catalog

    kinds = {"tasks": "task", "methods": "method", "presets": "preset", "studies": "study"}
    listed = {
        title: {name: catalog.entry(kind, name)["about"] for name in catalog.names(kind)}
        for title, kind in kinds.items()
    }
    about = f"A task and its expert, drawn from a seed. KIND: {', '.join(catalog.GENERATED_KINDS)}."
    return listed | {"generated": {catalog.GENERATED: about}}


def convert(
    source: str, destination: str, task: str | None = None, columns: Mapping[str, Any] | None = None
) -> Metrics:
    """Save recordings in another format.

    Args:
        source: A file or a folder.
        destination: A new .npz, .csv or minari:ID.
        task: Also check that they fit this task.
    """
    from icrl.api.recordings import task_from
    from icrl.demos import files
    from icrl.settings.columns import named_columns

    known = None if task is None else task_from(task)
    demos, reading = files.read(as_path(source), known, named_columns(columns))
    files.save(demos, as_path(destination), None if known is None else known.spaces)
    return _written(demos, destination) | {"columns": reading.columns or None, "warnings": reading.warnings}


def dashboard(entity: str, project: str | None = None) -> Metrics:
    """Create a workspace with a panel for all that runs log.

    Args:
        entity: Your user or team.
        project: By default WANDB_PROJECT, or else icrl.
    """
    from icrl.tracking.dashboard import create

    return {"dashboard": create(entity, project)}


def upload(folder: str, wandb: str = "online", entity: str | None = None, project: str | None = None) -> Metrics:
    """Send finished runs, from their records.

    Args:
        folder: A run, or a folder of runs.
        wandb: online or offline.
        entity: By default the run's.
        project: By default WANDB_PROJECT, or else icrl.
    """
    from icrl.tracking.uploading import upload_all

    return upload_all(as_path(folder), wandb, entity, project)


def train(resume: str | None = None, **options: Any) -> "icrl.Run":
    if resume is None:
        if options["out"] is None:
            raise InputError("--out is missing. Name a new folder for the run, or go on with one through --resume.")
        return icrl.train(**options)
    machine = {name: options.pop(name, None) for name in ("device", "threads", "wandb", "tensorboard")}
    for name in (name for name, value in options.items() if value):
        plain = next(iter(options[name])) if name == "columns" else name
        flag = SPELLINGS.get(name, [f"--{plain.replace('_', '-')}"])[0]
        raise InputError(f"--resume takes the run's own settings. Leave out {flag}, or use --start-from.")
    return icrl.resume(resume, **machine)


def check(task: str, **options: Any) -> Metrics:
    with waiting(f"Trying '{task}' with random actions"):
        return icrl.check_env(task, timed=True, **options)


def check_demos(columns: Mapping[str, Any] | None = None, **options: Any) -> Metrics:
    return icrl.check_demos(**options, **columns or {})


def expert(**options: Any) -> Metrics:
    return _written(icrl.make_expert(**options), options["out"])


def _written(demos: "icrl.Demos", path: str) -> Metrics:
    described, (seen, done) = icrl.check_demos(demos), demos.names
    return described | {"ranges": None, "observations": list(seen), "actions": list(done), "file": path}


def monitor(**options: Any) -> Metrics:
    from icrl.reports.monitoring import as_result

    return as_result(icrl.monitor(**options))


def shield(**options: Any) -> Metrics:
    about = icrl.load_shield(**options).about
    return about | {"verdict": "A learned shield is no guarantee. Try it with `icrl eval --shield`."}


def risk(state: Sequence[str] = (), **options: Any) -> Metrics:
    values = {}
    for assignment in state:
        name, _, value = assignment.partition("=")
        try:
            values[name.strip().lower()] = float(value)
        except ValueError:
            raise InputError(f"--state {assignment}: expected NAME=NUMBER, such as x=-0.5.") from None
    return icrl.plot_risk(state=values, **options)


def compare(columns: Mapping[str, Any] | None = None, overrides: Metrics | None = None, **options: Any) -> Metrics:
    from icrl.settings.resolve import column_flags

    return icrl.compare(overrides=(overrides or {}) | column_flags(columns), **options)
