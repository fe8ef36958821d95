"""What a rule's terms remember of an episode, one step at a time."""

import ast
from collections.abc import Mapping, Sequence

import numpy as np

from icrl.constraints.rules.expressions import Recall, evaluate, function_of, parsed
from icrl.core.arrays import library
from icrl.core.types import Array


class Memory:
    """A state is a row: the steps so far, and then for each call its argument's last value, or its sum so far.

    It starts as zeros. Without calls it is empty.
    """

    def __init__(self, calls: Sequence[str], features: Mapping[str, str], input_names: Sequence[str]) -> None:
        self.calls, self.features, self.input_names = tuple(dict.fromkeys(calls)), features, input_names
        self.size = len(self.calls) + bool(self.calls)
        self._kept = [_kept(call) for call in self.calls]

    def recall(self, states: Array) -> Recall:
        """For steps that begin in these states."""

        def recall(call: ast.Call, values: Array) -> Array:
            held = states[..., 1 + self.calls.index(ast.unparse(call))]
            if function_of(call) == "total":
                return held + values
            first = values - ast.literal_eval(call.args[1]) if call.args[1:] else 0 * values
            return library(values).where(states[..., 0] > 0, values - held, first)

        return recall

    def after(self, states: Array, inputs: Array) -> Array:
        """The states that follow steps with these rows of an observation and an action."""
        if not self.size:
            return states
        columns = {name: inputs[..., at] for at, name in enumerate(self.input_names)}
        held = [evaluate(kept, columns, self.features, self.recall(states)) for kept in self._kept]
        return library(states).stack([states[..., 0] + 1, *held], -1)

    def along(self, inputs: Array) -> Array:
        """The state in which each step of one episode begins."""
        states = np.zeros((len(inputs), self.size))
        if self.size:
            columns = dict(zip(self.input_names, inputs.astype(float).T, strict=True))
            states[:, 0] = np.arange(len(inputs))
            for at, kept in enumerate(self._kept, 1):
                states[1:, at] = evaluate(kept, columns, self.features)[:-1]
        return states


def _kept(call: str) -> str:
    """The expression whose value the next step needs."""
    node = parsed(call)
    assert isinstance(node, ast.Call)
    return call if function_of(node) == "total" else ast.unparse(node.args[0])
