"""From good episodes alone: the limits at which the data stop short. Here a likelihood ratio stands in for the score.

Where nothing holds a signal back, its highest peaks scatter by a good part of its spread. Under a limit they bunch. A
condition needs evidence of its own: the limit is passed outside its zone, or the zone ends just as the limit is
reached. Evidence is counted in nats, the natural logarithm of a likelihood ratio.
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
EXTRA_NATS = 1.0  # that a limit needs beyond the log of the count of those tried, which corrects for trying many
MOST_AT_ENDS = 0.5  # the share of the peaks at an edge that may be an episode's first or last step
MOST_CONDITIONS = 32  # flags, and as many other inputs, that are tried as conditions
BINS = 16  # of an input along which a zone may lie
FEWEST_BINS = 4  # of a zone
FEWEST_BIN_STEPS = 60
MOST_WAVER = 0.12  # the share of a signal's range by which its edge may vary within a zone
LEAST_PASSED = 0.2  # the share of that range by which the signal must pass the edge elsewhere
MOST_SHARED = 0.25  # of a zone's steps, that may lie in the zones of better limits on the same side of the formula
MOST_LIMITS = 64


class Zone(NamedTuple):
    """Where a limit applies. Without predicates, it applies everywhere."""

    predicates: tuple[Predicate, ...]
    inside: Array  # the steps that show the limit


class BinnedInput(NamedTuple):
    """An input along which a zone may lie, cut into bins of equally many steps."""

    operand: Operand
    cuts: Array
    bins: Array  # of each step
    rows: list[Array]  # of each bin

    @classmethod
    def of(cls, operand: Operand) -> "BinnedInput":
        cuts = np.quantile(operand.values, np.linspace(0, 1, BINS + 1))
        bins = np.searchsorted(cuts[1:-1], operand.values)
        return cls(operand, cuts, bins, [np.flatnonzero(bins == at) for at in range(BINS)])


class Side(NamedTuple):
    """The upper or lower side of a formula, which is searched for limits."""

    operand: Operand
    sign: int
    zones: Sequence[Zone] = ()  # in each of which it may have a limit of its own
    along: Sequence[BinnedInput] = ()  # it may also have one in a stretch of each of these


class Truncation(NamedTuple):
    """Where a signal's values end, and how strongly its peaks bunch there."""

    top: float
    tail_scale: float  # in the signal's own unit
    spread: float
    nats: float  # the log likelihood ratio of that tail scale to a free signal's
    rows: Array  # of the peaks in the tail


class Limit(NamedTuple):
    """A limit that the data show."""

    nats: float
    draft: Draft
    inside: Array  # the steps of its zone


def limits(sample: Sample, variables: Sequence[str], actions: Collection[str]) -> list[Draft]:
    """The limits of the sample's episodes. Those with the most evidence come first."""
    sides = list(_sides(operands(variables, actions, productions(), sample), set(actions), sample))
    found = team_map(lambda side: _limits_of(side, sample, EXTRA_NATS + np.log(len(sides))), sides)
    return [limit.draft for limit in _distinct(list(chain.from_iterable(found)))][:MOST_LIMITS]


def _limits_of(side: Side, sample: Sample, least_nats: float) -> list[Limit]:
    """The limits on one side that have enough evidence. One in a zone needs more, since many zones are tried."""
    operand, sign = side.operand, side.sign
    zones = [*side.zones, *_stretches(sign * operand.values, side.along)]
    tried = (_limit(operand, sign, zone, sample, least_nats + np.log(2 * len(zones))) for zone in zones)
    in_zones, covered = [], np.zeros(len(operand.values), bool)
    for limit in sorted(filter(None, tried), key=lambda limit: -limit.nats):
        if covered[limit.inside].mean() < MOST_SHARED:
            in_zones.append(limit)
            covered |= limit.inside
    if operand.is_flag or _is_elapsed_time(operand):
        return in_zones  # the end of a flag's values, or of a count, is no limit
    # A limit for all steps must show in those outside the zones too.
    overall = _limit(operand, sign, Zone((), ~covered), sample, least_nats)
    if overall is None:
        return in_zones
    excess = overall.draft.excess(sample)
    if not np.all(excess[covered] < BLUR):
        return in_zones
    tighter = [limit for limit in in_zones if excess[limit.inside].max() < -overall.draft.tail_scale]
    return [overall, *tighter]


def _is_elapsed_time(operand: Operand) -> bool:
    return tree.is_call(operand.formula, "elapsed")


