"""The term of last resort: a piecewise-linear envelope, laid smoothly over the expert's steps."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from icrl.constraints.rules.rounding import number
from icrl.constraints.rules.terms import Term
from icrl.core.types import Array
from icrl.language.printer import text
from icrl.language.reading import parsed
from icrl.language.tree import Node, Number, call, children, is_call

KNOTS = 61
END = 15  # knots, over which the slope at an end is taken
FOLDS = 5
CURVATURES = (4, 16, 64, 256)  # of its deepest valleys, with both ranges as 1
SMOOTHER = 0.01  # of the values' range, that a smoother curve may leave in further room
ALLOWED = 0.975  # of the steps that a fit did not see
ROOM = 0.75  # of its caution, by which a chosen envelope moves out


class Envelope(NamedTuple):
    knots: Array
    heights: Array
    margin: float

    def written(self, argument: str, sign: int) -> str:
        precisions = 1e-4 * np.ptp(self.knots), 1e-3 * np.ptp(self.heights) or 1e-9
        points = zip(self.knots, sign * self.heights, strict=True)
        numbers = (f"{number(value, at):.15g}" for point in points for value, at in zip(point, precisions, strict=True))
        return f"curve({argument}, {', '.join(numbers)})"


def fit_envelope(shown: tuple[Array, Array], owners: Array) -> Envelope | None:
    """The lowest curve over the points `shown` that a parabola, lowered from above, can trace.

    The narrower the parabola, the less room it leaves above them, and the more room held-out episodes need above it.
    """
    known = np.isfinite(shown).all(0)
    (keys, values), owners = (part[known] for part in shown), owners[known]
    if not known.any() or not np.ptp(keys) or not np.ptp(values):
        return None
    knots = np.linspace(keys.min(), keys.max(), KNOTS)
    width, height = np.ptp(knots), np.ptp(np.quantile(values, [0.02, 1.0])) or np.ptp(values)
    folds = (owners if owners.max() else np.arange(len(keys)) // 10) % FOLDS
    # Only the highest point of each thin slice can touch the curve.
    slices = FOLDS * ((keys - knots[0]) / width * 4 * KNOTS).astype(int) + folds
    order = np.lexsort((-values, slices))
    tops = order[np.unique(slices[order], return_index=True)[1]]
    centres = np.linspace(knots[0] - width / 8, knots[-1] + width / 8, 3 * KNOTS)

    def squares(places: Array) -> Array:
        return ((places[:, None] - centres) / width) ** 2

    to_tops, to_knots, found = squares(keys[tops]), squares(knots), []
    spans = (np.searchsorted(knots, keys[tops]) - 1).clip(0, KNOTS - 2)

    def traced(curvature: float, rows: Array) -> Array:
        resting = (values[tops[rows], None] - curvature * to_tops[rows]).max(0, initial=values.min() - curvature)
        heights, lift = (resting + curvature * to_knots).min(1), np.zeros(KNOTS)
        seen = np.unique([spans[rows], spans[rows] + 1])
        if len(seen):  # where the expert never was, nothing is known against it
            heights = np.maximum(heights, np.interp(knots, knots[seen], heights[seen]))
        # A straight piece between two knots cuts off any peak there.
        above = values[tops[rows]] - np.interp(keys[tops[rows]], knots, heights)
        np.maximum.at(lift, np.stack([spans[rows], spans[rows] + 1]), np.stack([above, above]))
        return heights + lift

    for curvature in height * np.array(CURVATURES):
        *partial, heights = (traced(curvature, folds[tops] != fold) for fold in range(FOLDS + 1))
        errors = [(values - np.interp(keys, knots, curve))[folds == fold] for fold, curve in enumerate(partial)]
        margin = max(0.0, float(np.quantile(np.concatenate(errors), ALLOWED)))
        room = np.mean(np.interp(keys, knots, heights) - values)
        found.append((room + 1.5 * margin, Envelope(knots, heights, margin)))
    least = min(room for room, _ in found)
    return next(fit for room, fit in found if room <= least + SMOOTHER * height)


def is_envelope(formula: Node) -> bool:
    return any(is_call(one, "curve") for one in children(formula))


def for_new_episodes(term: Term) -> Term:
    """A chosen term as it is to be enforced. A plain bound already has room for them, and holds past its data.

    An envelope hugs the expert so closely that a third of new episodes would touch it somewhere.
    """
    if not is_envelope(parsed(term.limit.expression)):
        return term
    room = ROOM * term.caution
    return _continued(replace(term.eased(room), caution=term.caution + room))


def _continued(term: Term) -> Term:
    """It goes on tightening past the expert's range. Level, it would allow some speed at any gap.

    In the search, these slopes would take the credit of a plain bound.
    """
    bounded, curve = children(parsed(term.limit.expression))
    argument, *numbers = children(curve)
    points = np.reshape([one.value for one in numbers if isinstance(one, Number)], (-1, 2))
    ends, sign = points[[0, -1]], 1 if term.limit.above else -1
    onwards = (ends - points[[END, -1 - END]]) * (KNOTS - 1) / END  # as far again as the expert's range
    onwards[:, 1] *= sign * onwards[:, 1] < 0
    precisions = (1e-4 * np.ptp(points, axis=0)).clip(min=1e-12)
    first, last = (list(map(number, point, precisions)) for point in ends + onwards)
    expression = call("-", bounded, call("curve", argument, *first, *numbers, *last))
    return replace(term, limit=replace(term.limit, expression=text(expression)))
