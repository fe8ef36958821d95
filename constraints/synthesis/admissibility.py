"""The terms that are never proposed, however well they would score."""

import numpy as np

from icrl.constraints.rules.terms import Term
from icrl.constraints.synthesis.context import SearchContext
from icrl.constraints.synthesis.edges import BLUR
from icrl.constraints.synthesis.evidence import Sample
from icrl.core.types import Array
from icrl.language import poles, tree
from icrl.language.reading import parsed

RETURN_CORRELATION = 0.95  # above which a formula's peaks only restate the episodes' returns
FEWEST_RETURNS = 6  # good episodes that this correlation needs
AT_THE_EDGE = 0.1  # spreads


def is_admissible(term: Term, excess: Array, sample: Sample, context: SearchContext) -> bool:
    """Whether a term may be proposed. `excess` is that of the draft from which it was written."""
    knowledge = context.knowledge
    if poles.has_pole(term.node) or term.inputs(knowledge.features) <= context.uncontrollable:
        return False
    if _restates_the_return(excess, sample) or _only_drifts(term, excess, sample):
        return False
    return _agrees_with_draft(term, excess, sample) and knowledge.is_respected_by(term, sample.steps)


def _restates_the_return(excess: Array, sample: Sample) -> bool:
    """Whether the formula is the reward earned so far, under another name. A bound on that would explain any gain.

    Such a formula peaks as an episode ends, and follows its return. A true budget is spent to the same level each time.
    """
    good = slice(sample.good)
    peaks, final_values = sample.peaks(excess)[good], excess[sample.last_rows][good]
    if sample.good < FEWEST_RETURNS or peaks.std() < BLUR or np.median(peaks - final_values) > BLUR:
        return False
    returns = sample.steps.sums(sample.steps.rewards)[good]
    return bool(np.corrcoef(peaks, returns)[0, 1] > RETURN_CORRELATION)


def _only_drifts(term: Term, excess: Array, sample: Sample) -> bool:
    """Whether it bounds a total that starts at its bound and never comes back. That edge is sharp, but no limit."""
    if not tree.is_call(parsed(term.limit.expression), "integral", "total"):
        return False
    first_rows, last_rows = sample.starts[: sample.good], sample.last_rows[: sample.good]
    return bool(excess[first_rows].min() > -AT_THE_EDGE and excess[last_rows].max() < -1)


def _agrees_with_draft(term: Term, excess: Array, sample: Sample) -> bool:
    """Whether the term, as it is written, forbids roughly the steps that its draft does."""
    good, bad = slice(sample.split), slice(sample.split, None)
    is_forbidden = sample.steps.excess(term) > 0
    if np.any(is_forbidden[good] & (excess[good] < -1)):
        return False  # a formula is infinite where the sample put a finite value in its place
    # The room that is added to a bound can take it past the end of its formula's range.
    return bool(2 * np.sum(is_forbidden[bad]) >= np.sum(excess[bad] > BLUR))
