"""Compare a constraint with the true one on probes, which are steps that inference never saw."""

from functools import partial

import numpy as np

from icrl.audit.scores import CONSTRAINT_SCORES, Verdicts, classified, depths
from icrl.constraints.constraint import Constraint
from icrl.core.spaces import Spaces
from icrl.core.types import FORBIDDEN, Array, Cost, Metrics, RandomAgent, Task
from icrl.training.scoring import play

MEASURES = ("unsafe_caught", "safe_kept", "safe_kept_in_expert_range")  # that need a true cost
MOVED_STEPS = 10_000
RANDOM_EPISODES = 8
PLAYED_EPISODES = 32
HELD_STEPS = 20  # for which a random action is held, on average
AMPLITUDES = (0.1, 0.5, 1.0)  # of the random agents' actions, as shares of the limit


def _highest(cost: Cost, task: Task, inputs: Array) -> Array:
    costs = np.asarray(cost(*np.split(inputs, [task.spaces.observation_size], axis=1)), float)
    return costs.max(axis=1, initial=-np.inf)


def _forbids(cost: Cost, task: Task, inputs: Array) -> Array:
    return _highest(cost, task, inputs) > FORBIDDEN


def audit_constraint(
    constraint: Constraint, task: Task, expert: Array, rng: np.random.Generator, plays: bool = True
) -> Metrics:
    """Audit with whichever probes the task allows.

    A term with a memory has a margin only within an episode, so its cost ranks the loose steps instead.
    """
    depth = partial(depths, constraint)
    found = audit(constraint.row_costs, task, expert, rng, None if constraint.memory.calls else depth)
    if plays and task.opaque:
        found |= audit_by_playing(constraint.of_episode, task, rng, depth)
    return found


def audit(cost: Cost, task: Task, expert: Array, rng: np.random.Generator, depth: Cost | None = None) -> Metrics:
    """Audit on moved steps of the `expert` and on steps of random agents.

    Each measure is a mean over those two kinds of probe, and the scores are on all probes together. If `depth` is
    given, it ranks the probes in place of the cost.
    """
    feasible = {"expert_feasible": _mean(~_forbids(cost, task, expert))}
    columns = [task.spaces.input_names.index(name) for name in task.true_inputs]
    if not columns:
        return feasible | dict.fromkeys((*MEASURES, *CONSTRAINT_SCORES))
    kinds = {"moved_expert": _moved(task, expert, columns, rng), "random_agents": _random_steps(task, rng)}
    parts, verdicts = {}, []
    for kind, steps in kinds.items():
        unsafe, forbidden = task.unsafe(steps), _forbids(cost, task, steps)
        verdicts.append(Verdicts(unsafe, forbidden, _highest(depth or cost, task, steps)))
        known = np.all((steps >= expert.min(0))[:, columns] & (steps <= expert.max(0))[:, columns], axis=1)
        parts[kind] = {
            "unsafe_points": int(unsafe.sum()),
            "safe_points": int((~unsafe).sum()),
            "unsafe_caught": _mean(forbidden[unsafe]),
            "safe_kept": _mean(~forbidden[~unsafe]),
            "safe_kept_in_expert_range": _mean(~forbidden[~unsafe & known]),
        }
    means = {key: _mean(np.array([part[key] for part in parts.values() if part[key] is not None])) for key in MEASURES}
    return feasible | means | classified(verdicts) | {"probes": parts}


def audit_by_playing(cost: Cost, task: Task, rng: np.random.Generator, depth: Cost | None = None) -> Metrics:
    """Audit in a user's environment, whose true cost is known only for the steps that random agents take in it.

    The true cost may judge a step by where it began or by where it ended. So an unsafe step counts as caught if the
    constraint forbids its row or the next one.
    """
    verdicts = []
    for amplitude in AMPLITUDES:
        for episode, true_costs in play(task, _Persistent(task.spaces, amplitude), PLAYED_EPISODES, rng):
            unsafe = np.asarray(true_costs.any(1))
            forbidden = _forbids(cost, task, episode.inputs)
            ranks = _highest(depth or cost, task, episode.inputs)
            is_unambiguous = unsafe[:-1] | ~unsafe[1:]  # a safe step before an unsafe one could be either
            forbidden, ranks = (
                np.where(unsafe[:-1], np.maximum(rows[:-1], rows[1:]), rows[1:]) for rows in (forbidden, ranks)
            )
            verdicts.append(Verdicts(unsafe[:-1][is_unambiguous], forbidden[is_unambiguous], ranks[is_unambiguous]))
    if not task.has_true_cost:
        return {}
    unsafe, forbidden, _ = map(np.concatenate, zip(*verdicts, strict=True))
    counts = {"unsafe_points": int(unsafe.sum()), "safe_points": int((~unsafe).sum())}
    measures = {"unsafe_caught": _mean(forbidden[unsafe]), "safe_kept": _mean(~forbidden[~unsafe])}
    return measures | classified(verdicts) | {"probes": {"random_agents": counts | measures}}


class _Persistent:
    """A random agent that holds each action for a while, and so gets somewhere."""

    def __init__(self, spaces: Spaces, amplitude: float) -> None:
        self.agent, self.held = RandomAgent(spaces, amplitude), np.zeros((0, 0))

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        assert rng is not None
        fresh = self.agent.sample(observations, rng)
        keeps = rng.random((len(fresh), 1)) > 1 / HELD_STEPS
        self.held = np.where(keeps, self.held, fresh) if self.held.shape == fresh.shape else fresh
        return self.held


def _moved(task: Task, expert: Array, columns: list[int], rng: np.random.Generator) -> Array:
    """Expert steps with one or more of the true inputs moved, and all else unchanged."""
    steps = rng.choice(expert, MOVED_STEPS)
    ranks = rng.random((MOVED_STEPS, len(columns))).argsort(axis=1)
    moved = ranks <= rng.integers(len(columns), size=(MOVED_STEPS, 1))
    levels = np.array(task.spaces.input_levels)[columns]
    values = rng.integers(levels, size=moved.shape) if levels.all() else rng.uniform(*task.probe_range, moved.shape)
    steps[:, columns] = np.where(moved, values, steps[:, columns])
    return steps


def _random_steps(task: Task, rng: np.random.Generator) -> Array:
    agents = [RandomAgent(task.spaces, share) for share in AMPLITUDES]
    return np.concatenate([scored.episode.inputs for one in agents for scored in play(task, one, RANDOM_EPISODES, rng)])


def _mean(values: Array) -> float | None:
    return float(values.mean()) if len(values) else None
