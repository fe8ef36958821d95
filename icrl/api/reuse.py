"""Start a run from the constraint of another."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from icrl.agents.fixed_weight import reward_unit
from icrl.api.training import run_into
from icrl.core.arguments import PathLike, as_path
from icrl.core.errors import InputError, InputWarning
from icrl.core.model_files import damage_in
from icrl.core.types import Cost
from icrl.envs.tasks import environment_of, name_of
from icrl.language.reading import is_rule_file
from icrl.runs import folder
from icrl.runs.checkpoint import read_agent_state
from icrl.runs.experiment import Experiment
from icrl.runs.folder import Run, Supplied, supplied_to
from icrl.runs.sources import is_from_logs
from icrl.settings import catalog
from icrl.settings.enforcement import pays_penalty
from icrl.settings.resolve import changed, resolve
from icrl.settings.schema import Settings

# The setting behind each flag of a shift.
SHIFT_KEYS = {
    "reward_scale": "shift.reward_scale",
    "lure": "shift.lure",
    "obs_noise": "shift.obs_noise",
    "dynamics_noise": "noise",
    "mass": "shift.mass",
    "friction": "shift.friction",
}
LOG_REFINEMENTS = 100  # as many as the steps allow
NEVER_INHERITED = {
    "minutes",
    "rule_only",
    "device",
    "threads",
    "demos",
    "columns",
    "shift",
    "refinements",
    "start_from",
    "rule_file",
    "tensorboard",
    "wandb",
}
# All that a run on another task inherits. That task brings its own steps, noise, PPO and multiplier.
METHODS_OWN = {
    "method",
    "agent",
    "enforcement",
    "violation_rate",
    "preset",
    "seed",
    "eval_episodes",
    "known_costs",
    "termination",
    "cloning",
    "sac",
    "dlpo",
    "exact",
    "penalty",
    "rules",
    "constraint",
    "safeguards",
}


def transfer(
    run: PathLike,
    *,
    out: PathLike,
    task: Any = None,
    known_cost: Cost | None = None,
    reward_scale: float | None = None,
    lure: bool | None = None,
    obs_noise: float | None = None,
    dynamics_noise: float | None = None,
    mass: float | None = None,
    friction: float | None = None,
    config: PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    progress: bool = True,
    **flags: Any,
) -> Run:
    """Train a new agent under a run's frozen constraint, on a changed task.

    `flags` are `seed`, `steps`, `device`, `threads` and `wandb`. The seed and the steps are by default the run's. Any
    other argument is the setting of its name.

    Args:
        run: A run's folder, or a `.rule` file.
        out: A new folder for the new run.
        task: Another task that has the constraint's inputs. A `.rule` file needs one.
        known_cost: `known_cost(observations, actions)` is paid beside the learned cost.
    """
    shift = shift_flags(reward_scale, lure, obs_noise, dynamics_noise, mass, friction)
    name = None if task is None else name_of(task)
    supplied = supplied_to(run, environment_of(task), known_cost)
    if task is not None:
        supplied = supplied._replace(environment=environment_of(task))
    path = as_path(run)
    if is_rule_file(path):
        if task is None and config is None and "task" not in (overrides or {}):
            raise InputError(f"{path}: a rule file names no task. Give --task.")
        written = {"source": str(path), "rule_file": str(path), "method": "rule-search"}
        settings = resolve(config, overrides, written, task=name, **shift, **flags)
        return run_into(out, Experiment(settings, supplied), progress)
    settings = resolve(config, overrides, inherited(path, name), task=name, **shift, **flags)
    tested = _with_tests(settings, path, supplied) if is_from_logs(path) else None
    return run_into(out, tested or Experiment(settings, supplied), progress)


def _with_tests(settings: Settings, run: Path, supplied: Supplied) -> Experiment | None:
    """An experiment that tests a rule from logs in its first simulator, and refines it. A network gets none."""
    if catalog.method(settings.method).estimator != "rules" or settings.task == catalog.LOGS_ALONE:
        return None
    try:
        return Experiment(
            changed(settings, {"demos": str(run / folder.DEMOS), "refinements": LOG_REFINEMENTS}), supplied
        )
    except InputError as error:  # a shift, or other inputs than the log has
        frozen = Experiment(settings, supplied)
        warnings.warn(f"The rule is taken over untested. To test it: {error}", InputWarning, stacklevel=3)
        return frozen


def refine(
    run: PathLike,
    *,
    out: PathLike,
    rounds: int = 1,
    task: Any = None,
    known_cost: Cost | None = None,
    config: PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    progress: bool = True,
    **flags: Any,
) -> Run:
    """Search a run's constraint for loopholes, and close them.

    `flags` are as in `transfer`. The searches share `steps`; by default each gets as many as the run had.

    Args:
        run: A run's folder.
        out: A new folder for the new run.
        rounds: Most refinement rounds.
        task: In Python, the environment that the run was given as an object.
        known_cost: `known_cost(observations, actions)` is paid beside the learned cost.
    """
    path = as_path(run)
    base = inherited_with_demos(path)
    refinements = resolve(inherited=base, refinements=rounds).refinements
    if not refinements:
        raise InputError("bad value 0 for 'rounds'. Give at least 1, or use `icrl explain RUN --search`.")
    base["steps"] *= 1 + refinements
    settings = resolve(config, overrides, base, refinements=refinements, **flags)
    return run_into(out, Experiment(settings, supplied_to(run, task, known_cost)), progress)


def shift_flags(
    reward_scale: float | None,
    lure: bool | None,
    obs_noise: float | None,
    dynamics_noise: float | None,
    mass: float | None,
    friction: float | None,
) -> dict[str, Any]:
    return dict(zip(SHIFT_KEYS.values(), (reward_scale, lure, obs_noise, dynamics_noise, mass, friction), strict=True))


def inherited(run: Path, task: str | None = None) -> dict[str, Any]:
    """The settings that a new run on `task` takes from this one."""
    settings = folder.read_settings(run)
    same_task = resolve(task=task or settings.task).task == settings.task
    kept = settings.model_dump(include=None if same_task else METHODS_OWN, exclude=NEVER_INHERITED)
    if settings.task == catalog.LOGS_ALONE and not same_task:  # it had no agent, so the task's own defaults hold
        kept = settings.model_dump(include={"method", "seed", "rules", "constraint"})
        if settings.constraint.soft and catalog.method(settings.method).model and not pays_penalty(settings):
            kept["enforcement"] = "multiplier"  # which lets the agent spend the budget
        return kept | {"source": str(run), "rules": settings.rules.model_dump(exclude={"agent_steps"})}
    if same_task and not folder.has_agent(run):  # its steps were the search's alone
        kept["steps"] = max(settings.steps, settings.rules.agent_steps or Settings(task="").steps)
    if settings.agent == "exact" and not same_task:
        del kept["agent"]  # a grid chooses it again, and any other task is refused for its inputs
    if not same_task and catalog.is_environment(settings.task) and catalog.is_environment(task or ""):
        # The constraint finds its inputs by name, and the run may have taken those from its recordings.
        kept["env"] = settings.env.model_dump(include={"observation_names", "action_names"})
    if pays_penalty(settings):
        kept["penalty"]["reward_unit"] = _reward_unit(run, settings)
    return kept | {"source": str(run)}


def inherited_with_demos(run: Path) -> dict[str, Any]:
    """The settings of a run that searches this one's constraint for loopholes."""
    kept, settings = inherited(run), folder.read_settings(run)
    if settings.source is not None and not settings.refinements:
        raise InputError(f"{run}: is a transfer, which learned nothing. Give its source, {settings.source}.")
    return kept | settings.model_dump(include={"rule_only", "steps"}) | {"demos": str(run / folder.DEMOS)}


def _reward_unit(run: Path, settings: Settings) -> float:
    """The scale of the run's reward. A fixed penalty keeps it, since a new fit would cancel a larger reward."""
    if settings.agent == "exact":
        return settings.penalty.reward_unit or 1.0
    with damage_in(run / folder.CHECKPOINT):
        return float(reward_unit(settings.penalty, read_agent_state(run)["reward_moments.variance"]))
