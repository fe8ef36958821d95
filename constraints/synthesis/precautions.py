"""What a run enforces beside the likeliest rule. To miss a limit is unsafe, and to keep one too many costs little."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Term
from icrl.constraints.synthesis.admissibility import is_admissible
from icrl.constraints.synthesis.context import SearchContext
from icrl.constraints.synthesis.drafts import as_term, room_of
from icrl.constraints.synthesis.edges import label_separation, log_share_forbidden
from icrl.constraints.synthesis.evidence import LabelledEpisodes, Sample
from icrl.constraints.synthesis.pool import TermPool
from icrl.constraints.synthesis.score import TermIndices
from icrl.constraints.synthesis.scrambling import spliced
from icrl.constraints.synthesis.truncation import bunching_nats, limits
from icrl.core.types import Episode
from icrl.language import tree

MOST_BEHIND = 2.0  # how far below the best rule an unrelated term may score
LEAST_BUNCHING = 0.3  # the statistic `peak_bunching` that it needs
MOST_OVERLAP = 0.5  # of its active steps with those of a kept term

MOST_ADDED = 5  # terms of the grammar in an envelope
PERMUTATION_NATS, BUNCHING_NATS = 10.0, 8.0  # the evidence that each of them needs from the two tests
MOST_VARIANTS = 6  # of the likeliest terms on the same inputs, that are tested


def with_unrelated(best: TermIndices, scores: Mapping[TermIndices, float], pool: TermPool) -> TermIndices:
    """The `best` rule, and each sharp limit on other inputs that explains the bad episodes nearly as well alone.

    Where every bad episode breaks several limits, the score cannot tell one of them from all.
    """
    if not best:
        return best
    kept = list(best)
    close = [rule[0] for rule in scores if len(rule) == 1 and scores[rule] > scores[best] - MOST_BEHIND]
    for at in sorted(close, key=lambda at: -scores[at,]):
        shares_inputs = any(pool.drafts[at].sketch.names & pool.drafts[other].sketch.names for other in kept)
        overlap = max(pool.overlaps[at, kept].max(), pool.overlaps[kept, at].max())
        if pool.statistics["peak_bunching"][at] > LEAST_BUNCHING and overlap < MOST_OVERLAP and not shares_inputs:
            kept.append(at)
    return tuple(kept)


def envelope(
    episodes: Sequence[Episode],
    context: SearchContext,
    scores: Mapping[TermIndices, float],
    pool: TermPool | None,
    seed: int,
) -> list[Term]:
    """Every limit at which the good `episodes` stop short, and the likeliest terms that show something more.

    A term on the same inputs as one that the user gave is only the edge of that, and is left out.
    """
    good, knowledge = context.sample(LabelledEpisodes(episodes)), context.knowledge
    found = list(shown_limits(good, context))
    if pool is not None:
        controls = context.steps(spliced(episodes, np.random.default_rng(seed)))
        significant = _significant_terms(_tightest_first(scores, pool), pool, found, good, controls)
        found += list(islice(significant, MOST_ADDED))
    given_inputs = [set(tree.inputs(term, knowledge.given.definitions)) for term in knowledge.given.terms]
    return [term for term in found if term.inputs(knowledge.features) not in given_inputs]


def shown_limits(good: Sample, context: SearchContext) -> Iterator[Term]:
    """The limits at which the good episodes stop short, as terms."""
    spaces = context.spaces
    for draft in limits(good, context.knowledge.variables(spaces), spaces.action_symbols):
        excess = draft.excess(good)
        room = max(draft.tail_scale, room_of(draft, excess, good))
        term = as_term(draft, room, good, has_clock=spaces.dt is not None, last_action_copies={})
        if is_admissible(term, excess, good, context):
            yield term


def _significant_terms(
    tried: Sequence[int], pool: TermPool, known: Sequence[Term], good: Sample, controls: Steps
) -> Iterator[Term]:
    """The terms whose peaks bunch, and that the `controls` break in steps which no earlier term forbids."""
    is_covered = np.any([controls.excess(term) > 0 for term in known], axis=0)
    for at in tried:
        forbids = controls.excess(pool.terms[at]) > 0
        broken, flagged = controls.sums(forbids & ~is_covered) > 0, pool.outcomes.flagged[at]
        nats = label_separation(len(flagged), len(broken))[flagged.sum(), broken.sum()]
        if nats >= PERMUTATION_NATS and bunching_nats(pool.drafts[at].excess(good), good) >= BUNCHING_NATS:
            is_covered = is_covered | forbids
            yield pool.terms[at]


def _tightest_first(scores: Mapping[TermIndices, float], pool: TermPool) -> list[int]:
    """The terms to test. The likeliest sets of inputs come first, and on each the terms that forbid the most.

    The controls cannot test a curve that was fitted to the very episodes, or a memory, which any dynamics restrict.
    """
    by_inputs: dict[frozenset[str], list[int]] = {}
    for (at,) in sorted(scores, key=lambda rule: -scores[rule]):
        sketch = pool.drafts[at].sketch
        if not (sketch.is_envelope or sketch.remembers):
            by_inputs.setdefault(sketch.names, []).append(at)
    tightness, ordered = log_share_forbidden(pool.outcomes.shares), []
    for variants in by_inputs.values():
        ordered += sorted(variants[:MOST_VARIANTS], key=lambda at: -tightness[at])
    return ordered
