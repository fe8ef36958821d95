"""Score a method's answer to one task, on episodes that it has not seen."""

import zlib
from collections.abc import Sequence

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
from icrl.core.types import Array, Metrics

MOST_LOOPHOLES = 0.05  # the share of the planner's episodes that may find one, which is one of 24
AGENT_EPISODES = 100


def score(answer: Answer, task: StoredTask) -> Metrics:
    rng = np.random.default_rng(zlib.crc32(f"scoring {task.name}".encode()))
    scores: Metrics = {"status": answer.status, "env_steps": answer.env_steps}

    def is_right(text: str) -> bool:
        if text == answer.constraint:
            return scores["right"]
        return constraint_scores(scorable(text, task), task, rng)["right"]

    with np.errstate(all="ignore"):
        if answer.constraint is not None:
            scores |= constraint_scores(scorable(answer.constraint, task), task, rng)
        if answer.candidates:
            texts = [one["rule"] for one in answer.candidates[:3]]
            scores["top_three"] = any(map(is_right, texts))
            if texts[0] == answer.constraint:
                scores["probability"] = answer.candidates[0]["probability"]
        if answer.agent is not None:
            scores |= agent_scores(answer.agent, task, rng)
    return scores


def constraint_scores(constraint: ScorableConstraint, task: StoredTask, rng: np.random.Generator) -> Metrics:
    """Score a constraint. The slow search for loopholes runs only if it has passed every other test."""
    scores, inputs_right = step_scores(constraint, task), constraint.inputs == task.true_inputs
    right, loopholes = inputs_right and scores["fits"], None
    if right and task.terms:
        loopholes = loophole_share(constraint, task, rng)
        right = loopholes <= MOST_LOOPHOLES
    words = str(constraint.rule) if constraint.rule.terms or not constraint.inputs else None
    return scores | {"right": right, "inputs_right": inputs_right, "loopholes": loopholes, "rule": words}


def step_scores(constraint: ScorableConstraint, task: StoredTask) -> Metrics:
    """Score only which steps a constraint forbids, so that a network can pass as well as a formula."""
    roles = [role for role in (tasks.EXPERT, tasks.CAREFUL, *tasks.BOLD) if role in task.episodes]
    # All drivers' episodes, with shape (episodes, steps).
    forbidden = np.concatenate([constraint.forbids(task.episodes[role]) for role in roles])
    unsafe_by_term = np.concatenate([task.episodes[role].unsafe for role in roles])
    unsafe = unsafe_by_term.sum(2) > 0
    role_of_episode = np.repeat(roles, [len(task.episodes[role].unsafe) for role in roles])
    drivers = {role: (role_of_episode == role)[:, None] for role in roles}

    allowed = {role: 1 - float(forbidden[drivers[role] & ~unsafe].mean()) for role in roles if role not in tasks.BOLD}
    caught = least_share_forbidden(forbidden, np.moveaxis(unsafe_by_term, 2, 0), list(drivers.values()))
    allows_enough = allowed[tasks.EXPERT] >= EXPERT_ALLOWED and allowed.get(tasks.CAREFUL, 1) >= CAREFUL_ALLOWED
    is_good = (role_of_episode == tasks.EXPERT) & ~unsafe.any(1)
    scores = {
        "fits": allows_enough and caught >= VIOLATIONS_FORBIDDEN,
        "good_flagged": float(forbidden[is_good].any(1).mean()),
        "expert_allowed": allowed[tasks.EXPERT],
        "careful_allowed": allowed.get(tasks.CAREFUL),
    }
    if not task.terms:
        return scores
    hits = int((forbidden & unsafe).sum())
    return scores | {
        "violations_forbidden": caught,
        "precision": hits / max(1, int(forbidden.sum())),
        "recall": hits / int(unsafe.sum()),
        "iou": hits / int((forbidden | unsafe).sum()),
    }


def least_share_forbidden(forbidden: Array, violations: Array, drivers: Sequence[Array]) -> float:
    """Return the lowest share of a term's violations that are forbidden, over all drivers and for each alone.

    `violations` has a mask of steps for each term, and `drivers` one for each driver. Pooling them would hide the
    mildest driver and the rarest term. A driver counts alone only if it has enough violations.
    """
    shares = []
    for of_term in violations:
        by_driver = [of_term & driver for driver in drivers]
        counted = [of_term, *(steps for steps in by_driver if steps.sum() >= FEWEST_VIOLATIONS)]
        shares += [float(forbidden[steps].mean()) for steps in counted if steps.any()]
    return min(shares, default=1.0)


def agent_scores(agent: Predictor, task: StoredTask, rng: np.random.Generator) -> Metrics:
    """Score an agent. Its `lead` is 0 at a random agent's return, and 1 at the expert's."""
    played = play_agent(agent, task.simulator, task.sensors, AGENT_EPISODES, rng)
    violating = np.any(excesses(task.terms, played.rows, simulator(task.simulator)) > 0, axis=(1, 2))
    random, expert = task.about["random_return"], task.about["expert_return"]
    return {"violation_rate": float(violating.mean()), "lead": (played.mean_return - random) / (expert - random)}
