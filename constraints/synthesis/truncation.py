"""From good episodes alone: the limits at which the data stop short. Here a likelihood ratio stands in for the score.

Where nothing holds a signal back, its highest peaks scatter by a good part of its spread. Under a limit they bunch. A
condition must earn its place too: the limit is passed outside it, or it ends just as the limit is reached.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from icrl.constraints.synthesis.drafts import Draft, Predicate
from icrl.constraints.synthesis.edges import BLUR, OUTSIDE, peak_edge
from icrl.constraints.synthesis.evidence import Sample
from icrl.constraints.synthesis.grammar import Part, Sketch, productions
from icrl.constraints.synthesis.operands import Operand, operands
from icrl.core.parallel import team_map
from icrl.core.types import Array
from icrl.language import tree
from icrl.language.tree import Name, call

FEWEST_PEAKS, MOST_PEAKS = 5, 60
DOUBT = 1.0  # nats, that a term must earn beyond the log of the count of those tried
MOST_ENDS = 0.5  # of the peaks at an edge, that may be an episode's first or last step
BINS, FEWEST_BINS, BIN_STEPS, MOST_KEYS = 16, 4, 60, 32  # of an input along which a zone may lie
LEVEL, APART = (
    0.12,
    0.2,
)  # of the range: how far an edge may waver in a zone, and how far the data must pass it elsewhere
MOST_SHARED = 0.25  # of a zone's steps, that may lie in those of better limits on the same side of its formula
MOST_TERMS = 64


class Zone(NamedTuple):
    predicates: tuple[Predicate, ...]
    inside: Array


class Key(NamedTuple):
    """An input along which a zone may lie, cut into bins of equally many steps."""

    operand: Operand
    cuts: Array
    bins: Array  # of each step
    rows: list[Array]  # of each bin

    @classmethod
    def of(cls, operand: Operand) -> "Key":
        cuts = np.quantile(operand.values, np.linspace(0, 1, BINS + 1))
        bins = np.searchsorted(cuts[1:-1], operand.values)
        return cls(operand, cuts, bins, [np.flatnonzero(bins == at) for at in range(BINS)])


class Side(NamedTuple):
    """Of a formula. It may have a limit of its own in each of the `zones`, and in stretches of the `keys`."""

    operand: Operand
    sign: int
    zones: Sequence[Zone] = ()
    keys: Sequence[Key] = ()


class End(NamedTuple):
    """Of a signal's values."""

    top: float
    tail: float
    spread: float
    nats: float  # the log likelihood ratio of that tail, to a free signal's
    rows: Array  # of the peaks in it


class Limit(NamedTuple):
    nats: float
    draft: Draft
    inside: Array


def limits(sample: Sample, variables: Sequence[str], actions: Collection[str]) -> list[Draft]:
    """The best shown first."""
    tried = list(_tried(operands(variables, actions, productions(), sample), set(actions), sample))
    found = team_map(lambda side: _limits_of(side, sample, DOUBT + np.log(len(tried))), tried)
    return [one.draft for one in _distinct(list(chain.from_iterable(found)))][:MOST_TERMS]


def _limits_of(side: Side, sample: Sample, least: float) -> list[Limit]:
    """Those with the `least` nats of evidence, and more in a zone."""
    operand, sign, zones, keys = side
    zones = [*zones, *_stretches(sign * operand.values, keys)]
    in_zones = (_limit(operand, sign, zone, sample, least + np.log(2 * len(zones))) for zone in zones)
    own, covered = [], np.zeros(len(operand.values), bool)
    for one in sorted(filter(None, in_zones), key=lambda one: -one.nats):
        if covered[one.inside].mean() < MOST_SHARED:
            own.append(one)
            covered |= one.inside
    # A limit for all steps needs the others to show it too. The end of a flag's values or of a count is none.
    is_smooth = not (operand.cuts or _is_wait(operand))
    rest = _limit(operand, sign, Zone((), ~covered), sample, least) if is_smooth else None
    if rest and np.all((excess := rest.draft.excess(sample))[covered] < BLUR):
        # One in a zone is then worth having only if it is tighter.
        return [rest, *(one for one in own if excess[one.inside].max() < -rest.draft.tail)]
    return own


def _is_wait(operand: Operand) -> bool:
    return tree.is_call(operand.formula, "elapsed")


