"""The forms that a term can take, and a search of each for those that set the counterexamples apart."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from icrl.constraints.rules.screen import Screen
from icrl.constraints.rules.terms import Inequality
from icrl.core.types import Array

KEPT = 6  # of each form
ANGLES = 12
GATE_BINS = 12
MAX_DIFFERENCES = 60
PAIRED = {
    "{0}*{1}": lambda x, y: x * y,
    "abs({0}*{1})": lambda x, y: abs(x * y),
    "{0} - {1}": lambda x, y: x - y,
    "{0} + {1}": lambda x, y: x + y,
    "abs({0} - {1})": lambda x, y: abs(x - y),
    "hypot({0}, {1})": lambda x, y: np.sqrt(x * x + y * y),
}
ORDERED = {"{0}/{1}": lambda x, y: x / y, "{0}**2*{1}": lambda x, y: x * x * y, "{0}**2/{1}": lambda x, y: x * x / y}


class Formula(NamedTuple):
    """A term that still lacks its bound."""

    form: str
    expression: str
    above: bool
    conditions: tuple[Inequality, ...] = ()
    label: str = ""


def number(value: float, precision: float) -> float:
    """Rounded to a power of ten that is at most `precision`."""
    return round(float(value), -int(np.floor(np.log10(precision))))


def signed(value: float, factor: str = "") -> str:
    return f" {'-' if value < 0 else '+'} {abs(value):.10g}{factor and '*'}{factor}"


def _best(scores: Array, count: int = KEPT) -> list[tuple[int, ...]]:
    order = np.argsort(-scores, axis=None, kind="stable")[:count]
    return [tuple(map(int, np.unravel_index(at, scores.shape))) for at in order if scores.flat[at] > 0]


def pairings(screen: Screen, usable: Sequence[int]) -> Iterator[Formula]:
    """Products, ratios and the like, which have no number to fit."""
    rows, names = screen.rows[usable].astype(np.float32), [screen.atoms[at] for at in usable]
    shown = rows[:, : screen.split]
    one_signed, forms = (shown.min(1) > 0) | (shown.max(1) < 0), list((PAIRED | ORDERED).items())
    scores = np.zeros((len(forms), len(rows), len(rows), 2))
    with np.errstate(all="ignore"):
        for index, (text, function) in enumerate(forms):
            for first in range(len(rows)):
                others = np.flatnonzero(np.arange(len(rows)) > first if text in PAIRED else np.arange(len(rows)) != first)
                others = others[one_signed[others]] if "/" in text else others
                scores[index, first, others] = screen.sides(function(rows[first], rows[others]))
    # Many forms tie on one pair, and would crowd out the other pairs.
    for first, second in _best(scores.max((0, 3)), 2 * KEPT):
        for index, side in _best(scores[:, first, second], 2):
            yield Formula("pair", forms[index][0].format(names[first], names[second]), not side)


def lines(screen: Screen, usable: Sequence[int]) -> Iterator[Formula]:
    """Slanted bounds on two inputs, and on those two with a third."""
    angles = (np.arange(ANGLES) + 0.5) * np.pi / ANGLES
    turns = np.column_stack([np.cos(angles), np.sin(angles)]).astype(np.float32)
    covariance = np.atleast_2d(np.cov(np.nan_to_num(screen.scaled[:, : screen.split])))

    def whitening(columns: list[int]) -> Array:
        """So that the directions in which the expert's steps are thin get their share of the search."""
        sizes, axes = np.linalg.eigh(covariance[np.ix_(columns, columns)] + 1e-3 * np.eye(len(columns)))
        return (axes / np.sqrt(sizes) @ axes.T).astype(np.float32)

    def coarse(columns: list[int], tried: Array) -> tuple[float, list[int], Array]:
        scores = screen.sides(tried @ screen.scaled[columns])
        best, side = np.unravel_index(scores.argmax(), scores.shape)
        return float(scores.max()), columns, tried[best] * (-1 if side else 1)

    def fine(found: list[tuple[float, list[int], Array]], count: int) -> list[tuple[float, list[int], Array]]:
        results = []
        for _, columns, weights in sorted(found, key=lambda one: -one[0])[:count]:
            white = whitening(columns)
            start, rows = np.linalg.solve(white, weights), white @ screen.scaled[columns]
            score, best = screen.refined(lambda tried, rows=rows: tried @ rows, start / np.linalg.norm(start), 0.3)
            results += [(score, columns, best @ white)] * (score > 0)
        return sorted(results, key=lambda one: -one[0])

    pairs = fine([coarse(list(pair), turns @ whitening(list(pair))) for pair in combinations(usable, 2)], 2 * KEPT)
    triples = {}
    for _, columns, weights in pairs:
        for third in set(usable) - set(columns):
            both = [*columns, third]
            white = whitening(both)
            start = np.linalg.solve(white, [*weights, 0])
            tried = start / np.linalg.norm(start) + 0.4 * screen.rng.standard_normal((ANGLES, 3))
            triples[frozenset(both)] = max(
                coarse(both, (tried @ white).astype(np.float32)), triples.get(frozenset(both), (0,)), key=lambda x: x[0]
            )
    for _, columns, weights in pairs[:KEPT] + fine(list(triples.values()), KEPT):
        lead, *rest = np.argsort(-abs(weights))
        raw = weights / screen.size[columns]
        slopes = [signed(float(f"{raw[at] / raw[lead]:.3g}"), screen.atoms[columns[at]]) for at in rest]
        yield Formula(f"line{len(columns)}", screen.atoms[columns[lead]] + "".join(slopes), bool(raw[lead] > 0))


