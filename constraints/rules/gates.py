"""Bounds that depend on another input: in one mode or zone only, or along a curve."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from icrl.constraints.rules.envelopes import envelope
from icrl.constraints.rules.formulas import Formula, number
from icrl.constraints.rules.screen import KEPT, Screen, best_of
from icrl.constraints.rules.terms import Inequality
from icrl.core.types import Array

BINS = 16
SIDES = (("{}", True), ("{}", False), ("abs({})", True))


def gates(screen: Screen, usable: Sequence[int], modes: Sequence[int]) -> Iterator[Formula]:
    """Bounds on the `usable` atoms that depend on one of `modes`."""
    if not usable:
        return

    def sided(rows: Array) -> Array:
        return np.concatenate([rows, -rows, abs(rows)])

    shown, played = sided(screen.shown[usable]), sided(screen.rows[usable, screen.split :])
    texts = [(text.format(screen.atoms[at]), above) for text, above in SIDES for at in usable]
    columns, sample = np.tile(usable, len(SIDES)), sided(screen.rows[usable, : screen.split])
    # The size of an input is the input itself unless it takes both signs.
    distinct = np.concatenate([[True] * 2 * len(usable), (shown[: 2 * len(usable)].max(1) > 0).reshape(2, -1).all(0)])
    spans, curves = [], np.zeros((len(shown), len(screen.atoms)))
    for gate, keys in zip(modes, screen.whole[modes], strict=True):
        edges = _edges(keys[: screen.split])
        own, bins = np.split(np.searchsorted(edges, keys), [screen.split])
        halves = _highest(sample, 2 * own + screen.owners % 2, 2 * len(edges) + 2).reshape(len(sample), -1, 2)
        highest = np.fmax.reduce(halves, -1)
        # Where two halves of the episodes disagree on the highest, fresh ones will pass it too.
        doubt = np.nan_to_num(np.ptp(halves, axis=-1)).mean(-1, keepdims=True)
        possible = distinct & (columns != gate) & (screen.steered[columns] | screen.steered[gate]) & (len(edges) > 0)
        curves[:, gate] = promise = possible * screen.share(played > (highest + doubt)[:, bins])
        ends = np.array([pair for pair in combinations(range(len(edges) + 2), 2) if pair != (0, len(edges) + 1)])
        for (row,) in best_of(promise):
            bounds = np.array([np.fmax.reduce(highest[row, first:last]) for first, last in ends]) + doubt[row]
            scores = screen.share((ends[:, :1] <= bins) & (bins < ends[:, 1:]) & (played[row] > bounds[:, None]))
            spans.append((scores.max(), row, gate, np.concatenate([[-np.inf], edges, [np.inf]])[ends[scores.argmax()]]))
        curves[:, gate] *= (len(edges) > 2) * screen.steered[columns]
    for score, row, gate, span in sorted(spans, key=lambda one: -one[0])[: 3 * KEPT]:
        if score > 0 and (conditions := _widened(screen, shown[row], gate, span)):
            yield Formula("gate", *texts[row], conditions)
    for row, gate in best_of(curves):
        (text, above), name = texts[row], screen.atoms[gate]
        fit = envelope((screen.shown[gate], shown[row]), screen.shown_owners)
        if fit is not None:
            expression = f"{text} - {fit.written(name, 1 if above else -1)}"
            yield Formula("envelope", expression, above, margin=fit.margin)


def _highest(rows: Array, bins: Array, count: int) -> Array:
    """Of each row in each bin, or NaN."""
    order, highest = np.argsort(bins, kind="stable"), np.full((len(rows), count), np.nan)
    filled, starts = np.unique(bins[order], return_index=True)
    highest[:, filled] = np.fmax.reduceat(rows[:, order], starts, axis=1)
    return highest


def _edges(keys: Array) -> Array:
    """Between values that occur, so that no bin is empty."""
    values = np.unique(keys[~np.isnan(keys)])
    if len(values) > BINS:
        shares = np.linspace(0, 1, BINS + 1)[1:-1]
        cuts = (np.nanquantile(keys, shares) + np.quantile(values, shares) + values[0] + shares * np.ptp(values)) / 3
        places = np.unique(np.searchsorted(values, cuts).clip(1, len(values) - 1))
        return (values[places - 1] + values[places]) / 2
    return (values[:-1] + values[1:]) / 2


def _widened(screen: Screen, values: Array, gate: int, span: Array) -> tuple[Inequality, ...]:
    """The stretch reaches out to the nearest steps at which the expert is past the bound."""
    keys, size = screen.shown[gate], screen.size[gate]
    inside = (span[0] < keys) & (keys <= span[1])
    past = keys[values > np.fmax.reduce(values[inside], initial=-np.inf) + 0.02 * np.nanstd(values)]
    conditions = []
    for sign, outside in ((1, past[past <= span[0]]), (-1, past[past > span[1]])):
        if len(outside) and inside.any():
            nearest = (sign * outside).max()
            further = (sign * keys)[sign * keys > nearest].min()
            edge = sign * max((nearest + further) / 2, min(nearest + 0.03 * size, (sign * keys[inside]).min()))
            precision = max(0.01 * size, (further - nearest) / 4)
            conditions.append(Inequality(screen.atoms[gate], sign > 0, number(edge, precision), float(0.1 * size)))
    return tuple(conditions)
