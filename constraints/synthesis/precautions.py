"""What a run enforces beside the likeliest rule. To miss a limit is unsafe, and to keep one too many costs little."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Term
from icrl.constraints.synthesis.drafts import as_term, room_of
from icrl.constraints.synthesis.edges import forbidden, separation
from icrl.constraints.synthesis.evidence import LabelledEpisodes, Sample
from icrl.constraints.synthesis.pool import Setting, TermPool, is_admissible
from icrl.constraints.synthesis.score import Terms
from icrl.constraints.synthesis.scrambling import spliced
from icrl.constraints.synthesis.truncation import bunching_nats, limits
from icrl.core.types import Episode
from icrl.language import tree

# A further term is kept if it scores at most so far below the best rule, if its figure `touching` is at least so high,
# and if its overlap with the kept terms is at most so large.
BEHIND, SHARP, UNRELATED = 2.0, 0.3, 0.5
MOST_ADDED = 5  # terms of the grammar in an envelope
CONTROL_NATS, BUNCHING_NATS = 10.0, 8.0  # the evidence that each needs
VARIANTS = 6  # the likeliest on the same inputs


def with_unrelated(best: Terms, scores: Mapping[Terms, float], pool: TermPool) -> Terms:
    """The `best` rule, and each sharp limit on other inputs that explains the bad episodes nearly as well alone.

    Where every bad episode breaks several limits, the score cannot tell one of them from all.
    """
    if not best:
        return best
    kept = list(best)
    near = [rule[0] for rule in scores if len(rule) == 1 and scores[rule] > scores[best] - BEHIND]
    for at in sorted(near, key=lambda at: -scores[at,]):
        shares_inputs = any(pool.drafts[at].sketch.names & pool.drafts[other].sketch.names for other in kept)
        overlap = max(pool.overlaps[at, kept].max(), pool.overlaps[kept, at].max())
        if pool.figures["touching"][at] > SHARP and overlap < UNRELATED and not shares_inputs:
            kept.append(at)
    return tuple(kept)


def envelope(
    episodes: Sequence[Episode], setting: Setting, scores: Mapping[Terms, float], pool: TermPool | None, seed: int
) -> list[Term]:
    """Every limit at which the good `episodes` stop short, and the likeliest terms that show something more.

    A term on the inputs of one of the user's is only its edge, and is left out.
    """
    spaces, knowledge = setting.spaces, setting.knowledge
    good, features = Sample(LabelledEpisodes(episodes), spaces, knowledge), knowledge.features
    found = list(shown_limits(good, setting))
    if pool is not None:
        controls = Steps(spliced(episodes, np.random.default_rng(seed)), spaces.symbols, features, spaces.dt)
        found += list(islice(_shown_terms(_tightest_first(scores, pool), pool, found, good, controls), MOST_ADDED))
    stated = [set(tree.inputs(term, knowledge.given.definitions)) for term in knowledge.given.terms]
    return [term for term in found if term.inputs(features) not in stated]


def shown_limits(good: Sample, setting: Setting) -> Iterator[Term]:
    spaces, knowledge = setting.spaces, setting.knowledge
    for draft in limits(good, knowledge.atoms(spaces), spaces.action_symbols):
        excess = draft.excess(good)
        term = as_term(draft, max(draft.tail, room_of(draft, excess, good)), good, spaces.dt is not None, {})
        if is_admissible(term, excess, good, setting):
            yield term


def _shown_terms(
    tried: Sequence[int], pool: TermPool, known: Sequence[Term], good: Sample, controls: Steps
) -> Iterator[Term]:
    """The terms whose peaks bunch, and that the `controls` break in steps which no earlier term forbids."""
    is_covered = np.any([controls.excess(term) > 0 for term in known], axis=0)
    for at in tried:
        forbids = controls.excess(pool.terms[at]) > 0
        broken, flagged = controls.sums(forbids & ~is_covered) > 0, pool.outcomes.flagged[at]
        nats = separation(len(flagged), len(broken))[flagged.sum(), broken.sum()]
        if nats >= CONTROL_NATS and bunching_nats(pool.drafts[at].excess(good), good) >= BUNCHING_NATS:
            is_covered = is_covered | forbids
            yield pool.terms[at]


def _tightest_first(scores: Mapping[Terms, float], pool: TermPool) -> list[int]:
    """The likeliest sets of inputs come first, and on each the terms that forbid the most.

    The controls cannot test a curve that is laid over the very episodes, or a memory, which any dynamics tie.
    """
    variants: dict[frozenset[str], list[int]] = {}
    for (at,) in sorted(scores, key=lambda rule: -scores[rule]):
        sketch = pool.drafts[at].sketch
        if not (sketch.is_envelope or sketch.remembers):
            variants.setdefault(sketch.names, []).append(at)
    tightness = forbidden(pool.outcomes.shares)
    return [at for own in variants.values() for at in sorted(own[:VARIANTS], key=lambda at: -tightness[at])]
