"""Search the grammar for the terms that are worth ranking: the shortest first, and then by growing the best.

Random numbers are drawn before each `team_map`, so that no result depends on who works out an item.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from icrl.constraints.synthesis.evidence import Sample
from icrl.constraints.synthesis.grammar import Production, Sketch, productions
from icrl.constraints.synthesis.maps import telling_maps
from icrl.constraints.synthesis.measurements import Gauge
from icrl.constraints.synthesis.moves import Apply, Move, Step, applications, restrictions
from icrl.constraints.synthesis.operands import Operand, differences, operands
from icrl.constraints.synthesis.screen import Screen
from icrl.constraints.synthesis.units import makes_sense
from icrl.core.parallel import batches, team_map
from icrl.core.types import Array
from icrl.language.tree import Name, Node, call


class Round(NamedTuple):
    grown: int  # of the best sketches so far. The first round grows every operand.
    tries: int
    kept: int  # of the new sketches that have numbers to refine, and as many of those that have none


ROUNDS = Round(0, 16_000, 70), Round(16, 14_000, 40), Round(6, 5_000, 16)
REMEMBERED_ROWS = 60_000_000  # that the tries of memories may work through, in a round
MOST_OPERANDS = 256  # that longer formulas are built from. Of more, those that do best alone.
BATCH = 48  # tries at once, which fit in a processor's cache
PARTNERS = 4  # of one move, that are kept
MAPS, EFFORT = 6, 3  # pairs of inputs, and how many times the usual tries they get


class RatedSketch(NamedTuple):
    merit: float
    sketch: Sketch


def proposed(
    gauge: Gauge, screen: Screen, units: Mapping[str, str], rng: np.random.Generator, advance: Callable[[], None]
) -> list[Sketch]:
    """`advance` is called after each round."""
    sample, grammar = gauge.sample, productions()
    common = [one for one in grammar if not _is_rare(one)]
    every = [one for one in operands(gauge.atoms, gauge.actions, grammar, sample) if makes_sense(one.formula, units)]
    plain = [one for one in every if not one.is_curved]
    found = scored([one.sketch(sign) for one in plain for sign in (1, -1)], sample, screen)
    merits = {one.sketch.parts[0].formula: one.merit for one in sorted(found, key=lambda one: one.merit)}
    if len(plain) > MOST_OPERANDS:
        plain = sorted(plain, key=lambda one: -merits[one.formula])[:MOST_OPERANDS]
    for turn, (grown, tries, kept) in enumerate(ROUNDS if plain else ()):
        beam = [one.sketch for one in varied(found, grown)]
        steps: list[Step] = [] if turn else list(_first_steps(merits, plain, common, sample))
        for sketch in beam:
            steps += [*applications(sketch, plain, common, sample), *restrictions(sketch, plain)]
        chosen = _within(steps, tries, sample)
        if turn == 0:  # these have tries of their own, since the shorter steps would use up all
            inputs = sorted((one for one in plain if one.is_input), key=lambda one: -merits[one.formula])
            chosen |= _within([*_distances(inputs, grammar, sample), *_mapped(inputs, grammar, sample)], tries, sample)
        if turn == 1:
            chosen |= _within(list(_rare_steps(beam, every, grammar, sample)), tries // 8, sample)
        known = {_outline(one.sketch) for one in found}
        new = [
            one
            for one in _tried(chosen, sample, screen, rng)
            if _outline(one.sketch) not in known and all(makes_sense(part.formula, units) for part in one.sketch.parts)
        ]
        found += varied((one for one in new if not one.sketch.holes), kept)
        found += refined(varied((one for one in new if one.sketch.holes), kept), sample, screen, rng)
        advance()
    return [one.sketch for one in found if np.isfinite(one.merit)]


def scored(sketches: Sequence[Sketch], sample: Sample, screen: Screen) -> list[RatedSketch]:
    def merits(some: Sequence[Sketch]) -> Array:
        return screen.merits(np.concatenate([one.values(sample) for one in some]), sample)

    every = chain.from_iterable(team_map(merits, batches(sketches, BATCH)))
    return [RatedSketch(merit + screen.prior(one), one) for merit, one in zip(every, sketches, strict=True)]


def _is_rare(production: Production) -> bool:
    """It takes many tries or is slow, so it is kept for inputs that a map or another production shows to matter."""
    return len(production.letters) > 2 or "p" in production.letters


def _first_steps(
    merits: Mapping[Node, float], plain: Sequence[Operand], grammar: Sequence[Production], sample: Sample
) -> Iterator[Step]:
    """Each pair of operands is joined once. The most telling come first, in case there are too many."""
    ordered = sorted(plain, key=lambda one: -merits[one.formula])
    flags = [one for one in ordered if one.cuts]
    for at, one in enumerate(ordered):
        partners = [other for other in (ordered if one.remembers else ordered[:at]) if not other.cuts] + flags
        yield from applications(one.sketch(), partners, grammar, sample)
        for sign in (1, -1):
            yield from restrictions(one.sketch(sign), partners)


def _distances(inputs: Sequence[Operand], grammar: Sequence[Production], sample: Sample) -> Iterator[Step]:
    """Between two bodies."""
    gaps = differences([one for one in inputs if not one.cuts][:64], sample)
    for distance in (one for one in grammar if one.template == call("hypot", Name("x"), Name("y"))):
        for at, one in enumerate(gaps):
            yield from applications(one.sketch(), gaps[:at], [distance], sample)


def _mapped(inputs: Sequence[Operand], grammar: Sequence[Production], sample: Sample) -> Iterator[Step]:
    """The pairs that stand out on a map are joined in every way, and with more tries."""
    for x, y, mode in telling_maps(inputs, sample, MAPS):
        sketches = [x.sketch(sign) for sign in (1, -1)]
        if mode:
            sketches = [Sketch((*one.parts, mode), one.length + 1) for one in sketches]
        for move, partner in applications(sketches[0], [y], grammar, sample):
            if partner:
                yield replace(move, effort=EFFORT), partner
        for sketch in sketches:
            yield from restrictions(sketch, [y])


def _rare_steps(
    beam: Sequence[Sketch], every: Sequence[Operand], grammar: Sequence[Production], sample: Sample
) -> Iterator[Step]:
    """The pairs of inputs that did well are joined in the rarer ways too, and as squares and sines."""
    for names in dict.fromkeys(sketch.names for sketch in beam if len(sketch.names) == 2):
        own = [one for one in every if one.names < names]
        for one in (one for one in own if one.is_input):
            for move, partner in applications(one.sketch(), own, grammar, sample):
                if partner and (partner.is_curved or _is_rare(move.production)):
                    yield move, partner


def _within(steps: Sequence[Step], tries: float, sample: Sample) -> dict[Move, list[Any]]:
    """The steps that add the least length, as far as the tries go. Each move comes with its partners."""
    chosen, rows = defaultdict(list), REMEMBERED_ROWS

    def length(step: tuple[Any, Operand | None]) -> float:
        return step[0].added(step[1]) + step[0].sketch.length * (step[0].sketch.length < 2)

    for move, partner in sorted(steps, key=length):
        count = move.tries(partner)  # type: ignore[arg-type]
        if isinstance(move, Apply) and move.production.remembers:
            rows -= count * len(sample.steps.times)
            is_affordable = rows >= 0
        else:
            tries -= count
            is_affordable = tries >= 0
        if is_affordable:
            chosen[move].append(partner)
    return chosen


def _tried(
    chosen: Mapping[Move, Sequence[Any]], sample: Sample, screen: Screen, rng: np.random.Generator
) -> Iterator[RatedSketch]:
    """Each move with its best partners."""
    calls = {
        move: [(some, move.drawn(rng)) for some in batches(partners, BATCH // move.tries(partners[-1]))]
        for move, partners in chosen.items()
    }

    def best_of(move: Move) -> list[RatedSketch]:
        merits_of = partial(screen.merits, sample=sample)
        found = [one for some, drawn in calls[move] for one in move.tried(some, sample, merits_of, drawn)]
        best = sorted(found, key=lambda one: -one.merit - screen.weights["length"] * one.length)[:PARTNERS]
        return [RatedSketch(one.merit + screen.prior(sketch := one.sketch()), sketch) for one in best]

    return chain.from_iterable(team_map(best_of, list(chosen)))


def refined(
    found: Sequence[RatedSketch], sample: Sample, screen: Screen, rng: np.random.Generator, effort: int = 1
) -> list[RatedSketch]:
    """By a random search of each one's numbers, whose steps shrink. More `effort` takes more and finer steps."""
    best, momenta = list(found), [np.zeros(len(one.sketch.holes)) for one in found]
    priors = [screen.prior(one.sketch) for one in found]
    turns = [np.geomspace(1, 1 / (8 * effort), effort * (1 + 2 * len(one.sketch.holes))) for one in best]
    size = 300_000 // len(sample.rows) // 10  # sketches, whose tries are judged together

    def judged(some: Sequence[tuple[int, Array]]) -> list[Array]:
        values = [best[at].sketch.values(sample, _moved(best[at].sketch, steps)) for at, steps in some]
        return np.split(screen.merits(np.concatenate(values), sample), np.cumsum(list(map(len, values)))[:-1])

    for turn in range(max(map(len, turns), default=0)):
        left = [at for at, one in enumerate(best) if one.sketch.holes and turn < len(turns[at])]
        tries = [(at, _steps(found[at].sketch, turns[at][turn], momenta[at], rng)) for at in left]
        merits = chain.from_iterable(team_map(judged, batches(tries, size)))
        for (at, steps), merit in zip(tries, merits, strict=True):
            sketch, top = best[at].sketch, merit.argmax()
            momenta[at] /= 2
            if (total := merit[top] + priors[at]) > best[at].merit:
                numbers = _moved(sketch, steps)
                holes = {name: one._replace(value=numbers[name][top].item()) for name, one in sketch.holes.items()}
                best[at], momenta[at] = RatedSketch(total, replace(sketch, holes=holes)), steps[top]
    return best