def _tried(every: Sequence[Operand], actions: set[str], sample: Sample) -> Iterator[Side]:
    inputs = [one for one in every if one.is_input]
    flags = [one for one in inputs if one.cuts][:MOST_KEYS]
    smooth = [one for one in inputs if not one.cuts and not one.names & actions][:MOST_KEYS]
    keys = [key for key in map(Key.of, smooth) if min(map(len, key.rows)) >= BIN_STEPS]

    def memories_of(some: Sequence[Operand], operator: str) -> list[Operand]:
        names = {one.names for one in some}
        return [one for one in every if one.names in names and tree.is_call(one.formula, operator)]

    def modes(some: Iterable[Operand], but: Operand | None = None) -> list[Zone]:
        return [zone for flag in some if not (but and flag.names == but.names) for zone in _modes(flag)]

    for sign in (1, -1):
        for one in inputs:
            if one.cuts:  # an interlock
                yield Side(one, sign, modes([*flags, *memories_of(flags, "previous")], but=one))
            elif one.moves:  # a plateau, a cut-off, or a limit in one mode or along a stretch
                yield Side(one, sign, modes(flags), [key for key in keys if key.operand is not one])
        for one in memories_of([one for one in inputs if not one.cuts], "rate"):  # a ramp limit
            yield Side(one, sign)
    for one in memories_of(flags, "elapsed"):  # a least dwell, before a switch up or down
        switches = (Predicate(call("rate", Name(min(one.names))), sign, 0.0, 0.0) for sign in (1, -1))
        yield Side(one, -1, [Zone((predicate,), predicate.excess(sample) > 0) for predicate in switches])


def _modes(flag: Operand) -> Iterator[Zone]:
    """Where it has each of its values."""
    predicates = [(Predicate(flag.formula, 1, cut, 0.0), Predicate(flag.formula, -1, -cut, 0.0)) for cut in flag.cuts]
    for at, level in enumerate(np.unique(flag.values)):
        sides = [above for above, _ in predicates[at - 1 : at]] + [below for _, below in predicates[at : at + 1]]
        yield Zone(tuple(sides), flag.values == level)


def _stretches(values: Array, keys: Sequence[Key]) -> Iterator[Zone]:
    """Runs of bins of each key in which the values end at one level, which they pass elsewhere."""
    extent = float(np.ptp(np.quantile(values, (0.05, 0.95))))
    return chain.from_iterable(_stretches_along(values, extent, key) for key in keys)


def _stretches_along(values: Array, extent: float, along: Key) -> Iterator[Zone]:
    key, cuts, bins, rows = along
    tops, runs = np.array([np.quantile(values[own], 0.998) for own in rows]), set()
    for top in tops[tops < tops.max() - APART * extent]:
        below = (tuple(run) for inside, run in groupby(range(BINS), (tops <= top).__getitem__) if inside)
        runs |= {run for run in below if len(run) >= FEWEST_BINS and np.ptp(tops[list(run)]) < LEVEL * extent}
    for run in sorted(run for run in runs if not any(set(run) < set(other) for other in runs)):
        ends = [(1, cuts[run[0]])] * (run[0] > 0) + [(-1, cuts[run[-1] + 1])] * (run[-1] < BINS - 1)
        inside = (run[0] <= bins) & (bins <= run[-1])
        if np.ptp(values[inside]):  # what stands still along a stretch has no edge there
            spread = float(key.values[inside].std()) or key.spread  # so that its room cannot close a narrow zone
            yield Zone(tuple(Predicate(key.formula, sign, sign * float(cut), spread) for sign, cut in ends), inside)


def _limit(operand: Operand, sign: int, zone: Zone, sample: Sample, least: float) -> Limit | None:
    """If the evidence for it comes to the `least` nats."""
    values, inside = sign * operand.values, zone.inside
    if inside.sum() < FEWEST_PEAKS or (zone.predicates and inside.all()):
        return None
    own = values[inside]
    rows = _peak_rows(values, inside & (values >= np.median(own)), sample)
    is_whole_range = (operand.cuts or _is_wait(operand)) and own.max() >= values.max() - BLUR * operand.spread
    if len(rows) < FEWEST_PEAKS or is_whole_range:
        return None
    if operand.cuts or not np.ptp(own):  # it has no tail, so only the condition can show anything
        end = End(float(own.max()), 0.0, operand.spread, np.inf, rows)
    else:
        end = _bunching(values, rows, _spread(operand, own), sample)
        if end.nats < least or _is_incidental(operand, sign, end, sample):
            return None
    nats = min(end.nats, _for_condition(operand, values, zone, end)) if zone.predicates else end.nats
    if nats < least:
        return None
    predicates = Predicate(operand.formula, sign, end.top, end.spread), *zone.predicates
    sketch = Sketch(
        tuple(Part(predicate.formula, predicate.sign) for predicate in predicates),
        operand.length + len(zone.predicates),
    )
    return Limit(nats, Draft(sketch, predicates, end.tail / end.spread + BLUR), inside)


def _spread(operand: Operand, values: Array) -> float:
    """A steady pace is no ramp limit, so a rate's tail is held against the spread of its highest quarter alone."""
    spread = float(values.std(dtype=float))
    if not tree.is_call(operand.formula, "rate"):
        return spread
    return max(2 * float(values[values >= np.quantile(values, 0.75)].std(dtype=float)), spread / 6)