def _sides(all_operands: Sequence[Operand], actions: set[str], sample: Sample) -> Iterator[Side]:
    """Every side of a formula that is searched, with its zones."""
    inputs = [one for one in all_operands if one.is_input]
    flags = [one for one in inputs if one.is_flag][:MOST_CONDITIONS]
    continuous = [one for one in inputs if not one.is_flag]
    observations = [one for one in continuous if not one.names & actions][:MOST_CONDITIONS]
    binned = [one for one in map(BinnedInput.of, observations) if min(map(len, one.rows)) >= FEWEST_BIN_STEPS]

    def applied(operator: str, to: Sequence[Operand]) -> list[Operand]:
        names = {one.names for one in to}
        return [one for one in all_operands if one.names in names and tree.is_call(one.formula, operator)]

    def modes(some_flags: Iterable[Operand]) -> list[Zone]:
        return [zone for flag in some_flags for zone in _modes(flag)]

    for sign in (1, -1):
        for one in inputs:
            if one.is_flag:  # an interlock
                now_and_before = [*flags, *applied("previous", flags)]
                yield Side(one, sign, modes(flag for flag in now_and_before if flag.names != one.names))
            elif one.varies:  # a plateau, a cut-off, or a limit in one mode or along a stretch
                yield Side(one, sign, modes(flags), [other for other in binned if other.operand is not one])
        for one in applied("rate", continuous):  # a ramp limit
            yield Side(one, sign)
    for one in applied("elapsed", flags):  # a least dwell time, before a switch up or down
        switches = (Predicate(call("rate", Name(min(one.names))), sign, 0.0, 0.0) for sign in (1, -1))
        yield Side(one, -1, [Zone((switch,), switch.excess(sample) > 0) for switch in switches])


def _modes(flag: Operand) -> Iterator[Zone]:
    """A zone for each of a flag's values."""
    for at, level in enumerate(np.unique(flag.values)):
        predicates = []
        if 0 < at <= len(flag.cuts):
            predicates.append(Predicate(flag.formula, 1, flag.cuts[at - 1], 0.0))
        if at < len(flag.cuts):
            predicates.append(Predicate(flag.formula, -1, -flag.cuts[at], 0.0))
        yield Zone(tuple(predicates), flag.values == level)


def _stretches(values: Array, along: Sequence[BinnedInput]) -> Iterator[Zone]:
    """The runs of an input's bins in which the values end at one level, which they pass elsewhere."""
    extent = float(np.ptp(np.quantile(values, (0.05, 0.95))))
    return chain.from_iterable(_stretches_along(values, extent, one) for one in along)


def _stretches_along(values: Array, extent: float, along: BinnedInput) -> Iterator[Zone]:
    operand, cuts, bins, rows = along
    tops, runs = np.array([np.quantile(values[in_bin], 0.998) for in_bin in rows]), set()
    for level in tops[tops < tops.max() - LEAST_PASSED * extent]:
        for is_below, group in groupby(range(BINS), key=(tops <= level).__getitem__):
            run = list(group)
            if is_below and len(run) >= FEWEST_BINS and np.ptp(tops[run]) < MOST_WAVER * extent:
                runs.add(tuple(run))
    longest_runs = sorted(run for run in runs if not any(set(run) < set(other) for other in runs))
    for first, *_, last in longest_runs:
        inside = (first <= bins) & (bins <= last)
        if not np.ptp(values[inside]):
            continue  # what stands still along a stretch has no edge there
        spread = float(operand.values[inside].std()) or operand.spread  # so that its room cannot close a narrow zone
        predicates = []
        if first > 0:
            predicates.append(Predicate(operand.formula, 1, float(cuts[first]), spread))
        if last < BINS - 1:
            predicates.append(Predicate(operand.formula, -1, -float(cuts[last + 1]), spread))
        yield Zone(tuple(predicates), inside)


def _limit(operand: Operand, sign: int, zone: Zone, sample: Sample, least_nats: float) -> Limit | None:
    """The limit on one side of a formula in one zone, if it has enough evidence."""
    values, inside = sign * operand.values, zone.inside
    if inside.sum() < FEWEST_PEAKS or (zone.predicates and inside.all()):
        return None
    in_zone = values[inside]
    rows = _peak_rows(values, inside & (values >= np.median(in_zone)), sample)
    is_discrete = operand.is_flag or _is_elapsed_time(operand)
    if len(rows) < FEWEST_PEAKS or (is_discrete and in_zone.max() >= values.max() - BLUR * operand.spread):
        return None
    if operand.is_flag or not np.ptp(in_zone):  # it has no tail, so only the condition can show anything
        truncation = Truncation(float(in_zone.max()), 0.0, operand.spread, np.inf, rows)
    else:
        truncation = _bunching(values, rows, _spread(operand, in_zone), sample)
        if truncation.nats < least_nats or _is_incidental(operand, sign, truncation, sample):
            return None
    nats = truncation.nats
    if zone.predicates:
        nats = min(nats, _condition_nats(operand, values, zone, truncation))
    if nats < least_nats:
        return None
    predicates = Predicate(operand.formula, sign, truncation.top, truncation.spread), *zone.predicates
    sketch = Sketch(tuple(Part(one.formula, one.sign) for one in predicates), operand.length + len(zone.predicates))
    return Limit(nats, Draft(sketch, predicates, truncation.tail_scale / truncation.spread + BLUR), inside)


