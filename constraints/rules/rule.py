"""A constraint that is a union of terms, each a formula in the user's names and units."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from icrl.constraints.constraint import Constraint
from icrl.constraints.rules.terms import FAR, Term, memory_of
from icrl.core.arrays import floats, library
from icrl.core.errors import InputError
from icrl.core.expressions import Recall, along_episode
from icrl.core.model_files import save_tensors
from icrl.core.parsing import checked_features, checked_formula
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Episode

MAX_STORED_TERMS = 256
NOTHING = "nothing is forbidden"


class Rule(Constraint):
    """Its cost has a column for each term, and one of zeros where it has none."""

    kind = "rule"
    remembered = ("description",)

    def __init__(
        self,
        spaces: Spaces,
        terms: Sequence[Term] = (),
        features: Mapping[str, str] | None = None,
        expert: Sequence[Episode] = (),
    ) -> None:
        """The `expert` gives the units of what the terms remember."""
        super().__init__(spaces)
        self._hold(terms, features or {})
        self.memory.measure(expert)

    def _hold(self, terms: Sequence[Term], features: Mapping[str, str]) -> None:
        self.terms, self.features, self._warned = tuple(terms), dict(features), False
        self.memory = memory_of(terms, features, self.spaces)

    @property
    def description(self) -> dict[str, Any]:
        used = {name for term in self.terms for name in term.features(self.features)}
        features = {name: text for name, text in self.features.items() if name in used}
        return {"terms": [asdict(term) for term in self.terms], "features": features, "units": self.memory.units}

    @description.setter
    def description(self, stored: Mapping[str, Any]) -> None:
        features = checked_features(stored["features"], self.spaces.symbols)
        if len(stored["terms"]) > MAX_STORED_TERMS:
            raise ValueError(f"over {MAX_STORED_TERMS} terms")
        terms = [Term.from_json(fields) for fields in stored["terms"]]
        for one in (one for term in terms for one in term.inequalities):
            checked_formula(one.expression, self.spaces.symbols, features)
        self._hold(terms, features)
        self.memory.units = tuple((float(centre), float(size)) for centre, size in stored["units"])

    def on(self, spaces: Spaces) -> "Rule":
        """The same rule, for a task that has its inputs among others."""
        moved = Rule(spaces)
        moved.description = self.description
        return moved

    @property
    def columns(self) -> list[tuple[int, ...]]:
        return [tuple(sorted(map(self.spaces.symbols.index, term.inputs(self.features)))) for term in self.terms]

    def __str__(self) -> str:
        """What it asks for, such as `headway >= 1.2 and speed <= 30, with headway = gap/speed`."""
        several, features = len(self.terms) > 1, self.description["features"]
        asked = " and ".join(f"({term})" if several and term.conditions else str(term) for term in self.terms)
        defined = ", ".join(f"{name} = {text}" for name, text in features.items())
        return f"{asked}, with {defined}" if defined else asked or NOTHING

    def excess(self, seen: Array, done: Array, recall: Recall | None) -> Array:
        """(..., K), in scales: above 0 is forbidden. Without `recall`, a term with a memory forbids nothing."""
        return self.excess_of(library(seen).concatenate([seen, self.spaces.clipped(done)], axis=-1), recall)

    def excess_of(self, inputs: Array, recall: Recall | None) -> Array:
        """The same for rows of an observation and an action that is within its range."""
        xp, columns = library(inputs), self._columns(inputs)
        free = xp.full_like(inputs[..., 0], -FAR)
        judged = [
            term.excess(columns, self.features, recall or along_episode)
            if recall or not term.memories(self.features)
            else free
            for term in self.terms
        ]
        return xp.stack(judged or [free], -1)

    def _columns(self, inputs: Array) -> dict[str, Array]:
        return {name: inputs[..., at] for at, name in enumerate(self.spaces.symbols)}

    def row_costs(self, seen: Array, done: Array) -> Array:
        return floats(self.excess(seen, done, None) > 0)

    def agent_costs(self, seen: Array, done: Array) -> Array:
        """A rate limit is built into the agent, and costs nothing."""
        size, xp = self.spaces.observation_size, library(seen)
        columns = self._columns(xp.concatenate([seen[..., :size], self.spaces.clipped(done)], axis=-1))
        paid = [term for term in self.terms if not term.rate_limit(self.spaces)]
        ramps = [term.ramp(columns, self.features, self.memory.recall(seen[..., size:])) for term in paid]
        return floats(reduce(xp.maximum, ramps, 0 * seen[..., 0]))[..., None]

    def forward(self, observations: ArrayLike, actions: ArrayLike) -> Array:
        return self._by_rows(self.row_costs, observations, actions)

    def with_margin(self, observations: ArrayLike, actions: ArrayLike) -> Array:
        return self._by_rows(lambda seen, done: self._cautious_costs(seen, done, None), observations, actions)

    def step_costs(self, observations: ArrayLike, actions: ArrayLike, states: Array) -> tuple[Array, Array]:
        seen, done = self.checked_rows(observations, actions)
        following = self.memory.after(states, np.concatenate([seen, self.spaces.clipped(done)], axis=-1))
        return self._cautious_costs(seen, done, self.memory.recall(states)), following

    def _cautious_costs(self, seen: Array, done: Array, recall: Recall | None) -> Array:
        return floats(self.excess(seen, done, recall) + ([term.caution / 2 for term in self.terms] or 0) > 0)

    def _by_rows(self, cost: Callable[[Array, Array], Array], observations: ArrayLike, actions: ArrayLike) -> Array:
        rows = self.checked_rows(observations, actions)
        if self.memory.size and not self._warned:
            self._warned = True
            needing = " and ".join(str(term) for term in self.terms if term.memories(self.features))
            warnings.warn(f"'{needing}' needs the episode, and is left out here. Use of_episode.", stacklevel=3)
        return cost(*rows)

    def margin_of_episode(self, observations: ArrayLike, actions: ArrayLike) -> Array:
        """In the unit of each term's formula."""
        seen, done = self.checked_rows(observations, actions)
        if seen.ndim != 2:
            raise InputError(f"observations have shape {seen.shape}. Give the rows of one episode, in order.")
        return -self.excess(seen, done, along_episode) * ([term.limit.scale for term in self.terms] or 1)

    def of_episode(self, observations: ArrayLike, actions: ArrayLike) -> Array:
        return floats(self.margin_of_episode(observations, actions) < 0)

    def save(self, path: str | Path) -> None:
        save_tensors(
            Path(path), "constraint", {}, {"model": self.kind, "spaces": asdict(self.spaces)} | self.description
        )
