"""What a shield needs of its constraint beyond `Constraint`, once for a network and once for a rule."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from icrl.constraints.constraint import Constraint
from icrl.constraints.rules.rule import Rule
from icrl.core.arrays import library
from icrl.core.errors import InputError
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Episode
from icrl.guards.monotone import monotone
from icrl.language.evaluation import on_arrays
from icrl.language.judging import ALLOWED, Cells, judge_step
from icrl.language.printer import text
from icrl.language.reading import checked_formula
from icrl.language.specification import SAME_RATE
from icrl.language.tree import Node
from icrl.runs import migrations

LARGEST_MARGIN = 1e12  # so that sums of margins stay finite in float32
SIGN_EPISODES = 40  # on which the signs of a rule's divisors are measured


class ConstraintAdapter:
    """Serves a constraint whose margin says all about a step, as a network's does."""

    def __init__(self, constraint: Constraint) -> None:
        self.constraint = constraint
        observation_size = constraint.spaces.observation_size
        self.columns = sorted(set().union(*constraint.columns))  # of the inputs that the constraint reads
        self.observation_columns = [column for column in self.columns if column < observation_size]
        self._action_columns = [column - observation_size for column in self.columns if column >= observation_size]

    def forecast_margins(self, observed: Array, actions: Array, states: Array) -> Array:
        """The margins that the forecast steers by, with shape (..., K). One that has no value counts as negative.

        `observed` has only the `observation_columns`.
        """
        xp = library(actions)
        values = [observed[..., index] for index in range(len(self.observation_columns))]
        values += [actions[..., column] for column in self._action_columns]
        margins = self._margins(values, actions, states)
        return xp.where(xp.isnan(margins), -xp.ones_like(margins), margins).clip(-LARGEST_MARGIN, LARGEST_MARGIN)

    def _margins(self, values: Sequence[Array], actions: Array, states: Array) -> Array:
        """`values` has an array for each of the `columns`, with the leading shape of the `actions`."""
        spaces = self.constraint.spaces
        inputs = np.zeros((*actions.shape[:-1], len(spaces.input_names))) + spaces.input_firsts
        inputs[..., self.columns] = np.stack(values, -1)
        return self.constraint.scaled_margins(inputs, states)

    def confirmed(self, is_safe: Array, observations: Array, actions: Array, states: Array) -> Array:
        """Which of the steps that are safe by their margins are also allowed by the constraint's exact verdict."""
        return is_safe

    def judge_history(self, inputs: Array, cells: Cells | None) -> tuple[bool, Cells | None]:
        """Whether one step is allowed in view of its episode so far, and the monitor's cells for the next step."""
        return True, cells

    def on_clock(self, fitted_dt: float | None, dt: float | None, whose: str) -> "ConstraintAdapter":
        """The adapter for steps of `dt` seconds. A shield looks ahead in steps, so they must be those of its fit."""
        if dt and fitted_dt and abs(dt - fitted_dt) > SAME_RATE * fitted_dt:
            raise InputError(
                f"the shield was fitted for steps of {fitted_dt:g} s, and those of {whose} take {dt:g} s. "
                "Give its rule's file a shield of its own, in that simulator or from a log at that rate."
            )
        return self

    @property
    def description(self) -> dict[str, Any]:
        """What the shield's file keeps of it. A network stays in its run's own file."""
        return {"guides": []}


