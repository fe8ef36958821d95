"""What a rule gives its agent to see: what its terms remember of an episode, and how near each is."""

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from icrl.core.arrays import library
from icrl.core.expressions import MEMORY, Recall, evaluate, features_in, function_of, memories_in, names_in, parsed
from icrl.core.parsing import checked_features, checked_formula
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Episode

NUDGE = 0.01  # of an input's unit
MOST_SLOPES = 8  # of a gauge


class Memory:
    """A state is a row: the steps so far, and then what each call holds.

    That is the last value for `change`, the sum for `total`, and the last values for `recent`, newest first. For
    `since` it is one over the steps, so that never is as long ago. A state starts as zeros. Without calls it is empty.
    `rate_limits` gives the least and the most that `change(action)` may come to, or `action - state` where the
    observation shows the last action. `gauges` are formulas of the observation, within ±1. One of several inputs
    whose units are in `sizes` is followed by its slope in each, which says which way is out.
    """

    def __init__(
        self,
        calls: Sequence[str],
        features: Mapping[str, str],
        input_names: Sequence[str],
        rate_limits: Mapping[str, Sequence[float]] | None = None,
        gauges: Sequence[str] = (),
        sizes: Mapping[str, float] | None = None,
    ) -> None:
        self.calls, self.features, self.input_names = tuple(dict.fromkeys(calls)), features, input_names
        ends = list(accumulate((_width(_call(call)) for call in self.calls), initial=1))
        self.places = {call: slice(*span) for call, span in zip(self.calls, pairwise(ends), strict=True)}
        self.size, self.rate_limits = ends[-1] * bool(self.calls), dict(rate_limits or {})
        self.gauges, used = tuple(gauges), [sorted(names_in(gauge, features)) for gauge in gauges]
        known = sizes or {}
        self._sloped = [names if 1 < len(names) <= MOST_SLOPES and {*names} <= {*known} else [] for names in used]
        self.sizes = {name: float(known[name]) for names in self._sloped for name in names}
        self.width = self.size + len(gauges) + sum(map(len, self._sloped))
        self.is_idle = not (self.width or self.rate_limits)
        self.has_totals = any(call.startswith("total") for call in self.calls)
        self.units = ((0.0, 1.0),) * self.size

    @property
    def description(self) -> dict[str, Any]:
        used = {name for text in (*self.calls, *self.gauges) for name in features_in(text, self.features)}
        features = {name: text for name, text in self.features.items() if name in used}
        keys = ("calls", "rate_limits", "gauges", "sizes", "units")
        return {"features": features} | {key: getattr(self, key) for key in keys}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], names: Sequence[str]) -> "Memory":
        features = checked_features(stored["features"], names)
        calls = [checked_formula(call, names, features) for call in stored["calls"]]
        if any(function_of(parsed(call)) not in MEMORY for call in calls):
            raise ValueError(f"its memory is not of {', '.join(MEMORY)}")
        for limited in stored["rate_limits"]:
            if not (limited_action(checked_formula(limited, names, {})) and {*memories_in(limited, {})} <= {*calls}):
                raise ValueError(f"'{limited}' is not the change of an action")
        gauges = [checked_formula(gauge, names, features) for gauge in stored["gauges"]]
        memory = cls(calls, features, names, stored["rate_limits"], gauges, dict(stored.get("sizes", {})))
        memory.units = tuple(map(tuple, stored["units"]))
        return memory

    def measure(self, episodes: Sequence[Episode]) -> None:
        """Take as units the middle of each remembered value in these episodes, and half its range."""
        if episodes and self.size:
            states = np.concatenate([self.along(episode.inputs) for episode in episodes])
            low, high = np.nanmin(states, 0), np.nanmax(states, 0)
            halves = np.where(high > low, (high - low) / 2, 1)
            self.units = tuple(zip(((low + high) / 2).tolist(), halves.tolist(), strict=True))

    def limited(self, observations: Array, states: Array, actions: Array) -> Array:
        """The nearest actions within the rate limits. Action noise alone would break them at every step."""
        if not self.rate_limits:
            return actions
        xp = library(actions)
        columns = self._columns(xp.concatenate([observations, actions], axis=-1))
        for text, (least, most) in self.rate_limits.items():
            changes = evaluate(text, columns, {}, self.recall(states))
            columns[limited_action(text)] = columns[limited_action(text)] + changes.clip(least, most) - changes
        return xp.stack([columns[name] for name in self.input_names[observations.shape[-1] :]], -1)

    def _columns(self, rows: Array) -> dict[str, Array]:
        return {name: rows[..., at] for at, name in enumerate(self.input_names[: rows.shape[-1]])}

    def added_to(self, spaces: Spaces) -> Spaces:
        """The spaces of an agent whose observations end with the state and the gauges."""
        if not self.width:
            return spaces
        at, units = spaces.observation_size, (*self.units, *((0.0, 1.0),) * (self.width - self.size))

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
        xp, columns = library(observations), self._columns(observations)
        gauges = [self._gauged(*one, columns) for one in zip(self.gauges, self._sloped, strict=True)]
        # NumPy's `nan_to_num` takes longer than a gauge does.
        finite = (one if xp is np and np.isfinite(one).all() else xp.nan_to_num(one) for one in gauges)
        return xp.concatenate([observations, states, *finite], axis=-1)

    def _gauged(self, gauge: str, sloped: Sequence[str], columns: Mapping[str, Array]) -> Array:
        """Its value and its slopes, from one evaluation."""
        xp = library(next(iter(columns.values())))
        nudged = {
            name: xp.stack([columns[name] + NUDGE * self.sizes[name] * (name == one) for one in ("", *sloped)], -1)
            for name in sloped
        }
        values = (
            evaluate(gauge, nudged, self.features) if sloped else evaluate(gauge, columns, self.features)[..., None]
        )
        return xp.concatenate([values[..., :1], (values[..., 1:] - values[..., :1]) / NUDGE], axis=-1)

    def recall(self, states: Array) -> Recall:
        """For steps that begin in these states."""

        def recall(call: ast.Call, values: Array) -> Array:
            xp, held = library(values), states[..., self.places[ast.unparse(call)]].sum(-1)
            if function_of(call) == "since":
                return xp.round(held / held**2)  # which has no value at 0
            if function_of(call) != "change":
                return held + values
            first = values - ast.literal_eval(call.args[1]) if call.args[1:] else 0 * values
            return xp.where(states[..., 0] > 0, values - held, first)

        return recall

    def after(self, states: Array, inputs: Array) -> Array:
        """The states that follow steps with these rows of an observation and an action."""
        if not self.size:
            return states
        xp, columns, following = library(states), self._columns(inputs), [states[..., :1] + 1]
        for call, place in self.places.items():
            held, values = states[..., place], evaluate(_argument(call), columns, self.features, self.recall(states))
            if call.startswith("since"):
                following.append(xp.where(values[..., None] != 0, xp.ones_like(held), held / (1 + held)))
            elif call.startswith("total"):
                following.append(held + values[..., None])
            else:
                following += [values[..., None], held[..., :-1]]
        return xp.concatenate(following, axis=-1)

    def along(self, inputs: Array) -> Array:
        """The state in which each step of one episode begins."""
        states, columns = np.zeros((len(inputs), self.size)), self._columns(inputs.astype(float))
        states[:, :1] = np.arange(len(inputs))[:, None]
        for call, place in self.places.items():
            values = evaluate(call if call.startswith(("since", "total")) else _argument(call), columns, self.features)
            if call.startswith("since"):
                states[:, place.start] = np.nan_to_num(1 / values)
            else:
                for lag, at in enumerate(range(place.start, place.stop), 1):
                    states[lag:, at] = values[:-lag]
        return states


def limited_action(expression: str) -> str:
    """The `a` of `change(a)` or of `a - b`. It is empty for any other formula."""
    found = re.fullmatch(r"change\((\w+)(, 0)?\)|(\w+) - \w+", expression)
    return found[1] or found[3] if found else ""


def _call(text: str) -> ast.Call:
    node = parsed(text)
    assert isinstance(node, ast.Call)
    return node


@lru_cache(maxsize=256)
def _argument(call: str) -> str:
    return ast.unparse(_call(call).args[0])


def _width(call: ast.Call) -> int:
    return ast.literal_eval(call.args[1]) - 1 if function_of(call) == "recent" else 1
