"""What a rule adds to its agent's observation: what its terms remember of the episode, and how near each is."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from icrl.core.arrays import library
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Episode
from icrl.language import tree
from icrl.language.backends import Arrays, Backend, Value
from icrl.language.evaluation import Evaluation, evaluate, on_arrays
from icrl.language.interpreter import Traced
from icrl.language.past import OneStep, WholeEpisodes
from icrl.language.printer import text
from icrl.language.reading import checked_features, checked_formula
from icrl.language.structure import memories
from icrl.language.tree import Call, Definitions, Name, Node

NUDGE = 0.01  # the step of a finite difference, as a share of its input's size
MOST_SLOPES = 8  # a margin feature of more inputs than this is shown without its slopes


class ActionLimit(NamedTuple):
    """Bounds on a formula that can always be met by moving one action."""

    formula: Node
    least: float
    most: float
    conditions: tuple[Node, ...] = ()  # under which it applies. They have no action in them.

    @property
    def is_on_change(self) -> bool:
        """Whether it always holds the action near another value, such as its last."""
        return not (isinstance(self.formula, Name) or self.conditions)


def limited_action(formula: Node) -> str | None:
    """Return the name `a` if the formula is `a`, `change(a)`, `rate(a)`, or `a` less an input or an earlier value."""
    match formula:
        case Name(name):
            return name
        case Call("change" | "rate", (Name(name), *_)) | Call("-", (Name(name), Name() | Call("previous", (_, *_)))):
            return name
    return None


class Memory:
    """Keeps a rule's temporal operators up to date for an agent, and shows them to it.

    The state is a row that starts as zeros. It holds the number of steps so far, and then the cells of each of `calls`.
    Without calls, it is empty. `dt` is the duration of a step.

    `margin_features` are formulas of the observation, within ±1, that say how near each term is. If one has several
    inputs, and `sizes` has the size of each, its slopes follow it and tell the agent which way is out. `limits` are the
    terms that are kept by clipping an action.
    """

    def __init__(
        self,
        calls: Sequence[Call],
        definitions: Definitions,
        input_names: Sequence[str],
        limits: Sequence[ActionLimit] = (),
        margin_features: Sequence[Node] = (),
        sizes: Mapping[str, float] | None = None,
        dt: float = 1.0,
    ) -> None:
        self.calls, self.definitions, self.input_names = tuple(dict.fromkeys(calls)), definitions, input_names
        self.limits, self.margin_features, self.dt = tuple(limits), tuple(margin_features), dt
        ends = list(accumulate(self._cell_counts(), initial=1))
        self.places = {call: slice(*span) for call, span in zip(self.calls, pairwise(ends), strict=True)}
        self.size = ends[-1] if self.calls else 0
        sizes = sizes or {}
        self._sloped: list[list[str]] = []  # for each margin feature, the inputs in which its slope is shown
        for feature in margin_features:
            names = sorted(tree.inputs(feature, definitions))
            has_slopes = 1 < len(names) <= MOST_SLOPES and all(name in sizes for name in names)
            self._sloped.append(names if has_slopes else [])
        self.sizes = {name: float(sizes[name]) for names in self._sloped for name in names}
        self.width = self.size + len(margin_features) + sum(map(len, self._sloped))
        self.is_idle = not (self.width or self.limits)
        self.has_totals = any(call.operator in ("total", "integral") for call in self.calls)
        self.units = ((0.0, 1.0),) * self.size

    def _cell_counts(self) -> list[int]:
        """Count the cells that each call uses."""
        if not self.calls:
            return []
        held = self._held_along(np.zeros((1, len(self.input_names))))
        return [len(held[call]) for call in self.calls]

    @property
    def description(self) -> dict[str, Any]:
        """All that `from_json` needs to rebuild it."""
        conditions = (condition for limit in self.limits for condition in limit.conditions)
        used = {
            name
            for node in (*self.calls, *self.margin_features, *conditions)
            for name in tree.names(node, self.definitions)
        }
        # In the order of their use, so that each needs only those before it.
        ordered = (name for node in map(Name, sorted(used)) for name in tree.names(node, self.definitions))
        return {
            "features": {name: text(self.definitions[name]) for name in ordered if name in self.definitions},
            "calls": list(map(text, self.calls)),
            "action_limits": [
                [text(formula), least, most, *map(text, conditions)] for formula, least, most, conditions in self.limits
            ],
            "gauges": list(map(text, self.margin_features)),
            "sizes": self.sizes,
            "units": self.units,
            "dt": self.dt,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], names: Sequence[str]) -> "Memory":
        definitions = checked_features(stored["features"], names, constants=True)

        def checked(formula: str) -> Any:
            return checked_formula(formula, names, definitions, constant=True)

        calls, margin_features = list(map(checked, stored["calls"])), list(map(checked, stored["gauges"]))
        limits = [
            ActionLimit(checked(formula), float(least), float(most), tuple(map(checked, conditions)))
            for formula, least, most, *conditions in stored["action_limits"]
        ]
        nodes = (*calls, *(node for limit in limits for node in (limit.formula, *limit.conditions)))
        needed = {one for node in nodes for one in memories(node, definitions)}
        if needed != set(calls) or not all(limited_action(limit.formula) in names for limit in limits):
            raise ValueError("its memory does not fit together")
        sizes, dt = dict(stored["sizes"]), float(stored["dt"])
        memory = cls(calls, definitions, names, limits, margin_features, sizes, dt)
        memory.units = tuple(map(tuple, stored["units"]))
        return memory

    def measure(self, episodes: Sequence[Episode]) -> None:
        """Set the state's units to the middle of each remembered value in these episodes, and half its range."""
        if episodes and self.size:
            states = np.concatenate([self.along(episode.inputs) for episode in episodes])
            states = np.where(np.isfinite(states), states, 0)
            low, high = states.min(0), states.max(0)
            halves = np.where(high > low, (high - low) / 2, 1)
            self.units = tuple(zip(((low + high) / 2).tolist(), halves.tolist(), strict=True))

    def limited(self, observations: Array, states: Array, actions: Array) -> Array:
        """Return the nearest actions within the limits.

        Without this, action noise alone would break one at every step.
        """
        if not self.limits:
            return actions
        xp = library(actions)
        columns = self._columns(xp.concatenate([observations, actions], axis=-1))
        for formula, least, most, conditions in self.limits:
            steps, action = on_arrays(columns, self.definitions, self.past(states)), str(limited_action(formula))
            with np.errstate(all="ignore"):
                values = steps.value(formula)
                moves = values.clip(least, most) - values
                for condition in conditions:
                    moves = xp.where(steps.truth(condition) == 0, 0 * moves, moves)
            columns[action] = columns[action] + moves * (self.dt if tree.is_call(formula, "rate") else 1)
        return xp.stack([columns[name] for name in self.input_names[observations.shape[-1] :]], -1)

    def _columns(self, rows: Array) -> dict[str, Array]:
        return {name: rows[..., at] for at, name in enumerate(self.input_names[: rows.shape[-1]])}

    def added_to(self, spaces: Spaces) -> Spaces:
        """Return the spaces of an agent whose observations end with the state and the margin features."""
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
        """Return what the agent observes: the observations, the states, and the margin features with their slopes."""
        xp, columns = library(observations), self._columns(observations)
        if not self.margin_features:
            return xp.concatenate([observations, states], axis=-1)
        plain = iter(self._plain_features(columns, observations[..., 0]))
        parts = [
            self._with_slopes(feature, sloped, columns) if sloped else next(plain)[..., None]
            for feature, sloped in zip(self.margin_features, self._sloped, strict=True)
        ]
        margin_features = xp.concatenate(parts, axis=-1)
        # NumPy's `nan_to_num` takes longer than a margin feature does
        if xp is not np or not np.isfinite(margin_features).all():
            margin_features = xp.nan_to_num(margin_features)
        return xp.concatenate([observations, states, margin_features], axis=-1)

    @cached_property
    def _plain_features(self) -> Traced:
        plain = [feature for feature, sloped in zip(self.margin_features, self._sloped, strict=True) if not sloped]
        return Traced(self.input_names, lambda xp, own: list(map(Evaluation(xp, own, self.definitions).value, plain)))

    def _with_slopes(self, feature: Node, sloped: Sequence[str], columns: Mapping[str, Array]) -> Array:
        """Return a feature's value and its slopes by finite differences, all from one evaluation."""
        xp = library(next(iter(columns.values())))
        nudged = {
            name: xp.stack([columns[name] + NUDGE * self.sizes[name] * (name == one) for one in ("", *sloped)], -1)
            for name in sloped
        }
        values = evaluate(feature, nudged, self.definitions)
        return xp.concatenate([values[..., :1], (values[..., 1:] - values[..., :1]) / NUDGE], axis=-1)

    def past(self, states: Array) -> OneStep | None:
        """Return the past of steps that begin in these states, or None if nothing is remembered."""
        if not self.size:
            return None
        return self._one_step(Arrays(states[..., 0]), [states[..., at] for at in range(self.size)])

    def _one_step(self, xp: Backend, cells: Sequence[Value]) -> OneStep:
        held: dict[Hashable, Sequence[Value]] = {call: cells[place] for call, place in self.places.items()}
        return OneStep(xp, cells[0] <= 0, xp.constant(self.dt), held)

    def evaluation(self, inputs: Array, states: Array) -> Evaluation:
        """Make an evaluation of steps that begin in these states.

        Each row of `inputs` is an observation and an action.
        """
        return on_arrays(self._columns(inputs), self.definitions, self.past(states))

    def after(self, states: Array, inputs: Array) -> Array:
        """Return the states after steps with these rows of an observation and an action."""
        if not self.size:
            return states
        cells = {at: states[..., at] for at in range(self.size)}
        return library(states).stack(self._following(self._columns(inputs) | cells, cells[0]), -1)

    @cached_property
    def _following(self) -> Traced:
        """The update of the state, which takes the inputs by their names and the state's cells by their numbers."""

        def following(xp: Backend, given: Mapping[Any, Value]) -> list[Value]:
            past = self._one_step(xp, [given[at] for at in range(self.size)])
            evaluation = Evaluation(xp, given, self.definitions, past)
            for call in self.calls:
                evaluation.value(call)
            return [given[0] + 1, *(cell for call in self.calls for cell in past.following[call])]

        return Traced([*self.input_names, *range(self.size)], following)

    def along(self, inputs: Array) -> Array:
        """Return the state in which each step of one episode begins."""
        if not self.size:
            return np.zeros((len(inputs), 0))
        held = self._held_along(inputs)
        return np.column_stack([np.arange(len(inputs)), *(cell for call in self.calls for cell in held[call])])

    def _held_along(self, inputs: Array) -> dict[Hashable, list[Array]]:
        past = WholeEpisodes(np.arange(len(inputs)), self.dt)
        evaluation = on_arrays(self._columns(inputs.astype(float)), self.definitions, past)
        with np.errstate(all="ignore"):
            for call in self.calls:
                evaluation.value(call)
        return past.held
