"""Estimate the dynamics and the expert from a generative model, and bound the error (Yue et al., 2025, Algorithm 1)."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from icrl.core.types import Array
from icrl.tabular.mdp import MDP


class ModelEstimate(NamedTuple):
    """The dynamics and the expert's policy, as estimated from samples."""

    samples: int  # of each admissible pair
    model: MDP  # with the true reward, which the solvers are given
    expert: Array


def estimates(model: MDP, expert: Array, most_samples: int, rng: np.random.Generator) -> Iterator[ModelEstimate]:
    """Yield estimates after 1, 2, 4, ... samples of each pair. Each sample also asks for the expert's action."""
    outcome_counts, action_counts = np.zeros(model.probabilities.shape), np.zeros(expert.shape)
    samples = 0
    while samples < most_samples:
        more = min(max(1, samples), most_samples - samples)
        outcome_counts += _draw(more, model.probabilities, rng)
        action_counts += _draw(more * model.admissible.sum(1), expert, rng)
        samples += more
        yield ModelEstimate(
            samples,
            replace(model, probabilities=outcome_counts / samples),
            action_counts / action_counts.sum(1)[:, None],
        )


def _draw(count: int | Array, probabilities: Array, rng: np.random.Generator) -> Array:
    # NumPy gives the last outcome whatever rounding leaves over, so that must not be an impossible one.
    order = probabilities.argsort(-1)
    counts = rng.multinomial(count, np.take_along_axis(probabilities, order, -1))
    return np.take_along_axis(counts, order.argsort(-1), -1)


def irc_radius(estimate: ModelEstimate, significance: float) -> float:
    """Bound the Hausdorff distance from the estimated set of feasible corrections to the true one."""
    model = estimate.model
    # 2 gamma R_max / (1 - gamma) sqrt(2 l / n), for n samples of each pair
    spread = np.sqrt(2 * _log_term(estimate, significance) / estimate.samples)
    return float(2 * model.discount * np.abs(model.rewards).max() / (1 - model.discount) * spread)


def icrl_radius(estimate: ModelEstimate, significance: float) -> float:
    """Bound the same for costs of at most 1. It grows as the least advantage shrinks, whose sign must be told."""
    model, discount = estimate.model, estimate.model.discount
    gains = np.abs(model.advantages(estimate.expert))[estimate.expert == 0]
    least = gains[gains > 0].min(initial=np.inf)
    # sigma / (1 - gamma)^2 sqrt(l / 2n), where sigma = sqrt(3) gamma (R_max (3 + gamma) / min |A| + 1 - gamma)
    sigma = np.sqrt(3) * discount * (np.abs(model.rewards).max() * (3 + discount) / least + 1 - discount)
    return float(sigma / (1 - discount) ** 2 * np.sqrt(_log_term(estimate, significance) / (2 * estimate.samples)))


def _log_term(estimate: ModelEstimate, significance: float) -> float:
    """l = log(12 S A n^2 / delta)"""
    return float(np.log(12 * estimate.expert.size * float(estimate.samples) ** 2 / significance))
