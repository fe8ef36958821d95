"""Try a user's environment with random actions, name what is wrong with it, and make it a task."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from icrl.core.errors import DivergedError, InputError
from icrl.core.layout import bounded_actions, changing_wrappers, renamed, spaces_of
from icrl.core.types import Array, Episode, Opaque, RandomAgent, Simulator, Task, not_known
from icrl.envs.own.copying import Borrowed, act_apart, are_coupled, call_in, close, lent
from icrl.envs.own.costs import TrueCosts
from icrl.envs.own.simulators import Copies, Vector, is_interruptible
from icrl.envs.own.sources import Maker, maker
from icrl.settings.schema import EnvSettings

TRIAL_STEPS = 2_000
USUAL_HORIZON = 1_000  # of an environment that shows no time limit
NORMALISERS = ("NormalizeObservation", "NormalizeReward")


def own_task(name: str, environment: Any, settings: EnvSettings) -> Task:
    source = maker(name, environment, settings.options)
    try:
        return _tried(source, settings)
    except (InputError, DivergedError) as error:
        raise InputError(f"environment '{name}': {str(error).rstrip('.')}.") from None
    except Exception as error:  # the user's code can raise anything
        raise InputError(
            f"environment '{name}' raised {type(error).__name__}: {error}. "
            "Check that it can be made, takes reset(seed=0), and steps on any action of its space."
        ) from error


def _tried(source: Maker, settings: EnvSettings) -> Task:
    call_in()
    is_given = source.shared or source.original is not None
    env, costs = source.make() if source.original is None else source.original, TrueCosts()
    with ExitStack() as stack:
        stack.callback(close, made := [env] * (not is_given))
        task = _described(env, source, settings, costs)
        declared, normalises = settings.horizon or source.time_limit or _time_limit(env), _normalises(env)
        why_alone = None if isinstance(env, VectorEnv) else _why_alone(task, env, source, costs, made)
        is_the_only = bool(why_alone) and len(made) < 2
        if is_the_only:
            stack.pop_all()
    assert task.opaque is not None
    if why_alone:
        only = Borrowed(env) if is_given else lent(env if is_the_only else source.make())
        opaque = replace(task.opaque, copies=1, shared=True)
        task = replace(task, simulator=partial(Copies, lambda: only, costs), opaque=opaque)
    assert task.opaque is not None
    simulator = task.simulate(2, np.random.default_rng(0))
    episodes, cut, any_ended = _random_episodes(task, simulator, declared)
    if not (task.opaque.interruptible or declared or any_ended):
        raise InputError(f"no episode ended in {USUAL_HORIZON:,} steps. Give the vector environment a time limit")
    if "f" in costs.batch_kinds and costs.batch_kinds & set("iub"):
        raise InputError("info['cost'] is sometimes an int, and Gymnasium then rounds the batch. Give float(cost)")
    costs.settled = True
    warnings = [f"{why_alone}, so it runs alone, which is slower."] * bool(why_alone)
    warnings += [
        "It normalises its observations or rewards, so their meaning drifts. Remove that wrapper."
    ] * normalises
    warnings += _warnings(task, simulator, episodes)
    return replace(
        task,
        horizon=declared or max(cut, default=USUAL_HORIZON),
        cost_count=costs.count,
        opaque=replace(task.opaque, random_episodes=episodes, warnings=tuple(warnings)),
    )


def _why_alone(task: Task, env: Any, source: Maker, costs: TrueCosts, made: list[Any]) -> str | None:
    """What keeps it from running as several copies, if anything does. Those to close are added to `made`."""
    is_copied = source.original is not None
    try:
        second = source.make()
    except Exception as error:  # the user's code can raise anything
        fault = "It cannot be copied" if is_copied else "A second one cannot be made"
        return f"{fault} ({type(error).__name__}: {str(error)[:200]})"
    if not is_copied and getattr(second, "unwrapped", second) is getattr(env, "unwrapped", env):
        made.clear()
        raise InputError("the factory gives the same environment each time. Make a new one, or give that one itself")
    made += [second] * (not is_copied)  # closing a copy could close what it shares with the user's own object

    def simulator(*envs: Any) -> Copies:
        return Copies(map(Borrowed, envs).__next__, costs, task, len(envs), np.random.default_rng(0), 1)

    if are_coupled(task, simulator(env, second)):
        return "Its copies share one simulator: the actions of one change what another sees"
    if is_copied and act_apart(task, simulator(env), simulator(second)):
        return "A copy of it acts otherwise than it does"
    return None


def _normalises(env: Any) -> bool:
    return any(name in str(env) for name in NORMALISERS)


def _described(env: Any, source: Maker, settings: EnvSettings, costs: TrueCosts) -> Task:
    vector = isinstance(env, VectorEnv)
    needs = [f"{'single_' * vector}{kind}_space" for kind in ("observation", "action")]
    if hasattr(env, "step_async") and not vector:
        raise InputError("it is a Stable-Baselines3 VecEnv. Give the function that makes one of its environments")
    if missing := [need for need in (*needs, "reset", "step") if getattr(env, need, None) is None]:
        raise InputError(f"the {type(env).__name__} has no {missing[0]}. Give a gymnasium.Env")
    own = getattr(env, needs[0]), env.single_action_space if vector else bounded_actions(env)
    spaces, bounds = spaces_of(*own)
    spaces = replace(spaces, wrappers=changing_wrappers(env))
    names = [getattr(settings, key) or attribute(env, key) for key in ("observation_names", "action_names")]
    opaque = Opaque((), bounds, lambda: costs.seen, shared=source.shared, own_spaces=own)
    if vector:
        opaque = replace(opaque, copies=env.num_envs, interruptible=is_interruptible(env))
    simulator = partial(Vector if vector else Copies, source.make, costs)
    return Task(renamed(spaces, *names), USUAL_HORIZON, not_known, not_known, (), simulator, opaque=opaque)


def attribute(env: Any, name: str) -> Any:
    if isinstance(env, gymnasium.Env):
        return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None
    inner = getattr(env, "unwrapped", env)
    # An AsyncVectorEnv does not survive being asked for an attribute that it lacks.
    if isinstance(inner, SyncVectorEnv | AsyncVectorEnv) and inner.call("has_wrapper_attr", name)[0]:
        return inner.get_attr(name)[0]
    return getattr(inner, name, None)


def _time_limit(env: Any) -> int | None:
    return attribute(env, "_max_episode_steps") or getattr(getattr(env, "spec", None), "max_episode_steps", None)


def _random_episodes(task: Task, simulator: Simulator, limit: int | None) -> tuple[list[Episode], list[int], bool]:
    """Also the lengths of those that the environment truncated, and whether any ended at all."""
    assert task.opaque is not None
    agent, size, rng = RandomAgent(task.spaces), simulator.size, simulator.rng
    episodes, cut = [], []
    running: list[list[tuple[Array, ...]]] = [[] for _ in range(size)]
    observations = simulator.reset(np.ones(size, bool))
    for taken in range(1, USUAL_HORIZON + 1):
        actions = task.spaces.executed(agent.sample(observations, rng))
        step = simulator.step(actions)
        task.spaces.check_discrete(step.observations)
        truncated, idle = np.broadcast_to(step.truncated, size), np.broadcast_to(step.idle, size)
        over = np.zeros(size, bool)
        for index in np.flatnonzero(~idle).tolist():
            rows = running[index]
            rows.append((observations[index], actions[index], step.rewards[index]))
            cut += [len(rows)] * int(truncated[index])
            if step.terminated[index] or truncated[index] or (len(rows) == limit and task.opaque.interruptible):
                episodes.append(rows)
                over[index], running[index] = True, []
        observations = simulator.reset(over) if over.any() else step.observations
        if taken * size >= TRIAL_STEPS and episodes:
            break
    return (
        [Episode(*map(np.array, zip(*rows, strict=True))) for rows in episodes + running if rows],
        cut,
        bool(episodes),
    )


def _warnings(task: Task, simulator: Simulator, episodes: list[Episode]) -> Iterator[str]:
    assert task.opaque is not None
    seen = np.concatenate([episode.observations for episode in episodes])
    if stray := task.outside_bounds(seen):
        yield f"{', '.join(stray)} left the bounds of the observation space."
    if not np.ptp(np.concatenate([episode.rewards for episode in episodes])):
        yield "Random actions always earned the same reward. If reward is rare, agents may not find it."
    if task.opaque.copies > 1 and are_coupled(task, simulator):
        yield "The actions of one of its copies change what another sees. If they share a simulator, use only one."

    def start() -> Array:
        simulator.rng = np.random.default_rng(0)
        return simulator.reset(np.ones(simulator.size, bool))

    first, second = start(), start()
    if not np.array_equal(first, second):
        yield "reset(seed=...) does not fix its start, so no run repeats. Draw from self.np_random."
