"""The term of last resort: a piecewise-linear envelope, laid smoothly over the expert's steps."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from icrl.constraints.rules.rounding import rounded
from icrl.constraints.rules.terms import Term
from icrl.core.types import Array
from icrl.language.printer import text
from icrl.language.reading import parsed
from icrl.language.tree import Node, Number, call, children, is_call

KNOTS = 61
END_KNOTS = 15  # over which the slope at an end is taken
FOLDS = 5  # for cross-validation
CURVATURES = (4, 16, 64, 256)  # of the curve's deepest valleys, with both ranges as 1
SMOOTHNESS_WORTH = 0.01  # the share of the values' range that a smoother curve may leave in further room
HELD_OUT_COVERAGE = 0.975  # of the steps that a fit did not see
ROOM = 0.75  # of its caution, by which a chosen envelope moves out


class Envelope(NamedTuple):
    """A piecewise-linear curve."""

    knots: Array
    heights: Array

    def written(self, argument: str, sign: int) -> str:
        knot_precision, height_precision = 1e-4 * np.ptp(self.knots), 1e-3 * np.ptp(self.heights) or 1e-9
        points = [
            f"{rounded(knot, knot_precision):.15g}, {rounded(height, height_precision):.15g}"
            for knot, height in zip(self.knots, sign * self.heights, strict=True)
        ]
        return f"curve({argument}, {', '.join(points)})"


def fit_envelope(points: tuple[Array, Array], owners: Array) -> Envelope | None:
    """The lowest curve over the points (x, y) that a parabola, lowered from above, can trace.

    The narrower the parabola, the less room it leaves above them, and the more room held-out episodes need above it.
    `owners` has the episode of each point.
    """
    known = np.isfinite(points).all(0)
    x, y, owners = points[0][known], points[1][known], owners[known]
    if not known.any() or not np.ptp(x) or not np.ptp(y):
        return None
    knots = np.linspace(x.min(), x.max(), KNOTS)
    width, height = np.ptp(knots), np.ptp(np.quantile(y, [0.02, 1.0])) or np.ptp(y)
    folds = (owners if owners.max() else np.arange(len(x)) // 10) % FOLDS

    # Only the highest point of each fold in each thin slice can touch the curve.
    slices = FOLDS * ((x - knots[0]) / width * 4 * KNOTS).astype(int) + folds
    order = np.lexsort((-y, slices))
    tops = order[np.unique(slices[order], return_index=True)[1]]
    segments = (np.searchsorted(knots, x[tops]) - 1).clip(0, KNOTS - 2)

    centres = np.linspace(knots[0] - width / 8, knots[-1] + width / 8, 3 * KNOTS)  # of the parabolas
    squares_at_tops = ((x[tops, None] - centres) / width) ** 2
    squares_at_knots = ((knots[:, None] - centres) / width) ** 2

    def traced(curvature: float, rows: Array) -> Array:
        """The curve's heights, over these of the `tops`."""
        vertices = (y[tops[rows], None] - curvature * squares_at_tops[rows]).max(0, initial=y.min() - curvature)
        heights, lift = (vertices + curvature * squares_at_knots).min(1), np.zeros(KNOTS)
        nearest_knots = np.stack([segments[rows], segments[rows] + 1])
        visited = np.unique(nearest_knots)
        if len(visited):  # where the expert never was, nothing is known against it
            heights = np.maximum(heights, np.interp(knots, knots[visited], heights[visited]))
        # A straight piece between two knots cuts off any peak there.
        above = y[tops[rows]] - np.interp(x[tops[rows]], knots, heights)
        np.maximum.at(lift, nearest_knots, np.stack([above, above]))
        return heights + lift

    fits = []
    for curvature in height * np.array(CURVATURES):
        heights = traced(curvature, np.ones(len(tops), bool))
        without_fold = (traced(curvature, folds[tops] != fold) for fold in range(FOLDS))
        errors = [(y - np.interp(x, knots, curve))[folds == fold] for fold, curve in enumerate(without_fold)]
        held_out_room = max(0.0, float(np.quantile(np.concatenate(errors), HELD_OUT_COVERAGE)))
        room = np.mean(np.interp(x, knots, heights) - y)
        fits.append((room + 1.5 * held_out_room, Envelope(knots, heights)))
    least = min(room for room, _ in fits)
    return next(fit for room, fit in fits if room <= least + SMOOTHNESS_WORTH * height)


def is_envelope(formula: Node) -> bool:
    return any(is_call(one, "curve") for one in children(formula))


def for_new_episodes(term: Term) -> Term:
    """A chosen term as it is to be enforced. Any but an envelope has room for new episodes, and holds past its data.

    An envelope hugs the expert so closely that a third of new episodes would touch it somewhere.
    """
    if not is_envelope(parsed(term.limit.expression)):
        return term
    room = ROOM * term.caution
    return _continued(replace(term.eased(room), caution=term.caution + room))


def _continued(term: Term) -> Term:
    """Let an envelope go on tightening past the expert's range. If it were level, it would allow some speed at any gap.

    The search does without these slopes, since they would take the credit of a plain bound.
    """
    bounded, curve = children(parsed(term.limit.expression))
    argument, *numbers = children(curve)
    points = np.reshape([one.value for one in numbers if isinstance(one, Number)], (-1, 2))
    ends = points[[0, -1]]
    onwards = (ends - points[[END_KNOTS, -1 - END_KNOTS]]) * (KNOTS - 1) / END_KNOTS  # as far again as the range
    loosens = term.limit.sign * onwards[:, 1] >= 0
    onwards[loosens, 1] = 0
    precisions = (1e-4 * np.ptp(points, axis=0)).clip(min=1e-12)
    first, last = (list(map(rounded, point, precisions)) for point in ends + onwards)
    expression = call("-", bounded, call("curve", argument, *first, *numbers, *last))
    return replace(term, limit=replace(term.limit, expression=text(expression)))