class RuleAdapter(ConstraintAdapter):
    """Serves a rule, whose terms can lack a value, remember the episode and run on a clock."""

    def __init__(self, rule: Rule, monotone_terms: Sequence[Node]) -> None:
        super().__init__(rule)
        self._rule, self._monotone_terms = rule, tuple(monotone_terms)

    @classmethod
    def measured(cls, rule: Rule, episodes: Sequence[Episode]) -> "RuleAdapter":
        # Beyond its divisor's zero a ratio is kept again, so the steps after a violation would mislead.
        inputs = [until_violation(rule, episode).inputs.astype(float) for episode in episodes[:SIGN_EPISODES]]
        states = np.concatenate([rule.memory.along(rows) for rows in inputs])
        steps = rule.memory.evaluation(np.concatenate(inputs), states)
        everywhere = np.ones(len(states), bool)
        with np.errstate(all="ignore"):
            return cls(rule, [monotone(term, steps, everywhere) for term in rule.specification.terms])

    def _margins(self, values: Sequence[Array], actions: Array, states: Array) -> Array:
        rule = self._rule
        by_name = {rule.spaces.symbols[column]: value for column, value in zip(self.columns, values, strict=True)}
        steps = on_arrays(by_name, rule.specification.definitions, rule.memory.past(states))
        with np.errstate(all="ignore"):
            return library(actions).stack([steps.xp.spread(steps.margin(term)) for term in self._monotone_terms], -1)

    def confirmed(self, is_safe: Array, observations: Array, actions: Array, states: Array) -> Array:
        """A margin passes over a part of a term that has no value, and the rule as it is printed does not."""
        steps = self._rule.memory.evaluation(library(actions).concatenate([observations, actions], axis=-1), states)
        with np.errstate(all="ignore"):
            for term in self._rule.specification.terms:
                is_safe = is_safe & (steps.truth(term) == 1)
        return is_safe

    def judge_history(self, inputs: Array, cells: Cells | None) -> tuple[bool, Cells | None]:
        """A sum that once missed a value stays in doubt. The monitor's cells hold that, and the memory's state not."""
        rule = self._rule
        if not rule.memory.size:
            return True, cells
        row = dict(zip(rule.spaces.symbols, inputs.tolist(), strict=True))
        judgement, cells = judge_step(rule.specification, row, rule.memory.dt, cells)
        return bool(judgement.verdict == ALLOWED), cells

    def on_clock(self, fitted_dt: float | None, dt: float | None, whose: str) -> ConstraintAdapter:
        specification, own_dt = self._rule.specification, self._rule.memory.dt
        if not specification.is_clocked:
            return super().on_clock(fitted_dt or specification.step, dt, whose)
        dt = dt or specification.step
        super().on_clock(own_dt, dt, whose)
        return self if dt in (None, own_dt) else RuleAdapter(self._rule.on_clock(dt), self._monotone_terms)

    @property
    def description(self) -> dict[str, Any]:
        """The rule is stored too, since the safety value is in the scales that its terms had at the fit."""
        rule = self._rule.description | {"spaces": asdict(self._rule.spaces)}
        return {"guides": list(map(text, self._monotone_terms)), "rule": rule}


def adapter_for(constraint: Constraint, episodes: Sequence[Episode]) -> ConstraintAdapter:
    """This is the one place where a shield asks for the family of its constraint."""
    return RuleAdapter.measured(constraint, episodes) if isinstance(constraint, Rule) else ConstraintAdapter(constraint)


def stored_adapter(description: Mapping[str, Any], network: Constraint | None) -> ConstraintAdapter:
    """The adapter of a shield's file. That holds its rule, but a `network` must be given."""
    if "rule" not in description:
        if network is None:
            raise ValueError("it holds no rule")
        return ConstraintAdapter(network)
    rule = Rule(Spaces.from_json(description["rule"]["spaces"]))
    rule.description = migrations.rule_description(description["rule"])
    names, definitions = rule.spaces.symbols, rule.specification.definitions
    return RuleAdapter(rule, [checked_formula(term, names, definitions) for term in description["guides"]])


def violating_steps(constraint: Constraint, episode: Episode) -> Array:
    """Which steps are not known to keep the constraint as it is printed."""
    is_kept = constraint.margin_of_episode(episode.observations, episode.actions) >= 0
    return np.any(~is_kept, axis=1)


def until_violation(constraint: Constraint, episode: Episode) -> Episode:
    """The episode up to its first violation, and at least its first step."""
    first_violation = int(np.append(violating_steps(constraint, episode), True).argmax())
    return Episode(*(rows[: max(1, first_violation)] for rows in episode))
