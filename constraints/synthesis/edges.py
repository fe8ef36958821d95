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
OUTLYING = 3.0  # tail scales past the other episodes' peaks, at which one is taken to be mislabelled or a glitch
BLUR = 0.02  # spreads, within which values count as equal. A script repeats its peaks, which makes no edge sharp.
# The share of a value by which rounding alone may move it. A map coordinate needs the finer one to move at all.
ROUNDING = {np.float32: 1e-5, np.float64: 1e-12}

Statistics = dict[str, Array]  # by the names that they have in weights.json, with a value for each term or rule


def standardised(values: Array, sample: Sample) -> tuple[Array, Array, Array]:
    """The values in spreads from the good steps' centre, that centre, and that spread. A constant becomes NaN."""
    averaging = np.full(sample.split, 1 / sample.split, values.dtype)
    centre = (values[..., : sample.split] @ averaging)[..., None]
    centred = values - centre
    # From the mean deviation, which a few wild values inflate less than they do the standard one.
    spread = 1.25 * (abs(centred[..., : sample.split]) @ averaging)[..., None]
    rounding = ROUNDING[sample.dtype] * abs(centre)
    is_still = spread <= rounding
    if is_still.any():  # the bad episodes may move what the good ones hold still
        spread = np.where(is_still, abs(centred).max(-1, keepdims=True) / 10, spread)
    centred /= np.where(spread > rounding, spread, np.nan)
    return centred, centre, spread


class PeakEdge(NamedTuple):
    """The edge of each formula, and the peaks that it was taken from."""

    top: Array  # the highest peak of a good episode that is no outlier
    tail_scale: Array  # how far a fresh episode that passes the top is expected to go
    peaks: Array  # of the good episodes, the highest first
    episodes: Array  # the count of good episodes in which the term ever applies


