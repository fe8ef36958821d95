"""What a monitor checks against: the rule of a `.rule` file or of a run, or a run's network."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from icrl.constraints.constraint import Constraint
from icrl.constraints.rules.rule import Rule
from icrl.core.spaces import Spaces, symbol
from icrl.core.types import Array
from icrl.demos import files
from icrl.language import tree
from icrl.language.reading import is_rule_file, read_rule
from icrl.language.specification import Input, Specification
from icrl.settings.columns import ColumnSettings

ROWS_AT_ONCE = 100_000


@dataclass(frozen=True)
class Target:
    """A network's margin is one more input, which the rule keeps at 0 or above, but for the steps of any budget."""

    rule: Specification
    network: Constraint | None = None
    spaces: Spaces | None = None  # of a run
    status: str | None = None
    usual: ColumnSettings = files.GUESSED  # the run's flags for the columns of a log

    @classmethod
    def read(cls, path: Path, trust: bool = False) -> "Target":
        return cls(read_rule(path).finished()) if is_rule_file(path) else cls._of_run(path, trust)

    @classmethod
    def _of_run(cls, path: Path, trust: bool) -> "Target":
        # These load every setting, which takes longer than checking a short log against a rule's file.
        from icrl.runs import folder
        from icrl.runs.loading import current_summary, read_constraint

        constraint = read_constraint(path, trust)
        target = cls.of(constraint)
        if target.network is not None and (path / folder.DEMOS).exists():
            demos = files.load(path / folder.DEMOS)
            rows = np.concatenate([demos.observations, demos.actions], axis=1)
            target = replace(target, rule=target.rule.learned_on(constraint.spaces, rows, demos.units))
        if not (path / folder.SUMMARY).exists():
            return target
        return replace(
            target, status=current_summary(path, constraint).get("status"), usual=folder.read_settings(path).columns
        )

    @classmethod
    def of(cls, constraint: Constraint) -> "Target":
        spaces = constraint.spaces
        if isinstance(constraint, Rule):
            return cls(constraint.specification, None, spaces)
        margin, budget = tree.Name(_margin_name(constraint)), constraint.budget
        spent = tree.call("total", tree.call("<", margin, 0))
        term = tree.call(">=", margin, 0) if budget is None else tree.call("<=", spent, budget)
        terms = [term] if constraint.inputs else []
        return cls(Specification(tuple(terms), declared=dict.fromkeys(spaces.symbols, Input())), constraint, spaces)

    @property
    def needed(self) -> list[str]:
        """The inputs, and groups of them, that a step must have."""
        return self.rule.inputs if self.network is None else list(map(symbol, self.network.inputs))

    def math_threads(self) -> AbstractContextManager[None]:
        """Files are judged side by side, so a network takes one thread for each."""
        if self.network is None:
            return nullcontext()
        from icrl.agents.devices import one_math_thread

        return one_math_thread()

    def on(self, columns: Mapping[str, Array], whose: str) -> Specification:
        """The rule for data that has these inputs."""
        if self.network is None:
            return self.rule.on(list(columns), whose)
        Specification(tuple(map(tree.Name, self.needed))).on(list(columns), whose)
        return self.rule

    def completed(self, columns: Mapping[str, Array]) -> Mapping[str, Array]:
        """With a network's margin, which is NaN where one of its inputs is not finite."""
        network = self.network
        if network is None or not network.inputs:
            return columns
        spaces, needed = network.spaces, {name: np.atleast_1d(columns[name]) for name in self.needed}
        known = np.flatnonzero(np.isfinite(list(needed.values())).all(0))
        margins = np.full(len(needed[self.needed[0]]), np.nan)
        for start in range(0, len(known), ROWS_AT_ONCE):
            rows = known[start : start + ROWS_AT_ONCE]
            inputs = np.tile(np.array(spaces.input_firsts, float), (len(rows), 1))
            for name, values in needed.items():
                inputs[:, spaces.symbols.index(name)] = values[rows]
            margins[rows] = network.margin_of_episode(*np.split(inputs, [spaces.observation_size], axis=1)).min(1)
        return {**columns, _margin_name(network): margins.reshape(np.shape(columns[self.needed[0]]))}


def _margin_name(network: Constraint) -> str:
    return f"network({', '.join(network.inputs)})"
