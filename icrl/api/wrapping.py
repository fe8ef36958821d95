"""Use tasks and learned constraints in your own training code."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from icrl.api.recordings import task_from
from icrl.constraints.constraint import Constraint
from icrl.constraints.rules.rule import Rule
from icrl.core.arguments import PathLike, as_path
from icrl.core.errors import InputError, require
from icrl.core.processes import default_threads
from icrl.core.spaces import Spaces
from icrl.core.types import Array
from icrl.envs.own.check import wrapped_spaces
from icrl.envs.penalty import Constrained, Penalty
from icrl.guards.matching import match_inputs
from icrl.guards.wrapper import check_wrappers
from icrl.language.reading import is_rule_file, read_rule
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

    Without one, it costs three times the largest reward so far. `info` gets `learned_cost`, `task_reward`, and
    `unjudged`, which is true where the constraint cannot vouch for the step. `constraint` may be a `.rule` file.
    `end_episode` also ends the episode there, and `show_memory` ends each observation with what the rule
    remembers, which an agent needs to keep a budget. Both are for a Gymnasium environment.
    Wrap before anything that normalises.
    """
    batched = hasattr(env, "env_is_wrapped")
    if not (batched or isinstance(env, gymnasium.Env)):
        raise InputError(f"a {type(env).__name__} cannot be wrapped. Give a gymnasium.Env or a VecEnv.")
    if penalty is not None and not penalty >= 0:
        raise InputError(f"bad value {penalty} for 'penalty'. Give a number of at least 0.")
    spaces = wrapped_spaces(env)
    constraint = constraint_for(constraint, spaces)
    check_wrappers(env, constraint.spaces)
    cost = _StepCosts(constraint, spaces, match_inputs(constraint.spaces, spaces, constraint.inputs, "the environment"))
    penaliser = Penalty(cost, constraint.memory, env.num_envs if batched else 1, penalty, constraint.spaces.dtype)
    if not batched:
        return Constrained(env, penaliser, end_episode, show_memory and constraint.memory.size > 0)
    if end_episode or show_memory:
        raise InputError(
            "one episode of a VecEnv cannot be ended or changed from outside. Wrap each of its environments."
        )
    from icrl.envs.vec_env import VecConstrained

    return VecConstrained(env, penaliser)


def constraint_for(given: PathLike | Constraint, spaces: Spaces) -> Constraint:
    """The constraint on the clock of an environment with these `spaces`. A rule file takes its inputs from it too."""
    if not isinstance(given, Constraint) and is_rule_file(as_path(given)):
        return Rule(spaces, given=read_rule(as_path(given)))
    constraint = given if isinstance(given, Constraint) else read_constraint(as_path(given))
    return constraint.on_clock(spaces.dt) if spaces.dt else constraint


@dataclass(frozen=True)
class _StepCosts:
    """Gives one step's costs, whether it is unjudged, and the memory's next state, for each of n environments."""

    constraint: Constraint
    spaces: Spaces  # the environment's
    places: Mapping[str, int]  # of the constraint's inputs among those

    def __call__(self, observations: Any, actions: Any, states: Array) -> tuple[Array, Array, Array]:
        constraint, count = self.constraint, len(states)
        parts = self.spaces.observation_rows(observations), self.spaces.clipped(self.spaces.action_rows(actions))
        given = np.hstack([part.reshape(count, -1) for part in parts])
        inputs = np.full((count, len(constraint.spaces.input_names)), np.nan)
        own_columns = [constraint.spaces.input_names.index(name) for name in self.places]
        inputs[:, own_columns] = given[:, list(self.places.values())]
        return *constraint.step_costs(inputs, states), constraint.memory.after(states, inputs)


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
