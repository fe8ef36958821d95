"""Costs that the user knows, paid beside the learned one."""

import re
from collections.abc import Sequence

import numpy as np

from icrl.core.errors import InputError, unknown
from icrl.core.spaces import Spaces, input_name
from icrl.core.types import Array, Cost
from icrl.settings import catalog

COMPARISONS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal, "==": np.equal}
BOUND = re.compile(r"([^<>=]+)(<=|>=|==|<|>)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*")


class KnownCosts:
    """(observations, actions) -> (n, K), with a column for each rule, and those of a Python function."""

    def __init__(self, rules: Sequence[str], function: Cost | None, spaces: Spaces) -> None:
        self.spaces, self.function = spaces, function
        if function is None and (labels := [rule for rule in rules if catalog.is_label(rule)]):
            raise InputError(f"the known cost {labels[0]} was given in Python. Give it again there, as known_cost=.")
        self._rules = [self._parsed(rule) for rule in rules if not catalog.is_label(rule)]
        observations = np.tile(np.array(spaces.input_firsts[: spaces.observation_size], np.float32), (3, 1))
        self.count = self(observations, np.tile(spaces.action_bounds[0], (3, 1))).shape[1]

    def _parsed(self, rule: str) -> list[tuple[int, np.ufunc, float]]:
        bounds: list[tuple[int, np.ufunc, float]] = []
        for text in re.split(r"\s+and\s+", rule.lower()):
            if not (match := BOUND.fullmatch(text)):
                raise InputError(f"bad rule '{rule}' in 'known_costs'. Write bounds such as 'x < -1.5 and y >= 2'.")
            if (name := input_name(match[1])) not in self.spaces.input_names:
                raise InputError(f"'known_costs': {unknown('input', name, self.spaces.input_names)}")
            bounds.append((self.spaces.input_names.index(name), COMPARISONS[match[2]], float(match[3])))
        return bounds

    def __call__(self, observations: Array, actions: Array) -> Array:
        inputs = np.concatenate([observations, actions], axis=-1).reshape(-1, len(self.spaces.input_names))
        columns = [np.all([holds(inputs[:, at], value) for at, holds, value in rule], axis=0) for rule in self._rules]
        if self.function is not None:
            given = np.asarray(self.function(*np.split(inputs, [self.spaces.observation_size], axis=1)), float)
            if given.shape[:1] != (len(inputs),) or given.ndim > 2 or not (given >= 0).all():
                raise InputError(
                    f"known_cost gave shape {given.shape} for {len(inputs)} rows, or a value below 0. "
                    "Give a cost of at least 0, or a row of them, for each."
                )
            columns.append(given)
        return np.column_stack(columns).astype(np.float32).reshape(*observations.shape[:-1], -1)
