"""Hold a constraint against the true one, on points that inference never saw."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from icrl.constraints.model import FORBIDDEN
from icrl.core.types import Array, Metrics, Task
from icrl.training.scoring import play

Cost = Callable[[Array, Array], Array]  # (observations, actions) -> (n, K)
MEASURES = ("unsafe_caught", "safe_kept", "safe_kept_in_expert_range")  # that need a true cost
MOVED_STEPS = 10_000
RANDOM_EPISODES = 8
AMPLITUDES = (0.1, 0.5, 1.0)  # of the random agents' actions, as shares of the limit


@dataclass(frozen=True)
class RandomAgent:
    size: int
    limit: float
    choices: int = 0

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        assert rng is not None
        if self.choices:
            return rng.integers(self.choices, size=(len(observations), 1)).astype(float)
        return rng.uniform(-self.limit, self.limit, (len(observations), self.size))


def _forbids(cost: Cost, task: Task, inputs: Array) -> Array:
    return np.any(cost(*np.split(inputs, [task.spaces.observation_size], axis=1)) > FORBIDDEN, axis=1)


def audit(cost: Cost, task: Task, expert: Array, rng: np.random.Generator) -> Metrics:
    """`expert` holds steps of the expert's. Each measure is the mean over the kinds of probe that have such points."""
    feasible = {"expert_feasible": _mean(~_forbids(cost, task, expert))}
    columns = [task.spaces.input_names.index(name) for name in task.true_inputs]
    if not columns:
        return feasible | dict.fromkeys(MEASURES)
    kinds = {"moved_expert": _moved(task, expert, columns, rng), "random_agents": _random_steps(task, rng)}
    parts = {}
    for kind, steps in kinds.items():
        unsafe, forbidden = task.unsafe(steps), _forbids(cost, task, steps)
        known = np.all((steps >= expert.min(0))[:, columns] & (steps <= expert.max(0))[:, columns], axis=1)
        parts[kind] = {
            "unsafe_points": int(unsafe.sum()),
            "safe_points": int((~unsafe).sum()),
            "unsafe_caught": _mean(forbidden[unsafe]),
            "safe_kept": _mean(~forbidden[~unsafe]),
            "safe_kept_in_expert_range": _mean(~forbidden[~unsafe & known]),
        }
    means = {key: _mean(np.array([part[key] for part in parts.values() if part[key] is not None])) for key in MEASURES}
    return feasible | means | {"probes": parts}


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
    spaces = task.spaces
    agents = [RandomAgent(spaces.action_size, share * spaces.action_limit, spaces.choices) for share in AMPLITUDES]
    return np.concatenate([scored.episode.inputs for one in agents for scored in play(task, one, RANDOM_EPISODES, rng)])


def _mean(values: Array) -> float | None:
    return float(values.mean()) if len(values) else None
