"""Try a user's environment with random actions, name what is wrong with it, and make it a task."""

import sys
import time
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
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Episode, Opaque, RandomAgent, Simulator, Task, not_known
from icrl.envs.own.copies import Copies
from icrl.envs.own.copying import Borrowed, act_apart, are_coupled, call_in, close, lent
from icrl.envs.own.costs import TrueCosts
from icrl.envs.own.parallel_copies import copies_of
from icrl.envs.own.random_play import TRIAL_SECONDS, TRIAL_STEPS, USUAL_HORIZON, random_episodes, timed
from icrl.envs.own.simulators import Vector, is_interruptible
from icrl.envs.own.sources import Maker, maker, named_object
from icrl.envs.own.workers import CAN_FORK, Worker
from icrl.settings.schema import EnvSettings

PATH_STEPS = (2, 20)  # the fewest and the most steps in a test of whether copies are alike and independent
PATH_SECONDS = 0.2  # that those steps may take
LEAST_TIMEOUT = 30.0  # seconds
SLOWER = 50  # a call has hung if it takes this many times as long as the slowest that was timed
WHOLE_KINDS = set("iub")  # NumPy's codes for int, unsigned and bool. Its code for float is "f".
NORMALISERS = ("NormalizeObservation", "NormalizeReward")


def own_task(name: str, environment: Any, settings: EnvSettings) -> Task:
    """Check a user's environment or MuJoCo model, and return it as a task."""
    given = named_object(name) if environment is None else environment
    mjcf = sys.modules.get("icrl.envs.mjcf")  # which has been imported if a task came from it
    is_model = mjcf is not None and isinstance(given, mjcf.MujocoTask)
    source = None if is_model else maker(name, environment, settings.options)
    try:
        return _checked_model(given, settings) if source is None else _checked_environment(source, settings)
    except (InputError, DivergedError) as error:
        raise InputError(f"environment '{name}': {str(error).rstrip('.')}.") from None
    except Exception as error:  # the user's code can raise anything
        raise InputError(
            f"environment '{name}' raised {type(error).__name__}: {error}. "
            "Check that it can be made, takes reset(seed=0), and steps on any action of its space."
        ) from error


def _checked_model(own: Any, settings: EnvSettings) -> Task:
    from icrl.envs.mjcf import mjcf_task

    if settings.options:
        raise InputError("'env.options' cannot change an icrl.MujocoTask. Make another")
    task = mjcf_task(own, settings.observation_names, settings.action_names)
    task = replace(task, spaces=replace(task.spaces, dt=settings.dt or task.spaces.dt))
    assert task.opaque is not None
    horizon, steps = settings.horizon or task.horizon, settings.trial_steps or TRIAL_STEPS[0]
    episodes, _, _ = random_episodes(task, task.simulate(2, np.random.default_rng(0)), horizon, steps)
    if not all(np.isfinite(episode.rewards).all() for episode in episodes):
        raise InputError("`reward` is not always finite")
    rate, _ = timed(task, task.simulate(16, np.random.default_rng(0)))
    opaque = replace(task.opaque, random_episodes=episodes, rate=rate, trial_steps=steps)
    return replace(task, horizon=horizon, opaque=replace(opaque, warnings=tuple(_flat_reward(episodes))))


