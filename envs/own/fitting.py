"""Units and default settings that suit a user's environment, from its random episodes and the demonstrations."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from icrl.core.arrays import needs_double
from icrl.core.types import Array, Episode, Task
from icrl.settings import catalog
from icrl.settings.resolve import flatten

USUAL = (0.01, 0.99)  # an input's usual values lie between these quantiles
STEPS_UNIT = 20_000  # a run's steps are this times the square root of (episode length x inputs)
WITH_EXPERIMENTS = 1.2  # a rule search gets this many times those steps,
FOR_THE_AGENT = 0.4  # and its agent at most this many times
MEASURED_STEPS = 100_000  # at most, of the demonstrations


def units(task: Task, expert: Sequence[Episode]) -> tuple[tuple[float, float], ...]:
    assert task.opaque is not None
    groups = task.opaque.random_episodes, expert
    return units_of([np.concatenate([one.inputs for one in group]) for group in groups if group])


def units_of(sets: Sequence[Array]) -> tuple[tuple[float, float], ...]:
    """The middle of each input's usual values in these sets of steps, and half their range."""
    sets = [steps[:: 1 + len(steps) // MEASURED_STEPS] for steps in sets]
    ends = np.concatenate([np.quantile(steps, USUAL, axis=0) for steps in sets])
    sizes, rare = np.ptp(ends, axis=0) / 2, np.ptp(np.concatenate(sets), axis=0)
    sizes = np.where(sizes > 0, sizes, np.where(rare > 0, rare, 1))
    return tuple(zip(((ends.min(0) + ends.max(0)) / 2).tolist(), sizes.tolist(), strict=True))


def is_far(task: Task, expert: Sequence[Episode]) -> bool:
    """Whether some input lies so far from zero that it needs double precision."""
    assert task.opaque is not None
    episodes = [*task.opaque.random_episodes, *expert[:: 1 + len(expert) // 20]]
    return needs_double(np.concatenate([one.inputs[:: 1 + len(one.rewards) // 100] for one in episodes]))


def defaults(task: Task, expert: Sequence[Episode], experiments: bool = False) -> dict[str, Any]:
    """Return settings that suit the task's episode length and number of inputs. `experiments` is for a rule search."""
    assert task.opaque is not None
    length = float(np.mean([len(episode.rewards) for episode in expert])) if expert else task.horizon
    envs = task.opaque.copies or (64 if experiments else 32)
    steps = np.clip(STEPS_UNIT * np.sqrt(length * max(len(task.spaces.input_names), 16)), 300_000, 3_000_000)
    # An agent that starts as the expert has only to keep to a rule, which a short lookahead does more precisely.
    # Where episodes end by themselves, it must see as far as their end.
    is_short_sighted = experiments and len({len(episode.rewards) for episode in expert}) <= 1
    lookahead = np.clip(length / 10, 7, 100) if is_short_sighted else np.clip(length, 20, 100)
    scaled = {
        "steps": int(round(steps * (WITH_EXPERIMENTS if experiments else 1), -4)),
        "ppo.envs": envs,
        "ppo.rollout_steps": max(16, 2048 // envs),
        "ppo.discount": round(1 - 1 / float(lookahead), 3),
    }
    own = flatten(catalog.entry("default", "own-environment")["settings"]) | scaled
    if not experiments:
        return own
    return (
        own
        | flatten(catalog.entry("default", "rule-search")["own"])
        | {"rules.agent_steps": int(round(FOR_THE_AGENT * steps, -4))}
    )
