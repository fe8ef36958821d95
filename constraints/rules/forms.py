"""Terms on a few inputs together: products, ratios, distances and slanted bounds."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from icrl.constraints.rules.formulas import Formula, signed
from icrl.constraints.rules.screen import KEPT, Screen, best_of
from icrl.core.arrays import needs_double
from icrl.core.types import Array

ANGLES = 8
MIRRORED = 0.15  # how far the two extremes of a slanted bound on a size may differ
MAX_DIFFERENCES = 50
PAIRED = {
    "{0}*{1}": lambda x, y: x * y,
    "abs({0}*{1})": lambda x, y: abs(x * y),
    "{0} - {1}": lambda x, y: x - y,
    "{0} + {1}": lambda x, y: x + y,
    "abs({0} - {1})": lambda x, y: abs(x - y),
    "abs({0} + {1})": lambda x, y: abs(x + y),
    "hypot({0}, {1})": lambda x, y: np.sqrt(x * x + y * y),
}
ORDERED = {
    "{0}/{1}": lambda x, y: x / y,
    "{0}**2*{1}": lambda x, y: x * x * y,
    "{0}**2*abs({1})": lambda x, y: x * x * abs(y),
    "{0}**2/{1}": lambda x, y: x * x / y,
}
# What a third input can do to the best pairs.
EXTENDED = {
    "({0})*{1}": lambda x, y: x * y,
    "({0})/{1}": lambda x, y: x / y,
    "hypot({0}, {1})": PAIRED["hypot({0}, {1})"],
}


def pairings(screen: Screen, usable: Sequence[int]) -> Iterator[Formula]:
    """Products, ratios and the like, which have no number to fit."""
    rows, names = screen.rows[usable], [screen.atoms[at] for at in usable]
    rows = rows if needs_double(rows[:, : screen.split].T) else rows.astype(np.float32)
    shown, steered, places = rows[:, : screen.split], screen.steered[usable], np.arange(len(rows))
    one_signed, forms = (shown.min(1) > 0) | (shown.max(1) < 0), list((PAIRED | ORDERED).items())
    scores = np.zeros((len(forms), len(rows), len(rows), 2))
    for index, (text, function) in enumerate(forms):
        fits = one_signed if "/" in text else ~one_signed if "abs({1})" in text else True
        for first in range(len(rows)):
            others = (places > first if text in PAIRED else places != first) & fits & (steered | steered[first])
            if others.any():
                scores[index, first, others] = screen.sides(function(rows[first], rows[others]))
    # Many forms tie on one pair, and would crowd out the other pairs.
    for rank, (first, second) in enumerate(best_of(scores.max((0, 3)), 2 * KEPT)):
        for index, side in best_of(scores[:, first, second], 2):
            text, values = forms[index][0].format(names[first], names[second]), forms[index][1](*rows[[first, second]])
            yield Formula("pair", text, not side)
            for wider, function in EXTENDED.items() if rank < 3 else ():
                possible = (one_signed | ("/" not in wider)) & (places != first) & (places != second)
                longer = screen.sides(function(values, rows))[:, side] * possible
                if longer.max() > 1.2 * scores[index, first, second, side]:
                    yield Formula("triple", wider.format(text, names[longer.argmax()]), not side)


class Direction(NamedTuple):
    score: float
    columns: list[int]
    weights: Array


def lines(screen: Screen, usable: Sequence[int]) -> Iterator[Formula]:
    """Slanted bounds on two inputs and on three."""
    for _, columns, weights in _directions(screen, screen.scaled, _pairs(screen, usable), usable):
        lead, *rest = np.argsort(-abs(weights))
        raw = weights / screen.size[columns]
        slopes = "".join(signed(float(f"{raw[at] / raw[lead]:.3g}"), screen.atoms[columns[at]]) for at in rest)
        form, text = "plane" if rest[1:] else "line", screen.atoms[columns[lead]] + slopes
        yield Formula(form, text, bool(raw[lead] > 0))
        values = raw @ screen.shown[columns]
        if abs(np.nanmax(values) + np.nanmin(values)) < MIRRORED * np.nanmax(values):
            yield Formula(form, f"abs({text})", True)


def parabolas(screen: Screen, usable: Sequence[int]) -> Iterator[Formula]:
    """The same between one input and another's square, as in a braking distance.

    The square keeps the input's sign, since braking is a matter of one direction.
    """
    squares = screen.rows * abs(screen.rows)
    sizes = np.nanstd(squares[:, : screen.split], axis=1)
    scaled = (squares - np.nanmean(squares[:, : screen.split], 1, keepdims=True)) / sizes[:, None]
    low, high, count = np.nanmin(screen.shown, 1), np.nanmax(screen.shown, 1), len(squares)
    curved = [
        at for at in usable if screen.steered[at] and (1.5 * low[at] < high[at] > 0 or low[at] < 1.5 * high[at] < 0)
    ]
    pairs = [(at, count + other) for at in usable for other in curved if at != other]
    both = np.concatenate([screen.scaled, scaled.astype(np.float32)])
    for _, (at, other), weights in _directions(screen, both, pairs, [], KEPT // 2):
        square, name = weights[1] / sizes[other - count], screen.atoms[other - count]
        slope = signed(float(f"{weights[0] / screen.size[at] / square:.3g}"), screen.atoms[at])
        text = f"{name}**2" if low[other - count] >= 0 else f"{name}*abs({name})"
        yield Formula("parabola", text + slope, bool(square > 0))


def powers(screen: Screen, usable: Sequence[int]) -> Iterator[Formula]:
    """The same between the logarithms of inputs that are positive and vary enough for that to differ."""
    low, high = np.nanmin(screen.shown, 1), np.nanmax(screen.shown, 1)
    positive, logs = [at for at in usable if 0 < 1.5 * low[at] < high[at]], np.log(screen.rows)
    sizes = logs[:, : screen.split].std(1)
    scaled = (logs - logs[:, : screen.split].mean(1, keepdims=True)) / sizes[:, None]
    for _, columns, weights in _directions(screen, scaled.astype(np.float32), _pairs(screen, positive), positive, 2):
        lead, *rest = np.argsort(-abs(weights))
        raw = weights / sizes[columns]
        factors = "".join(f"*{screen.atoms[columns[at]]}**{raw[at] / raw[lead]:.3g}" for at in rest)
        yield Formula("power", screen.atoms[columns[lead]] + factors, bool(raw[lead] > 0))


def _pairs(screen: Screen, usable: Sequence[int]) -> list[tuple[int, ...]]:
    return screen.steers(combinations(usable, 2))


def _directions(
    screen: Screen, scaled: Array, twos: Sequence[tuple[int, ...]], usable: Sequence[int], kept: int = KEPT
) -> list[Direction]:
    """The best of `twos`, and of the triples of `usable`. Whitened, it tries where the expert's steps are thin."""
    shown, played = np.split(np.nan_to_num(scaled, posinf=0, neginf=0), [screen.split], axis=1)
    shown = shown[:, screen.settled]
    covariance = np.atleast_2d(np.cov(shown)) + 1e-3 * np.eye(len(shown))
    angles = (np.arange(ANGLES) + 0.5) * np.pi / ANGLES

    def whitening(columns: list[int]) -> Array:
        sizes, axes = np.linalg.eigh(covariance[np.ix_(columns, columns)])
        return (axes / np.sqrt(sizes) @ axes.T).astype(np.float32)

    def coarse(columns: list[int], tried: Array) -> Direction:
        scores = screen.sides(tried.astype(np.float32) @ scaled[columns])
        best, side = np.unravel_index(scores.argmax(), scores.shape)
        return Direction(float(scores.max()), columns, tried[best] * (-1 if side else 1))

    def fine(found: Sequence[Direction]) -> list[Direction]:
        results, uses = list[Direction](), Counter[frozenset[int]]()
        for _, columns, weights in sorted(found, key=lambda one: -one.score):
            # One telling pair, with any third input, would crowd out the other triples.
            uses.update(parts := list(map(frozenset, combinations(columns, 2))))
            if max(map(uses.__getitem__, parts)) > 2 or len(results) >= 3 * kept // 2:
                uses.subtract(parts)
                continue
            white = whitening(columns)
            start, rows = np.linalg.solve(white, weights), white @ scaled[columns]
            score, best = screen.refined(lambda tried, rows=rows: tried @ rows, start / np.linalg.norm(start), 0.3)  # type: ignore[misc]
            results += [Direction(score, columns, best @ white)] * (score > 0)
        return sorted(results, key=lambda one: -one.score)[:kept]

    turns = np.column_stack([np.cos(angles), np.sin(angles)])
    pairs = fine([coarse(list(two), turns @ whitening(list(two))) for two in twos])
    triples = np.array(screen.steers(combinations(usable, 3)), int).reshape(-1, 3)
    # Fisher's discriminant ranks all triples at once. The best pairs also try each third input.
    blocks = covariance[triples[:, :, None], triples[:, None]]
    shifts = (played.mean(1) - shown.mean(1))[triples]
    fisher = np.linalg.solve(blocks, shifts[..., None])[..., 0]
    starts = [(triples[at].tolist(), fisher[at]) for at in np.argsort(-(fisher * shifts).sum(1))[: 8 * kept]]
    for _, columns, weights in pairs[: 2 * kept // 3]:
        starts += [([*columns, third], np.append(weights, 0)) for third in usable if third not in columns]
    found: dict[frozenset[int], Direction] = {}
    for columns, weights in starts:
        white = whitening(columns)
        start = np.linalg.solve(white, weights)
        tried = start / (np.linalg.norm(start) + 1e-12) + 0.4 * screen.rng.standard_normal((ANGLES, 3))
        one = coarse(columns, np.vstack([weights, tried @ white]))
        found[frozenset(columns)] = max(one, found.get(frozenset(columns), one), key=lambda each: each.score)
    return pairs + fine(list(found.values()))


def distances(screen: Screen, usable: Sequence[int]) -> Iterator[Formula]:
    """Between two points, in a plane or in space. Coordinates that can be subtracted have ranges that meet."""
    low, high = np.nanmin(screen.shown, 1), np.nanmax(screen.shown, 1)

    def unlike(pair: tuple[int, ...]) -> float:
        sizes, centres = screen.size[list(pair)], screen.centre[list(pair)]
        return float(np.ptp(np.log(sizes)) + np.ptp(centres) / sizes.sum())

    meeting = [(i, j) for i, j in screen.steers(combinations(usable, 2)) if low[i] < high[j] and low[j] < high[i]]
    pairs = sorted(meeting, key=unlike)[:MAX_DIFFERENCES]
    squares = np.array([(screen.rows[i] - screen.rows[j]) ** 2 for i, j in pairs], np.float32)

    def with_another(chosen: Sequence[int], among: int) -> Array:
        scores, taken = np.zeros((len(pairs), 2)), {column for at in chosen for column in pairs[at]}
        if others := [other for other in range(among) if not taken & set(pairs[other])]:
            scores[others] = screen.sides(squares[chosen].sum(0) + squares[others])
        return scores

    def formula(chosen: Sequence[int], side: int) -> Formula:
        parts = (" - ".join(screen.atoms[column] for column in pair) for pair in sorted(pairs[at] for at in chosen))
        return Formula("distance", f"hypot({', '.join(parts)})", not side)

    scores = np.array([with_another([at], at) for at in range(len(pairs))])
    for *both, side in best_of(scores):
        yield formula(both, side)
        if (third := with_another(both, len(pairs))[:, side]).max() > 1.2 * scores[*both, side]:
            yield formula([*both, int(third.argmax())], side)