def peak_edge(peaks: Array, good: int, violating_share: float) -> PeakEdge:
    """Find the edges from the peaks of the `good` episodes, which any bad ones follow in each row.

    Up to the `violating_share` of the good episodes count as outliers: those that lie far beyond the others, and those
    without which the edge parts the good episodes from the bad ones better.
    """
    ordered, ranks, formulas = -np.sort(-peaks[:, :good], axis=1), np.arange(good), np.arange(len(peaks))
    count = (ordered > OUTSIDE / 2).sum(1)
    most_outliers = (violating_share * count + 0.35).astype(int)  # rounded up from a fraction of 0.65

    # The tail is the highest third of the peaks, below any that may be outliers. Its scale is their mean excess.
    tail_end = np.minimum(most_outliers + np.maximum(2, count // 3), count - 1).clip(min=0)
    in_tail = (ranks >= most_outliers[:, None]) & (ranks < tail_end[:, None])
    summed_excess = (in_tail * (ordered - ordered[formulas, tail_end, None])).sum(1)
    mean_excess = summed_excess / np.maximum(1, tail_end - most_outliers)
    tail_scale = np.where(tail_end > most_outliers, mean_excess, 0.3) + BLUR

    outliers = (ordered > (ordered[formulas, most_outliers] + OUTLYING * tail_scale)[:, None]).sum(1)
    if bad := peaks.shape[1] - good:
        # Try each count of outliers. Each one must improve the separation by a nat.
        tried = ranks[: most_outliers.max(initial=0) + 1]
        bad_flagged = (peaks[:, None, good:] > ordered[:, tried, None] + BLUR).sum(2)
        nats = label_separation(good, bad)[tried, bad_flagged] - tried
        outliers = np.maximum(outliers, np.where(tried <= most_outliers[:, None], nats, -1).argmax(1))
    top = np.where(count > 0, ordered[formulas, outliers], np.nan)
    return PeakEdge(top.astype(peaks.dtype), tail_scale.astype(peaks.dtype), ordered, count)


@cache
def label_separation(good: int, bad: int) -> Array:
    """The labels' log likelihood ratio to chance, as a table by how many good and bad episodes a term flags."""

    def log_likelihood(flagged: Array, count: int) -> Array:
        return xlogy(flagged, flagged / count) + xlogy(count - flagged, 1 - flagged / count)

    good_flagged, bad_flagged = np.arange(good + 1)[:, None], np.arange(bad + 1)
    apart = log_likelihood(good_flagged, good) + log_likelihood(bad_flagged, bad)
    together = log_likelihood(good_flagged + bad_flagged, good + bad)
    return np.where(bad_flagged / bad > good_flagged / good, apart - together, 0)


class Outcomes(NamedTuple):
    """What terms make of each episode. Those of a rule are the greatest of its terms'."""

    flagged: Array  # whether each good episode passes the edge
    depths: Array  # by how many spreads each bad episode does
    shares: Array  # the share of each bad episode's steps that is forbidden
    marked: Array  # the share that is both forbidden and marked


def edge_statistics(values: Array, sample: Sample) -> tuple[Statistics, Outcomes]:
    """The statistics of each formula's edge, and the outcomes of a bound there. The values are standardised."""
    peaks, good, split = sample.peaks(values), sample.good, sample.split
    top, tail_scale, good_peaks, count = peak_edge(peaks, good, sample.tolerance.violating_share)
    top, averaging = top[:, None], np.full(split, 1 / split, values.dtype)
    if np.fmin.reduce(values, None) < OUTSIDE / 2:
        applicable_share = (values[:, :split] > OUTSIDE / 2) @ averaging
    else:
        applicable_share = 1 + 0 * tail_scale
    flagged = peaks[:, :good] > top
    outliers = flagged.sum(1)
    median_peak = good_peaks[np.arange(len(values)), (count + outliers) // 2 % good]
    highest_start = values[:, sample.starts[:good]].max(1)
    trust = count / (count + 8)  # few episodes show the sharpness of an edge only roughly

    nearness = abs(values[:, :split] - top)  # the largest array of the search, so it is changed in place
    nearness += 0.15
    np.reciprocal(nearness, out=nearness)

    depths = peaks[:, good:] - top
    statistics = {
        # How many good steps lie near the edge, as they do where a constraint is active.
        "active_density": np.log(nearness @ averaging / applicable_share),
        "peak_bunching": trust * ((1 / (1 + (4 * (good_peaks - top)) ** 2)).sum(1) / count - 0.4),
        "median_peak_gap": trust * np.log((top[:, 0] - median_peak).clip(0, 5) / 0.3 + 0.1),
        "outlier_share": np.sqrt(outliers / count),
        "applicable_share": np.log(applicable_share),
        "start_gap": np.log((top[:, 0] - highest_start).clip(0, 2) + 0.1),
        "tied_peaks": (abs(good_peaks - top) < BLUR / 10).sum(1) / count,
        # How far the bad episodes pass the edge, in tail scales.
        "standardised_exceedance": (1 - 1 / (1 + np.maximum(depths, 0) / (2 * tail_scale[:, None]))).mean(1),
    }
    beyond = (values[:, split:] > top + BLUR).astype(values.dtype)
    shares = sample.shares(beyond)
    marked = sample.shares(beyond * sample.marks) if sample.marked_share else 0 * shares
    return statistics, Outcomes(flagged, depths, shares, marked)


def log_share_forbidden(shares: Array) -> Array:
    """How much of the bad episodes a term forbids. Many episodes count for more than many steps of one."""
    return np.asarray(np.log(np.sqrt(shares).mean(-1) + 0.03))


def label_statistics(outcomes: Outcomes, marked_share: float) -> Statistics:
    """How well the outcomes agree with the labels. `marked_share` is that of a bad episode's rows, on average."""
    flagged, depths, shares, marked = outcomes
    good, bad, broken = flagged.shape[-1], depths.shape[-1], (shares > 0).sum(-1)
    return {
        # It is capped at what the benchmark's episodes can reach, since many more would outweigh any length.
        "label_separation": np.minimum(label_separation(good, bad)[flagged.sum(-1), broken], 60) / 10,
        "bad_unbroken": np.log(1.1 - broken / bad),
        "bad_depth": (1 - 1 / (1 + np.maximum(depths, 0) / 0.1)).mean(-1),
        "bad_steps_forbidden": log_share_forbidden(shares),
        # From the Dice coefficient of the forbidden rows and the marked ones.
        "marks_matched": -np.log1p(-1.96 * marked.mean(-1) / (shares.mean(-1) + marked_share + 1e-9)),
    }
