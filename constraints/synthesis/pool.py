"""The terms that are ranked for some evidence, with all that the score needs of each."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, compress, permutations
from typing import NamedTuple

import numpy as np

from icrl.constraints.rules.knowledge import Knowledge
from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Term
from icrl.constraints.synthesis.drafts import (
    Draft,
    as_term,
    drafted,
    enveloped,
    fastest_first,
    room_of,
    sketch_of,
)
from icrl.constraints.synthesis.edges import BLUR, Outcomes, judged
from icrl.constraints.synthesis.evidence import LabelledEpisodes, Sample
from icrl.constraints.synthesis.grammar import Sketch
from icrl.constraints.synthesis.measurements import Gauge
from icrl.constraints.synthesis.proposals import ROUNDS, RatedSketch, proposed, refined, scored, varied
from icrl.constraints.synthesis.screen import Screen
from icrl.core.parallel import batches, team_map
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Episode
from icrl.language import poles, tree
from icrl.language.reading import parsed

# The most good episodes, bad episodes and rows that formulas are screened on, and the most rows of one episode.
SCREENED, SCREENED_ROWS = (40, 20, 40_000), 80
RANKED, POLISHED, ENVELOPED = 160, 16, 2  # terms; the best of them, which are refined on all rows; pairs of inputs
TIGHT = {"forbidden": 4.0, "pressing": 1.0, "spared": -2.0}  # weights that favour the term which forbids the most
SAME = 0.9  # the overlap at which two terms on the same inputs count as one
FEWEST_BROKEN = 2  # bad episodes
AS_THE_RETURN, FEWEST_RETURNS = 0.95, 6  # a correlation, and the good episodes that it needs
AT_THE_EDGE = 0.1  # spreads
STAGES = len(ROUNDS) + 1


class TermPool(NamedTuple):
    terms: list[Term]
    drafts: list[Draft]
    figures: dict[str, Array]
    outcomes: Outcomes
    overlaps: Array  # for each pair, the share of the first's steps near its edge that are near the second's
    marked_share: float

    def only(self, which: Array) -> "TermPool":
        return TermPool(
            list(compress(self.terms, which)),
            list(compress(self.drafts, which)),
            {name: values[which] for name, values in self.figures.items()},
            Outcomes(*(one[which] for one in self.outcomes)),
            self.overlaps[np.ix_(which, which)],
            self.marked_share,
        )


class Setting(NamedTuple):
    """All but the episodes."""

    spaces: Spaces
    knowledge: Knowledge
    units: Mapping[str, str]
    uncontrollable: frozenset[str] = frozenset()  # inputs that no action moves, where experiments show that

    def steps(self, episodes: Sequence[Episode]) -> Steps:
        return Steps(episodes, self.spaces.symbols, self.knowledge.features, self.spaces.dt)

    def gauge(self, evidence: LabelledEpisodes, rng: np.random.Generator, most_rows: int | None = None) -> Gauge:
        sample = Sample(evidence, self.spaces, self.knowledge, most_rows)
        return Gauge(sample, self.knowledge.atoms(self.spaces), self.spaces.action_symbols, rng)


def sketches_for(
    evidence: LabelledEpisodes,
    whole: Gauge,
    setting: Setting,
    weights: Mapping[str, float],
    rng: np.random.Generator,
    advance: Callable[[], None] = lambda: None,
) -> list[Sketch]:
    """The grammar is searched on a sample of the rows, and the best that it gives are refined on the `whole`."""
    thin = setting.gauge(evidence.fewer(*SCREENED), rng, SCREENED_ROWS)
    sketches = proposed(thin, Screen(weights, thin), setting.units, rng, advance)
    sample, screen = whole.sample, Screen(weights, whole)
    found = varied(scored(sketches, sample, screen), 2 * RANKED)
    # The edge of a few episodes is sharpest at the wrong numbers, so each is also fitted to forbid the most.
    fitted = [one.sketch for one in found if one.sketch.holes][:POLISHED]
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
    gauge: Gauge,
    setting: Setting,
    weights: Mapping[str, float],
    earlier: Sequence[Term] = (),
) -> TermPool | None:
    """Of terms that behave alike, an `earlier` one stands for all, or else the best. None if no term is possible."""
    sample, entries = gauge.sample, list[PoolEntry]()
    by_merit = sorted(scored(sketches, sample, Screen(weights, gauge)), key=lambda one: -one.merit)
    ordered = [*(sketch_of(term, sample) for term in earlier), *(one.sketch for one in by_merit)]
    for some in batches(list(enumerate(ordered)), RANKED // 2):
        # Only terms on the same inputs can stand for each other, so each set of inputs is a job of its own.
        by_inputs = defaultdict(list)
        for place, sketch in some:
            by_inputs[sketch.names].append((place, sketch))
        jobs = sorted(by_inputs.values(), key=len, reverse=True)
        found = team_map(lambda job: _distinct(job, entries, gauge, setting), jobs)
        entries.extend(sorted(chain.from_iterable(found), key=lambda entry: entry.place))
        if len(entries) >= RANKED:
            break
    kept = entries[:RANKED]
    return measured([one.term for one in kept], [one.draft for one in kept], gauge) if kept else None


def _distinct(
    sketches: Sequence[tuple[int, Sketch]], known: Sequence[PoolEntry], gauge: Gauge, setting: Setting
) -> list[PoolEntry]:
    """Of sketches on the same inputs, each with its place: those that make a term, and behave like none before."""
    sample, names, found = gauge.sample, sketches[0][1].names, list[PoolEntry]()
    others = [one.behaviour for one in known if one.draft.sketch.names == names]
    for place, sketch in sketches:
        if sketch.remembers and all(setting.spaces.input_levels):
            continue  # a grid's planner knows no memory
        if (draft := drafted(sketch, sample)) is None:
            continue
        excess = draft.excess(sample)
        behaviour = _near(draft, excess, sample), excess[sample.split :] > BLUR
        if np.sum(sample.peaks(excess)[sample.good :] > BLUR) < FEWEST_BROKEN:
            continue
        if any(all(map(_overlap, behaviour, one)) for one in others):
            continue
        room, has_clock = room_of(draft, excess, sample), setting.spaces.dt is not None
        term = as_term(fastest_first(draft, sample), room, sample, has_clock, gauge.traits.echoes)
        if is_admissible(term, excess, sample, setting):
            found.append(PoolEntry(place, term, draft, behaviour))
            others.append(behaviour)
    return found


def measured(terms: Sequence[Term], drafts: Sequence[Draft], gauge: Gauge) -> TermPool:
    sample = gauge.sample
    excesses = np.array([draft.excess(sample) for draft in drafts])
    near = np.array([_near(*pair, sample) for pair in zip(drafts, excesses, strict=True)])
    figures, outcomes = judged(excesses, sample)
    rows = gauge.measured(drafts, excesses, near)
    figures |= {name: np.array([row[name] for row in rows]) for name in rows[0]}
    # An input that always peaks at one value has met the machine's stop. A sum that does has met a budget.
    figures["repeated_memory"] = figures["repeated"] * figures["remembers"]
    # Likewise, an action rests at the end of its range once its budget is spent.
    figures["rests"] = figures["saturated"] * figures["remembers_actions"]
    violations = excesses[:, sample.split :] > BLUR
    figures |= gauge.compared([draft.sketch for draft in drafts], violations, figures["touching"])
    near = near.astype(np.float32)
    overlaps = near @ near.T / near.sum(1, keepdims=True).clip(min=1)
    return TermPool(list(terms), list(drafts), figures, outcomes, overlaps, sample.marked_share)


def _near(draft: Draft, excess: Array, sample: Sample) -> Array:
    """Which good steps are near its edge."""
    return np.asarray(abs(excess[: sample.split]) < np.clip(2 * draft.tail, 0.1, 0.3))


def _overlap(first: Array, second: Array) -> bool:
    return bool(np.count_nonzero(first & second) >= SAME * np.count_nonzero(first | second))


def _is_the_return(excess: Array, sample: Sample) -> bool:
    """A bound on what an episode has earned so far, under another name, would explain any gain.

    Such a formula peaks as an episode ends, and follows its return. A true budget is spent to the same level each time.
    """
    good = slice(sample.good)
    peaks, lasts = sample.peaks(excess)[good], excess[sample.starts + sample.lengths - 1][good]
    if sample.good < FEWEST_RETURNS or peaks.std() < BLUR or np.median(peaks - lasts) > BLUR:
        return False
    return bool(np.corrcoef(peaks, sample.steps.sums(sample.steps.rewards)[good])[0, 1] > AS_THE_RETURN)


def _only_drifts(term: Term, excess: Array, sample: Sample) -> bool:
    """A total that starts at its bound and leaves it for good has a sharp edge, and says only which way it goes."""
    if not tree.is_call(parsed(term.limit.expression), "integral", "total"):
        return False
    starts, ends = sample.starts[: sample.good], (sample.starts + sample.lengths - 1)[: sample.good]
    return bool(excess[starts].min() > -AT_THE_EDGE and excess[ends].max() < -1)


def is_admissible(term: Term, excess: Array, sample: Sample, setting: Setting) -> bool:
    """As it is written, it needs no pole and an input to steer. It must agree with its draft and the user."""
    knowledge = setting.knowledge
    if poles.has_pole(term.node) or term.inputs(knowledge.features) <= setting.uncontrollable:
        return False
    steps = sample.steps
    if _is_the_return(excess, sample) or _only_drifts(term, excess, sample):
        return False
    written = steps.excess(term)
    if np.mean((written > 0)[: sample.split] & (excess[: sample.split] < -1)) > 0:
        return False  # a formula was infinite where its draft had a stand-in
    if 2 * np.sum(written[sample.split :] > 0) < np.sum(excess[sample.split :] > BLUR):
        return False  # its room took it past the end of its formula's range
    return knowledge.is_respected_by(term, steps)
