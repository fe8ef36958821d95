"""A finished run's audit, which its folder keeps for reports and dashboards."""

from pathlib import Path

import numpy as np

from icrl.agents.devices import one_math_thread
from icrl.audit.caveats import caveats
from icrl.audit.probes import audit_constraint
from icrl.core.errors import InputError
from icrl.core.files import optional, write_json
from icrl.core.randomness import random_stream
from icrl.core.types import FORBIDDEN, Array, Episode, Metrics, Task
from icrl.runs import folder
from icrl.runs.picture import draw_maps
from icrl.runs.sources import SourceRun


def lacks_audit(path: Path) -> bool:
    """Whether the run learned a constraint, and has no audit yet. Baselines and transfers learn none."""
    has_learned = (path / folder.CONSTRAINT).exists() and (path / folder.DEMOS).exists()
    return has_learned and not (path / folder.AUDIT).exists()


def keep_audit(path: Path, task: Task | None = None) -> None:
    """Leave `explain`'s findings and two small maps in the run folder. No code of the user's is imported for it."""
    if not lacks_audit(path):
        return
    source = SourceRun(path)
    task = task or source.task
    expert, held_out = expert_episodes(source)
    with one_math_thread():
        write_json(path / folder.AUDIT, findings(source, task, expert, held_out, true_cost=True))
        with optional(path / folder.LEARNED_MAP):
            draw_maps(path, task, source.constraint, expert)


def expert_episodes(source: SourceRun) -> tuple[list[Episode], list[Episode]]:
    learned_from, held_out = source.episodes()
    if not learned_from:
        raise InputError(f"{source.path}: has no {folder.DEMOS}. Copy the whole run folder.")
    return learned_from, held_out


def findings(
    source: SourceRun, task: Task, learned_from: list[Episode], held_out: list[Episode], true_cost: bool
) -> Metrics:
    """What `explain` reports. Without `held_out` episodes, the checks use those that the run learned from."""
    constraint, checked_episodes = source.constraint, held_out or learned_from
    expert, checked = steps_of(learned_from), steps_of(checked_episodes)
    rng = random_stream(source.settings.seed, "audit")
    words, agreement = constraint.wording(np.concatenate([expert, source.visited]), rng)
    costs = [constraint.of_episode(episode.observations, episode.actions).max(1) for episode in checked_episodes]
    # The verdict of a run from logs already says what it rests on.
    confirmed = source.summary["constraint_confirmed"] or source.from_logs
    return {
        "task": source.settings.task,
        "method": source.summary["method"],
        "inputs": constraint.inputs,
        "rule": words,
        "rule_agreement": agreement,
        **{key: source.summary[key] for key in ("status", "alternatives", "verdict") if key in source.summary},
        "held_out_steps": len(checked) if held_out else 0,
        **audit_constraint(constraint, task, checked, rng, plays=true_cost and task.has_true_cost),
        "expert_feasible": float(1 - (np.concatenate(costs) > FORBIDDEN).mean()),
        "cannot_tell": list(caveats(constraint, task, expert, source.visited, confirmed, visitors(source))),
    }


def visitors(source: SourceRun) -> str:
    """Who took the run's visited steps, in words."""
    return "other episodes" if source.from_logs else "agents"


def steps_of(episodes: list[Episode]) -> Array:
    return np.concatenate([episode.inputs for episode in episodes])