def _spread(operand: Operand, values: Array) -> float:
    """A steady pace is no ramp limit, so a rate's tail is held against the spread of its highest quarter alone."""
    spread = float(values.std(dtype=float))
    if not tree.is_call(operand.formula, "rate"):
        return spread
    return max(2 * float(values[values >= np.quantile(values, 0.75)].std(dtype=float)), spread / 6)


def _is_incidental(operand: Operand, sign: int, truncation: Truncation, sample: Sample) -> bool:
    """Whether the edge is only where recordings begin or end, the height of a jump, or the 0 of an amount."""
    if np.isin(truncation.rows, [*sample.starts, *sample.last_rows]).mean() > MOST_AT_ENDS:
        return True
    if tree.is_call(operand.formula, "rate"):
        values = sign * operand.values
        before, after = np.roll(values, 1)[truncation.rows], np.roll(values, -1)[truncation.rows]
        return bool(np.median(np.maximum(before, after)) < truncation.top / 2)
    return sign < 0 and truncation.top == 0 and operand.sign > 0


def _condition_nats(operand: Operand, values: Array, zone: Zone, truncation: Truncation) -> float:
    """The evidence that the limit holds only in this zone."""
    inside, past = zone.inside, values > truncation.top + 2 * truncation.tail_scale + BLUR * truncation.spread
    if _is_elapsed_time(operand):  # it is short after every switch, so its runs say nothing
        nats = inside.sum() * past[~inside].mean()
    else:
        # By chance, each run past the limit would lie outside the zone only as often as a step does.
        runs_outside = np.sum(past & ~inside & ~np.roll(past, 1))
        nats = runs_outside * -np.log1p(-inside.mean())
    if np.isinf(truncation.nats):
        return float(nats)
    if zone.predicates[0].is_flag:  # a cut-off ends its mode
        leaves = inside & ~np.roll(inside, -1)
        nats = max(nats, _coincidence_nats(leaves[truncation.rows], leaves.sum() / inside.sum()))
    return float(nats) + EXTRA_NATS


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


def _bunching(values: Array, rows: Array, spread: float, sample: Sample) -> Truncation:
    """Test the peaks in these `rows` for bunching. The tail has as many of the highest as give the most evidence."""
    peak_count, rows = len(rows), rows[: 2 * MOST_PEAKS]
    peaks = (values[rows].astype(float) - values[rows[len(rows) // 2]]) / spread
    outliers = int(np.sum(peaks > peak_edge(peaks[None], len(peaks), sample.tolerance.violating_share).top))
    rows, peaks = rows[outliers:], peaks[outliers:][: MOST_PEAKS + 1]
    # Rounded values that tie may lie a whole step of the sensor apart.
    gaps = np.diff(np.unique(values[:: 1 + len(values) // 5_000]))
    blur = BLUR / 2 + float(np.median(gaps)) / spread if len(gaps) else BLUR

    # For each k: the mean excess of the highest k peaks, and that of a free signal. The latter is taken to be a
    # Gaussian process, whose peaks have Rayleigh's distribution.
    k = np.arange(1, len(peaks))
    mean_excess = np.cumsum(peaks[:-1]) / k - peaks[1:]
    free_excess = 1 / (1 + np.sqrt(2 * np.log(peak_count / k)))
    ratio = np.minimum((mean_excess + blur) / free_excess, 1)
    nats = np.where(k >= len(k) / 4, k * (ratio - 1 - np.log(ratio)), 0)
    best = int(nats.argmax())
    top, tail_scale = float(values[rows[0]]), float(mean_excess[best]) * spread
    return Truncation(top, tail_scale, spread, float(nats[best]), rows[: best + 2])


def _coincidence_nats(hits: Array, chance: float) -> float:
    """The log likelihood ratio of so many hits, to their share by chance."""
    share = min(float(hits.mean()), 0.99)
    if share <= max(chance, 0.5):
        return 0.0
    return len(hits) * float(share * np.log(share / chance) + (1 - share) * np.log((1 - share) / (1 - chance)))


def _distinct(found: Sequence[Limit]) -> Iterator[Limit]:
    """The limits without repeats, the best first. A term on two flags is found from either."""
    outlines = set()
    for limit in sorted(found, key=lambda limit: -limit.nats):
        outline = frozenset((part.formula, part.sign) for part in limit.draft.sketch.parts)
        if outline not in outlines:
            outlines.add(outline)
            yield limit
