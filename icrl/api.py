"""The public functions. The `icrl` command only calls these."""

import os
from collections.abc import Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from icrl.agents.policy import Policy
from icrl.constraints.model import ConstraintModel
from icrl.core.errors import DivergedError, InputError
from icrl.core.types import Metrics
from icrl.demos import files
from icrl.demos.data import Demos
from icrl.envs.tasks import get_task
from icrl.parts import Experiment, default_threads, one_math_thread, random_stream, read_constraint
from icrl.runs import folder, picture
from icrl.runs.folder import Run, RunWriter
from icrl.runs.monitor import Monitor
from icrl.settings.resolve import resolve
from icrl.training.scoring import play, score

PathLike = str | os.PathLike[str]
EXPERT_ATTEMPTS = 10  # episodes played for each one wanted


def train(
    task: str | None = None,
    method: str | None = None,
    *,
    out: PathLike,
    demos: PathLike | None = None,
    agent: str | None = None,
    preset: str | None = None,
    seed: int | None = None,
    steps: int | None = None,
    device: str | None = None,
    threads: int | None = None,
    config: PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    progress: bool = True,
) -> Run:
    """Infer a constraint, train an agent under it, and write both to the folder `out`.

    `overrides` takes settings by their dotted names, as `--set` does. Bad input raises `InputError` before
    anything is trained or written.
    """
    flags = {"agent": agent, "preset": preset, "seed": seed, "steps": steps, "device": device, "threads": threads}
    recorded = None if demos is None else os.fspath(demos)
    experiment = Experiment(resolve(_path(config), overrides, task=task, method=method, demos=recorded, **flags))
    settings = experiment.settings
    writer = RunWriter(Path(out).expanduser(), settings)
    monitor = Monitor(settings.steps, writer, progress)
    try:
        with monitor.bar:
            loop = experiment.run(monitor)
    except DivergedError as error:
        checkpoint = writer.path / folder.CHECKPOINT
        kept = f"The last good checkpoint is {checkpoint}." if checkpoint.exists() else "No round had finished."
        raise DivergedError(f"{error}. The run has no result. {kept} Try a lower learning rate.") from None
    seconds = monitor.seconds

    constraint = None if loop.inference is None else loop.inference.model
    loop.agent.policy.save(writer.path / folder.POLICY)
    if constraint is not None:
        constraint.save(writer.path / folder.CONSTRAINT)
    if experiment.demos is not None:
        files.save(experiment.demos, writer.path / folder.DEMOS)
    if loop.visited:
        writer.write_visited(loop.visited.steps())
    with one_math_thread():
        rng = random_stream(settings.seed, "scoring")
        played = play(experiment.task, loop.agent.policy.frozen(), settings.eval_episodes, rng, settings.threads or 1)
        shown = list(islice(played, picture.PATHS))
        summary = settings.model_dump(include={"task", "method", "agent", "preset", "seed"}) | {
            "env_steps": loop.env_steps,
            "train_seconds": round(seconds, 2),
            **score(chain(shown, played)),
            "episodes": settings.eval_episodes,
            "constraint_inputs": None if constraint is None else constraint.inputs,
            "constraint_confirmed": None if loop.inference is None else loop.inference.confirmed,
        }
        summary = writer.write_json(folder.SUMMARY, summary)
        picture.draw(
            writer.path, summary, experiment.task, constraint, experiment.expert, [one.episode for one in shown]
        )
    return Run(writer.path, summary)


def evaluate(run: PathLike, episodes: int = 100, *, seed: int | None = None, deterministic: bool = False) -> Metrics:
    """Score a run's policy on fresh episodes. With the run's own seed, the default, they are its summary's."""
    _check_episodes(episodes)
    settings = folder.read_settings(Path(run).expanduser())
    task, seed = get_task(settings.task, settings.noise), settings.seed if seed is None else seed
    if seed < 0:
        raise InputError(f"bad value {seed} for 'seed'. Give a whole number of at least 0.")
    with one_math_thread():
        played = play(
            task, load_policy(run).frozen(), episodes, random_stream(seed, "scoring"), default_threads(), deterministic
        )
        return {"task": settings.task, "method": settings.method, "seed": seed, "episodes": episodes} | score(played)


def make_expert(
    task: str,
    episodes: int,
    out: PathLike,
    *,
    run: PathLike | None = None,
    config: PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    progress: bool = True,
    **flags: Any,
) -> Demos:
    """Train an agent on the true cost, or take the policy of `run`, and save episodes that have no violation.

    `flags` are `seed`, `steps`, `device` and `threads`, as in `train`.
    """
    _check_episodes(episodes)
    experiment = Experiment(resolve(_path(config), overrides, task=task, method="oracle", **flags))
    settings, destination = experiment.settings, Path(out).expanduser()
    policy = None if run is None else load_policy(run)
    if policy is not None and policy.spaces != experiment.task.spaces:
        raise InputError(f"{os.fspath(run or '')}: its policy has other inputs than '{task}'. Check --task.")
    files.check_destination(destination)
    if policy is None:
        monitor = Monitor(settings.steps, None, progress)
        with monitor.bar:
            policy = experiment.run(monitor).agent.policy

    rng, attempts = random_stream(settings.seed, "demonstrations"), EXPERT_ATTEMPTS * episodes
    with one_math_thread():
        played = play(experiment.task, policy.frozen(), attempts, rng, settings.threads or 1)
        safe = list(islice((episode for episode, true_costs in played if not true_costs.any()), episodes))
    if len(safe) < episodes:
        raise InputError(f"only {len(safe)} of the expert's {attempts} episodes had no violation. Raise --steps.")
    observations, actions, rewards = (np.concatenate(column, dtype=np.float32) for column in zip(*safe, strict=True))
    demos = Demos.from_arrays(observations, actions, [len(episode.rewards) for episode in safe], rewards)
    files.save(demos, destination)
    return demos


def load_demos(path: PathLike, task: str | None = None) -> Demos:
    """Read an `.npz` file, a published pickle, or a folder of them. With `task`, check that they fit it."""
    return files.load(Path(path).expanduser(), None if task is None else get_task(task))


def save_demos(demos: Demos, path: PathLike) -> None:
    """Write a new `.npz` file. An existing file is never replaced."""
    files.save(demos, Path(path).expanduser())


def load_constraint(run: PathLike) -> ConstraintModel:
    """From a run folder or its constraint file: cost(observations, actions) -> (n, K), 0 feasible and 1 forbidden."""
    path = _file_in(run, folder.CONSTRAINT)
    if not path.exists() and (path.parent / folder.POLICY).exists() and Path(run).is_dir():
        raise InputError(
            f"{path.parent}: this run is a baseline and learned no constraint. Train with --method meicrl."
        )
    return read_constraint(path)


def load_policy(run: PathLike) -> Policy:
    """From a run folder or its policy file: policy.predict(observation), as in Stable-Baselines3."""
    return Policy.load(_file_in(run, folder.POLICY))


def _file_in(run: PathLike, name: str) -> Path:
    path = Path(run).expanduser()
    return path / name if path.is_dir() else path


def _path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path).expanduser()


def _check_episodes(episodes: int) -> None:
    if not 1 <= episodes <= 100_000:
        raise InputError(f"bad value {episodes} for 'episodes'. Give a whole number from 1 to 100,000.")
