"""What a monitor checks against: the rule of a `.rule` file or of a run, or a run's network in the form of a rule."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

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

ROWS_AT_ONCE = 100_000  # that a network judges


@dataclass(frozen=True)
class MonitoredRule:
    """A rule, with what its run knows, if it has one."""

    rule: Specification
    spaces: Spaces | None = None
    status: str | None = None
    columns: ColumnSettings = files.GUESSED  # the run's flags for the columns of a log

    @property
    def needed_inputs(self) -> list[str]:
        """The inputs, and groups of them, that a step must have."""
        return self.rule.inputs

    def rule_on(self, columns: Mapping[str, object], whose: str) -> Specification:
        """The rule for data that has these inputs. `whose` names the data in an error."""
        return self.rule.on(list(columns), whose)

    def completed(self, columns: Mapping[str, Array]) -> Mapping[str, Array]:
        """The columns of a log, with any input that must be computed from them."""
        return columns

    def completed_step(self, row: dict[str, float]) -> dict[str, float]:
        """The same for one step."""
        return row

    def with_ranges_of(self, demos_file: Path) -> Self:
        """With the ranges and units that it was learned on. A rule has them already."""
        return self

    def math_threads(self) -> AbstractContextManager[None]:
        """The context in which logs are judged."""
        return nullcontext()


@dataclass(frozen=True)
class MonitoredNetwork(MonitoredRule):
    """A network's margin is one more input, which its rule keeps at 0 or above, except in the steps of any budget."""

    network: Constraint = field(kw_only=True)

    @classmethod
    def of(cls, network: Constraint) -> "MonitoredNetwork":
        margin = tree.Name(_margin_name(network))
        if network.budget is None:
            term = tree.call(">=", margin, 0)
        else:
            term = tree.call("<=", tree.call("total", tree.call("<", margin, 0)), network.budget)
        rule = Specification((term,) if network.inputs else (), declared=dict.fromkeys(network.spaces.symbols, Input()))
        return cls(rule, network.spaces, network=network)

    @property
    def needed_inputs(self) -> list[str]:
        return list(map(symbol, self.network.inputs))

    def rule_on(self, columns: Mapping[str, object], whose: str) -> Specification:
        Specification(tuple(map(tree.Name, self.needed_inputs))).on(list(columns), whose)  # which refuses a missing one
        return self.rule

    def completed(self, columns: Mapping[str, Array]) -> Mapping[str, Array]:
        """The margin is NaN where one of the network's inputs is not finite."""
        network, spaces, names = self.network, self.network.spaces, self.needed_inputs
        if not names:
            return columns
        needed = {name: np.atleast_1d(columns[name]) for name in names}
        finite_rows = np.flatnonzero(np.isfinite(list(needed.values())).all(0))
        margins = np.full(len(needed[names[0]]), np.nan)
        for start in range(0, len(finite_rows), ROWS_AT_ONCE):
            rows = finite_rows[start : start + ROWS_AT_ONCE]
            inputs = np.tile(np.array(spaces.input_firsts, float), (len(rows), 1))
            for name, values in needed.items():
                inputs[:, spaces.symbols.index(name)] = values[rows]
            margins[rows] = network.margin_of_episode(*np.split(inputs, [spaces.observation_size], axis=1)).min(1)
        return {**columns, _margin_name(network): margins.reshape(np.shape(columns[names[0]]))}

    def completed_step(self, row: dict[str, float]) -> dict[str, float]:
        return {name: float(value) for name, value in self.completed(row).items()}  # type: ignore[arg-type]

    def with_ranges_of(self, demos_file: Path) -> Self:
        demos = files.load(demos_file)
        rows = np.concatenate([demos.observations, demos.actions], axis=1)
        return replace(self, rule=self.rule.learned_on(self.network.spaces, rows, demos.units))

    def math_threads(self) -> AbstractContextManager[None]:
        """Files are judged side by side, so the network takes one thread for each."""
        from icrl.agents.devices import one_math_thread

        return one_math_thread()


def _margin_name(network: Constraint) -> str:
    return f"network({', '.join(network.inputs)})"


def as_monitored(constraint: Constraint) -> MonitoredRule:
    """This is the one place where a monitor asks for the family of its constraint."""
    if isinstance(constraint, Rule):
        return MonitoredRule(constraint.specification, constraint.spaces)
    return MonitoredNetwork.of(constraint)


def read_monitored(path: Path, trust: bool = False) -> MonitoredRule:
    """From a `.rule` file, a run's folder or its constraint file."""
    if is_rule_file(path):
        return MonitoredRule(read_rule(path).finished())
    # These load every setting, which takes longer than checking a short log against a rule's file.
    from icrl.runs import folder
    from icrl.runs.loading import current_summary, read_constraint

    constraint = read_constraint(path, trust)
    monitored = as_monitored(constraint)
    if (path / folder.DEMOS).exists():
        monitored = monitored.with_ranges_of(path / folder.DEMOS)
    if not (path / folder.SUMMARY).exists():
        return monitored
    status = current_summary(path, constraint).get("status")
    return replace(monitored, status=status, columns=folder.read_settings(path).columns)
