"""Report what a run's constraint learned, and how far it can be trusted."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from icrl.api.reuse import inherited_with_demos
from icrl.audit import constraint_picture
from icrl.audit.doubts import doubts
from icrl.audit.probes import audit_constraint
from icrl.audit.rules import fit_rule
from icrl.constraints.constraint import FORBIDDEN
from icrl.constraints.model import ConstraintModel
from icrl.core.arguments import PathLike, as_path, new_file
from icrl.core.errors import InputError
from icrl.core.files import write_json
from icrl.core.types import Array, Cost, Episode, Metrics, Task
from icrl.demos import files
from icrl.experiment import Experiment
from icrl.parts import one_math_thread, random_stream
from icrl.recordings import named_columns
from icrl.runs import folder
from icrl.runs.folder import supplied_to
from icrl.runs.monitor import Monitor
from icrl.runs.picture import draw_maps
from icrl.settings.resolve import resolve
from icrl.sources import Source


def explain(
    run: PathLike,
    *,
    demos: PathLike | None = None,
    columns: Mapping[str, Any] | None = None,
    true_cost: bool = True,
    search: bool = False,
    picture: PathLike | None = None,
    task: Any = None,
    known_cost: Cost | None = None,
    progress: bool = True,
    **flags: Any,
) -> Metrics:
    """The constraint's inputs, a rule for it, its audit, and where the data cannot tell. It also draws a picture.

    `demos` are expert steps to check it on, in place of those that the run held out. Without `true_cost`, only what
    needs none is given. `search` trains a fresh agent to look for loopholes, with `flags` as in `transfer`.
    `task` and `known_cost` are as in `resume`.
    """
    path, supplied = as_path(run), supplied_to(run, task, known_cost)
    source, inherited = Source(path, supplied.environment), inherited_with_demos(path)
    if not search and (given := [name for name, value in flags.items() if value is not None]):
        raise InputError(f"'{given[0]}' is for the loophole search. Add --search, or leave it out.")
    task = source.task if true_cost else replace(source.task, true_inputs=())
    expert, held_out = _expert_episodes(source)
    if demos is not None:
        held_out = files.load(as_path(demos), task, named_columns(columns or {})).episodes(task)
    experiment = Experiment(resolve(inherited=inherited, **flags), supplied, searches=True) if search else None
    destination = path / folder.EXPLANATION if picture is None else new_file(picture, (".png", ".pdf", ".svg"))

    with one_math_thread():
        report: Metrics = _findings(source, task, expert, held_out, true_cost) | {"picture": str(destination)}
        title = f"{report['method']} on {report['task']}: {report['rule']}"
        title += f"; agrees on {report['rule_agreement']:.1%}" * (report["rule_agreement"] < 1)
        constraint_picture.draw(destination, title, source.constraint, task, _steps(expert), source.visited)
    if experiment is not None:
        monitor = Monitor(experiment.settings, None, progress)
        with monitor.bar:
            report["search"] = experiment.run(monitor).findings["searches"][0]
    return report


def lacks_audit(path: Path) -> bool:
    """Baselines and transfers learn nothing, so they have none."""
    return (
        all((path / name).exists() for name in (folder.CONSTRAINT, folder.DEMOS)) and not (path / folder.AUDIT).exists()
    )


def keep_audit(path: Path) -> None:
    """Leave `explain`'s findings and two small maps in the run folder, for reports and dashboards."""
    if not lacks_audit(path):
        return
    source = Source(path)
    expert, held_out = _expert_episodes(source)
    with one_math_thread():
        draw_maps(path, source.task, source.constraint, expert)
        write_json(path / folder.AUDIT, _findings(source, source.task, expert, held_out, true_cost=True))


def _expert_episodes(source: Source) -> tuple[list[Episode], list[Episode]]:
    learned_from, held_out = source.episodes()
    if not learned_from:
        raise InputError(f"{source.path}: has no {folder.DEMOS}. Copy the whole run folder.")
    return learned_from, held_out


def _findings(
    source: Source, task: Task, learned_from: list[Episode], held_out: list[Episode], true_cost: bool
) -> Metrics:
    model, expert, checked = source.constraint, _steps(learned_from), _steps(held_out or learned_from)
    rng = random_stream(source.settings.seed, "audit")
    words, agreement = str(model), 1.0
    if isinstance(model, ConstraintModel):
        rule = fit_rule(model, np.concatenate([expert, source.visited]), rng)
        words, agreement = rule.text(task.spaces.input_names), rule.agreement
    forbidden = [model.of_episode(*episode[:2]).max(1) > FORBIDDEN for episode in held_out or learned_from]
    return {
        "task": source.settings.task,
        "method": source.summary["method"],
        "inputs": model.inputs,
        "rule": words,
        "rule_agreement": agreement,
        **{key: source.summary[key] for key in ("status", "alternatives", "verdict") if key in source.summary},
        "held_out_steps": len(checked) if held_out else 0,
        **audit_constraint(model, task, checked, rng, plays=true_cost),
        "expert_feasible": float(1 - np.concatenate(forbidden).mean()),
        "cannot_tell": list(doubts(model, task, expert, source.visited, source.summary["constraint_confirmed"])),
    }


def _steps(episodes: list[Episode]) -> Array:
    return np.concatenate([episode.inputs for episode in episodes])
