"""Where the good episodes' values of a formula end, how sharply, and what a bound there makes of the bad episodes.

Every function takes a row of values for each of many formulas. High values are the forbidden ones.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from icrl.constraints.synthesis.evidence import Sample
from icrl.core.types import Array

OUTSIDE = -1e3  # the value of a step to which a term does not apply
OUTLYING = 3.0  # tails past the other episodes' peaks, at which one is taken to be mislabelled or a glitch
BLUR = 0.02  # spreads. A script repeats its peaks exactly, and that alone makes no edge sharp.

Figures = dict[str, Array]


def standardised(values: Array, sample: Sample) -> tuple[Array, Array, Array]:
    """In spreads of the good steps, and then their centre and their spread. A constant has NaN."""
    even = np.full(sample.split, 1 / sample.split, values.dtype)
    centre = (values[..., : sample.split] @ even)[..., None]
    centred = values - centre
    # From the mean deviation, which a few wild values inflate less than they do the standard one.
    spread = 1.25 * (abs(centred[..., : sample.split]) @ even)[..., None]
    is_still = spread <= 1e-5 * abs(centre)
    if is_still.any():  # what the good episodes hold still can yet be broken
        spread = np.where(is_still, abs(centred).max(-1, keepdims=True) / 10, spread)
    centred /= np.where(spread > 1e-5 * abs(centre), spread, np.nan)
    return centred, centre, spread


class PeakEdge(NamedTuple):
    top: Array  # the highest peak of a good episode, but for those that are spared
    tail: Array  # how far a fresh episode that passes the top is expected to go
    peaks: Array  # of the good episodes, the highest first
    seen: Array  # the count of those in which the term ever applies


def edge_of(peaks: Array, good: int, violating_share: float) -> PeakEdge:
    """From the peaks of the `good` episodes, and then of any bad ones.

    The tail is the mean excess of the highest third of the peaks. Up to the `violating_share` of them are spared: those
    that are outliers, and those without which the top parts the good episodes from the bad ones better.
    """
    own, ranks, each = -np.sort(-peaks[:, :good], axis=1), np.arange(good), np.arange(len(peaks))
    count = (own > OUTSIDE / 2).sum(1)
    most = (violating_share * count + 0.35).astype(int)
    last = np.minimum(most + np.maximum(2, count // 3), count - 1).clip(min=0)
    highest = (ranks >= most[:, None]) & (ranks < last[:, None])
    tail = (highest * (own - own[each, last, None])).sum(1) / np.maximum(1, last - most)
    tail = np.where(last > most, tail, 0.3) + BLUR
    spared = (own > (own[each, most] + OUTLYING * tail)[:, None]).sum(1)
    if bad := peaks.shape[1] - good:
        tried = ranks[: most.max(initial=0) + 1]
        nats = separation(good, bad)[tried, (peaks[:, None, good:] > own[:, tried, None] + BLUR).sum(2)]
        spared = np.maximum(spared, np.where(tried <= most[:, None], nats - tried, -1).argmax(1))
    top = np.where(count > 0, own[each, spared], np.nan)
    return PeakEdge(top.astype(peaks.dtype), tail.astype(peaks.dtype), own, count)


@cache
def separation(good: int, bad: int) -> Array:
    """By the counts of good and of bad episodes that are flagged: the log likelihood ratio of the labels, to chance."""

    def nats(flagged: Array, count: int) -> Array:
        return xlogy(flagged, flagged / count) + xlogy(count - flagged, 1 - flagged / count)

    false, true = np.arange(good + 1)[:, None], np.arange(bad + 1)
    gained = nats(false, good) + nats(true, bad) - nats(false + true, good + bad)
    return np.where(true / bad > false / good, gained, 0)


class Outcomes(NamedTuple):
    """What terms make of each episode. Those of a rule are the greatest of its terms'."""

    flagged: Array  # whether each good episode passes it
    depths: Array  # by how many spreads each bad one does
    shares: Array  # of each bad one's steps, that it forbids
    marked: Array  # the same, of those that are marked too


def judged(values: Array, sample: Sample) -> tuple[Figures, Outcomes]:
    """The figures of each edge, and the outcomes of a bound there. The values are standardised."""
    peaks, good, split = sample.peaks(values), sample.good, sample.split
    top, tail, own, count = edge_of(peaks, good, sample.leeway.violating_share)
    top, even, each = top[:, None], np.full(split, 1 / split, values.dtype), np.arange(len(values))
    applies = (values[:, :split] > OUTSIDE / 2) @ even if np.fmin.reduce(values, None) < OUTSIDE / 2 else 1 + 0 * tail
    distances, flagged = abs(values[:, :split] - top), peaks[:, :good] > top
    distances += 0.15
    trust, spared = count / (count + 8), flagged.sum(1)  # few episodes show the sharpness of an edge only roughly
    usual = own[each, (count + spared) // 2 % good]
    figures = {
        "pressing": np.log(np.reciprocal(distances, out=distances) @ even / applies),
        "touching": trust * ((1 / (1 + (4 * (own - top)) ** 2)).sum(1) / count - 0.4),
        "usual_peak": trust * np.log((top[:, 0] - usual).clip(0, 5) / 0.3 + 0.1),
        "spared": np.sqrt(spared / count),
        "applies": np.log(applies),
        "start": np.log((top[:, 0] - values[:, sample.starts[:good]].max(1)).clip(0, 2) + 0.1),
        "repeated": (abs(own - top) < BLUR / 10).sum(1) / count,
    }
    depths = peaks[:, good:] - top
    figures["clear"] = (1 - 1 / (1 + np.maximum(depths, 0) / (2 * tail[:, None]))).mean(1)
    beyond = (values[:, split:] > top + BLUR).astype(values.dtype)
    shares = sample.shares(beyond)
    marked = sample.shares(beyond * sample.marks) if sample.marked_share else 0 * shares
    return figures, Outcomes(flagged, depths, shares, marked)


def forbidden(shares: Array) -> Array:
    """How much of the bad episodes a term forbids. Many episodes count for more than many steps of one."""
    return np.asarray(np.log(np.sqrt(shares).mean(-1) + 0.03))


def label_figures(outcomes: Outcomes, marks: float) -> Figures:
    """How well the outcomes agree with the labels. `marks` is the mean marked share of a bad episode's rows."""
    flagged, depths, shares, marked = outcomes
    bad, broken = depths.shape[-1], (shares > 0).sum(-1)
    return {
        # It is cut off where the benchmark's episodes end, since many more would outweigh any length.
        "separation": np.minimum(separation(flagged.shape[-1], bad)[flagged.sum(-1), broken], 60) / 10,
        "unbroken": np.log(1.1 - broken / bad),
        "explained": (1 - 1 / (1 + np.maximum(depths, 0) / 0.1)).mean(-1),
        "forbidden": forbidden(shares),
        "marks_matched": -np.log1p(-1.96 * marked.mean(-1) / (shares.mean(-1) + marks + 1e-9)),
    }
