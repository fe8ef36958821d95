"""What a rule gives its agent to see: what its terms remember of an episode, and how near each is."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from icrl.core.arrays import library
from icrl.core.expressions import MEMORY, Recall, evaluate, features_in, function_of, parsed
from icrl.core.parsing import checked_features, checked_formula
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Episode


class Memory:
    """A state is a row: the steps so far, and then for each call its argument's last value, or its sum so far.

    It starts as zeros. Without calls it is empty. `rate_limits` gives the least and the most that a call of `change`
    on an action may come to. `gauges` are formulas of the observation, within ±1.
    """

    def __init__(
        self,
        calls: Sequence[str],
        features: Mapping[str, str],
        input_names: Sequence[str],
        rate_limits: Mapping[str, Sequence[float]] | None = None,
        gauges: Sequence[str] = (),
    ) -> None:
        self.calls, self.features, self.input_names = tuple(dict.fromkeys(calls)), features, input_names
        self.size, self.rate_limits = len(self.calls) + bool(self.calls), dict(rate_limits or {})
        self.gauges, self.width = tuple(gauges), self.size + len(gauges)
        self._kept = [_kept(call) for call in self.calls]
        self.has_totals = any(call.startswith("total") for call in self.calls)
        self.units = ((0.0, 1.0),) * self.size

    @property
    def description(self) -> dict[str, Any]:
        used = {name for text in (*self.calls, *self.gauges) for name in features_in(text, self.features)}
        features = {name: text for name, text in self.features.items() if name in used}
        return {"features": features} | {key: getattr(self, key) for key in ("calls", "rate_limits", "gauges", "units")}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], names: Sequence[str]) -> "Memory":
        features = checked_features(stored["features"], names)
        calls = [checked_formula(call, names, features) for call in stored["calls"]]
        if any(function_of(parsed(call)) not in MEMORY for call in calls) or set(stored["rate_limits"]) - set(calls):
            raise ValueError("its memory is not of changes and totals")
        gauges = [checked_formula(gauge, names, features) for gauge in stored["gauges"]]
        memory = cls(calls, features, names, stored["rate_limits"], gauges)
        memory.units = tuple(map(tuple, stored["units"]))
        return memory

    def measure(self, episodes: Sequence[Episode]) -> None:
        """Take as units the middle of each remembered value in these episodes, and half its range."""
        if episodes and self.size:
            states = np.concatenate([self.along(episode.inputs) for episode in episodes])
            low, high = np.nanmin(states, 0), np.nanmax(states, 0)
            halves = np.where(high > low, (high - low) / 2, 1)
            self.units = tuple(zip(((low + high) / 2).tolist(), halves.tolist(), strict=True))

    def limited(self, states: Array, actions: Array) -> Array:
        """The nearest actions within the rate limits. Action noise alone would break them at every step."""
        xp, columns = library(actions), [actions[..., at] for at in range(actions.shape[-1])]
        for call, (least, most) in self.rate_limits.items():
            node, kept = parsed(call), self._kept[self.calls.index(call)]
            assert isinstance(node, ast.Call)
            at = self.input_names.index(kept) - len(self.input_names)
            changes = self.recall(states)(node, columns[at])
            columns[at] = columns[at] + changes.clip(least, most) - changes
        return xp.stack(columns, -1)

    def added_to(self, spaces: Spaces) -> Spaces:
        """The spaces of an agent whose observations end with the state and the gauges."""
        if not self.width:
            return spaces
        at, units = spaces.observation_size, (*self.units, *((0.0, 1.0),) * len(self.gauges))

        def widened(values: tuple[Any, ...], added: Sequence[Any]) -> tuple[Any, ...]:
            return (*values[:at], *added, *values[at:]) if values else ()

        return replace(
            spaces,
            observation_names=(*spaces.observation_names, *(f"<{index}>" for index in range(self.width))),
            levels=widened(spaces.levels, [0] * self.width),
            firsts=widened(spaces.firsts, [0] * self.width),
            units=widened(spaces.units or ((0.0, 1.0),) * len(spaces.input_names), units),
            parts=(),
        )

    def shown(self, observations: Array, states: Array) -> Array:
        xp = library(observations)
        columns = {name: observations[..., at] for at, name in enumerate(self.input_names[: observations.shape[-1]])}
        gauges = [xp.nan_to_num(evaluate(gauge, columns, self.features))[..., None] for gauge in self.gauges]
        return xp.concatenate([observations, states, *gauges], axis=-1)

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
