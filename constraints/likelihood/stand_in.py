"""A short rule that stands in for a constraint's network: a few boxes for each of its limits."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import torch

from icrl.constraints.likelihood.network import NetworkConstraint
from icrl.core.arrays import fewer_if_wide
from icrl.core.spaces import Spaces
from icrl.core.types import FORBIDDEN, Array
from icrl.language.printer import text
from icrl.language.specification import NOTHING
from icrl.language.tree import Name, Node, call

POINTS = 20_000
MAX_LEAVES = 12
GOOD_ENOUGH = 0.995  # agreement, for all limits together
WORTH_A_BOUND = 0.003  # agreement
DIGITS = 3


class Bound(NamedTuple):
    """One side of a box: an input lies above or below a value."""

    column: int
    above: bool
    value: float


Box = tuple[Bound, ...]


class StandIn(NamedTuple):
    """The boxes of inputs that a network forbids, and how closely they match it."""

    boxes: list[Box]
    agreement: float  # with the network on fresh points, the forbidden and the allowed counting equally
    budget: int | None = None  # of steps in an episode that may be inside a box

    def text(self, symbols: Sequence[str]) -> str:
        """In the rule language: a step must be outside each box."""
        if not self.boxes or () in self.boxes:
            return "0 > 1" if self.boxes else NOTHING
        clauses = [reduce(partial(call, "or"), (_kept(bound, symbols) for bound in box)) for box in self.boxes]
        free = reduce(partial(call, "and"), clauses)
        return text(free if self.budget is None else call("<=", call("total", call("not", free)), self.budget))

    def caveated(self, symbols: Sequence[str]) -> str:
        """With a comment that goes wherever the text does."""
        caveat = f"only a stand-in for the network, with which it agrees on {self.agreement:.1%} of steps"
        return f"{self.text(symbols)}  # {caveat}" if self.boxes else NOTHING


def _kept(bound: Bound, symbols: Sequence[str]) -> Node:
    return call("<=" if bound.above else ">=", Name(symbols[bound.column]), bound.value)


def fit_stand_in(model: NetworkConstraint, steps: Array, rng: np.random.Generator) -> StandIn:
    """`steps` are real ones. The rule holds among them, and over the ranges that they span."""
    points, boxes = _points(model, steps, rng), []
    for columns, costs in zip(model.columns, model.costs_by_term(model.scaled(torch.as_tensor(points))), strict=True):
        target = 1 - (1 - GOOD_ENOUGH) / len(model.columns)
        boxes += _fit_boxes(points, columns, costs.numpy() > FORBIDDEN, target)
    fresh = _points(model, steps, rng)
    return StandIn(boxes, _agreement(boxes, fresh, model.on_inputs(model.costs, fresh) > FORBIDDEN), model.budget)


def spread_between(low: Array, high: Array, shares: Array, spaces: Spaces) -> Array:
    """Evenly for a user's environment. For a robot, whose position has no bound, with more detail near zero."""
    if spaces.parts:
        return low + shares * (high - low)
    return np.sinh(np.arcsinh(low) + shares * (np.arcsinh(high) - np.arcsinh(low)))


def _points(model: NetworkConstraint, steps: Array, rng: np.random.Generator) -> Array:
    """Half are real steps, and half are spread over their range."""
    half = fewer_if_wide(POINTS // 2, steps.shape[1])
    spread = spread_between(steps.min(0), steps.max(0), rng.random((half, steps.shape[1])), model.spaces)
    return np.concatenate([rng.choice(steps, half), spread], dtype=model.spaces.dtype)


def _fit_boxes(points: Array, columns: tuple[int, ...], forbidden: Array, target: float) -> list[Box]:
    from sklearn.tree import DecisionTreeClassifier  # here, so that loading a network does not wait for it

    if forbidden.all() or not forbidden.any():
        return [()] if forbidden.any() else []
    # An input such as a pressure varies only in its later digits.
    digits = DIGITS + np.log10(np.maximum(1, np.abs(points).max(0) / np.ptp(points, axis=0).clip(min=1e-30))).astype(
        int
    )
    origin = points.mean(0, dtype=float)  # since a tree works in float32
    for leaves in range(2, MAX_LEAVES + 1):
        tree = DecisionTreeClassifier(max_leaf_nodes=leaves, class_weight="balanced", random_state=0)
        boxes = list(
            _forbidden_leaves(tree.fit(points[:, columns] - origin[[*columns]], forbidden), columns, digits, origin)
        )
        if _agreement(boxes, points, forbidden) >= target:
            break
    return sorted(_pruned(boxes, points, forbidden))


def _forbidden_leaves(
    fitted: Any, columns: tuple[int, ...], digits: Array, origin: Array, node: int = 0, box: Box = ()
) -> Iterator[Box]:
    tree = fitted.tree_
    if tree.children_left[node] < 0:
        if tree.value[node, 0].argmax():
            yield tuple(sorted(box))
        return
    column = columns[tree.feature[node]]
    value = float(f"{origin[column] + tree.threshold[node]:.{digits[column]}g}")
    for above, child in ((False, tree.children_left[node]), (True, tree.children_right[node])):
        looser = [bound for bound in box if bound[:2] != (column, above)]
        yield from _forbidden_leaves(fitted, columns, digits, origin, child, (*looser, Bound(column, above, value)))


def _pruned(boxes: list[Box], points: Array, forbidden: Array) -> list[Box]:
    """Drop or join boxes, and drop bounds, one at a time, while the agreement stays about what it was."""
    least = _agreement(boxes, points, forbidden) - WORTH_A_BOUND
    while boxes:
        options = []
        for index, box in enumerate(boxes):
            rest = boxes[:index] + boxes[index + 1 :]
            options += [rest, *([*rest, box[:at] + box[at + 1 :]] for at in range(len(box)))]
        for pair in combinations(boxes, 2):
            options.append([*(box for box in boxes if box not in pair), _around(*pair)])
        best = max(options, key=lambda option: _agreement(option, points, forbidden))
        if _agreement(best, points, forbidden) < least:
            break
        boxes = best
    return boxes


def _around(first: Box, second: Box) -> Box:
    """The least box that holds both."""
    return tuple((min if one.above else max)(one, other) for one in first for other in second if one[:2] == other[:2])


def _agreement(boxes: Sequence[Box], points: Array, forbidden: Array) -> float:
    inside = np.zeros(len(points), bool)
    for box in boxes:
        inside |= np.all([(points[:, column] > value) == above for column, above, value in box], axis=0)
    return float(np.mean([(inside == forbidden)[rows].mean() for rows in (forbidden, ~forbidden) if rows.any()]))
