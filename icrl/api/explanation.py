"""Report what a run's constraint learned, and how far it can be trusted."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from icrl.agents.devices import one_math_thread
from icrl.api.audits import expert_episodes, findings, steps_of, visitors
from icrl.api.reuse import inherited_with_demos
from icrl.audit import constraint_picture
from icrl.audit.probes import MEASURES
from icrl.audit.scores import CONSTRAINT_SCORES
from icrl.core.arguments import PathLike, as_path, new_file
from icrl.core.errors import InputError
from icrl.core.files import optional
from icrl.core.types import Cost, Metrics
from icrl.demos import files
from icrl.envs.own.sources import is_at_hand
from icrl.envs.shifts import shifted_task
from icrl.runs import folder
from icrl.runs.experiment import Experiment
from icrl.runs.folder import supplied_to
from icrl.runs.observer import RunObserver
from icrl.runs.sources import SourceRun
from icrl.settings.columns import named_columns
from icrl.settings.resolve import resolve


def explain(
    run: PathLike,
    *,
    demos: PathLike | None = None,
    columns: Mapping[str, Any] | None = None,
    true_cost: bool = True,
    simulate: bool = False,
    search: bool = False,
    picture: PathLike | None = None,
    task: Any = None,
    known_cost: Cost | None = None,
    trust: bool = False,
    progress: bool = True,
    **flags: Any,
) -> Metrics:
    """Show what a run's constraint learned, audit it, and say where the data cannot tell.

    The module of a user's environment is imported only for `search` or `simulate`. Otherwise the figures that need the
    simulator are those that the run kept. `flags` are for the search, as in `transfer`.

    Args:
        run: A run's folder.
        demos: Expert steps to check it on, in place of those that the run held out.
        columns: The roles in the recordings, as for `load_demos`.
        true_cost: Without it, only what needs no true cost is given.
        simulate: Import your own environment, and audit in it anew.
        search: Also train a fresh agent to look for loopholes.
        picture: A new .png, .pdf or .svg, in place of RUN/explanation.png.
        task: In Python, the environment that the run was given as an object.
    """
    path, supplied = as_path(run), supplied_to(run, task, known_cost)
    source, inherited = SourceRun(path, trust or simulate or search), inherited_with_demos(path)
    simulate = simulate or supplied.environment is not None or is_at_hand(source.settings.task)
    given = [name for name, value in flags.items() if value is not None]
    if given and not search:
        raise InputError(f"'{given[0]}' is for the loophole search. Add --search, or leave it out.")
    experiment = Experiment(resolve(inherited=inherited, **flags), supplied, seeks_loopholes=True) if search else None
    if experiment is not None:
        task = experiment.task
    elif simulate:
        task = shifted_task(source.settings, supplied.environment)
    else:
        task = source.task
    if not true_cost:
        task = replace(task, true_inputs=())
    if task.opaque:
        task = replace(task, spaces=source.spaces)
    expert, held_out = expert_episodes(source)
    if demos is not None:
        held_out = files.load(as_path(demos), task, named_columns(columns)).episodes(task)
    destination = path / folder.EXPLANATION if picture is None else new_file(picture, (".png", ".pdf", ".svg"))

    with one_math_thread():
        report: Metrics = findings(source, task, expert, held_out, true_cost)
        if true_cost and not (simulate or search) and task.opaque and (path / folder.AUDIT).exists():
            kept = folder.read_json(path / folder.AUDIT)
            report |= {key: kept[key] for key in (*MEASURES, *CONSTRAINT_SCORES, "probes") if key in kept}
        title = f"{report['method']} on {report['task']}: {report['rule']}"
        if report["rule_agreement"] < 1:
            title += f"; agrees on {report['rule_agreement']:.1%}"
        with optional(destination):
            steps = steps_of(expert), source.visited
            constraint_picture.draw(destination, title, source.constraint, task, *steps, visitors(source))
        report["picture"] = str(destination) if destination.exists() else None
    if experiment is not None:
        observer = RunObserver(experiment.settings, None, progress)
        with observer.bar:
            report["search"] = experiment.run(observer).findings["searches"][0]
    return report
