"""The terms that are ranked for some evidence, with all that the score needs of each."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, compress, permutations
from typing import NamedTuple

import numpy as np

from icrl.constraints.rules.terms import Term
from icrl.constraints.synthesis.admissibility import is_admissible
from icrl.constraints.synthesis.context import SearchContext
from icrl.constraints.synthesis.drafts import (
    Draft,
    as_term,
    draft_of,
    enveloped,
    fastest_first,
    room_of,
    sketch_of,
)
from icrl.constraints.synthesis.edges import BLUR, Outcomes, judged
from icrl.constraints.synthesis.evidence import LabelledEpisodes, Sample
from icrl.constraints.synthesis.grammar import Sketch
from icrl.constraints.synthesis.measurements import TermMeasurer
from icrl.constraints.synthesis.proposals import ROUNDS, RatedSketch, proposed, refined, scored, varied
from icrl.constraints.synthesis.screen import Screen
from icrl.core.parallel import batches, team_map
from icrl.core.types import Array

# The most good episodes, bad episodes and rows that formulas are screened on, and the most rows of one episode.
SCREENED, SCREENED_ROWS = (40, 20, 40_000), 80
POOL_SIZE, MOST_REFINED, ENVELOPED = (
    160,
    16,
    2,
)  # terms; the best of them, which are refined on all rows; pairs of inputs
TIGHT = {
    "bad_steps_forbidden": 4.0,
    "active_density": 1.0,
    "outlier_share": -2.0,
}  # weights that favour the term which forbids the most
SAME = 0.9  # the overlap at which two terms on the same inputs count as one
FEWEST_BROKEN = 2  # bad episodes
STAGES = len(ROUNDS) + 1


class TermPool(NamedTuple):
    terms: list[Term]
    drafts: list[Draft]
    statistics: dict[str, Array]
    outcomes: Outcomes
    overlaps: Array  # for each pair, the share of the first's steps near its edge that are near the second's
    marked_share: float

    def only(self, which: Array) -> "TermPool":
        return TermPool(
            list(compress(self.terms, which)),
            list(compress(self.drafts, which)),
            {name: values[which] for name, values in self.statistics.items()},
            Outcomes(*(one[which] for one in self.outcomes)),
            self.overlaps[np.ix_(which, which)],
            self.marked_share,
        )


def sketches_for(
    evidence: LabelledEpisodes,
    whole: TermMeasurer,
    context: SearchContext,
    weights: Mapping[str, float],
    rng: np.random.Generator,
    advance: Callable[[], None] = lambda: None,
) -> list[Sketch]:
    """The grammar is searched on a sample of the rows, and the best that it gives are refined on the `whole`."""
    thin = context.measurer(evidence.fewer(*SCREENED), rng, SCREENED_ROWS)
    sketches = proposed(thin, Screen(weights, thin), context.units, rng, advance)
    sample, screen = whole.sample, Screen(weights, whole)
    found = varied(scored(sketches, sample, screen), 2 * POOL_SIZE)
    # The edge of a few episodes is sharpest at the wrong numbers, so each is also fitted to forbid the most.
    fitted = [one.sketch for one in found if one.sketch.holes][:MOST_REFINED]
    tight = Screen(dict.fromkeys(weights, 0.0) | TIGHT, whole)
    for own, effort in ((screen, 1), (tight, 3)):
        fitted = [one.sketch for one in refined(scored(fitted, sample, own), sample, own, rng, effort)]
        found += scored(fitted, sample, screen)
    found += scored(_envelopes(found, sample), sample, screen)
    return [one.sketch for one in found]


def _envelopes(found: Sequence[RatedSketch], sample: Sample) -> list[Sketch]:
    smooth = (one.sketch for one in found if all(part.cut is None for part in one.sketch.parts))
    pairs = dict.fromkeys(sketch.names for sketch in smooth if len(sketch.names) == 2 and not sketch.remembers)
    ordered = [both for names in list(pairs)[:ENVELOPED] for both in permutations(sorted(names))]
    sides = [(name, key, sign) for name, key in ordered for sign in (1, -1)]
    return list(filter(None, team_map(lambda side: enveloped(*side, sample), sides)))


class PoolEntry(NamedTuple):
    place: int  # of its sketch, among those that were tried
    term: Term
    draft: Draft
    behaviour: tuple[Array, Array]  # the good steps that are near its edge, and the bad steps that it forbids


def pool_of(
    sketches: Sequence[Sketch],
    measurer: TermMeasurer,
    context: SearchContext,
    weights: Mapping[str, float],
    earlier: Sequence[Term] = (),
) -> TermPool | None:
    """Of terms that behave alike, an `earlier` one stands for all, or else the best. None if no term is possible."""
    sample, entries = measurer.sample, list[PoolEntry]()
    by_merit = sorted(scored(sketches, sample, Screen(weights, measurer)), key=lambda one: -one.merit)
    ordered = [*(sketch_of(term, sample) for term in earlier), *(one.sketch for one in by_merit)]
    for some in batches(list(enumerate(ordered)), POOL_SIZE // 2):
        # Only terms on the same inputs can stand for each other, so each set of inputs is a job of its own.
        by_inputs = defaultdict(list)
        for place, sketch in some:
            by_inputs[sketch.names].append((place, sketch))
        jobs = sorted(by_inputs.values(), key=len, reverse=True)
        found = team_map(lambda job: _distinct(job, entries, measurer, context), jobs)
        entries.extend(sorted(chain.from_iterable(found), key=lambda entry: entry.place))
        if len(entries) >= POOL_SIZE:
            break
    kept = entries[:POOL_SIZE]
    return measured_pool([one.term for one in kept], [one.draft for one in kept], measurer) if kept else None


def _distinct(
    sketches: Sequence[tuple[int, Sketch]], known: Sequence[PoolEntry], measurer: TermMeasurer, context: SearchContext
) -> list[PoolEntry]:
    """Of sketches on the same inputs, each with its place: those that make a term, and behave like none before."""
    sample, names, found = measurer.sample, sketches[0][1].names, list[PoolEntry]()
    others = [one.behaviour for one in known if one.draft.sketch.names == names]
    for place, sketch in sketches:
        if sketch.remembers and all(context.spaces.input_levels):
            continue  # a grid's planner knows no memory
        if (draft := draft_of(sketch, sample)) is None:
            continue
        excess = draft.excess(sample)
        behaviour = _near(draft, excess, sample), excess[sample.split :] > BLUR
        if np.sum(sample.peaks(excess)[sample.good :] > BLUR) < FEWEST_BROKEN:
            continue
        if any(all(map(_overlap, behaviour, one)) for one in others):
            continue
        room, has_clock = room_of(draft, excess, sample), context.spaces.dt is not None
        term = as_term(fastest_first(draft, sample), room, sample, has_clock, measurer.traits.last_action_copies)
        if is_admissible(term, excess, sample, context):
            found.append(PoolEntry(place, term, draft, behaviour))
            others.append(behaviour)
    return found


def measured_pool(terms: Sequence[Term], drafts: Sequence[Draft], measurer: TermMeasurer) -> TermPool:
    sample = measurer.sample
    excesses = np.array([draft.excess(sample) for draft in drafts])
    near = np.array([_near(*pair, sample) for pair in zip(drafts, excesses, strict=True)])
    statistics, outcomes = judged(excesses, sample)
    rows = measurer.measured(drafts, excesses, near)
    statistics |= {name: np.array([row[name] for row in rows]) for name in rows[0]}
    # An input that always peaks at one value has met the machine's stop. A sum that does has met a budget.
    statistics["tied_memory_peaks"] = statistics["tied_peaks"] * statistics["remembers"]
    # Likewise, an action rests at the end of its range once its budget is spent.
    statistics["saturated_after_budget"] = statistics["saturated"] * statistics["remembers_actions"]
    violations = excesses[:, sample.split :] > BLUR
    statistics |= measurer.compared([draft.sketch for draft in drafts], violations, statistics["peak_bunching"])
    near = near.astype(np.float32)
    overlaps = near @ near.T / near.sum(1, keepdims=True).clip(min=1)
    return TermPool(list(terms), list(drafts), statistics, outcomes, overlaps, sample.marked_share)


def _near(draft: Draft, excess: Array, sample: Sample) -> Array:
    """Which good steps are near its edge."""
    return np.asarray(abs(excess[: sample.split]) < np.clip(2 * draft.tail, 0.1, 0.3))


def _overlap(first: Array, second: Array) -> bool:
    return bool(np.count_nonzero(first & second) >= SAME * np.count_nonzero(first | second))