def _checked_environment(source: Maker, settings: EnvSettings) -> Task:
    """Time the environment, find out whether it can run as copies and in workers, and play random episodes in it."""
    call_in()
    is_users_object = source.shared or source.original is not None
    began = time.perf_counter()
    env = source.make() if source.original is None else source.original
    costs = TrueCosts()
    seconds_to_make = time.perf_counter() - began
    with ExitStack() as stack:
        to_close = [] if is_users_object else [env]
        stack.callback(close, to_close)
        task = _described(env, source, settings, costs)
        declared_horizon = settings.horizon or source.time_limit or _time_limit(env)
        normalises = _normalises(env)
        assert task.opaque is not None
        timed_task = replace(task, horizon=declared_horizon or USUAL_HORIZON)
        rate, slowest = timed(timed_task, _borrowing(task, costs, env))
        timeout = settings.timeout or float(np.ceil(max(LEAST_TIMEOUT, SLOWER * slowest, seconds_to_make)))
        task = replace(task, opaque=replace(task.opaque, rate=rate, timeout=timeout))
        why_alone = None if isinstance(env, VectorEnv) else _why_alone(task, env, source, costs, to_close)
        # If a second one was made, both are closed and the run gets a fresh one. Otherwise the first stays open for it.
        keeps_first = bool(why_alone) and len(to_close) < 2
        if keeps_first:
            stack.pop_all()
    assert task.opaque is not None
    if why_alone:
        if is_users_object:
            only = Borrowed(env)
        elif keeps_first:
            only = lent(env)
        else:
            only = lent(source.make())
        opaque = replace(task.opaque, copies=1, shared=True)
        task = replace(task, simulator=partial(copies_of, lambda: only, costs), opaque=opaque)
    assert task.opaque is not None
    may_fork = CAN_FORK and not task.opaque.copies  # which is 0 unless the number of copies is fixed
    why_no_workers = _why_no_workers(task, source, slowest + seconds_to_make) if may_fork else None

    simulator = task.simulate(2, np.random.default_rng(0))
    steps = settings.trial_steps or _affordable_steps(rate)
    episodes, truncated_lengths, any_ended = random_episodes(task, simulator, declared_horizon, steps)
    is_brief = steps < TRIAL_STEPS[0]
    may_never_end = not (declared_horizon or any_ended)
    if may_never_end and not task.opaque.interruptible and not is_brief:
        raise InputError(f"no episode ended in {USUAL_HORIZON:,} steps. Give the vector environment a time limit")
    if "f" in costs.batch_kinds and costs.batch_kinds & WHOLE_KINDS:
        raise InputError("info['cost'] is sometimes an int, and Gymnasium then rounds the batch. Give float(cost)")
    costs.settled = True

    warnings = []
    if why_alone:
        warnings.append(f"{why_alone}, so it runs alone, which is slower.")
    if normalises:
        warnings.append("It normalises its observations or rewards, so their meaning drifts. Remove that wrapper.")
    if why_no_workers:
        warnings.append(f"It does not work in a forked process ({why_no_workers}), so it runs on one core.")
    if is_brief and may_never_end:
        warnings.append(f"It shows no time limit, and no episode ended in the {steps} steps tried. Set env.horizon.")
    forks = may_fork and not why_no_workers
    warnings += _warnings(task, simulator, episodes)
    return replace(
        task,
        horizon=declared_horizon or max(truncated_lengths, default=USUAL_HORIZON),
        cost_count=costs.count,
        opaque=replace(task.opaque, random_episodes=episodes, warnings=tuple(warnings), forks=forks, trial_steps=steps),
    )


def _affordable_steps(rate: float) -> int:
    """The steps of the longest trial that ends in time at `rate` steps a second, or else of the shortest."""
    return next((steps for steps in TRIAL_STEPS if steps <= rate * TRIAL_SECONDS), TRIAL_STEPS[-1])


def _borrowing(task: Task, costs: TrueCosts, *envs: Any) -> Simulator:
    """Return a simulator that steps these environments and never closes them."""
    assert task.opaque is not None
    if isinstance(envs[0], VectorEnv):
        borrowed = replace(task, opaque=replace(task.opaque, shared=True))
        return Vector(lambda: envs[0], costs, borrowed, 1, np.random.default_rng(0), 1)
    return Copies(map(Borrowed, envs).__next__, costs, task, len(envs), np.random.default_rng(0))


def _path_steps(task: Task) -> int:
    """How many steps a test of the copies may take, at this environment's speed."""
    assert task.opaque is not None and task.opaque.rate is not None
    return int(np.clip(PATH_SECONDS * task.opaque.rate, *PATH_STEPS))


def _why_no_workers(task: Task, source: Maker, slowest: float) -> str | None:
    """Try a step in a forked process, and return the error if any. CUDA or JAX, say, fail after a fork."""
    worker = Worker(partial(Copies, source.make, TrueCosts(), task, 1, np.random.default_rng(0)))
    due = time.monotonic() + TRIAL_SECONDS + 4 * slowest
    actions = task.spaces.executed(RandomAgent(task.spaces).sample(np.zeros(1), np.random.default_rng(0)))
    try:
        for call in (("reset", np.ones(1, bool)), ("step", actions)):
            worker.send(*call)
            worker.receive(lambda: time.monotonic() < due)
    except Exception as error:  # the user's code can raise anything
        return str(error)[:200]
    finally:
        worker.close()
    return None


def _why_alone(task: Task, env: Any, source: Maker, costs: TrueCosts, to_close: list[Any]) -> str | None:
    """Why it cannot run as several copies, or None if it can. A second one that it makes is added to `to_close`."""
    is_copied = source.original is not None
    try:
        second = source.make()
    except Exception as error:  # the user's code can raise anything
        fault = "It cannot be copied" if is_copied else "A second one cannot be made"
        return f"{fault} ({type(error).__name__}: {str(error)[:200]})"
    if not is_copied and getattr(second, "unwrapped", second) is getattr(env, "unwrapped", env):
        to_close.clear()
        raise InputError("the factory gives the same environment each time. Make a new one, or give that one itself")
    if not is_copied:  # closing a copy could close what it shares with the user's own object
        to_close.append(second)

    simulator, steps = partial(_borrowing, task, costs), _path_steps(task)
    if are_coupled(task, simulator(env, second), steps):
        return "Its copies share one simulator: the actions of one change what another sees"
    if is_copied and act_apart(task, simulator(env), simulator(second), steps):
        return "A copy of it acts otherwise than it does"
    return None


