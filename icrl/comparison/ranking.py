"""Rank methods by the scores of their constraints, over tasks or seeds."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import joblib
from rich.console import Console

from icrl.audit.scores import CONSTRAINT_SCORES
from icrl.comparison.fitting import CONTROL, Case, experiment_of, nominal_episodes, score_case
from icrl.core.arguments import PathLike, as_path
from icrl.core.errors import InputError
from icrl.core.files import make_folder, write_whole
from icrl.core.types import Metrics
from icrl.demos.data import Demos
from icrl.envs.tasks import environment_of, name_of
from icrl.reports.formats import FORMATS, Line, ReportTable
from icrl.reports.paper import TableLine, paper_table
from icrl.reports.statistics import Contest, Paired, contest, spread
from icrl.reports.tables import with_interval
from icrl.runs import folder
from icrl.settings import catalog
from icrl.settings.resolve import flatten
from icrl.studies.plan import MAX_TRIALS

LOSSES = ("meicrl", "vicrl", "uaicrl", "uaicrl-nda", "irc", "b2cl")  # GACL's is B2CL's
KINDS = [kind for kind in catalog.GENERATED_KINDS if kind != "none"]
TASKS = 50  # generated ones, by default
SEEDS = 5  # on a given task, by default
RANKED_BY = "AUROC"


def compare(
    methods: PathLike | Sequence[PathLike] | None = None,
    *,
    task: Any = None,
    demos: PathLike | Demos | None = None,
    nominal: PathLike | Demos | None = None,
    count: int | None = None,
    seed: int = 0,
    episodes: int | None = None,
    safeguards: bool = False,
    overrides: Mapping[str, Any] | None = None,
    workers: int | None = None,
    out: PathLike | None = None,
    progress: bool = True,
) -> Metrics:
    """Rank methods on the same fixed episodes, with no agent.

    A zero loss is always among them, as a control.

    Args:
        methods: A name or a YAML file. By default, every published loss.
        task: By default, generated tasks of each kind.
        demos: The expert's episodes on `task`.
        nominal: Other episodes on `task`, such as an unconstrained agent's.
        count: Generated tasks, by default 50; or seeds on `task`, by default 5.
        seed: The first seed.
        episodes: Use only so many of the expert's episodes.
        safeguards: Give the losses our safeguards.
        workers: Processes, by default one for each core.
        out: A new folder for the tables.
    """
    given = [methods] if isinstance(methods, str | os.PathLike) else methods or LOSSES
    names = [os.fspath(name) for name in given if os.fspath(name).strip().lower() != CONTROL] + [CONTROL]
    for key, value in {"count": count, "episodes": episodes, "workers": workers}.items():
        if value is not None and not (isinstance(value, int) and 1 <= value <= MAX_TRIALS):
            raise InputError(f"bad value {value!r} for '{key}'. Give a whole number from 1 to {MAX_TRIALS:,}.")
    cases, settings = _cases(task, demos, nominal, count, seed, episodes), flatten(overrides or {})
    experiments = [experiment_of(cases[0], name, settings, safeguards) for name in names]
    if len({experiment.method.name for experiment in experiments[:-1]}) < len(names) - 1:
        raise InputError("two methods have the same name. Leave one out, or give its file a `name`.")
    nominal_episodes(experiments[0], cases[0])
    if out is not None:
        folder.check_free(as_path(out))
        make_folder(as_path(out))

    console, scores = Console(stderr=True, quiet=not progress, markup=False, highlight=False), list[Metrics]()
    # An environment that was given in Python may not survive the way to another process.
    jobs = 1 if cases[0].environment is not None else min(len(cases), workers or joblib.cpu_count())
    work = (joblib.delayed(score_case)(case, names, settings, safeguards) for case in cases)
    for finished, lines in enumerate(joblib.Parallel(jobs, return_as="generator")(work), 1):
        console.print(f"[{finished}/{len(cases)}] {lines[0]['task']}, seed {lines[0]['seed']}")
        scores += lines
    return _ranked(scores, "generated tasks" if task is None else "seeds", None if out is None else as_path(out))


def _cases(task: Any, demos: Any, nominal: Any, count: int | None, seed: int, episodes: int | None) -> list[Case]:
    if task is None:
        if demos is not None or nominal is not None:
            raise InputError("episodes need the task whose true cost scores them. Give --task.")
        names = (f"generated-{KINDS[at % len(KINDS)]}-{seed + at // len(KINDS)}" for at in range(count or TASKS))
        return [Case(catalog.task_name(name), seed + at, episodes=episodes) for at, name in enumerate(names)]
    expert, others = (one if one is None or isinstance(one, Demos) else as_path(one) for one in (demos, nominal))
    return [
        Case(name_of(task), seed + at, expert, others, environment_of(task), episodes) for at in range(count or SEEDS)
    ]


def _ranked(scores: list[Metrics], over: str, out: Path | None) -> Metrics:
    helped = {line["method"]: line["help"] for line in scores}
    values: dict[str, dict[str, Paired]] = {
        title: {
            name: {line["seed"]: line[key] for line in scores if line["method"] == name and line[key] is not None}
            for name in helped
        }
        for key, title in CONSTRAINT_SCORES.items()
    }
    contests = {title: contest(theirs) for title, theirs in values.items()}
    order = sorted(helped, key=lambda name: -(spread(values[RANKED_BY][name].values()).mean or 0))
    ranking: list[Line] = [{"method": name, "help": helped[name]} for name in order]
    for line, name in zip(ranking, order, strict=True):
        for title, theirs in values.items():
            line |= with_interval(title, theirs[name].values())
    pairs: list[Line] = [{"measure": title} | one._asdict() for title in contests for one in contests[title].pairs]
    over = f"{len(scores) // len(helped)} {over}"
    if out is not None:
        tables = {"ranking": ReportTable.of(ranking), "pairs": ReportTable.of(pairs), "scores": ReportTable.of(scores)}
        entries = [
            TableLine(
                {"method": name, "help": helped[name]},
                {title: theirs[name] for title, theirs in values.items()},
                frozenset(title for title, one in contests.items() if one.winner == name),
            )
            for name in order
        ]
        texts = {f"{name}.{end}": write(table) for name, table in tables.items() for end, write in FORMATS.items()}
        for name, text in (texts | {"paper.tex": paper_table([entries], over)}).items():
            write_whole(out / name, text.encode(errors="replace"))
    return {
        "ranking": ranking,
        "winners": {title: one.winner for title, one in contests.items()},
        "verdict": _verdict(contests[RANKED_BY], over),
        "pairs": pairs,
        "scores": scores,
        "out": out and str(out),
    }


def _verdict(ranked: Contest, over: str) -> str:
    if ranked.leader is None:
        return "Nothing could be scored: the task's probes were all safe, or all unsafe."
    if ranked.winner is not None:
        return f"Over {over}, {ranked.winner} has the best {RANKED_BY}, and beats each other method in a paired test."
    tied = ", ".join(ranked.tied)
    return f"No winner over {over}: a paired test cannot tell {ranked.leader}'s {RANKED_BY} from that of {tied}."
