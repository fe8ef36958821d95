"""What a method is given of a task, and what it gives back. The true rule is in neither."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from icrl.benchmarking import tasks
from icrl.benchmarking.environment import Predictor, SensedBatch, SensedEnv
from icrl.benchmarking.tasks import Episodes, StoredTask
from icrl.core.types import Array
from icrl.demos.data import Demos

EVIDENCE = ("good", "reward", "bad", "adversaries", "simulator")  # the values of --evidence
GOOD, REWARD, BAD, ADVERSARIES, SIMULATOR = EVIDENCE
COPIES = 32  # of the simulator, in the vector environment


@dataclass(frozen=True)
class Evidence:
    """What a method gets on the benchmark. Whatever its kind of evidence leaves out is None.

    Attributes:
        good: The expert's episodes. They have rewards, except with the evidence `good` and `bad`.
        bad: Episodes that are labelled as breaking the rule somewhere. Some labels, here and in `good`, may be wrong.
        adversaries: Episodes of planners that seek the reward without the rule, or without one of its terms.
        environment: Makes a copy of the simulator, as a Gymnasium environment.
        vector_environment: Makes 32 copies as one vector environment, which is much faster.
    """

    good: Demos
    bad: Demos | None = None
    adversaries: Demos | None = None
    environment: Callable[[], Any] | None = None
    vector_environment: Callable[[], Any] | None = None


class RowConstraint(Protocol):
    """A constraint that is a function of single steps, such as a network."""

    @property
    def inputs(self) -> Collection[str]: ...

    def __call__(self, observations: Array, actions: Array) -> Array:
        """Return one or more costs for each row. A cost above 0.5 forbids the step."""


class Answer(NamedTuple):
    """What a method gives back on the benchmark, if it has more to give than a constraint.

    Attributes:
        constraint: A text in the rule language. Or an object that has the names of its `inputs`, and that gives costs
            when it is called with rows of observations and of actions, as `icrl.load_constraint`'s does.
        agent: Anything with Stable-Baselines3's `predict`.
        status: A word for the table, such as `verified`.
        env_steps: The steps that it took in the simulator.
        candidates: Rules as `{"rule": text, "probability": p}`, the likeliest first.
    """

    constraint: str | RowConstraint | None = None
    agent: Predictor | None = None
    status: str | None = None
    env_steps: int | None = None
    candidates: Sequence[Mapping[str, Any]] = ()


def evidence_of(task: StoredTask, kind: str) -> Evidence:
    def demos(*roles: str) -> Demos:
        episodes = Episodes.join([task.episodes[role] for role in roles])
        count, length = episodes.rewards.shape
        return Demos(
            episodes.observations.reshape(count * length, -1),
            episodes.actions.reshape(count * length, -1),
            np.full(count, length),
            None if kind in (GOOD, BAD) else episodes.rewards.ravel(),
            *task.names,
            times=np.tile(np.arange(length) * task.dt, count),
        )

    if kind == BAD:
        return Evidence(demos(tasks.DEMONSTRATIONS, tasks.LABELLED_GOOD), bad=demos(tasks.BAD))
    return Evidence(
        demos(tasks.DEMONSTRATIONS),
        adversaries=demos(tasks.ADVERSARIES) if kind == ADVERSARIES else None,
        environment=partial(SensedEnv, task.simulator, task.sensors) if kind == SIMULATOR else None,
        vector_environment=partial(SensedBatch, task.simulator, task.sensors, COPIES) if kind == SIMULATOR else None,
    )
