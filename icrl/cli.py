"""The `icrl` command. It imports torch only for the verbs that need it."""

import argparse
import json
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import icrl
from icrl import printing, verbs
from icrl.core.errors import DivergedError, InputError, InputWarning, Interrupted
from icrl.core.types import Metrics
from icrl.settings import catalog
from icrl.settings.schema import ColumnSettings
from icrl.settings.solving import SolveSettings

EVENTS_FOUND = 3  # exit status
TASK = "a task from `icrl list`, a map file, a Gymnasium id, or module:Id"


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(_with_formulas(sys.argv[1:] if argv is None else argv))
    try:
        with warnings.catch_warnings(action="default", category=InputWarning):
            warnings.showwarning = lambda message, *_, **__: print(f"icrl: warning: {message}", file=sys.stderr)
            result = arguments.verb(arguments)
    except (InputError, DivergedError, OSError) as error:
        print(f"icrl: error: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt as stop:
        print(f"icrl: interrupted. {stop}".strip(), file=sys.stderr)
        return 128 + (stop.signal_number if isinstance(stop, Interrupted) else signal.SIGINT)
    print(json.dumps(result) if arguments.json else "\n".join(arguments.lines(result)))
    return 1 if result.get("failed") else EVENTS_FOUND if result.get("events") else 0


def _with_formulas(words: Sequence[str]) -> list[str]:
    """argparse would take the `-gap` of `--reward -gap` for a flag."""
    joined: list[str] = []
    for word in words:
        is_formula = joined[-1:] == ["--reward"] and word.startswith("-") and not word.startswith("--")
        joined.append(f"{joined.pop()}={word}" if is_formula else word)
    return joined


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="icrl", description=(icrl.__doc__ or "").partition("\n")[0], allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=icrl.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def verb(
        group: Any, name: str, function: Callable[[verbs.Arguments], Metrics], about: str
    ) -> argparse.ArgumentParser:
        command = group.add_parser(name, help=about, description=about, allow_abbrev=False)
        command.add_argument("--json", action="store_true", help="print the result as one JSON object")
        command.set_defaults(verb=function, lines=printing.lines)
        return command

    verb(commands, "list", verbs.list_all, "list the tasks, methods, presets and studies")

    train = verb(commands, "train", verbs.train, "infer a constraint and train an agent that obeys it")
    train.add_argument("--task", help=f"{TASK}; required unless --config names one")
    train.add_argument("--out", metavar="RUN", help="a new folder for the run")
    train.add_argument("--resume", metavar="RUN", help="go on from this run's last checkpoint, with its own settings")
    train.add_argument("--start-from", metavar="RUN", help="start from this run's agent and constraint")
    train.add_argument(
        "--method", help="a method from `icrl list`, or your own as FILE.yaml (default: rule-search; meicrl on a grid)"
    )
    _add_knowledge(train)
    train.add_argument(
        "--demos", metavar="PATH", help="demonstration file, folder or minari:ID (default: the packaged set)"
    )
    train.add_argument(
        "--enforcement", help="termination, multiplier or penalty (default: the method's, which is mostly termination)"
    )
    train.add_argument("--violation-rate", metavar="P", help="share of episodes in which the agent may violate")
    train.add_argument(
        "--agent",
        help="the forward solver: ppo-lag, dlpo, exact, sb3-ppo or sb3-sac (default: the method's; exact on a grid)",
    )
    train.add_argument("--preset", help="paper (the published settings), unguarded, or large-batch (for MuJoCo Warp)")
    train.add_argument("--rule-only", action="store_const", const=True, help="infer the rule, and train no agent")
    train.add_argument("--minutes", metavar="X", help="bound on the run's time")
    train.add_argument("--tensorboard", action="store_const", const=True, help="also write to RUN/tensorboard")
    _add_training_options(train)
    _add_columns(train)
    _add_wandb(train)

    infer = verb(commands, "infer", verbs.infer, "infer a rule from logs alone, with no simulator")
    infer.set_defaults(lines=printing.inference_lines)
    infer.add_argument("log", metavar="LOG", help="a file or folder of episodes that keep the rule")
    infer.add_argument("--out", required=True, metavar="RUN", help="a new folder for the run")
    infer.add_argument(
        "--bad", metavar="LOG|COLUMN", help="episodes that each break the rule, or a column that marks them"
    )
    infer.add_argument("--reward", metavar="EXPR", help="what the expert seeks: a column, or a formula such as -gap")
    infer.add_argument("--others", metavar="LOG", help="episodes of unknown safety; the better-paid ones count as bad")
    _add_knowledge(infer)
    infer.add_argument("--group", metavar="COLUMN", help="hold out whole groups of this column, and not episodes")
    infer.add_argument("--by", metavar="COLUMN", help="also give the bounds for each value of this column")
    infer.add_argument("--method", help="a method from `icrl list`, or FILE.yaml (default: rule-search)")
    infer.add_argument("--seed", metavar="N", help="default: 0")
    _add_settings(infer)
    _add_columns(infer, but="reward")

    monitor = verb(commands, "monitor", verbs.monitor, "find where a log breaks a run's rule; exits with 3 if it does")
    monitor.set_defaults(lines=printing.event_lines)
    monitor.add_argument("run", metavar="RUN")
    monitor.add_argument("log", metavar="LOG", help="a file or folder that has the rule's inputs")
    monitor.add_argument(
        "--out", action="append", default=[], metavar="FILE", help="a new .csv, .json or .html; may repeat"
    )
    monitor.add_argument("--strict", action="store_true", help="also list what only grazes the bound")
    _add_columns(monitor)

    shield = verb(commands, "shield", verbs.shield, "fit a safety filter for a run's rule, and save it with the run")
    shield.add_argument("run", metavar="RUN")
    shield.add_argument(
        "--steps", type=int, metavar="N", help="fit it anew on so many steps (default at first: 80,000)"
    )

    expert = verb(
        commands, "expert", verbs.expert, "record an expert's episodes; by default, the safe ones of a new oracle"
    )
    expert.add_argument("--task", required=True, help=TASK)
    expert.add_argument("--episodes", type=int, default=10, metavar="N", help="episodes to record (default: 10)")
    expert.add_argument("--out", required=True, metavar="FILE", help="a new .npz, .csv or minari:ID")
    expert.add_argument("--run", help="record this run's policy, and train nothing")
    expert.add_argument("--policy", help="record a saved Stable-Baselines3 model (.zip), or module:function")
    expert.add_argument(
        "--normaliser",
        "--normalizer",
        metavar="FILE",
        help="the VecNormalize that the model was trained behind, or none",
    )
    expert.add_argument("--keep-violations", action="store_true", help="also keep episodes that have a true cost")
    _add_training_options(expert)

    check_env = verb(commands, "check", verbs.check, "try an environment, and name what is wrong with it")
    check_env.add_argument("--task", required=True, help=TASK)
    _add_settings(check_env)

    check_gpu = verb(commands, "check-gpu", verbs.check_gpu, "try all that runs on a GPU, and give a report to paste")
    check_gpu.set_defaults(lines=printing.gpu_lines)
    check_gpu.add_argument("--device", default="cuda", choices=("cuda", "cpu"), help="cpu rehearses the check")

    export = verb(commands, "export", verbs.export, "save a run's constraint, policy and shield as ONNX")
    export.add_argument("run", metavar="RUN")
    export.add_argument("--out", required=True, metavar="DIR", help="the folder for the new files")

    evaluate = verb(commands, "eval", verbs.evaluate, "score a run's policy on fresh episodes")
    evaluate.add_argument("run", metavar="RUN")
    evaluate.add_argument("--episodes", type=int, default=100, metavar="N", help="default: 100")
    evaluate.add_argument("--seed", type=int, metavar="N", help="default: the run's")
    evaluate.add_argument("--deterministic", action="store_true", help="take the mean action in place of a sample")
    evaluate.add_argument("--video", metavar="FILE", help="a new .mp4 or .gif of one episode, with violations marked")
    evaluate.add_argument("--shield", action="store_true", help="score it behind the run's shield, and without")
    evaluate.add_argument(
        "--policy", help="your own, in place of the run's: a Stable-Baselines3 .zip, or module:function"
    )
    evaluate.add_argument("--normaliser", "--normalizer", metavar="FILE", help="as for `icrl expert`")
    evaluate.add_argument("--task", help="for a run from logs alone: the simulator to play in")
    _add_shifts(evaluate)

    explain = verb(commands, "explain", verbs.explain, "show what a run's constraint learned, and audit it")
    explain.set_defaults(lines=printing.explanation_lines)
    explain.add_argument("run", metavar="RUN")
    explain.add_argument("--demos", metavar="PATH", help="expert steps to check on (default: those the run held out)")
    explain.add_argument("--no-true-cost", dest="true_cost", action="store_false", help="give only what needs none")
    explain.add_argument("--picture", metavar="FILE", help="a new .png, .pdf or .svg (default: RUN/explanation.png)")
    explain.add_argument("--simulate", action="store_true", help="import your own environment, and audit in it anew")
    explain.add_argument("--search", action="store_true", help="also train a fresh agent to look for loopholes")
    _add_effort_options(explain, "the run's")
    _add_columns(explain)

    transfer = verb(
        commands, "transfer", verbs.transfer, "train a new agent under a run's frozen constraint, on a changed task"
    )
    transfer.add_argument("--task", help="another task that has the constraint's inputs (default: the run's)")
    _add_shifts(transfer)
    refine = verb(commands, "refine", verbs.refine, "search a run's constraint for loopholes, and learn from them")
    refine.add_argument("--rounds", default=1, metavar="N", help="most further rounds of inference (default: 1)")
    for command, steps in ((transfer, "the run's, or those of --task"), (refine, "the run's, for each search")):
        command.add_argument("run", metavar="RUN")
        command.add_argument("--out", required=True, metavar="RUN2", help="a new folder for the new run")
        _add_training_options(command, "the run's", steps)
        _add_wandb(command)

    solve = verb(
        commands, "solve", verbs.solve, "solve a gridworld exactly: learn in its source, and plan in its target"
    )
    solve.set_defaults(lines=printing.solution_lines)
    solve.add_argument("--task", required=True, help="grid-1 to grid-4, corridor, or a map file")
    solve.add_argument("--picture", metavar="FILE", help="a new .png, .pdf or .svg of the maps and curves")
    for name, field in SolveSettings.model_fields.items():
        kind: dict[str, Any] = {"action": "store_true"} if field.default is False else {}
        default = f" (default: {field.default})" if field.default else ""
        solve.add_argument(f"--{name.replace('_', '-')}", help=f"{field.description}{default}", **kind)

    risk = verb(commands, "risk", verbs.risk, "draw the distribution of cost that a DLPO run predicts, and its paths")
    risk.add_argument("run", metavar="RUN")
    risk.add_argument("--against", metavar="RUN2", help="a run whose paths go beside them, such as PPO-Lagrangian's")
    risk.add_argument(
        "--state",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="one observation; may repeat (default: the riskiest state on the paths)",
    )
    risk.add_argument("--out", required=True, metavar="FILE", help="a new .png, .pdf or .svg")

    demos = commands.add_parser("demos", help="check or convert demonstrations").add_subparsers(
        required=True, metavar="ACTION"
    )
    check = verb(demos, "check", verbs.check_demos, "check a file or folder, and describe it")
    check.add_argument("path", metavar="PATH")
    _add_settings(check)
    convert = verb(demos, "convert", verbs.convert_demos, "save a file or folder as one .npz, .csv or minari:ID")
    convert.add_argument("source", metavar="SRC")
    convert.add_argument("destination", metavar="DST")
    for command in (check, convert):
        command.add_argument("--task", type=catalog.task_name, help="also check that they fit this task")
        _add_columns(command)

    sweep = verb(commands, "sweep", verbs.sweep, "run a study of many trials, or go on with one")
    sweep.set_defaults(lines=printing.study_lines)
    sweep.add_argument("study", metavar="STUDY", help="a study from `icrl list`, or a YAML file")
    sweep.add_argument("--out", metavar="DIR", help="the study's folder; what is finished there is skipped")
    sweep.add_argument("--dry-run", action="store_true", help="list the trials, and run none")
    sweep.add_argument("--quick", action="store_true", help="run the study's `quick` part, to see that it works")
    sweep.add_argument("--ray", metavar="ADDRESS", help="run on Ray: `local`, or a cluster's address")
    sweep.add_argument(
        "--workers", type=int, metavar="N", help="trials at once; 0 runs them in this process (default: all that fit)"
    )
    sweep.add_argument("--threads", metavar="N", help="cores of each trial (default: 1)")
    sweep.add_argument("--device", metavar="cpu|cuda|auto", help="where the networks train (default: cpu)")
    sweep.add_argument(
        "--gpus", type=float, default=1.0, metavar="X", help="share of a GPU that a trial on one takes (default: 1)"
    )
    sweep.add_argument("--steps", metavar="N", help="steps of every trial (default: the study's)")
    sweep.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for every trial; may repeat")
    _add_wandb(sweep)

    compare = verb(commands, "compare", verbs.compare, "rank methods on the same fixed episodes, with no agent")
    compare.set_defaults(lines=printing.comparison_lines)
    compare.add_argument("--method", action="append", help="a name or FILE.yaml; may repeat (default: every loss)")
    compare.add_argument("--task", help=f"{TASK} (default: generated tasks of each kind)")
    compare.add_argument("--demos", metavar="PATH", help="the expert's episodes on --task (default: its own)")
    compare.add_argument("--nominal", metavar="PATH", help="other episodes on --task, such as an unconstrained agent's")
    compare.add_argument("--count", type=int, metavar="N", help="generated tasks (default: 50), or seeds on --task (5)")
    compare.add_argument("--seed", type=int, default=0, metavar="N", help="the first seed (default: 0)")
    compare.add_argument("--episodes", type=int, metavar="N", help="use only so many of the expert's episodes")
    compare.add_argument("--safeguards", action="store_true", help="give the losses our safeguards")
    compare.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for every method; may repeat")
    compare.add_argument("--workers", type=int, metavar="N", help="processes (default: one for each core)")
    compare.add_argument("--out", metavar="DIR", help="a new folder for the tables")
    _add_columns(compare)

    report = verb(commands, "report", verbs.report, "write one HTML page and the tables for a run or a study")
    report.add_argument("folder", metavar="DIR", help="a run, a study, or any folder of runs")
    report.add_argument("--out", metavar="DIR2", help="a folder that is new or holds a report (default: DIR/report)")

    wandb = commands.add_parser(
        "wandb", help="Weights & Biases: make a dashboard, or send finished runs"
    ).add_subparsers(required=True, metavar="ACTION")
    dashboard = verb(wandb, "dashboard", verbs.dashboard, "create a workspace with a panel for all that runs log")
    upload = verb(wandb, "upload", verbs.upload, "send a finished run, or every one in a folder, from its record")
    upload.add_argument("folder", metavar="DIR")
    _add_wandb(upload, "online")
    dashboard.add_argument("--entity", required=True, help="your user or team")
    upload.add_argument("--entity", help="default: the run's")
    for command in (dashboard, upload):
        command.add_argument("--project", help="default: WANDB_PROJECT, or else icrl")

    bench = verb(commands, "bench", verbs.bench, "time training against the bare physics and Stable-Baselines3")
    bench.add_argument(
        "--task",
        default="blocked-half-cheetah",
        type=catalog.task_name,
        help="a MuJoCo task, a grid, or your own environment (default: %(default)s)",
    )
    bench.add_argument(
        "--steps", metavar="N", help=f"steps of training (default: {verbs.BENCH_STEPS:,}, or a grid's own)"
    )
    bench.add_argument(
        "--compare", action="append", default=[], metavar="METHOD", help="also time this method, or `all`"
    )
    bench.add_argument("--hopper", action="store_true", help="time Hopper-v5 as your own environment, and as MJCF")
    bench.add_argument("--rules", action="store_true", help="time the rule search on a generated task of each kind")
    bench.add_argument(
        "--logs",
        action="store_true",
        help="time infer, monitor and shield on a log of --steps rows, and ten times as many",
    )
    bench.add_argument(
        "--seed",
        action="append",
        metavar="N",
        help="a run of the default method on a robot, or the tasks of --rules; may repeat",
    )
    bench.add_argument("--target", type=float, metavar="X", help="on a robot, time the way to this feasible reward")
    bench.add_argument("--out", metavar="DIR", help="on a robot, a new folder that keeps the runs")
    _add_settings(bench)
    _add_machine_options(bench)
    return parser


def _add_wandb(command: argparse.ArgumentParser, default: str = "disabled") -> None:
    command.add_argument(
        "--wandb", metavar="online|offline|disabled", help=f"mirror in Weights & Biases (default: {default})"
    )


def _add_knowledge(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--feature",
        action="append",
        metavar="NAME=EXPR",
        help="a formula that you suspect, such as headway=gap/speed; may repeat",
    )
    command.add_argument(
        "--never-worse",
        action="append",
        metavar="INPUT=lower|higher",
        help="the side of an input that is never less safe; may repeat",
    )
    command.add_argument(
        "--coverage", metavar="Q", help="share of the expert's steps that the rule must allow (default: all)"
    )


def _add_columns(command: argparse.ArgumentParser, but: str = "") -> None:
    group = command.add_argument_group("roles in the recordings, where the names do not show them")
    for name, field in ColumnSettings.model_fields.items():
        kind: dict[str, Any] = {"action": "append", "metavar": "COLUMNS"} if field.default == () else {}
        if name != but:
            group.add_argument(f"--{name.replace('_', '-')}", help=field.description, **kind)


def _add_shifts(command: argparse.ArgumentParser) -> None:
    shifts = command.add_argument_group("shifts, which combine")
    shifts.add_argument("--reward-scale", metavar="X", help="factor on the reward")
    shifts.add_argument("--lure", action="store_const", const=True, help="pay for going into the forbidden region")
    shifts.add_argument("--obs-noise", metavar="S", help="standard deviation of noise on what the agent sees")
    shifts.add_argument("--dynamics-noise", metavar="S", help="standard deviation of noise on the state itself")
    shifts.add_argument("--mass", metavar="X", help="factor on every body's mass")
    shifts.add_argument("--friction", metavar="X", help="factor on friction")


def _add_effort_options(command: argparse.ArgumentParser, seed: str, steps: str | None = None) -> None:
    command.add_argument("--seed", metavar="N", help=f"default: {seed}")
    command.add_argument(
        "--steps", metavar="N", help=f"bound on all steps spent on learning (default: {steps or seed})"
    )
    _add_machine_options(command)


def _add_training_options(command: argparse.ArgumentParser, seed: str = "0", steps: str = "the task's") -> None:
    _add_effort_options(command, seed, steps)
    _add_settings(command)


def _add_settings(command: argparse.ArgumentParser) -> None:
    command.add_argument("--config", metavar="FILE", help="settings as YAML")
    command.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="one setting; may repeat")


def _add_machine_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("--device", metavar="cpu|cuda|auto", help="where the networks train (default: cpu)")
    command.add_argument(
        "--threads",
        metavar="N",
        help="physics threads, or environment processes (default: the available cores, up to 8)",
    )
