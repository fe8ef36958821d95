"""What each verb of the `icrl` command does with its arguments."""

import argparse
from typing import Any

import icrl
from icrl.core.arguments import as_path
from icrl.core.errors import InputError
from icrl.core.types import Metrics
from icrl.core.waiting import waiting
from icrl.settings import catalog
from icrl.settings.resolve import column_flags, resolve
from icrl.settings.schema import ColumnSettings
from icrl.settings.solving import SolveSettings
from icrl.settings.yaml_input import parse_assignments

Arguments = argparse.Namespace
BENCH_STEPS = 1_000_000


def list_all(arguments: Arguments) -> Metrics:
    kinds = {"tasks": "task", "methods": "method", "presets": "preset", "studies": "study"}
    listed = {
        title: {name: catalog.entry(kind, name)["about"] for name in catalog.names(kind)}
        for title, kind in kinds.items()
    }
    about = f"A task and its expert, drawn from a seed. KIND: {', '.join(catalog.GENERATED_KINDS)}."
    return listed | {"generated": {catalog.GENERATED: about}}


def _training_options(arguments: Arguments) -> dict[str, Any]:
    options = {name: getattr(arguments, name) for name in ("seed", "steps", "device", "threads", "config")}
    return options | {"overrides": parse_assignments(arguments.set)}


def _columns(arguments: Arguments) -> dict[str, Any]:
    return {name: value for name in ColumnSettings.model_fields if (value := getattr(arguments, name)) is not None}


def train(arguments: Arguments) -> Metrics:
    names = ("task", "method", "out", "demos", "agent", "preset", "start_from", "wandb", "never_worse", "coverage")
    options = {name: getattr(arguments, name) for name in names} | _training_options(arguments)
    options |= {
        name: getattr(arguments, name)
        for name in ("enforcement", "violation_rate", "tensorboard", "minutes", "rule_only")
    }
    options |= {"features": arguments.feature, "columns": _columns(arguments)}
    if arguments.resume is None:
        if arguments.out is None:
            raise InputError("--out is missing. Name a new folder for the run, or go on with one through --resume.")
        return _finished(icrl.train(**options))
    machine = {name: options.pop(name) for name in ("device", "threads", "wandb", "tensorboard")}
    if given := [name for name, value in options.items() if value]:
        flags = {"overrides": "set", "features": "feature", "columns": next(iter(options["columns"]), "")}
        flag = flags.get(given[0], given[0]).replace("_", "-")
        raise InputError(f"--resume takes the run's own settings. Leave out --{flag}, or use --start-from.")
    return _finished(icrl.resume(arguments.resume, **machine))


def infer(arguments: Arguments) -> Metrics:
    names = ("bad", "reward", "others", "coverage", "never_worse", "group", "by", "method", "seed", "config", "out")
    options: dict[str, Any] = {name: getattr(arguments, name) for name in names}
    options["overrides"] = parse_assignments(arguments.set)
    columns = {role: value for role, value in _columns(arguments).items() if role != "reward"}
    return _finished(icrl.infer(arguments.log, features=arguments.feature, columns=columns, **options))


def monitor(arguments: Arguments) -> Metrics:
    from icrl.reports.monitoring import as_result

    options = {"out": arguments.out, "strict": arguments.strict, "columns": _columns(arguments)}
    return as_result(icrl.monitor(arguments.run, arguments.log, **options))


def shield(arguments: Arguments) -> Metrics:
    about = icrl.load_shield(arguments.run, steps=arguments.steps).about
    return about | {"verdict": "A learned shield is no guarantee. Try it with `icrl eval --shield`."}


def check(arguments: Arguments) -> Metrics:
    with waiting(f"Trying '{arguments.task}' with random actions"):
        overrides = parse_assignments(arguments.set)
        return icrl.check_env(arguments.task, config=arguments.config, overrides=overrides, timed=True)


def check_gpu(arguments: Arguments) -> Metrics:
    from icrl.bench.gpu import check

    return check(arguments.device)


def export(arguments: Arguments) -> Metrics:
    return icrl.export(arguments.run, arguments.out)


def transfer(arguments: Arguments) -> Metrics:
    options = _shifts(arguments) | _training_options(arguments) | {"wandb": arguments.wandb}
    return _finished(icrl.transfer(arguments.run, out=arguments.out, task=arguments.task, **options))


def refine(arguments: Arguments) -> Metrics:
    options = _training_options(arguments) | {"rounds": arguments.rounds, "wandb": arguments.wandb}
    return _finished(icrl.refine(arguments.run, out=arguments.out, **options))


def explain(arguments: Arguments) -> Metrics:
    names = ("demos", "true_cost", "simulate", "search", "picture", "seed", "steps", "device", "threads")
    return icrl.explain(
        arguments.run, columns=_columns(arguments), **{name: getattr(arguments, name) for name in names}
    )


def solve(arguments: Arguments) -> Metrics:
    options = {name: getattr(arguments, name) for name in SolveSettings.model_fields}
    return icrl.solve(arguments.task, picture=arguments.picture, **options)


def risk(arguments: Arguments) -> Metrics:
    state = {}
    for assignment in arguments.state:
        name, _, value = assignment.partition("=")
        try:
            state[_name(name)] = float(value)
        except ValueError:
            raise InputError(f"--state {assignment}: expected NAME=NUMBER, such as x=-0.5.") from None
    return icrl.plot_risk(arguments.run, arguments.against, out=arguments.out, state=state)


