"""The sharp edges of the data: where an input's values stop short, everywhere or along a stretch of another input."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from icrl.constraints.rules.formulas import number
from icrl.constraints.rules.knowledge import Knowledge
from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Inequality, Term, names_in
from icrl.core.spaces import Spaces
from icrl.core.types import Array
from icrl.language import tree

# The tail past the 95% quantile, over the way there from the median: 0.8 for a bell curve, and 0.1 for an even spread.
SHARP = 0.42
FEWEST_STEPS, FEWEST_VALUES, FEWEST_VISITS = 200, 9, 5
BINS, FEWEST_BINS = 16, 4
LEVEL, APART = 0.12, 0.2  # of the spread: how far one edge may waver, and how far the data must pass it elsewhere
MOST_ENDS = 0.5  # of the visits to an edge, that may be an episode's start or end
MOSTLY = 0.5  # of the steps, in which an input must have a value
MOST_STEPS, MOST_KEYS, MOST_TERMS = 100_000, 32, 64


def edges(steps: Steps, spaces: Spaces, knowledge: Knowledge) -> list[Term]:
    coverage, features, allowed = knowledge.leeway.coverage, knowledge.features, set(knowledge.inputs or spaces.symbols)
    atoms = [atom for atom in (*features, *spaces.symbols) if names_in(atom, features) <= allowed]
    rows = slice(None, None, 1 + len(steps.times) // MOST_STEPS)
    values = {atom: steps.values(atom) for atom in atoms}
    values = {
        atom: one
        for atom, one in values.items()
        if np.isfinite(one).mean() > MOSTLY and len(np.unique(one[rows])) >= FEWEST_VALUES
    }
    # A feature may have no value in a few rows, as a ratio at a standstill. They are no edge.
    values = {atom: np.where(np.isfinite(one), one, np.median(one[np.isfinite(one)])) for atom, one in values.items()}
    found = []
    for atom, sign in ((atom, sign) for atom in values for sign in (1, -1) if sign != knowledge.never_worse.get(atom)):
        own = sign * values[atom]
        keys = [key for key in values if key not in (atom, *spaces.action_symbols)][:MOST_KEYS]
        stretches = [one for key in keys for one in _stretches(own, values[key], key, rows)]
        stretches = sorted(stretches, key=lambda one: -one[1].sum())[:1]
        elsewhere = own[rows][~stretches[0][1][rows]] if stretches else own[rows]
        for where, inside in stretches + [((), np.ones(len(own), bool))] * _is_sharp(elsewhere):
            top, spread = float(np.quantile(own[inside], coverage, method="higher")), float(own[inside].std())
            # An input that never moves in a zone, as a pump's flow while it is off, has no edge there.
            if spread > 0 and _is_visited(steps, inside & (own >= np.quantile(own[inside], 0.97))):
                bound = number(top + 0.02 * spread, 0.02 * spread)
                found.append(
                    Term(
                        Inequality(atom, sign > 0, sign * bound, spread),
                        where,
                        caution=0.1,
                        form="gate" if where else "bound",
                    )
                )
    stated = [set(tree.inputs(term, knowledge.given.definitions)) for term in knowledge.given.terms]
    return [term for term in found if term.inputs(features) not in stated][:MOST_TERMS]


def _is_sharp(values: Array) -> bool:
    middle, high, top = np.quantile(values, (0.5, 0.95, 0.998)) if len(values) >= FEWEST_STEPS else (0, 0, 1)
    return bool(top - high <= SHARP * (high - middle))


def _is_visited(steps: Steps, near: Array) -> bool:
    """Where recordings only begin or end, the edge is that of the recording."""
    arrivals = near & ~(np.roll(near, 1) & (steps.times > 0))
    ends = near[steps.starts].sum() + near[steps.starts + steps.lengths - 1].sum()
    visits = np.count_nonzero(steps.sums(near)) if len(steps.starts) >= 2 * FEWEST_VISITS else arrivals.sum()
    return bool(visits >= FEWEST_VISITS and ends <= MOST_ENDS * arrivals.sum())


def _stretches(own: Array, key: Array, name: str, rows: slice) -> Iterator[tuple[tuple[Inequality, ...], Array]]:
    """Runs of bins of `key` in which the edge is level and sharp, and that the data pass elsewhere."""
    cuts = np.quantile(key[rows], np.linspace(0, 1, BINS + 1))
    bins = np.searchsorted(cuts[1:-1], key[rows])
    if np.bincount(bins, minlength=BINS).min() < FEWEST_STEPS / 3:
        return
    tops = np.array([np.quantile(own[rows][bins == at], 0.998) for at in range(BINS)])
    spread = float(np.ptp(np.quantile(own[rows], (0.05, 0.95))))
    runs = set()
    for top in tops[tops < tops.max() - APART * spread]:
        below = (tuple(run) for inside, run in groupby(range(BINS), (tops <= top).__getitem__) if inside)
        runs |= {run for run in below if np.ptp(tops[list(run)]) < LEVEL * spread}  # a floor, and no slope
    for run in sorted(run for run in runs if len(run) >= FEWEST_BINS):
        precision, scale = 0.01 * float(np.ptp(cuts)), 0.05 * float(np.ptp(cuts))
        ends = [(True, cuts[run[0]])] * (run[0] > 0) + [(False, cuts[run[-1] + 1])] * (run[-1] < BINS - 1)
        where = tuple(Inequality(name, above, number(cut, precision), scale) for above, cut in ends)
        inside = np.all([(key > one.value) == one.above for one in where], axis=0)
        if _is_sharp(own[rows][inside[rows]]):
            yield where, inside
