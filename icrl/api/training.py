"""Train, and write the run or the demonstrations."""

import os
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from typing import Any

import numpy as np

from icrl.agents.policy import Policy
from icrl.api.loading import load_policy
from icrl.core.arguments import PathLike, as_path, check_episodes
from icrl.core.errors import DivergedError, InputError
from icrl.core.files import write_whole
from icrl.core.types import Metrics, Task
from icrl.demos import files
from icrl.demos.data import Demos
from icrl.envs.grid_maps import load_grid, map_text
from icrl.parts import Experiment, default_threads, one_math_thread, random_stream
from icrl.runs import folder, picture
from icrl.runs.folder import Run, RunWriter
from icrl.runs.monitor import Monitor
from icrl.settings import catalog
from icrl.settings.resolve import resolve
from icrl.settings.schema import Settings
from icrl.training.scoring import SCORES, Scored, play, score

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
    settings = resolve(config, overrides, None, task=task, method=method, demos=recorded, **flags)
    return run_into(out, Experiment(settings), progress)


def run_into(out: PathLike, experiment: Experiment, progress: bool) -> Run:
    settings = experiment.settings
    writer = RunWriter(as_path(out), settings)
    if catalog.is_map(settings.task):
        write_whole(writer.path / folder.MAP, map_text(load_grid(settings.task).cells).encode())
    monitor = Monitor(settings.steps, writer, progress)
    try:
        with monitor.bar:
            loop = experiment.run(monitor)
    except DivergedError as error:
        checkpoint = writer.path / folder.CHECKPOINT
        kept = f"The last good checkpoint is {checkpoint}." if checkpoint.exists() else "No round had finished."
        raise DivergedError(f"{error}. The run has no result. {kept} Try a lower learning rate.") from None
    seconds = monitor.seconds

    constraint = loop.constraint
    loop.agent.policy.save(writer.path / folder.POLICY)
    if constraint is not None:
        constraint.save(writer.path / folder.CONSTRAINT)
    if experiment.demos is not None:
        files.save(experiment.demos, writer.path / folder.DEMOS)
    if loop.visited:
        writer.write_visited(loop.visited.steps())
    with one_math_thread():
        played = scoring_episodes(experiment.task, loop.agent.policy, settings)
        shown = list(islice(played, picture.PATHS))
        summary = settings.model_dump(include={"task", "method", "agent", "preset", "seed"}) | {
            "env_steps": loop.env_steps,
            "train_seconds": round(seconds, 2),
            **score(chain(shown, played)),
            "episodes": settings.eval_episodes,
            "constraint_inputs": None if constraint is None else constraint.inputs,
            **loop.findings,
            **_against_source(experiment),
        }
        summary = writer.write_json(folder.SUMMARY, summary)
        picture.draw(
            writer.path, summary, experiment.task, constraint, experiment.expert, [one.episode for one in shown]
        )
    return Run(writer.path, summary)


def scoring_episodes(task: Task, policy: Policy, settings: Settings, deterministic: bool = False) -> Iterator[Scored]:
    rng, threads = random_stream(settings.seed, "scoring"), settings.threads or default_threads()
    return play(task, policy.frozen(), settings.eval_episodes, rng, threads, deterministic)


def _against_source(experiment: Experiment) -> Metrics:
    """The source's scores at home, and those of its policy here, where it fits this task's inputs."""
    source, task = experiment.source, experiment.task
    if source is None:
        return {}
    fits = source.policy.spaces == task.spaces
    return {
        "source": {key: source.summary[key] for key in SCORES},
        "source_policy": score(scoring_episodes(task, source.policy, experiment.settings)) if fits else None,
    }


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
    check_episodes(episodes)
    experiment = Experiment(resolve(config, overrides, task=task, method="oracle", **flags))
    settings, destination = experiment.settings, as_path(out)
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