def _normalises(env: Any) -> bool:
    return any(name in str(env) for name in NORMALISERS)


def _described(env: Any, source: Maker, settings: EnvSettings, costs: TrueCosts) -> Task:
    """A task with the environment's spaces and names. Its horizon and its speed are filled in later."""
    is_vector = isinstance(env, VectorEnv)
    if hasattr(env, "step_async") and not is_vector:
        raise InputError("it is a Stable-Baselines3 VecEnv. Give the function that makes one of its environments")
    prefix = "single_" if is_vector else ""
    needed = (f"{prefix}observation_space", f"{prefix}action_space", "reset", "step")
    if missing := [name for name in needed if getattr(env, name, None) is None]:
        raise InputError(f"the {type(env).__name__} has no {missing[0]}. Give a gymnasium.Env")
    if is_vector:
        own_spaces = env.single_observation_space, env.single_action_space
    else:
        own_spaces = env.observation_space, bounded_actions(env)
    spaces, bounds = spaces_of(*own_spaces)
    spaces = replace(spaces, wrappers=changing_wrappers(env), dt=settings.dt or _dt(env))
    names = [getattr(settings, key) or attribute(env, key) for key in ("observation_names", "action_names")]
    opaque = Opaque((), bounds, lambda: costs.seen, shared=source.shared, own_spaces=own_spaces)
    opaque = replace(opaque, timeout=settings.timeout or opaque.timeout, note_true_cost=costs.note)
    if is_vector:
        opaque = replace(opaque, copies=env.num_envs, interruptible=is_interruptible(env))
    simulator = partial(Vector if is_vector else copies_of, source.make, costs)
    return Task(renamed(spaces, *names), USUAL_HORIZON, not_known, not_known, (), simulator, opaque=opaque)


def attribute(env: Any, name: str) -> Any:
    """Return an attribute of any kind of environment, through its wrappers, or None if it has none."""
    if isinstance(env, gymnasium.Env):
        return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None
    inner = getattr(env, "unwrapped", env)
    # An AsyncVectorEnv does not survive being asked for an attribute that it lacks.
    if isinstance(inner, SyncVectorEnv | AsyncVectorEnv) and inner.call("has_wrapper_attr", name)[0]:
        return inner.get_attr(name)[0]
    if hasattr(env, "has_attr"):  # Stable-Baselines3's VecEnv
        return env.get_attr(name, [0])[0] if env.has_attr(name) else None
    return getattr(inner, name, None)


def _dt(env: Any) -> float | None:
    """The seconds that a step takes, as Gymnasium's own simulators state them."""
    dt = attribute(env, "dt")
    return float(dt) if isinstance(dt, float | int | np.number) and 0 < dt < np.inf else None


def wrapped_spaces(env: Any) -> Spaces:
    """Return the spaces of an environment that is to be wrapped, with its own names and its clock."""
    spaces, _ = spaces_of(env.observation_space, bounded_actions(env))
    spaces = renamed(spaces, *(attribute(env, f"{role}_names") for role in ("observation", "action")))
    return replace(spaces, dt=_dt(env))


def _time_limit(env: Any) -> int | None:
    return attribute(env, "_max_episode_steps") or getattr(getattr(env, "spec", None), "max_episode_steps", None)


def _flat_reward(episodes: list[Episode]) -> Iterator[str]:
    if not np.ptp(np.concatenate([episode.rewards for episode in episodes])):
        yield "Random actions always earned the same reward. If reward is rare, agents may not find it."


def _warnings(task: Task, simulator: Simulator, episodes: list[Episode]) -> Iterator[str]:
    assert task.opaque is not None
    observations = np.concatenate([episode.observations for episode in episodes])
    if stray := task.outside_bounds(observations):
        yield f"{', '.join(stray)} left the bounds of the observation space."
    yield from _flat_reward(episodes)
    if task.opaque.copies > 1 and are_coupled(task, simulator, _path_steps(task)):
        yield "The actions of one of its copies change what another sees. If they share a simulator, use only one."

    def start() -> Array:
        simulator.rng = np.random.default_rng(0)
        return simulator.reset(np.ones(simulator.size, bool))

    first, second = start(), start()
    if not np.array_equal(first, second):
        yield "reset(seed=...) does not fix its start, so no run repeats. Draw from self.np_random."