def distances(screen: Screen, usable: Sequence[int]) -> Iterator[Formula]:
    """Between two points. Coordinates that can be subtracted have ranges that meet."""
    shown = screen.whole[:, : screen.split]
    low, high = shown.min(1), shown.max(1)

    def apart(pair: tuple[int, ...]) -> float:
        first, second = pair
        return abs(np.log(screen.size[first] / screen.size[second])) + abs(
            screen.centre[first] - screen.centre[second]
        ) / (screen.size[first] + screen.size[second])

    meeting = [(i, j) for i, j in combinations(usable, 2) if low[i] < high[j] and low[j] < high[i]]
    pairs = sorted(meeting, key=apart)[:MAX_DIFFERENCES]
    squares = np.array([(screen.rows[i] - screen.rows[j]) ** 2 for i, j in pairs], np.float32)
    scores = np.zeros((len(pairs), len(pairs), 2))
    for at, pair in enumerate(pairs):
        others = [other for other in range(at) if not set(pair) & set(pairs[other])]
        scores[at, others] = screen.sides(squares[at] + squares[others])
    for *both, side in _best(scores):
        parts = (" - ".join(screen.atoms[column] for column in pairs[at]) for at in sorted(both, key=pairs.__getitem__))
        yield Formula("distance", f"hypot({', '.join(parts)})", not side)


def gates(screen: Screen, usable: Sequence[int]) -> Iterator[Formula]:
    """A bound that holds only in a mode, or along a stretch of another input."""
    rows, split = screen.rows[usable].astype(np.float32), screen.split
    rows = np.concatenate([rows, -rows, abs(rows)])
    texts = [(text.format(screen.atoms[at]), text != "{0} ") for text in ("{0}", "{0} ", "abs({0})") for at in usable]
    found = []
    for gate, keys in enumerate(screen.whole):
        edges = _edges(keys[:split])
        bins = np.searchsorted(edges, keys)
        order = np.argsort(bins[:split], kind="stable")
        highest = np.fmax.reduceat(rows[:, order], np.searchsorted(bins[order], np.arange(len(edges) + 1)), axis=1)
        own = np.tile(np.array(usable) == gate, 3)
        # Only the few rows that exceed the expert's highest bin by bin can gain from a gate.
        promise = np.where(own, 0, screen.share(rows[:, split:] > highest[:, bins[split:]]))
        spans = np.array([pair for pair in combinations(range(len(edges) + 2), 2) if pair != (0, len(edges) + 1)])
        inside = (spans[:, :1] <= bins[split:]) & (bins[split:] < spans[:, 1:]) if len(spans) else None
        for (row,) in _best(promise, 3) if inside is not None else ():
            bounds = np.array([highest[row, first:last].max() for first, last in spans])
            scores = screen.share(inside & (rows[row, split:] > bounds[:, None]))
            ends = np.concatenate([[-np.inf], edges, [np.inf]])[spans[scores.argmax()]]
            found.append((float(scores.max()), row, gate, ends))
    for score, row, gate, ends in sorted(found, key=lambda one: -one[0])[: 2 * KEPT]:
        if score > 0:
            expression, above = texts[row]
            yield Formula("gate", expression.strip(), above, _widened(screen, rows[row], gate, ends))


def _edges(keys: Array) -> Array:
    """Between values that occur, so that no bin is empty."""
    values = np.unique(keys)
    if len(values) > GATE_BINS:
        shares = np.linspace(0, 1, GATE_BINS + 1)[1:-1]
        cuts = (np.quantile(keys, shares) + np.quantile(values, shares) + values[0] + shares * np.ptp(values)) / 3
        places = np.unique(np.searchsorted(values, cuts).clip(1, len(values) - 1))
        return (values[places - 1] + values[places]) / 2
    return (values[:-1] + values[1:]) / 2


def _widened(screen: Screen, values: Array, gate: int, ends: Array) -> tuple[Inequality, ...]:
    """The stretch reaches out to the nearest steps at which the expert is past the bound."""
    keys, shown, size = screen.whole[gate, : screen.split], values[: screen.split], screen.size[gate]
    inside = (ends[0] < keys) & (keys <= ends[1])
    past = keys[shown > np.nanmax(shown[inside]) + 0.02 * np.nanstd(shown)]
    conditions = []
    for sign, outside in ((1, past[past <= ends[0]]), (-1, past[past > ends[1]])):
        if len(outside):
            nearest = (sign * outside).max()
            further = (sign * keys)[sign * keys > nearest].min()
            edge = sign * max((nearest + further) / 2, min(nearest + 0.03 * size, (sign * keys[inside]).min()))
            precision = max(0.01 * size, (further - nearest) / 4)
            conditions.append(Inequality(screen.atoms[gate], sign > 0, number(edge, precision), float(0.1 * size)))
    return tuple(conditions)
