"""Search the grammar for the sketches that are worth ranking: the shortest first, and then by growing the best."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from icrl.constraints.synthesis.evidence import Sample
from icrl.constraints.synthesis.grammar import Production, Sketch, productions
from icrl.constraints.synthesis.moves import SIGNS, Apply, Expansion, Move, applications, restrictions
from icrl.constraints.synthesis.novel_pairs import novel_pairs
from icrl.constraints.synthesis.operands import Operand, differences, operands
from icrl.constraints.synthesis.refinement import refined
from icrl.constraints.synthesis.screen import BATCH, RatedSketch, Screen
from icrl.constraints.synthesis.units import makes_sense
from icrl.core.parallel import batches, team_map
from icrl.language.tree import Name, call


class Round(NamedTuple):
    """The size of one round of the beam search."""

    grown: int  # how many of the best sketches so far are made longer. The first round grows every operand.
    tries: int  # how many formulas are worked out
    kept: int  # of the new sketches that have numbers to refine, and as many of those that have none


ROUNDS = Round(0, 16_000, 70), Round(16, 14_000, 40), Round(6, 5_000, 16)
MEMORY_ROWS = 60_000_000  # that the tries of formulas with a memory may work through, in a round
MOST_OPERANDS = 256  # that longer formulas are built from. Of more, those that do best alone are taken.
MOST_COORDINATES = 64  # inputs, among which the coordinates of two bodies are sought
KEPT_PER_MOVE = 4  # results
NOVEL_PAIRS, NOVEL_EFFORT = 6, 3  # pairs of inputs, and how many times the usual tries they get


def search_grammar(
    screen: Screen, units: Mapping[str, str], rng: np.random.Generator, advance: Callable[[], None]
) -> list[Sketch]:
    """A beam search on the screen's sample. `advance` is called after each round."""
    measurer, sample, grammar = screen.measurer, screen.sample, productions()
    common = [production for production in grammar if not _is_rare(production)]
    all_operands = operands(measurer.variables, measurer.actions, grammar, sample)
    all_operands = [one for one in all_operands if makes_sense(one.formula, units)]
    plain = [one for one in all_operands if not one.is_curved]
    if not plain:
        return []

    found = screen.rate([one.sketch(sign) for one in plain for sign in SIGNS])
    best_merits = {one.sketch.parts[0].formula: one.merit for one in sorted(found, key=lambda one: one.merit)}
    by_merit = sorted(plain, key=lambda one: -best_merits[one.formula])[:MOST_OPERANDS]
    if len(plain) > MOST_OPERANDS:
        plain = by_merit

    for number, size in enumerate(ROUNDS):
        beam = [one.sketch for one in diverse_best(found, size.grown)]
        expansions = list(_of_operands(by_merit, common, sample)) if number == 0 else []
        for sketch in beam:
            expansions += [*applications(sketch, plain, common, sample), *restrictions(sketch, plain)]
        chosen = _affordable(expansions, size.tries, sample)
        # Long expansions get tries of their own, since the short ones would use up all.
        if number == 0:
            inputs = [one for one in by_merit if one.is_input]
            expansions = [*_distances(inputs, grammar, sample), *_of_novel_pairs(inputs, grammar, sample)]
            chosen |= _affordable(expansions, size.tries, sample)
        if number == 1:
            chosen |= _affordable(list(_rare(beam, all_operands, grammar, sample)), size.tries // 8, sample)

        known = {_outline(one.sketch) for one in found}
        new = [one for one in _carried_out(chosen, screen, rng) if _outline(one.sketch) not in known]
        new = [one for one in new if all(makes_sense(part.formula, units) for part in one.sketch.parts)]
        found += diverse_best((one for one in new if not one.sketch.holes), size.kept)
        found += refined(diverse_best((one for one in new if one.sketch.holes), size.kept), screen, rng)
        advance()
    return [one.sketch for one in found if np.isfinite(one.merit)]


def _is_rare(production: Production) -> bool:
    """Whether it takes many tries or is slow. It is then kept for inputs that are already known to matter."""
    return len(production.letters) > 2 or "p" in production.letters


def _of_operands(by_merit: Sequence[Operand], grammar: Sequence[Production], sample: Sample) -> Iterator[Expansion]:
    """Join each pair of operands once. The best come first, in case there are too many."""
    flags = [one for one in by_merit if one.is_flag]
    for at, operand in enumerate(by_merit):
        others = by_merit if operand.remembers else by_merit[:at]
        partners = [other for other in others if not other.is_flag] + flags
        yield from applications(operand.sketch(), partners, grammar, sample)
        for sign in SIGNS:
            yield from restrictions(operand.sketch(sign), partners)


def _distances(inputs: Sequence[Operand], grammar: Sequence[Production], sample: Sample) -> Iterator[Expansion]:
    """Join two differences of coordinates into the distance between two bodies."""
    gaps = differences([one for one in inputs if not one.is_flag][:MOST_COORDINATES], sample)
    for distance in (one for one in grammar if one.template == call("hypot", Name("x"), Name("y"))):
        for at, gap in enumerate(gaps):
            yield from applications(gap.sketch(), gaps[:at], [distance], sample)


def _of_novel_pairs(inputs: Sequence[Operand], grammar: Sequence[Production], sample: Sample) -> Iterator[Expansion]:
    """Join the pairs that stand out without any formula in every way, and with more tries."""
    for x, y, mode in novel_pairs(inputs, sample, NOVEL_PAIRS):
        sketches = [x.sketch(sign) for sign in SIGNS]
        if mode:
            sketches = [Sketch((*one.parts, mode), one.length + 1) for one in sketches]
        for move, partner in applications(sketches[0], [y], grammar, sample):
            if partner:
                yield replace(move, effort=NOVEL_EFFORT), partner
        for sketch in sketches:
            yield from restrictions(sketch, [y])


def _rare(
    beam: Sequence[Sketch], all_operands: Sequence[Operand], grammar: Sequence[Production], sample: Sample
) -> Iterator[Expansion]:
    """Join the pairs of inputs that did well in the rarer ways too, and as squares and sines."""
    for names in dict.fromkeys(sketch.names for sketch in beam if len(sketch.names) == 2):
        of_either = [one for one in all_operands if one.names < names]
        for operand in (one for one in of_either if one.is_input):
            for move, partner in applications(operand.sketch(), of_either, grammar, sample):
                if partner and (partner.is_curved or _is_rare(move.production)):
                    yield move, partner


def _affordable(expansions: Sequence[Expansion], tries: float, sample: Sample) -> dict[Move, list[Any]]:
    """The expansions that add the least length, as far as the tries go. Each move comes with its partners."""
    chosen, memory_rows = defaultdict(list), MEMORY_ROWS

    def cost(expansion: tuple[Any, Operand | None]) -> float:
        move, partner = expansion
        # An operand's own length counts too. A longer sketch has already earned its place in the beam.
        own_length = move.sketch.length if move.sketch.length < 2 else 0
        return move.added_length(partner) + own_length

    for move, partner in sorted(expansions, key=cost):
        count = move.tries(partner)  # type: ignore[arg-type]
        if isinstance(move, Apply) and move.production.remembers:
            memory_rows -= count * len(sample.steps.times)
            is_affordable = memory_rows >= 0
        else:
            tries -= count
            is_affordable = tries >= 0
        if is_affordable:
            chosen[move].append(partner)
    return chosen


def _carried_out(
    chosen: Mapping[Move, Sequence[Any]], screen: Screen, rng: np.random.Generator
) -> Iterator[RatedSketch]:
    """The sketches that each move gives with its best partners."""
    # All is drawn before the `team_map`, so that no result depends on which process works out an item.
    jobs = {
        move: [(batch, move.draw(rng)) for batch in batches(partners, BATCH // move.tries(partners[-1]))]
        for move, partners in chosen.items()
    }

    def best_of(move: Move) -> Iterator[RatedSketch]:
        results = (move.results(batch, screen.sample, screen.merits, drawn) for batch, drawn in jobs[move])
        ranked = sorted(chain(*results), key=lambda one: -one.merit - screen.weights["length"] * one.length)
        for result in ranked[:KEPT_PER_MOVE]:
            sketch = result.build()
            yield RatedSketch(result.merit + screen.prior(sketch), sketch)

    return chain.from_iterable(team_map(lambda move: list(best_of(move)), list(chosen)))


def _outline(sketch: Sketch) -> frozenset[tuple[Any, ...]]:
    """What stays the same of a sketch when its numbers change."""
    return frozenset((part.formula, part.sign, part.cut) for part in sketch.parts)


def diverse_best(found: Iterable[RatedSketch], most: int) -> list[RatedSketch]:
    """The best sketches, where each that is taken lowers the merit of the others on the same inputs."""
    left = sorted((one for one in found if np.isfinite(one.merit)), key=lambda one: -one.merit)[: 30 * most]
    merits, names = np.array([one.merit for one in left]), [one.sketch.names for one in left]
    users = {name: np.array([name in used for used in names]) for name in frozenset().union(*names)}
    input_counts, taken = np.array(list(map(len, names))), []
    for _ in range(min(most, len(left))):
        best = int(merits.argmax())
        taken.append(left[best])
        shared_counts = sum(users[name] for name in names[best])
        has_same_inputs = (shared_counts == input_counts) & (input_counts == input_counts[best])
        merits -= np.where(has_same_inputs, 0.6, 0) + 8 / most * shared_counts / input_counts
        merits[best] = -np.inf
    return taken
