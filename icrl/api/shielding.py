"""Put the shield of a run, or of a `.rule` file, in front of a controller."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium
from rich.console import Console

from icrl.api.recordings import task_from
from icrl.core.arguments import PathLike, as_path
from icrl.core.errors import InputError
from icrl.core.spaces import Spaces
from icrl.core.types import Task
from icrl.demos import files
from icrl.demos.data import Demos
from icrl.envs.own.check import wrapped_spaces
from icrl.envs.own.copying import copied
from icrl.guards.cache import FileShields, RunShields, Say, shield_beside
from icrl.guards.compatibility import action_set_in, columns_in, on_clock
from icrl.guards.fitting import STEPS
from icrl.guards.shield import Shield
from icrl.guards.wrapper import ShieldedEnv, check_wrappers
from icrl.language.reading import is_rule_file
from icrl.runs import folder
from icrl.runs.folder import supplied_to
from icrl.settings.columns import named_columns

FEWEST_STEPS, MOST_STEPS = 1_000, 2_000_000  # of a fit
WRAPPED = "the environment"  # as an error names it


def shield(env: gymnasium.Env, run: PathLike | Shield, *, trust: bool = False, progress: bool = True) -> gymnasium.Env:
    """Wrap an environment, so that an action which would break the rule, now or later, is replaced.

    `info["shielded"]` says whether it was, `info["taken_action"]` which was taken, and `info["safe_action"]`
    whether the shield vouches for that. It is learned, and is no guarantee.

    `run` is a run's folder, a `.rule` file, or what `load_shield` gave. The shield of a `.rule` file is fitted in
    copies of `env` at each call. With `trust`, the module of a user's own model is imported, if the run needs one.
    """
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"a {type(env).__name__} cannot be shielded. Give a gymnasium.Env, or wrap each of its own.")
    spaces = wrapped_spaces(env)
    if isinstance(run, Shield):
        check_wrappers(env, run.constraint.spaces)
        fitted = on_clock(run, spaces.dt, WRAPPED)
        if action_set_in(spaces, fitted, WRAPPED) != fitted.action_set:
            raise InputError(
                "the environment takes fewer actions than this shield counts on. Give the run or the .rule file "
                "in its place, and a shield is fitted for those."
            )
    elif (path := _run_of(as_path(run))) is None:
        shields = FileShields(as_path(run))
        check_wrappers(env, spaces)
        shields.written.on(spaces.symbols, WRAPPED)
        fitted = shields.in_task(_copies_of(env), None, _saying(progress))
    else:
        of_run = RunShields(path, trust, supplied_to(run).environment)
        check_wrappers(env, of_run.constraint.spaces)
        fitted = shield_in(spaces, of_run, WRAPPED, progress)
    return ShieldedEnv(env, fitted, spaces, columns_in(spaces, fitted.constraint, WRAPPED))


def shield_in(spaces: Spaces, shields: RunShields, whose: str, progress: bool) -> Shield:
    """A run's shield, for the actions and the clock of what has these `spaces`."""
    columns_in(spaces, shields.constraint, whose)
    own = on_clock(shields.stored() or shields.fitted(None, _saying(progress)), spaces.dt, whose)
    action_set = action_set_in(spaces, own, whose)
    if action_set == own.action_set:
        return own
    return on_clock(shields.narrowed(own, action_set, _saying(progress)), spaces.dt, whose)


def load_shield(
    run: PathLike,
    *,
    task: Any = None,
    log: PathLike | Demos | None = None,
    steps: int | None = None,
    refit: bool = False,
    trust: bool = False,
    progress: bool = True,
    columns: Mapping[str, Any] | None = None,
) -> Shield:
    """Fit a safety filter for a rule, and keep it with the run or beside the `.rule` file.

    It is a function of an observation and a proposed action. A run's is fitted at its first use, in the run's
    simulator, or for a run from logs in a model of the log. One that failed its trial, or that was fitted for another
    rule, is refused.

    Args:
        run: A run's folder, or a `.rule` file.
        task: For a `.rule` file, the simulator to fit it in. In Python, also the environment that a run was given as
            an object.
        log: For a `.rule` file, a log of the machine's observations and actions to fit it in a model of.
        steps: Fit it anew on so many steps. The first fit takes 80,000.
        refit: Fit it anew, as after an edit of the rule.
    """
    if not (steps is None or (isinstance(steps, int) and FEWEST_STEPS <= steps <= MOST_STEPS)):
        raise InputError(f"bad value {steps} for 'steps'. Give a whole number from {FEWEST_STEPS:,} to {MOST_STEPS:,}.")
    path, say = as_path(run), _saying(progress)
    if refit and steps is None:
        steps = STEPS
    if columns and log is None:
        raise InputError("the roles of columns are for a log. Give it as --log.")
    if is_rule_file(path) and (task is not None or log is not None):
        if task is not None and log is not None:
            raise InputError("a shield is fitted in a task or in a model of a log. Give --task or --log, and not both.")
        shields = FileShields(path)
        if log is None:
            return shields.store(shields.in_task(task_from(task), steps, say))
        source = log if isinstance(log, Demos) else as_path(log)
        return shields.in_log(files.load(source, None, named_columns(columns)), steps, say)
    home = _run_of(path)
    if home is None:
        shields = FileShields(path)
        stored = None if steps else shields.stored()
        if stored is None:
            raise InputError(f"{path}: a shield must know how the machine moves. Give --task, or --log.")
        return stored
    if log is not None or isinstance(task, str):
        raise InputError(
            f"{path}: a run has its own dynamics. For a shield with others, give {path / folder.LEARNED} in its place."
        )
    of_run = RunShields(home, trust, supplied_to(run, task).environment)
    stored = None if steps else of_run.stored()
    return stored or of_run.fitted(steps, say)


def stored_shield(path: Path, trust: bool = False) -> Shield | None:
    """The shield that is kept for a run or a `.rule` file, if there is one. It is never fitted here."""
    if (home := _run_of(path)) is None:
        return FileShields(path).stored() if shield_beside(path).exists() else None
    return RunShields(home, trust).stored() if (home / folder.SHIELD).exists() else None


def _run_of(path: Path) -> Path | None:
    """The run whose shield is meant. Its `learned.rule` stands for it, unless that has a shield of its own."""
    if not is_rule_file(path):
        return path
    is_learned = path.name == folder.LEARNED and path.with_name(folder.CONSTRAINT).exists()
    return path.parent if is_learned and not shield_beside(path).exists() else None


def _copies_of(env: gymnasium.Env) -> Task:
    """A task that runs on copies of the environment, which is itself never stepped."""
    instead = "Fit the shield with icrl.load_shield, in a `task` or from a `log`, and give that to icrl.shield."
    try:
        duplicate = copied(env)
    except Exception as error:  # the user's code can raise anything
        raise InputError(f"the environment cannot be copied ({type(error).__name__}: {error}). {instead}") from error
    if duplicate.unwrapped is not env.unwrapped:
        task = task_from(duplicate)
        if not (task.opaque and task.opaque.shared):
            return task
    raise InputError(f"the environment has no copies that run apart from it. {instead}")


def _saying(progress: bool) -> Say:
    return Console(stderr=True, quiet=not progress, markup=False, highlight=False).print
