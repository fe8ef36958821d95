"""Terms for a place on a map of two inputs: a disc, an ellipse, a box, or an island of any outline."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations

import numpy as np

from icrl.constraints.rules.envelopes import envelope
from icrl.constraints.rules.formulas import Formula, number, signed
from icrl.constraints.rules.screen import Screen
from icrl.core.types import Array

CELLS = 20
MAPS = 3
TRIES = 64


def regions(screen: Screen, usable: Sequence[int]) -> Iterator[Formula]:
    shown = screen.scaled[:, : screen.split]
    low, span = np.nanmin(shown, 1, keepdims=True), np.ptp(shown, axis=1, keepdims=True) * (1 + 1e-5) + 1e-9
    cells = np.nan_to_num((screen.scaled - low) / span * CELLS, nan=CELLS).astype(np.int32).clip(0, CELLS)
    spread = [at for at in usable if len(np.unique(cells[at, : screen.split])) > 4]
    novel = {pair: _novelty(screen, cells[list(pair)]) for pair in screen.steers(combinations(spread, 2))}
    # Two inputs that a policy steers are the likeliest map.
    for least in (1, 2):
        pairs = [pair for pair in novel if screen.steered[list(pair)].sum() == least and novel[pair][1].sum() >= 10]
        for pair in sorted(pairs, key=lambda pair: -novel[pair][0])[: MAPS if least == 2 else 1]:
            yield from _shapes(screen, list(pair), screen.scaled[list(pair), screen.split :].T[novel[pair][1]])


def _novelty(screen: Screen, cells: Array) -> tuple[float, Array]:
    """A score, and the counterexamples' steps in cells that the expert never enters.

    Cells that only one fold of the expert's episodes enters show how many would be empty by chance.
    """
    places = np.where((cells == CELLS).any(0), CELLS**2, cells[0] * CELLS + cells[1])
    visits = np.bincount(4 * places[: screen.split] + screen.owners % 4, minlength=4 * CELLS**2 + 4).reshape(-1, 4)
    empty, lone = visits.sum(1) == 0, (visits > 0).sum(1) == 1
    empty[-1] = False
    strange = empty[places[screen.split :]]
    return float(screen.share(strange) - 2 * visits[lone].sum() / screen.split), strange


def _shapes(screen: Screen, pair: list[int], strange: Array) -> Iterator[Formula]:
    """The parameters are a centre, for a box or an ellipse the log of its stretch, and for an ellipse its shear."""
    (x, y), sizes, rng = screen.scaled[pair], screen.size[pair], screen.rng
    round_stretch = float(np.log(sizes[1] / sizes[0]))

    def radii(sign: int, tried: Array) -> Array:
        across, along = x - tried[:, :1], y - tried[:, 1:2]
        if tried.shape[1] == 3:
            return sign * np.maximum(abs(across), np.exp(tried[:, 2:]) * abs(along))
        if tried.shape[1] == 2:
            return sign * np.sqrt(across**2 + (np.float32(np.exp(round_stretch)) * along) ** 2)
        return sign * np.sqrt((across + tried[:, 3:] * along) ** 2 + (np.exp(tried[:, 2:3]) * along) ** 2)

    def fitted(sign: int, tried: Array) -> tuple[float, Array]:
        values = partial(radii, sign)
        return screen.refined(values, tried[screen.above(values(tried.astype(np.float32))).argmax()], 0.3)

    def offsets(centre: Array) -> tuple[Array, list[str]]:
        raw = np.array([number(*one) for one in zip(screen.centre[pair] + centre * sizes, 0.01 * sizes, strict=True)])
        return raw, [screen.atoms[at] + signed(-middle) for at, middle in zip(pair, raw, strict=True)]

    def ellipse(above: bool, fit: Array) -> Formula:
        (first, second), ratio = offsets(fit[:2])[1], sizes[0] / sizes[1]
        shear, stretch = (float(f"{ratio * one:.3g}") for one in (fit[3], np.exp(fit[2])))
        return Formula("ellipse", f"hypot({first}{signed(shear, f'({second})')}, {stretch:g}*({second}))", above)

    holes = strange[rng.integers(len(strange), size=TRIES)] + 0.3 * rng.standard_normal((TRIES, 2))
    shapes = rng.normal(0, 0.4, (TRIES, 2))
    for sign, centres in ((1, 0.5 * rng.standard_normal((TRIES, 2))), (-1, holes)):
        tried = np.column_stack([centres, shapes])
        if abs(round_stretch) < 2.5:
            disc = fitted(sign, centres)[1]
            tried[0] = [*disc, round_stretch, 0]
            yield Formula("disc", "hypot({}, {})".format(*offsets(disc)[1]), sign > 0)
        fit = fitted(sign, tried)[1]
        yield ellipse(sign > 0, fit)
    box = fitted(-1, np.vstack([fit[:3], tried[:, :3]]))[1]
    (first, second), stretch = offsets(box[:2])[1], np.exp(box[2]) * sizes[0] / sizes[1]
    yield Formula("box", f"max(abs({first}), {stretch:.3g}*abs({second}))", False)
    yield from _island(screen, pair, *offsets(fit[:2]), float(f"{np.exp(fit[2]) * sizes[0] / sizes[1]:.3g}"))


def _island(screen: Screen, pair: list[int], centre: Array, texts: list[str], stretch: float) -> Iterator[Formula]:
    def polar(rows: Array) -> tuple[Array, Array]:
        x, y = (rows - centre[:, None]) * [[1], [stretch]]
        return np.arctan2(y, x), -np.hypot(x, y)

    if fit := envelope(polar(screen.shown[pair]), screen.shown_owners, 2 * np.pi):
        x, y = texts[0], f"{stretch:g}*({texts[1]})"
        expression = f"hypot({x}, {y}) - {fit.written(f'arctan2({y}, {x})', -1)}"
        yield Formula("island", expression, False, margin=fit.margin)
