"""The true cost that an environment may report."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from icrl.core.errors import DivergedError
from icrl.core.types import Array

KEY = "cost"


def five_values(result: Sequence[Any]) -> Sequence[Any]:
    """Return a step in Gymnasium's form. Safety-Gymnasium's has the cost as a third value, which moves to `info`."""
    if len(result) == 6:
        observation, reward, cost, terminated, truncated, info = result
        return observation, reward, terminated, truncated, {**info, KEY: cost}
    if len(result) != 5:
        raise DivergedError(
            f"its step gives {len(result)} values. Give (observation, reward, terminated, truncated, info)"
        )
    return result


class CostInInfo(gymnasium.Wrapper, RecordConstructorArgs):
    """Turns Safety-Gymnasium's step of six values into Gymnasium's five, with the cost in `info["cost"]`."""

    def __init__(self, env: gymnasium.Env) -> None:
        RecordConstructorArgs.__init__(self)
        super().__init__(env)

    def step(self, action: Any) -> Any:
        return tuple(five_values(self.env.step(action)))


class TrueCosts:
    """Reads `info["cost"]`: a number, several, or a dict of numbers. Where it is absent, it counts as zero."""

    def __init__(self) -> None:
        self.count = 1
        self.seen = False
        self.settled = False  # once it is, costs of a first sighting are added up, so that the count stays
        self.batch_kinds: set[str] = set()

    def note(self) -> None:
        self.seen = True

    def rows(self, costs: Sequence[Any]) -> Array:
        """Return an array of shape (n, K), from each copy's cost or None."""
        given = {index: self._numbers(cost) for index, cost in enumerate(costs) if cost is not None}
        if given and not (self.seen or self.settled):
            self.count = len(next(iter(given.values())))
        self.seen |= bool(given)
        rows = np.zeros((len(costs), self.count), np.float32)
        for index, numbers in given.items():
            if self.count > 1 and len(numbers) != self.count:
                raise DivergedError(f"info['cost'] has {len(numbers)} values, and had {self.count} before")
            rows[index] = numbers if self.count > 1 else sum(numbers)
        if not np.isfinite(rows).all():
            raise DivergedError("info['cost'] is not finite")
        return rows

    def of_batch(self, info: Mapping[str, Any], size: int) -> list[Any]:
        """Each copy's cost, from a vector environment's info."""
        costs = info.get(KEY)
        if costs is None:
            return [None] * size
        if isinstance(costs, Mapping):
            costs = np.column_stack([costs[key] for key in sorted(costs) if not key.startswith("_")])
        self.batch_kinds.add(np.asarray(costs).dtype.kind)
        present = info.get(f"_{KEY}", [True] * size)
        return [cost if there else None for cost, there in zip(costs, present, strict=True)]

    @staticmethod
    def _numbers(cost: Any) -> list[float]:
        if isinstance(cost, float):
            return [cost]
        values = [cost[key] for key in sorted(cost)] if isinstance(cost, Mapping) else cost
        try:
            return np.asarray(values, float).ravel().tolist()
        except (TypeError, ValueError):
            raise DivergedError(f"info['cost'] is {cost!r}. Give a number, or a list of numbers") from None