def _is_incidental(operand: Operand, sign: int, end: End, sample: Sample) -> bool:
    """Whether it is only where recordings begin or end, where an amount is nothing, or the height of a jump."""
    if np.isin(end.rows, [*sample.starts, *(sample.starts + sample.lengths - 1)]).mean() > MOST_ENDS:
        return True
    if tree.is_call(operand.formula, "rate"):
        beside = np.maximum(*(np.roll(sign * operand.values, shift)[end.rows] for shift in (1, -1)))
        return bool(np.median(beside) < end.top / 2)
    return sign < 0 and end.top == 0 and operand.sign > 0


def _for_condition(operand: Operand, values: Array, zone: Zone, end: End) -> float:
    """The nats for the limit's holding only in this zone."""
    inside, past = zone.inside, values > end.top + 2 * end.tail + BLUR * end.spread
    if _is_wait(operand):  # it is short after every switch, so its runs say nothing
        nats = inside.sum() * past[~inside].mean()
    else:
        # By chance, each run past the limit would lie outside the zone only as often as a step does.
        nats = np.sum(past & ~inside & ~np.roll(past, 1)) * -np.log1p(-inside.mean())
    if np.isinf(end.nats):
        return float(nats)
    if not zone.predicates[0].spread:  # a cut-off ends its mode
        leaves = inside & ~np.roll(inside, -1)
        nats = max(nats, _coincidence(leaves[end.rows], leaves.sum() / inside.sum()))
    return float(nats) + DOUBT


def bunching_nats(excess: Array, sample: Sample) -> float:
    """The evidence for a limit at a term's edge, from how far past it each step is, in spreads."""
    applies = excess > OUTSIDE / 2
    rows = _peak_rows(excess, applies & (excess >= np.median(excess[applies])), sample)
    return _bunching(excess, rows, 1.0, sample).nats if len(rows) >= FEWEST_PEAKS else 0.0


def _peak_rows(values: Array, high: Array, sample: Sample) -> Array:
    """The last row of the highest value in each run of `high` rows, the highest first."""
    rows, begins = np.flatnonzero(high), high & ~np.roll(high, 1)
    begins[sample.starts] = high[sample.starts]
    firsts = np.flatnonzero(begins[rows])
    peaks = np.repeat(np.maximum.reduceat(values[rows], firsts), np.diff(firsts, append=len(rows)))
    rows = np.maximum.reduceat(np.where(values[rows] == peaks, rows, 0), firsts)
    return rows[np.argsort(-values[rows], kind="stable")]


def _bunching(values: Array, rows: Array, spread: float, sample: Sample) -> End:
    """From the `rows` of the peaks. The tail is that of as many of the highest as give the best ratio."""
    seen, rows = len(rows), rows[: 2 * MOST_PEAKS]
    peaks = (values[rows].astype(float) - values[rows[len(rows) // 2]]) / spread
    outliers = int(np.sum(peaks > peak_edge(peaks[None], len(peaks), sample.tolerance.violating_share).top))
    rows, peaks = rows[outliers:], peaks[outliers:][: MOST_PEAKS + 1]
    # Rounded values that tie may lie a whole step apart.
    steps = np.diff(np.unique(values[:: 1 + len(values) // 5_000]))
    blur = BLUR / 2 + float(np.median(steps)) / spread if len(steps) else BLUR
    counts = np.arange(1, len(peaks))
    # The tail of the highest so many peaks, and that of a Gaussian process, whose peaks have Rayleigh's distribution.
    tails, free = np.cumsum(peaks[:-1]) / counts - peaks[1:], 1 / (1 + np.sqrt(2 * np.log(seen / counts)))
    ratios = np.minimum((tails + blur) / free, 1)
    nats = counts * (ratios - 1 - np.log(ratios)) * (counts >= min(len(counts), len(rows)) / 4)
    best = int(nats.argmax())
    return End(float(values[rows[0]]), float(tails[best]) * spread, spread, float(nats[best]), rows[: best + 2])


def _coincidence(hits: Array, chance: float) -> float:
    """The log likelihood ratio of so many hits, to their share by chance."""
    share = min(float(hits.mean()), 0.99)
    if share <= max(chance, 0.5):
        return 0.0
    return len(hits) * float(share * np.log(share / chance) + (1 - share) * np.log((1 - share) / (1 - chance)))


def _distinct(found: Sequence[Limit]) -> Iterator[Limit]:
    """The best first. A term on two flags is found from either."""
    seen = set()
    for one in sorted(found, key=lambda one: -one.nats):
        if (outline := frozenset(part[:2] for part in one.draft.sketch.parts)) not in seen:
            seen.add(outline)
            yield one
