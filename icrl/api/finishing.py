"""Score a run whose training has ended, and write its results."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np

from icrl.agents.devices import one_math_thread
from icrl.api.audits import keep_audit
from icrl.constraints.constraint import Constraint
from icrl.core.files import optional, write_json
from icrl.core.processes import default_threads
from icrl.core.randomness import random_stream
from icrl.core.types import FORBIDDEN, Actor, Metrics, Task
from icrl.runs import folder, picture
from icrl.runs.experiment import Experiment
from icrl.runs.verdict import verdict
from icrl.runs.writer import RunWriter
from icrl.settings.safeguards import help_given
from icrl.settings.schema import Settings
from icrl.settings.workload import workload
from icrl.training.loop import Loop
from icrl.training.scoring import AT_ONCE, SCORES, ScoredEpisode, play, score


def finish(writer: RunWriter, experiment: Experiment, loop: Loop, seconds: float) -> Metrics:
    """Return the run's summary. A run that has one is whole, so only the picture and the audit are written after it."""
    settings, task, family = experiment.settings, experiment.task, experiment.family
    constraint = loop.result or loop.constraint
    family.save(loop, writer)
    if loop.visited:
        writer.write_visited(loop.visited.steps())
    with one_math_thread():
        episode_count = workload(settings).scored_episodes
        played = scoring_episodes(task, loop.policy.frozen(), settings, episode_count)
        drawn = list(islice(played, picture.PATHS))
        broke_constraint: list[bool] = []
        scores = score(_noting_violations(chain(drawn, played), constraint, broke_constraint), task, experiment.known)
        summary = settings.model_dump(include={"task", "method", "agent", "preset", "seed"}) | {
            "method": experiment.method.name,
            "help": help_given(settings),
            "env_steps": loop.env_steps,
            "train_seconds": round(seconds, 2),
            **scores,
            "own_violation_rate": float(np.mean(broke_constraint)) if broke_constraint else None,
            "episodes": episode_count,
            "constraint_inputs": None if constraint is None else constraint.inputs,
            "budget": None if constraint is None else constraint.budget,
            **loop.findings,
            **_source_scores(experiment),
        }
        summary |= family.conclusion(loop, summary)
        summary = write_json(writer.path / folder.SUMMARY, summary | {"verdict": verdict(summary)})
        with optional(writer.path / folder.PICTURE):
            picture.draw(writer.path, summary, task, constraint, experiment.expert, [one.episode for one in drawn])
    if folder.needs_own_code(settings):  # a report does not import that code, so it cannot audit the run later
        with optional(writer.path / folder.AUDIT):
            keep_audit(writer.path, family.task_for_audit())
    return summary


def scoring_episodes(
    task: Task,
    actor: Actor,
    settings: Settings,
    count: int | None = None,
    deterministic: bool = False,
    at_once: int = AT_ONCE,
) -> Iterator[ScoredEpisode]:
    """Play the episodes that a run's seed gives for scoring. By default there are `eval_episodes` of them."""
    rng, threads = random_stream(settings.seed, "scoring"), settings.threads or default_threads()
    return play(task, actor, settings.eval_episodes if count is None else count, rng, threads, deterministic, at_once)


def _noting_violations(
    episodes: Iterable[ScoredEpisode], constraint: Constraint | None, broke_constraint: list[bool]
) -> Iterator[ScoredEpisode]:
    """Pass the episodes on, and append to the list whether each breaks the learned constraint."""
    for scored in episodes:
        if constraint is not None:
            costs = constraint.of_episode(scored.episode.observations, scored.episode.actions)
            broke_constraint.append(bool(costs.max() > FORBIDDEN))
        yield scored


def _source_scores(experiment: Experiment) -> Metrics:
    """The scores of the source's policy on its own task, and on this one if it has the same inputs."""
    source, task = experiment.source, experiment.task
    if source is None or source.policy is None:
        return {}
    on_this_task = None
    if source.policy.spaces == task.spaces:
        on_this_task = score(scoring_episodes(task, source.policy.frozen(), experiment.settings), task)
    return {"source": {key: source.summary[key] for key in SCORES}, "source_policy": on_this_task}
