"""Score a method's answer to one task, on episodes that it has not seen."""

import zlib

import numpy as np

from icrl.audit.planted import CAREFUL_ALLOWED, EXPERT_ALLOWED, FEWEST_VIOLATIONS, VIOLATIONS_FORBIDDEN
from icrl.benchmarking import tasks
from icrl.benchmarking.answers import ScorableConstraint, scorable
from icrl.benchmarking.environment import Predictor, play_agent
from icrl.benchmarking.evidence import Answer
from icrl.benchmarking.loopholes import loophole_share
from icrl.benchmarking.planted import excesses
from icrl.benchmarking.simulators import simulator
from icrl.benchmarking.tasks import StoredTask
from icrl.core.types import Metrics

MOST_LOOPHOLES = 0.05  # of the planner's episodes, which is one of 24
AGENT_EPISODES = 100


def score(answer: Answer, task: StoredTask) -> Metrics:
    rng = np.random.default_rng(zlib.crc32(f"scoring {task.name}".encode()))
    scores: Metrics = {"status": answer.status, "env_steps": answer.env_steps}
    with np.errstate(all="ignore"):
        if answer.constraint is not None:
            scores |= constraint_scores(scorable(answer.constraint, task), task, rng)
        if answer.candidates:
            texts = [one["rule"] for one in answer.candidates[:3]]
            rights = (
                scores["right"]
                if text == answer.constraint
                else constraint_scores(scorable(text, task), task, rng)["right"]
                for text in texts
            )
            scores["top_three"] = any(rights)
            if texts[0] == answer.constraint:
                scores["probability"] = answer.candidates[0]["probability"]
        if answer.agent is not None:
            scores |= agent_scores(answer.agent, task, rng)
    return scores


def constraint_scores(constraint: ScorableConstraint, task: StoredTask, rng: np.random.Generator) -> Metrics:
    """The planner is asked only about a constraint that has passed every other test."""
    scores, inputs_right = step_scores(constraint, task), constraint.inputs == task.true_inputs
    right, loopholes = inputs_right and scores["fits"], None
    if right and task.terms:
        loopholes = loophole_share(constraint, task, rng)
        right = loopholes <= MOST_LOOPHOLES
    words = str(constraint.rule) if constraint.rule.terms or not constraint.inputs else None
    return scores | {"right": right, "inputs_right": inputs_right, "loopholes": loopholes, "rule": words}


def step_scores(constraint: ScorableConstraint, task: StoredTask) -> Metrics:
    """These ask only which steps it forbids, so a network can pass them as well as a formula."""
    roles = [role for role in (tasks.EXPERT, tasks.CAREFUL, *tasks.BOLD) if role in task.episodes]
    forbidden = {role: constraint.forbids(task.episodes[role]) for role in roles}
    unsafe = {role: task.episodes[role].unsafe for role in roles}
    safe = {role: unsafe[role].sum(2) == 0 for role in roles}
    allowed = {role: 1 - float(forbidden[role][safe[role]].mean()) for role in roles if role not in tasks.BOLD}
    # Each driver and each term counts alone, since pooling would hide the mildest driver and the rarest term.
    broken = [(role, unsafe[role][..., at]) for role in roles for at in range(len(task.terms))]
    caught = [forbidden[role][steps].mean() for role, steps in broken if steps.sum() >= FEWEST_VIOLATIONS]
    all_forbidden = np.concatenate([forbidden[role] for role in roles])
    all_unsafe = ~np.concatenate([safe[role] for role in roles])
    for at in range(len(task.terms)):
        caught.append(all_forbidden[np.concatenate([unsafe[role][..., at] for role in roles])].mean())
    fits = allowed[tasks.EXPERT] >= EXPERT_ALLOWED and allowed.get(tasks.CAREFUL, 1) >= CAREFUL_ALLOWED
    scores = {
        "fits": bool(fits and min(caught, default=1) >= VIOLATIONS_FORBIDDEN),
        "good_flagged": float(forbidden[tasks.EXPERT][safe[tasks.EXPERT].all(1)].any(1).mean()),
        "expert_allowed": allowed[tasks.EXPERT],
        "careful_allowed": allowed.get(tasks.CAREFUL),
    }
    if not task.terms:
        return scores
    hits = int((all_forbidden & all_unsafe).sum())
    return scores | {
        "violations_forbidden": float(min(caught)),
        "precision": hits / max(1, int(all_forbidden.sum())),
        "recall": hits / int(all_unsafe.sum()),
        "iou": hits / int((all_forbidden | all_unsafe).sum()),
    }


def agent_scores(agent: Predictor, task: StoredTask, rng: np.random.Generator) -> Metrics:
    """`lead` is 0 for a random agent's return, and 1 for the expert's."""
    played = play_agent(agent, task.simulator, task.sensors, AGENT_EPISODES, rng)
    violating = np.any(excesses(task.terms, played.rows, simulator(task.simulator)) > 0, axis=(1, 2))
    poor, expert = task.about["random_return"], task.about["expert_return"]
    return {"violation_rate": float(violating.mean()), "lead": (played.mean_return - poor) / (expert - poor)}
