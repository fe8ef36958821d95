"""Terms for a place on a map of two inputs: a disc, or a network where no short formula will do."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from scipy.spatial import KDTree
from sklearn.neural_network import MLPClassifier

from icrl.constraints.rules.forms import Formula, number, signed
from icrl.constraints.rules.screen import Screen
from icrl.core.types import Array

CELLS = 24
MAPS, NETWORKS = 5, 2
UNITS, FITTED_STEPS = 12, 1_000


def regions(screen: Screen, usable: Sequence[int], handicaps: Array) -> Iterator[Formula]:
    """`handicaps` has, for each atom, what a map loses by using it."""
    shown = screen.scaled[:, : screen.split]
    low, span = np.nanmin(shown, 1, keepdims=True), np.ptp(shown, axis=1, keepdims=True) * (1 + 1e-5) + 1e-9
    cells = np.nan_to_num((screen.scaled - low) / span * CELLS, nan=CELLS).astype(np.int32)
    folds = screen.owners % 4
    scores = {pair: _novelty(screen, cells[list(pair)], folds) for pair in combinations(usable, 2)}
    ranked = sorted((pair for pair in scores if scores[pair] > 0), key=lambda p: handicaps[list(p)].sum() - scores[p])
    for rank, pair in enumerate(ranked[:MAPS]):
        points = ((screen.whole[list(pair)].T - screen.centre[list(pair)]) / screen.size[list(pair)]).astype(np.float32)
        allowed, others = points[: screen.split], points[screen.split :]
        if not np.isfinite(points).all():
            continue
        depths = KDTree(allowed).query(others)[0]
        spacing = np.concatenate([_nearest(allowed[folds != fold], allowed[folds == fold]) for fold in range(4)])
        strange = others[depths > np.quantile(spacing, 0.9)]
        if len(strange) >= 20:
            yield _disc(screen, pair, strange)
            if rank < NETWORKS:
                yield _network(screen, pair, allowed, strange)


def _nearest(points: Array, asked: Array) -> Array:
    return KDTree(points).query(asked)[0] if len(points) else np.zeros(len(asked))


def _novelty(screen: Screen, cells: Array, folds: Array) -> float:
    """The score of the cells that the expert never enters, less that of cells which only one fold of it enters."""
    places = np.where((cells >= CELLS).any(0), CELLS**2, cells[0] * CELLS + cells[1])
    visits = np.bincount(4 * places[: screen.split] + folds, minlength=4 * CELLS**2 + 4).reshape(-1, 4)
    empty, lone = ~visits.any(1), (visits > 0).sum(1) == 1
    empty[-1] = False
    return float(screen.share(empty[places[screen.split :]]) - 2 * visits[lone].sum() / screen.split)


def _disc(screen: Screen, pair: tuple[int, int], strange: Array) -> Formula:
    """The parameters are its centre and the log of its stretch."""
    x, y = screen.scaled[list(pair)]

    def nearness(tried: Array) -> Array:
        return -((x - tried[:, :1]) ** 2) - (np.exp(tried[:, 2:]) * (y - tried[:, 1:2])) ** 2

    sizes, rng = screen.size[list(pair)], screen.rng
    centres = strange[rng.integers(len(strange), size=96)] + 0.3 * rng.standard_normal((96, 2))
    # Half of the tries are round in the user's own units.
    stretches = np.where(np.arange(96) % 2, np.log(sizes[1] / sizes[0]), rng.normal(0, 0.7, 96)).clip(-3, 3)
    tried = np.column_stack([centres, stretches]).astype(np.float32)
    _, best = screen.refined(nearness, tried[screen.above(nearness(tried)).argmax()], 0.3)
    centre, stretch = screen.centre[list(pair)] + best[:2] * sizes, np.exp(best[2]) * sizes[0] / sizes[1]
    first, second = (screen.atoms[at] + signed(-number(centre[i], 0.02 * sizes[i])) for i, at in enumerate(pair))
    return Formula("disc", f"hypot({first}, {stretch:.3g}*({second}))", False)


def _network(screen: Screen, pair: tuple[int, int], allowed: Array, strange: Array) -> Formula:
    """One hidden layer, written out as a formula, so that it is stored, judged and exported as any other term."""
    sets = [screen.rng.permutation(points)[:FITTED_STEPS] for points in (allowed, strange)]
    labels = np.repeat([0, 1], [len(points) for points in sets])
    model = MLPClassifier([UNITS], "tanh", solver="lbfgs", alpha=0.003, max_iter=300, random_state=0)
    with warnings.catch_warnings(action="ignore"):  # it is stopped early on purpose
        model.fit(np.concatenate(sets, dtype=float), labels)
    names, centre, size = [screen.atoms[at] for at in pair], screen.centre[list(pair)], screen.size[list(pair)]
    inputs = [f"({name}{signed(-middle)})" for name, middle in zip(names, centre, strict=True)]
    units = [
        f"tanh({bias:.5g}{''.join(map(signed, (float(f'{one:.5g}') for one in weights / size), inputs))})"
        for weights, bias in zip(model.coefs_[0].T, model.intercepts_[0], strict=True)
    ]
    outputs = (float(f"{weight:.5g}") for weight in model.coefs_[1][:, 0])
    expression = f"{model.intercepts_[1][0]:.5g}{''.join(map(signed, outputs, units))}"
    return Formula("network", expression, True, label=f"network({', '.join(names)})")
