"""Check a rule one step at a time."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from icrl.constraints.constraint import Constraint
from icrl.core.arguments import PathLike, as_path
from icrl.core.errors import InputError
from icrl.core.spaces import input_name
from icrl.core.types import Array, Metrics
from icrl.guards.events import has_ended, judged
from icrl.guards.matching import places
from icrl.runs.loading import read_constraint


class Monitor:
    """Checks the steps of one episode as they come, and keeps what the rule's terms remember."""

    def __init__(self, run: PathLike | Constraint, *, strict: bool = False) -> None:
        """`strict` is as for `icrl.monitor`."""
        self.strict = strict
        self.constraint = run if isinstance(run, Constraint) else read_constraint(as_path(run))
        self.reset()

    def reset(self) -> None:
        """Begin a new episode."""
        self._step, self._state = 0, np.zeros((1, self.constraint.memory.size))
        # By term: its event's start, its last breach, the least excess since, and whether it has been reported.
        self._open: dict[str, tuple[int, int, float, bool]] = {}

    def step(self, observation: Any, action: Any = None) -> list[Metrics]:
        """The terms that this step breaks, each with the step at which its event began, and whether that is `new`.

        Give an observation and an action as the environment does, or one dict of the rule's inputs by name.
        """
        memory, inputs, broken = self.constraint.memory, self._row(observation, action), []
        for term in judged(self.constraint, inputs, memory.recall(self._state)):
            start, last, least, reported = self._open.get(term.term, (0, -(2**62), 0.0, False))
            if term.excess[0] <= 0:
                self._open[term.term] = start, last, min(least, float(term.excess[0])), reported
                continue
            if has_ended(self._step - last - 1, least):
                start, reported = self._step, False
            if counts := bool(reported or self.strict or term.excess[0] > term.tolerance):
                broken.append(term.at(0) | {"start": start, "step": self._step, "new": not reported})
            self._open[term.term] = start, self._step, 0.0, counts
        self._step, self._state = self._step + 1, memory.after(self._state, inputs)
        return broken

    def _row(self, observation: Any, action: Any) -> Array:
        constraint, spaces = self.constraint, self.constraint.spaces
        if action is None and isinstance(observation, Mapping):
            names, values = list(map(input_name, observation)), list(observation.values())
            found = places(spaces, (names, ()), constraint.inputs, "the step")
            row = [
                values[found[name]] if name in constraint.inputs else first
                for name, first in zip(spaces.input_names, spaces.input_firsts, strict=True)
            ]
            observation, action = row[: spaces.observation_size], row[spaces.observation_size :]
        elif action is None:
            if needed := [name for name in constraint.inputs if name in spaces.action_names]:
                raise InputError(f"the step lacks the action {', '.join(needed)}, which the rule needs. Give it too.")
            action = spaces.action_bounds.mean(0)
        seen, done = constraint.checked_rows(observation, action)
        if len(seen) != 1:
            raise InputError(f"these are {len(seen)} steps. Give one at a time, or the whole log to icrl.monitor.")
        return np.concatenate([seen, spaces.clipped(done)], axis=1)