def _shifts(arguments: Arguments) -> dict[str, Any]:
    names = ("reward_scale", "lure", "obs_noise", "dynamics_noise", "mass", "friction")
    return {name: getattr(arguments, name) for name in names}


def _finished(run: "icrl.Run") -> Metrics:
    picture = run.path / "result.png"
    return run.summary | {"picture": str(picture) if picture.exists() else None}


def expert(arguments: Arguments) -> Metrics:
    options = _training_options(arguments) | {
        name: getattr(arguments, name) for name in ("run", "policy", "normaliser", "keep_violations")
    }
    return _written(icrl.make_expert(arguments.task, arguments.episodes, arguments.out, **options), arguments.out)


def evaluate(arguments: Arguments) -> Metrics:
    options = {
        name: getattr(arguments, name)
        for name in ("seed", "deterministic", "video", "shield", "policy", "normaliser", "task")
    }
    return icrl.evaluate(arguments.run, arguments.episodes, **options, **_shifts(arguments))


def _written(demos: "icrl.Demos", path: str) -> Metrics:
    described, (seen, done) = icrl.check_demos(demos), demos.names
    return described | {"ranges": None, "observations": list(seen), "actions": list(done), "file": path}


def check_demos(arguments: Arguments) -> Metrics:
    overrides = parse_assignments(arguments.set)
    options: dict[str, Any] = _columns(arguments) | {"config": arguments.config, "overrides": overrides}
    return icrl.check_demos(arguments.path, arguments.task, **options)


def convert_demos(arguments: Arguments) -> Metrics:
    from icrl.demos import files
    from icrl.recordings import named_columns, task_from

    task = None if arguments.task is None else task_from(arguments.task)
    demos, reading = files.read(as_path(arguments.source), task, named_columns(_columns(arguments)))
    files.save(demos, as_path(arguments.destination), None if task is None else task.spaces)
    return _written(demos, arguments.destination) | {"columns": reading.columns or None, "warnings": reading.warnings}


def sweep(arguments: Arguments) -> Metrics:
    names = ("out", "dry_run", "quick", "ray", "workers", "threads", "device", "gpus", "steps", "wandb")
    options = {name: getattr(arguments, name) for name in names}
    return icrl.sweep(arguments.study, overrides=parse_assignments(arguments.set), **options)


def compare(arguments: Arguments) -> Metrics:
    names = ("task", "demos", "nominal", "count", "seed", "episodes", "safeguards", "workers", "out")
    options = {name: getattr(arguments, name) for name in names}
    overrides = parse_assignments(arguments.set) | column_flags(_columns(arguments))
    return icrl.compare(arguments.method, overrides=overrides, **options)


def report(arguments: Arguments) -> Metrics:
    return icrl.report(arguments.folder, arguments.out)


def dashboard(arguments: Arguments) -> Metrics:
    from icrl.tracking.dashboard import create

    return {"dashboard": create(arguments.entity, arguments.project)}


def upload(arguments: Arguments) -> Metrics:
    from icrl.tracking.uploading import upload_all

    return upload_all(as_path(arguments.folder), arguments.wandb or "online", arguments.entity, arguments.project)


def bench(arguments: Arguments) -> Metrics:
    from icrl.bench import grids, logs, robots, rules, simulators
    from icrl.envs.tasks import get_task

    task, given = arguments.task, {name: getattr(arguments, name) for name in ("steps", "threads", "device")}
    if arguments.logs:
        return logs.benchmark(resolve(task=task, inherited={"steps": logs.ROWS}, steps=arguments.steps).steps)
    if arguments.rules:
        tasks = [f"generated-{kind}-{seed}" for seed in arguments.seed or [0] for kind in catalog.GENERATED_KINDS]
        chosen = {"config": arguments.config, "overrides": parse_assignments(arguments.set)}
        return rules.benchmark(list(map(catalog.task_name, tasks)), given | chosen)
    if catalog.is_generated(task):
        raise InputError("a generated task has no physics to compare with. Give --rules, or another task.")
    if arguments.hopper or catalog.is_environment(task):
        own = given | {"config": arguments.config, "overrides": parse_assignments(arguments.set)}
        own["seed"] = arguments.seed and arguments.seed[0]
        names = simulators.HOPPERS if arguments.hopper else {task: task}
        return {title: simulators.benchmark(own | {"task": name}) for title, name in names.items()}
    compare = (
        [name for name in catalog.names("method") if name != resolve(task=task).method]
        if "all" in arguments.compare
        else None
    )
    if get_task(task).dynamics is not None:
        pairs = [*given.items(), ("config", arguments.config), *(("set", text) for text in arguments.set)]
        return grids.benchmark(task, [f"--{name}={one}" for name, one in pairs if one], compare or arguments.compare)
    flags = given | {"task": task, "config": arguments.config, "overrides": parse_assignments(arguments.set)}
    flags["inherited"] = {"steps": BENCH_STEPS}
    out = None if arguments.out is None else as_path(arguments.out)
    return robots.benchmark(flags, compare or arguments.compare, arguments.seed or [None], arguments.target, out)


def _name(text: str) -> str:
    return text.strip().lower()
