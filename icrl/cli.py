"""The `icrl` command. It imports torch only for the verbs that need it."""

import argparse
import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import icrl
from icrl.core.errors import DivergedError, InputError
from icrl.core.types import Metrics
from icrl.settings import catalog
from icrl.settings.yaml_input import parse_assignments

Arguments = argparse.Namespace


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        result = arguments.verb(arguments)
    except (InputError, DivergedError, OSError) as error:
        print(f"icrl: error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("icrl: interrupted", file=sys.stderr)
        return 130
    print(json.dumps(result) if arguments.json else "\n".join(_lines(result)))
    return 0


def _lines(result: Metrics, indent: str = "") -> list[str]:
    lines, width = [], max(map(len, result), default=0)
    for key, value in result.items():
        if isinstance(value, dict):
            lines += [f"{indent}{key}:", *_lines(value, indent + "  ")]
        elif value is not None and key != "format_version":
            lines.append(f"{indent}{key:<{width}}  {_text(value)}")
    return lines


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value)) or "none"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return str(value)


def _list(arguments: Arguments) -> Metrics:
    kinds = ("task", "method", "preset")
    return {f"{kind}s": {name: catalog.entry(kind, name)["about"] for name in catalog.names(kind)} for kind in kinds}


def _training_options(arguments: Arguments) -> dict[str, Any]:
    options = {name: getattr(arguments, name) for name in ("seed", "steps", "device", "threads", "config")}
    return options | {"overrides": parse_assignments(arguments.set)}


def _train(arguments: Arguments) -> Metrics:
    options = {name: getattr(arguments, name) for name in ("task", "method", "out", "demos", "agent", "preset")}
    run = icrl.train(**options, **_training_options(arguments))
    return run.summary | {"picture": str(run.path / "result.png")}


def _expert(arguments: Arguments) -> Metrics:
    options = _training_options(arguments)
    demos = icrl.make_expert(arguments.task, arguments.episodes, arguments.out, run=arguments.run, **options)
    return _written(demos, arguments.task, arguments.out)


def _eval(arguments: Arguments) -> Metrics:
    return icrl.evaluate(arguments.run, arguments.episodes, seed=arguments.seed, deterministic=arguments.deterministic)


def _describe(demos: "icrl.Demos", task: str | None) -> Metrics:
    from icrl.demos.summary import summarise
    from icrl.envs.tasks import get_task

    return summarise(demos, None if task is None else get_task(task))


def _written(demos: "icrl.Demos", task: str | None, path: Path) -> Metrics:
    return _describe(demos, task) | {"ranges": None, "file": str(path)}


def _check_demos(arguments: Arguments) -> Metrics:
    return _describe(icrl.load_demos(arguments.path, arguments.task), arguments.task)


def _convert_demos(arguments: Arguments) -> Metrics:
    demos = icrl.load_demos(arguments.source, arguments.task)
    icrl.save_demos(demos, arguments.destination)
    return _written(demos, arguments.task, arguments.destination)


def _bench(arguments: Arguments) -> Metrics:
    from icrl.bench import benchmark

    return benchmark(arguments.task, arguments.steps, arguments.threads, arguments.device, arguments.compare)


def _name(text: str) -> str:
    return text.strip().lower()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="icrl", description=(icrl.__doc__ or "").partition("\n")[0], allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=icrl.__version__)
    verbs = parser.add_subparsers(required=True, metavar="COMMAND")

    def verb(group: Any, name: str, function: Callable[[Arguments], Metrics], about: str) -> argparse.ArgumentParser:
        command = group.add_parser(name, help=about, description=about, allow_abbrev=False)
        command.add_argument("--json", action="store_true", help="print the result as one JSON object")
        command.set_defaults(verb=function)
        return command

    verb(verbs, "list", _list, "list the tasks, methods and presets")

    train = verb(verbs, "train", _train, "infer a constraint and train an agent that obeys it")
    train.add_argument("--task", help="a task from `icrl list`; required unless --config names one")
    train.add_argument("--out", required=True, metavar="RUN", help="a new folder for the run")
    train.add_argument("--method", help="a method from `icrl list` (default: meicrl)")
    train.add_argument("--demos", metavar="PATH", help="demonstration file or folder (default: the packaged set)")
    train.add_argument("--agent", help="the forward solver, ppo-lag or dlpo (default: the method's own)")
    train.add_argument("--preset", help="`paper`: the published settings, without safeguards")
    _add_training_options(train)

    expert = verb(verbs, "expert", _expert, "train on the true cost and record episodes without a violation")
    expert.add_argument("--task", required=True, type=_name, help="a task from `icrl list`")
    expert.add_argument("--episodes", type=int, default=10, metavar="N", help="episodes to record (default: 10)")
    expert.add_argument("--out", required=True, metavar="FILE.npz", help="a new demonstration file")
    expert.add_argument("--run", help="record this run's policy, and train nothing")
    _add_training_options(expert)

    evaluate = verb(verbs, "eval", _eval, "score a run's policy on fresh episodes")
    evaluate.add_argument("run", metavar="RUN")
    evaluate.add_argument("--episodes", type=int, default=100, metavar="N", help="default: 100")
    evaluate.add_argument("--seed", type=int, metavar="N", help="default: the run's")
    evaluate.add_argument("--deterministic", action="store_true", help="take the mean action in place of a sample")

    demos = verbs.add_parser("demos", help="check or convert demonstrations").add_subparsers(
        required=True, metavar="ACTION"
    )
    check = verb(demos, "check", _check_demos, "check a file or folder, and describe it")
    check.add_argument("path", metavar="PATH")
    convert = verb(demos, "convert", _convert_demos, "save a file or folder as one .npz file")
    convert.add_argument("source", metavar="SRC")
    convert.add_argument("destination", metavar="DST")
    for command in (check, convert):
        command.add_argument("--task", type=_name, help="also check that they fit this task")

    bench = verb(verbs, "bench", _bench, "time training against the bare physics and Stable-Baselines3")
    bench.add_argument("--task", default="blocked-half-cheetah", help="a MuJoCo task (default: %(default)s)")
    bench.add_argument("--steps", default=1_000_000, metavar="N", help="steps of training (default: %(default)s)")
    bench.add_argument("--compare", action="append", default=[], metavar="METHOD", help="also time this method")
    _add_machine_options(bench)
    return parser


def _add_training_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("--seed", metavar="N", help="default: 0")
    command.add_argument("--steps", metavar="N", help="bound on all steps spent on learning (default: the task's)")
    _add_machine_options(command)
    command.add_argument("--config", metavar="FILE", help="settings as YAML")
    command.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="one setting; may repeat")


def _add_machine_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("--device", metavar="cpu|cuda|auto", help="where the networks train (default: cpu)")
    command.add_argument("--threads", metavar="N", help="physics threads (default: the available cores, up to 8)")