def _steps(sketch: Sketch, reach: float, momentum: Array, rng: np.random.Generator) -> Array:
    """A row for each try. They have heavy tails, since the merit has many peaks, and some follow the last gain."""
    sizes, following = _ramps(5 if sketch.remembers else 10)  # a memory is worked out on every row
    noise = rng.standard_t(3, (len(sizes), len(momentum))).clip(-6, 6)
    return reach * noise * sizes + following * momentum


@cache
def _ramps(tries: int) -> tuple[Array, Array]:
    return np.linspace(1.4, 0.5, tries)[:, None], np.linspace(0, 1, tries)[:, None] ** 2


def _moved(sketch: Sketch, steps: Array) -> dict[str, Array]:
    return {name: hole.moved(steps[:, [at]]) for at, (name, hole) in enumerate(sketch.holes.items())}


def _outline(sketch: Sketch) -> frozenset[tuple[Any, ...]]:
    return frozenset(part[:3] for part in sketch.parts)


def varied(found: Iterable[RatedSketch], most: int) -> list[RatedSketch]:
    """The best, where each that is taken counts against others on the same inputs."""
    left = sorted((one for one in found if np.isfinite(one.merit)), key=lambda one: -one.merit)[: 30 * most]
    merits, names, taken = np.array([one.merit for one in left]), [one.sketch.names for one in left], []
    uses = {name: np.array([name in own for own in names]) for name in frozenset().union(*names)}
    sizes = np.array(list(map(len, names)))
    for _ in range(min(most, len(left))):
        taken.append(left[best := int(merits.argmax())])
        shared = sum(uses[name] for name in names[best])
        merits -= 0.6 * ((shared == sizes) & (sizes == sizes[best])) + 8 / most * shared / sizes
        merits[best] = -np.inf
    return taken
