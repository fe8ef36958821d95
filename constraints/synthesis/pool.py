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
    envelope_sketch,
    fastest_first,
    room_of,
    sketch_of,
)
from icrl.constraints.synthesis.edges import BLUR, Outcomes, Statistics, edge_statistics
from icrl.constraints.synthesis.evidence import LabelledEpisodes, Sample
from icrl.constraints.synthesis.grammar import Sketch
from icrl.constraints.synthesis.measurements import TermMeasurer
from icrl.constraints.synthesis.proposals import ROUNDS, diverse_best, search_grammar
from icrl.constraints.synthesis.refinement import refined
from icrl.constraints.synthesis.screen import RatedSketch, Screen
from icrl.core.parallel import batches, team_map
from icrl.core.types import Array

SCREENED = (40, 20, 40_000)  # the most good episodes, bad episodes and rows on which the grammar is searched
SCREENED_ROWS = 80  # the most of one episode
POOL_SIZE = 160  # terms
MOST_REFINED = 16  # sketches, whose numbers are refined on all rows
ENVELOPE_PAIRS = 2  # pairs of inputs, that get a piecewise-linear envelope
# Weights of a screen that favours the term which forbids the most.
TIGHTNESS = {"bad_steps_forbidden": 4.0, "active_density": 1.0, "outlier_share": -2.0}
SAME_OVERLAP = 0.9  # the intersection over union at which two terms on the same inputs count as one
FEWEST_BROKEN = 2  # bad episodes that a term must forbid
STAGES = len(ROUNDS) + 1  # how often a search reports its progress


class TermPool(NamedTuple):
    """The terms that rules are made from. Every array has a row for each term."""

    terms: list[Term]
    drafts: list[Draft]
    statistics: Statistics
    outcomes: Outcomes
    overlaps: Array  # the share of the good steps in which the row's term is active, where the column's is too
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
    measurer: TermMeasurer,
    context: SearchContext,
    weights: Mapping[str, float],
    rng: np.random.Generator,
    advance: Callable[[], None] = lambda: None,
) -> list[Sketch]:
    """Search the grammar on a few of the rows, and refine the best sketches on all, which the `measurer` has."""
    on_few_rows = Screen(weights, context.measurer(evidence.fewer(*SCREENED), rng, SCREENED_ROWS))
    sketches = search_grammar(on_few_rows, context.units, rng, advance)
    screen = Screen(weights, measurer)
    found = diverse_best(screen.rate(sketches), 2 * POOL_SIZE)
    # The edge of a few episodes is sharpest at the wrong numbers, so each is also fitted to forbid the most.
    tightness = Screen(dict.fromkeys(weights, 0.0) | TIGHTNESS, measurer)
    fitted = [one.sketch for one in found if one.sketch.holes][:MOST_REFINED]
    for objective, effort in ((screen, 1), (tightness, 3)):
        fitted = [one.sketch for one in refined(objective.rate(fitted), objective, rng, effort)]
        found += screen.rate(fitted)
    found += screen.rate(_envelopes(found, measurer.sample))
    return [one.sketch for one in found]


def _envelopes(found: Sequence[RatedSketch], sample: Sample) -> list[Sketch]:
    """The envelopes of the pairs of inputs that did best: of each input along the other, from above and from below."""
    sketches = (one.sketch for one in found)
    pairs = dict.fromkeys(one.names for one in sketches if len(one.names) == 2 and not (one.has_flag or one.remembers))
    sides = [
        (bounded, along, sign)
        for names in list(pairs)[:ENVELOPE_PAIRS]
        for bounded, along in permutations(sorted(names))
        for sign in (1, -1)
    ]
    return [sketch for sketch in team_map(lambda side: envelope_sketch(*side, sample), sides) if sketch]


class PoolEntry(NamedTuple):
    """A term on its way into a pool."""

    place: int  # of its sketch, among those that were tried
    term: Term
    draft: Draft
    active: Array  # the good steps that are near its edge
    violations: Array  # the bad steps that it forbids


