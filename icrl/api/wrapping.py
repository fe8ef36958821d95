"""Use tasks and learned constraints in your own training code."""

from collections.abc import Mapping
from typing import Any

import gymnasium

from icrl.api.recordings import task_from
from icrl.constraints.constraint import Constraint
from icrl.core.arguments import PathLike, as_path
from icrl.core.errors import InputError, require
from icrl.core.layout import bounded_actions, spaces_of
from icrl.core.processes import default_threads
from icrl.envs.penalty import Constrained, Penalty
from icrl.guards.wrapper import check_wrappers
from icrl.runs.loading import read_constraint


def constrain(
    env: Any,
    constraint: PathLike | Constraint,
    *,
    penalty: float | None = None,
    end_episode: bool = False,
    show_memory: bool = False,
) -> Any:
    """Wrap a Gymnasium environment or a Stable-Baselines3 VecEnv, so that a forbidden step costs `penalty`.

    Without one, it costs three times the largest reward so far. `info` gets `learned_cost` and `task_reward`.
    `end_episode` also ends the episode there, and `show_memory` ends each observation with what the rule
    remembers, which an agent needs to keep a budget. Both are for a Gymnasium environment.
    Wrap before anything that normalises.
    """
    model = constraint if isinstance(constraint, Constraint) else read_constraint(as_path(constraint))
    batched = hasattr(env, "env_is_wrapped")
    if not (batched or isinstance(env, gymnasium.Env)):
        raise InputError(f"a {type(env).__name__} cannot be wrapped. Give a gymnasium.Env or a VecEnv.")
    if penalty is not None and not penalty >= 0:
        raise InputError(f"bad value {penalty} for 'penalty'. Give a number of at least 0.")
    check_wrappers(env, model.spaces)
    found, _ = spaces_of(env.observation_space, bounded_actions(env))
    sizes = [(spaces.observation_size, spaces.action_size) for spaces in (found, model.spaces)]
    if sizes[0] != sizes[1]:
        raise InputError(
            f"the environment has {sizes[0]} observations and actions, and the constraint {sizes[1]}. "
            "Wrap the environment that the constraint was learned on."
        )
    penaliser = Penalty(model.step_costs, model.memory, env.num_envs if batched else 1, penalty, model.spaces.dtype)
    if not batched:
        return Constrained(env, penaliser, end_episode, show_memory and model.memory.size > 0)
    if end_episode or show_memory:
        raise InputError(
            "one episode of a VecEnv cannot be ended or changed from outside. Wrap each of its environments."
        )
    from icrl.envs.vec_env import VecConstrained

    return VecConstrained(env, penaliser)


def make_vec_env(
    task: str,
    envs: int = 16,
    *,
    seed: int | None = None,
    threads: int | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Any:
    """A built-in task as a Stable-Baselines3 VecEnv, on the batched physics. `overrides` may set noise and shifts."""
    require("stable_baselines3", "sb3")
    from icrl.envs.vec_env import TaskVecEnv

    batched = task_from(task, overrides=overrides)
    if not batched.has_functions:
        raise InputError(
            "only a built-in task or an icrl.MujocoTask is batched. For your own, use Stable-Baselines3's make_vec_env."
        )
    if not 1 <= envs <= 65_536:
        raise InputError(f"bad value {envs} for 'envs'. Give a whole number from 1 to 65,536.")
    return TaskVecEnv(batched, envs, seed, threads or default_threads())
