"""Check a user's environment. It needs no torch, so it answers quickly."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from icrl.core.arguments import PathLike
from icrl.core.processes import default_threads
from icrl.core.types import Metrics
from icrl.envs.own import fitting
from icrl.envs.shifts import shifted_task
from icrl.envs.tasks import environment_of, name_of
from icrl.settings.resolve import changed, resolve, with_defaults
from icrl.training.pace import Pace


def check_env(
    task: Any, *, config: PathLike | None = None, overrides: Mapping[str, Any] | None = None, timed: bool = False
) -> Metrics:
    """Try an environment with random actions, and name what is wrong with it.

    `train` does the same first. A fault raises `InputError`.

    Args:
        task: A name from `icrl list`, a map file, a Gymnasium id, or module:Name. In Python, also an environment, a
            vector environment, a factory of either, or a `MujocoTask`.
        timed: Add its `steps_per_second` and the `likely_minutes` of a run, which differ from call to call.
    """
    settings = resolve(config, overrides, task=name_of(task))
    tried, timing = shifted_task(settings, environment_of(task)), Metrics()
    if timed and tried.opaque and tried.opaque.rate:
        usual = with_defaults(settings, fitting.defaults(tried, (), experiments=settings.method == "rule-search"))
        usual = changed(usual, {"threads": usual.threads or default_threads()})
        pace = Pace.of(tried, usual)
        timing = {"steps_per_second": pace.simulator, "likely_minutes": pace.seconds(usual) / 60}
        timing["verdict"] = pace.sentence(usual)
    episodes = tried.opaque.random_episodes if tried.opaque else ()
    return {
        "observations": list(tried.spaces.observation_names),
        "actions": list(tried.spaces.action_names),
        "discrete_actions": tried.spaces.choices or None,
        "horizon": tried.horizon,
        "true_costs": tried.cost_count if tried.has_true_cost else 0,
        "random_reward": float(np.mean([episode.rewards.sum() for episode in episodes])) if episodes else None,
        "warnings": list(tried.opaque.warnings if tried.opaque else ()),
    } | timing