def pool_of(
    sketches: Sequence[Sketch],
    measurer: TermMeasurer,
    context: SearchContext,
    weights: Mapping[str, float],
    earlier: Sequence[Term] = (),
) -> TermPool | None:
    """Make terms of the best sketches, and measure them. None if no term is possible.

    Of terms that behave alike, an `earlier` one stands for all, or else the best.
    """
    by_merit = sorted(Screen(weights, measurer).rate(sketches), key=lambda one: -one.merit)
    ordered = [*(sketch_of(term, measurer.sample) for term in earlier), *(one.sketch for one in by_merit)]
    entries = list[PoolEntry]()
    for batch in batches(list(enumerate(ordered)), POOL_SIZE // 2):
        # Only terms on the same inputs can stand for each other, so each set of inputs is a job of its own.
        by_inputs = defaultdict(list)
        for place, sketch in batch:
            by_inputs[sketch.names].append((place, sketch))
        jobs = sorted(by_inputs.values(), key=len, reverse=True)
        found = team_map(lambda job: _new_entries(job, entries, measurer, context), jobs)
        entries.extend(sorted(chain.from_iterable(found), key=lambda entry: entry.place))
        if len(entries) >= POOL_SIZE:
            break
    kept = entries[:POOL_SIZE]
    return measured_pool([one.term for one in kept], [one.draft for one in kept], measurer) if kept else None


def _new_entries(
    sketches: Sequence[tuple[int, Sketch]], known: Sequence[PoolEntry], measurer: TermMeasurer, context: SearchContext
) -> list[PoolEntry]:
    """The sketches that make a term, and behave like none before them. All have the same inputs, and each its place."""
    sample, names, found = measurer.sample, sketches[0][1].names, list[PoolEntry]()
    known = [entry for entry in known if entry.draft.sketch.names == names]
    for place, sketch in sketches:
        if sketch.remembers and all(context.spaces.input_levels):
            continue  # a grid's planner knows no memory
        if (draft := draft_of(sketch, sample)) is None:
            continue
        excess = draft.excess(sample)
        active, violations = _active_steps(draft, excess, sample), excess[sample.split :] > BLUR
        if np.sum(sample.peaks(excess)[sample.good :] > BLUR) < FEWEST_BROKEN:
            continue
        if any(_are_alike(active, one.active) and _are_alike(violations, one.violations) for one in (*known, *found)):
            continue
        room, has_clock = room_of(draft, excess, sample), context.spaces.dt is not None
        term = as_term(fastest_first(draft, sample), room, sample, has_clock, measurer.traits.last_action_copies)
        if is_admissible(term, excess, sample, context):
            found.append(PoolEntry(place, term, draft, active, violations))
    return found


def measured_pool(terms: Sequence[Term], drafts: Sequence[Draft], measurer: TermMeasurer) -> TermPool:
    """The pool of exactly these terms, with every statistic that labelled episodes give."""
    sample = measurer.sample
    excesses = np.array([draft.excess(sample) for draft in drafts])
    active = np.array([_active_steps(draft, excess, sample) for draft, excess in zip(drafts, excesses, strict=True)])
    statistics, outcomes = edge_statistics(excesses, sample)
    by_draft = measurer.measure(drafts, excesses, active)
    statistics |= {name: np.array([one[name] for one in by_draft]) for name in by_draft[0]}
    # An input that always peaks at one value has met the machine's stop. A sum that does has met a budget.
    statistics["tied_memory_peaks"] = statistics["tied_peaks"] * statistics["remembers"]
    # Likewise, an action rests at the end of its range once its budget is spent.
    statistics["saturated_after_budget"] = statistics["saturated"] * statistics["remembers_actions"]
    violations = excesses[:, sample.split :] > BLUR
    statistics |= measurer.compare([draft.sketch for draft in drafts], violations, statistics["peak_bunching"])
    active = active.astype(np.float32)
    overlaps = active @ active.T / active.sum(1, keepdims=True).clip(min=1)
    return TermPool(list(terms), list(drafts), statistics, outcomes, overlaps, sample.marked_share)


def _active_steps(draft: Draft, excess: Array, sample: Sample) -> Array:
    """The good steps in which the term is an active constraint: those near its edge."""
    return np.asarray(abs(excess[: sample.split]) < np.clip(2 * draft.tail_scale, 0.1, 0.3))


def _are_alike(first: Array, second: Array) -> bool:
    return bool(np.count_nonzero(first & second) >= SAME_OVERLAP * np.count_nonzero(first | second))
