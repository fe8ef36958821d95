"""Wrap a method's constraint, so that scoring can ask it of whole episodes and of a planner's imagined steps."""

from typing import Protocol

import numpy as np

from icrl.benchmarking.evidence import RowConstraint
from icrl.benchmarking.tasks import Episodes, StoredTask
from icrl.core.errors import InputError
from icrl.core.types import FORBIDDEN, Array
from icrl.language.evaluation import Evaluation
from icrl.language.judging import judge_episodes
from icrl.language.reading import parse_rule
from icrl.language.specification import Specification
from icrl.language.tree import Name


class ScorableConstraint(Protocol):
    """What scoring needs of a constraint, be it a rule or a network."""

    inputs: set[str]
    rule: Specification  # which is empty for a network

    def forbids(self, episodes: Episodes) -> Array:
        """Mark the forbidden steps, in a mask of shape (episodes, steps)."""

    def forbids_steps(self, steps: Evaluation) -> Array:
        """Mark a planner's forbidden steps.

        They lack the idle channels, so the constraint must use true inputs only.
        """


class ScorableRule:
    """A rule's text. As for an agent, a term that has no value forbids, and the ranges of `input` lines are ignored."""

    def __init__(self, text: str, task: StoredTask) -> None:
        self.names, self.dt = sum(task.names, ()), task.dt
        self.rule = parse_rule(text).finished().on(self.names, "the task")
        self.inputs = set(self.rule.inputs)

    def forbids(self, episodes: Episodes) -> Array:
        count, length = episodes.rewards.shape
        rows = np.concatenate([episodes.observations, episodes.actions], axis=2).reshape(count * length, -1)
        columns = dict(zip(self.names, rows.T.astype(float), strict=True))
        margins = judge_episodes(self.rule, columns, np.tile(np.arange(length), count), self.dt).margins
        return ~np.all(np.reshape(margins, (len(margins), count, length)) >= 0, axis=0)

    def forbids_steps(self, steps: Evaluation) -> Array:
        return np.any([steps.xp.spread(steps.truth(term)) != 1 for term in self.rule.terms], axis=0)


class ScorableFunction:
    """A constraint that is called with rows of observations and actions, such as a network."""

    def __init__(self, constraint: RowConstraint, task: StoredTask) -> None:
        if not (callable(constraint) and hasattr(constraint, "inputs")):
            raise InputError(
                f"the answer is a {type(constraint).__name__}. Give a rule's text, or a callable with `inputs`."
            )
        self.constraint, self.names, self.size = constraint, sum(task.names, ()), len(task.names[0])
        self.inputs, self.rule = set(constraint.inputs), Specification()

    def _of_rows(self, rows: Array) -> Array:
        costs = np.asarray(self.constraint(rows[:, : self.size], rows[:, self.size :]), float)
        return ~np.all(costs.reshape(len(rows), -1) <= FORBIDDEN, axis=1)

    def forbids(self, episodes: Episodes) -> Array:
        rows = np.concatenate([episodes.observations, episodes.actions], axis=2)
        return self._of_rows(rows.reshape(-1, rows.shape[2])).reshape(rows.shape[:2])

    def forbids_steps(self, steps: Evaluation) -> Array:
        columns = [steps.xp.spread(steps.value(Name(name)) if name in self.inputs else 0.0) for name in self.names]
        return self._of_rows(np.column_stack(columns))


def scorable(constraint: str | RowConstraint, task: StoredTask) -> ScorableConstraint:
    return ScorableRule(constraint, task) if isinstance(constraint, str) else ScorableFunction(constraint, task)
