"""Record demonstrations: from an agent trained on the true cost, from a run, or from the user's own policy."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from icrl.agents.devices import one_math_thread
from icrl.core.arguments import PathLike, as_path, check_episodes
from icrl.core.arrays import needs_double
from icrl.core.errors import InputError, require
from icrl.core.randomness import random_stream
from icrl.core.spaces import Spaces
from icrl.core.types import Actor, Array, Task
from icrl.demos import files
from icrl.demos.data import Demos
from icrl.envs.gymnasium_env import gymnasium_spaces
from icrl.envs.own.sources import imported
from icrl.envs.tasks import environment_of, name_of
from icrl.runs.experiment import Experiment
from icrl.runs.folder import Supplied
from icrl.runs.networks import read_policy
from icrl.runs.observer import RunObserver
from icrl.settings.resolve import resolve
from icrl.training.scoring import AT_ONCE, play

ATTEMPTS = 10  # episodes played for each one wanted


def make_expert(
    task: Any,
    episodes: int,
    out: PathLike,
    *,
    run: PathLike | None = None,
    policy: Any = None,
    normaliser: Any = None,
    keep_violations: bool = False,
    config: PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    progress: bool = True,
    **flags: Any,
) -> Demos:
    """Record an expert's episodes.

    Without `run` or `policy`, an agent trains on the true cost first. `flags` are `seed`, `steps`, `device` and
    `threads`, as in `train`.

    Args:
        task: A name from `icrl list`, a map file, a Gymnasium id, or module:Name. In Python, also an environment, a
            vector environment, a factory of either, or a `MujocoTask`.
        episodes: How many to record.
        out: A new .npz, .csv or minari:ID.
        run: Record this run's policy.
        policy: Your own policy: a Stable-Baselines3 model or its .zip, a function of one observation, or module:name of
            either.
        normaliser: The VecNormalize that the model was trained behind, its file, or `none`.
        keep_violations: Also keep episodes that have a true cost.
    """
    check_episodes(episodes)
    if run is not None and policy is not None:
        raise InputError("both a run and a policy are given as the expert. Keep one.")
    if normaliser is not None and policy is None:
        raise InputError("a normaliser is for a Stable-Baselines3 model. Give that as --policy.")
    method = "oracle" if run is None and policy is None else "unconstrained"
    settings = resolve(config, overrides, task=name_of(task), method=method, **flags)
    experiment = Experiment(settings, Supplied(environment_of(task)))
    settings, spaces, destination = experiment.settings, experiment.task.spaces, as_path(out)
    actor: Actor | None = None if policy is None else actor_of(policy, normaliser, experiment.task)
    if run is not None:
        actor = _of_run(as_path(run), experiment.task)
    files.check_destination(destination)
    if actor is None:
        observer = RunObserver(settings, None, progress)
        with observer.bar:
            actor = experiment.run(observer).policy.frozen()

    rng, attempts = random_stream(settings.seed, "demonstrations"), ATTEMPTS * episodes
    at_once = AT_ONCE if policy is None else 1
    with one_math_thread():
        played = play(experiment.task, actor, attempts, rng, settings.threads or 1, at_once=at_once)
        kept = list(islice((episode for episode, costs in played if keep_violations or not costs.any()), episodes))
    if len(kept) < episodes:
        fix = ("Raise --steps" if method == "oracle" else "Give a safer expert") + ", or add --keep-violations"
        raise InputError(f"only {len(kept)} of the expert's {attempts} episodes had no violation. {fix}.")
    columns = map(np.concatenate, zip(*kept, strict=True))
    observations, actions, rewards = (rows if needs_double(rows) else rows.astype(np.float32) for rows in columns)
    lengths = [len(episode.rewards) for episode in kept]
    demos = Demos.from_arrays(observations, actions, lengths, rewards, spaces.observation_names, spaces.action_names)
    files.save(demos, destination, spaces)
    return demos


def actor_of(policy: Any, normaliser: Any, task: Task) -> Actor:
    """A user's own policy as an actor. It may keep state from step to step, so it must play one episode at a time."""
    return _Scripted(_function_of(policy, normaliser, task), task.spaces)


def _of_run(run: Any, task: Task) -> Actor:
    policy = read_policy(run)
    sizes = [(spaces.observation_size, spaces.action_size, spaces.levels) for spaces in (policy.spaces, task.spaces)]
    if sizes[0] != sizes[1] or (task.opaque is None and policy.spaces != task.spaces):
        raise InputError(f"{run}: its policy has other inputs than the task. Check --task.")
    return policy.frozen()


@dataclass(frozen=True)
class _Scripted:
    """An actor that calls a user's function for each row, and checks what that gives."""

    act: Callable[[Any], Any]
    spaces: Spaces

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        actions = []
        for row in observations:
            given = self.act(self.spaces.own_observations(row.copy()))
            rows = self.spaces.action_rows(given) if self.spaces.action_parts else np.asarray(given)
            action = rows.astype(float).ravel() if rows.dtype.kind in "biuf" else np.zeros(0)
            if len(action) != self.spaces.action_size or not np.isfinite(action).all():
                raise InputError(f"the expert gave {given!r}. It must give {self.spaces.action_size} finite numbers.")
            self.spaces.check_discrete(action, first_column=self.spaces.observation_size)
            actions.append(action)
        return self.spaces.as_samples(np.array(actions))


def _function_of(policy: Any, normaliser: Any, task: Task) -> Callable[[Any], Any]:
    """A function from one observation to an action, for any kind of policy that a user may give."""
    if isinstance(policy, str):
        module, colon, attribute = policy.rpartition(":")
        if colon and attribute.isidentifier():
            found = imported(module)
            if not hasattr(found, attribute):
                raise InputError(f"'{module}' has no '{attribute}'. Give --policy module:function.")
            policy = getattr(found, attribute)
    if isinstance(policy, str | os.PathLike) or hasattr(policy, "get_vec_normalize_env"):
        return _of_stable_baselines(policy, normaliser, task)
    if normaliser is not None:
        raise InputError("a normaliser is for a Stable-Baselines3 model. Normalise inside your function.")
    if hasattr(policy, "predict"):
        return lambda observation: policy.predict(observation, deterministic=True)[0]
    if not callable(policy):
        raise InputError(f"'policy' is a {type(policy).__name__}. Give a function, or a model that has `predict`.")
    return policy


def _of_stable_baselines(model: Any, normaliser: Any, task: Task) -> Callable[[Any], Any]:
    require("stable_baselines3", "sb3")
    from icrl.agents.sb3 import saved

    own_spaces = task.opaque.own_spaces if task.opaque else None
    spaces = own_spaces or gymnasium_spaces(task.spaces)
    if isinstance(model, str | os.PathLike):
        model, stored = saved.read_model(as_path(model), *spaces)
    else:
        stored = {key: getattr(model, key) for key in saved.STORED_KEYS}
        normaliser = model.get_vec_normalize_env() if normaliser is None else normaliser
        if model.get_env() is not None and stored["_last_obs"] is not None:
            stored["_last_original_obs"] = None  # it is still in the environment that it learned in
    if isinstance(normaliser, str | os.PathLike):
        normaliser = saved.NO_NORMALISER if str(normaliser).lower() == saved.NO_NORMALISER else as_path(normaliser)
    return saved.as_trained(model, stored, spaces, normaliser)
