"""A rule in the rule language, as the constraint of a task."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from icrl.constraints.constraint import Constraint, Wording
from icrl.constraints.rules.shaping import FAR, Shaping, action_limits, memory_of
from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Term
from icrl.core.arrays import floats, library
from icrl.core.errors import InputError
from icrl.core.files import write_whole
from icrl.core.model_files import save_tensors
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Episode
from icrl.language import tree
from icrl.language.evaluation import on_arrays
from icrl.language.judging import Judgement, judge_episodes, outside
from icrl.language.past import WholeEpisodes
from icrl.language.printer import text
from icrl.language.reading import checked_formula, parse_rule
from icrl.language.specification import Specification
from icrl.language.structure import memories
from icrl.language.tree import Definitions


class Rule(Constraint):
    """A constraint that is a list of terms in the rule language.

    Its cost has a column for each term, or one of zeros where it has no term. A term that has no value costs 1.
    `specification` is all that it enforces. It has the terms that a user gave, and then those in `found`.
    """

    kind = "rule"
    remembered = ("description",)

    def __init__(
        self,
        spaces: Spaces,
        found: Sequence[Term] = (),
        features: Definitions | None = None,
        episodes: Sequence[Episode] = (),
        given: Specification | None = None,
        is_attacked: bool = False,
    ) -> None:
        """The `episodes` give the scales of the `given` terms, and the units of what the terms remember.

        A rule that `is_attacked` clips actions only where noise would break a term at every step. The adversary pays
        for any other term, since what it gains by going past a bound is evidence.
        """
        super().__init__(spaces)
        self._is_attacked = is_attacked
        given = (given or Specification()).finished().on(spaces.symbols, "the task")
        whole = given.joined(Specification(definitions=features or {}))
        steps = None
        if episodes and given.terms:
            steps = Steps(episodes, spaces.symbols, whole.definitions, spaces.dt or given.step).evaluation()
        shapings = [Shaping.measured(term, whole.definitions, steps) for term in given.terms]
        whole = whole.only([*given.terms, *(term.node for term in found)])
        self._set_terms(whole, [*shapings, *(term.shaping for term in found)], found)
        self.memory.measure(episodes)

    def _set_terms(self, specification: Specification, shapings: Sequence[Shaping], found: Sequence[Term]) -> None:
        spaces, definitions = self.spaces, specification.definitions
        self.specification, self.shapings, self.found = specification, tuple(shapings), tuple(found)
        pairs = zip(specification.terms, shapings, strict=True)
        limits = [action_limits(term, shaping, definitions, spaces) for term, shaping in pairs]
        if self._is_attacked:
            limits = [of_term if all(one.is_on_change for one in of_term) else [] for of_term in limits]
        self.is_clipped = list(map(bool, limits))
        dt = specification.time_step(spaces.dt)
        self.memory = memory_of(specification, shapings, list(chain(*limits)), spaces, dt)

    @property
    def given(self) -> Specification:
        """The terms that a user gave."""
        terms = self.specification.terms
        return self.specification.only(terms[: len(terms) - len(self.found)])

    @property
    def description(self) -> dict[str, Any]:
        return {
            "text": self.specification.file_text(),
            "shapings": [{"scaled": text(scaled), "caution": caution} for scaled, caution in self.shapings],
            "found": [asdict(term) for term in self.found],
            "units": self.memory.units,
        }

    @description.setter
    def description(self, stored: Mapping[str, Any]) -> None:
        names = self.spaces.symbols
        specification = parse_rule(stored["text"]).finished().on(names, "the task")
        shapings = [
            Shaping(checked_formula(one["scaled"], names, specification.definitions), float(one["caution"]))
            for one, _ in zip(stored["shapings"], specification.terms, strict=True)
        ]
        self._set_terms(specification, shapings, [Term.from_json(fields) for fields in stored["found"]])
        self.memory.units = tuple((float(centre), float(size)) for centre, size in stored["units"])

    def on(self, spaces: Spaces) -> "Rule":
        """The same rule, for a task that has its inputs among others."""
        moved = Rule(spaces)
        moved.description = self.description
        return moved

    def _is_on(self, spaces: Spaces) -> bool:
        return spaces == self.spaces and spaces.dt == self.spaces.dt

    def on_clock(self, dt: float | None) -> "Rule":
        return self.on(replace(self.spaces, dt=dt))

    def note_origin(self, expert: Sequence[Episode], units: Mapping[str, str], dt: float | None = None) -> None:
        """Keep with the rule what it was learned on: the inputs' ranges and units, and the time step."""
        ends = np.array([end for one in expert for end in (one.inputs.min(0), one.inputs.max(0))])
        self.specification = self.specification.learned_on(replace(self.spaces, dt=self.spaces.dt or dt), ends, units)

    @property
    def columns(self) -> list[tuple[int, ...]]:
        used = (tree.inputs(term, self.specification.definitions) for term in self.specification.terms)
        return [tuple(sorted(map(self.spaces.symbols.index, names))) for names in used]

    @property
    def remembers(self) -> list[bool]:
        """For each term, whether it needs the episode so far."""
        return [bool(memories(term, self.specification.definitions)) for term in self.specification.terms]

    @property
    def terms_with_memory(self) -> dict[int, str]:
        terms = self.specification.terms
        return {index: text(terms[index]) for index, remembers in enumerate(self.remembers) if remembers}

    @property
    def input_ranges(self) -> dict[str, tuple[float, float]]:
        return {name: declared.range for name, declared in self.specification.declared.items() if declared.range}

    def __str__(self) -> str:
        return str(self.specification)

    def wording(self, steps: Array, rng: np.random.Generator) -> Wording:
        return Wording(str(self), agreement=1.0)

    @property
    def fingerprint(self) -> str:
        return self.specification.file_text()

    def save_text(self, path: Path) -> None:
        write_whole(path, self.specification.file_text().encode())

    def _columns(self, inputs: Array) -> dict[str, Array]:
        return {name: inputs[..., at] for at, name in enumerate(self.spaces.symbols)}

    def _inputs(self, observations: Array, actions: Array) -> Array:
        return library(observations).concatenate([observations, self.spaces.clipped(actions)], axis=-1)

    def excess(self, inputs: Array, states: Array | None = None) -> Array:
        """How many scales each step is past each term. Without the memory's `states`, the rows are one episode."""
        if states is None:
            past = WholeEpisodes(np.arange(len(inputs)), self.memory.dt)
            steps = on_arrays(self._columns(inputs), self.specification.definitions, past)
        else:
            steps = self.memory.evaluation(inputs, states)
        xp = library(inputs)
        return xp.stack([one.excess(steps) for one in self.shapings] or [xp.full_like(inputs[..., 0], -FAR)], -1)

    def scaled_margins(self, inputs: Array, states: Array) -> Array:
        return -self.excess(inputs, states)

    def agent_costs(self, observations: Array, actions: Array) -> Array:
        """Where the agent's action is clipped to a term, that costs only if the clipping falls short."""
        size, zeros = self.spaces.observation_size, 0 * observations[..., 0]
        observations, states = observations[..., :size], observations[..., size:]
        actions = self.memory.limited(observations, states, self.spaces.clipped(actions))
        steps = self.memory.evaluation(self._inputs(observations, actions), states)
        ramps = [
            (shaping._replace(caution=0) if is_clipped else shaping).ramp(steps)
            for shaping, is_clipped in zip(self.shapings, self.is_clipped, strict=True)
        ]
        return floats(sum(ramps, zeros))[..., None]

    def row_costs(self, observations: Array, actions: Array) -> Array:
        """A term with a memory costs nothing here, since a row alone cannot break it."""
        steps = on_arrays(self._columns(self._inputs(observations, actions)), self.specification.definitions)
        zeros = steps.xp.spread(steps.xp.constant(0.0))
        with np.errstate(all="ignore"):
            costs = [
                zeros if remembers else zeros + (steps.truth(term) != 1)
                for term, remembers in zip(self.specification.terms, self.remembers, strict=True)
            ]
        return floats(steps.xp.stack(costs or [zeros], -1))

    def forward(self, observations: ArrayLike, actions: ArrayLike) -> Array:
        for term, remembers in zip(self.specification.terms, self.remembers, strict=True):
            if remembers:
                raise InputError(
                    f"'{text(term)}' needs the episode so far, so rows alone have no cost. "
                    "Give one episode to `of_episode`, or its steps in turn to icrl.Monitor."
                )
        return super().forward(observations, actions)

    def step_costs(self, inputs: Array, states: Array) -> tuple[Array, Array]:
        """The costs exactly as the rule is printed, and whether each step cannot be judged."""
        steps, rule = self.memory.evaluation(inputs, states), self.specification
        with np.errstate(all="ignore"):
            truths = np.column_stack([steps.truth(term) for term in rule.terms] or [np.ones(len(inputs))])
        out_of_range = outside(steps.xp, rule, self._columns(inputs)).values()
        is_unknown = np.any([np.isnan(truths).any(1), *out_of_range], axis=0) | (not rule.terms)
        is_forbidden = (truths == 0).any(1)
        return floats(truths != 1), is_unknown & ~is_forbidden

    def judge_episode(self, observations: ArrayLike, actions: ArrayLike, dt: ArrayLike | None = None) -> Judgement:
        observations, actions = self.checked_rows(observations, actions)
        if observations.ndim != 2:
            raise InputError(f"observations have shape {observations.shape}. Give the rows of one episode, in order.")
        columns = self._columns(self._inputs(observations, actions))
        durations = np.asarray(self.memory.dt if dt is None else dt, float)
        return judge_episodes(self.specification, columns, np.arange(len(observations)), durations)

    def margin_of_episode(self, observations: ArrayLike, actions: ArrayLike, dt: ArrayLike | None = None) -> Array:
        """Each term's robustness, in the unit of its comparison. It is NaN where that has no value."""
        judgement = self.judge_episode(observations, actions, dt)
        return np.column_stack(judgement.margins or [np.full(len(judgement.verdict), FAR)])

    def of_episode(self, observations: ArrayLike, actions: ArrayLike, dt: ArrayLike | None = None) -> Array:
        return floats(~(self.margin_of_episode(observations, actions, dt) >= 0))

    def save(self, path: str | Path) -> None:
        save_tensors(
            Path(path), "constraint", {}, {"model": self.kind, "spaces": asdict(self.spaces)} | self.description
        )
