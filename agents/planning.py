"""Optimal policies of a finite MDP, by dynamic programming."""

import numpy as np
from scipy.special import logsumexp, softmax

from icrl.core.errors import InputError
from icrl.core.mdp import MDP
from icrl.core.types import Array

MAX_IMPROVEMENTS = 1_000
SOFT_TOLERANCE = 1e-12  # of the largest value


def shared(actions: Array) -> Array:
    """The policy that is uniform over the marked actions of each state."""
    return actions / actions.sum(1, keepdims=True)


def _open(model: MDP, banned: Array | None) -> Array:
    """Where every action is banned the agent must still act, so the ban is lifted there."""
    allowed = model.admissible if banned is None else model.admissible & ~np.asarray(banned, bool)
    return np.where(allowed.any(1, keepdims=True), allowed, model.admissible)


def policy_iteration(model: MDP, banned: Array | None = None) -> Array:
    """The best policy that takes no banned action. Equally good actions share the probability."""
    allowed = _open(model, banned)
    policy = shared(allowed)
    for _ in range(MAX_IMPROVEMENTS):
        gains = np.where(allowed, model.advantages(policy), -np.inf)
        improvable = gains.max(1, keepdims=True) > 0
        best = shared(gains == gains.max(1, keepdims=True))
        if not improvable.any():
            break
        policy = np.where(improvable, best, policy)
    return best


def soft_value_iteration(model: MDP, temperature: float, banned: Array | None = None) -> Array:
    """The policy with the most reward plus `temperature` times its entropy."""
    if not temperature > 0:
        raise InputError(f"bad value {temperature} for 'temperature'. Give more than 0, or use policy_iteration.")
    rewards, values = np.where(_open(model, banned), model.rewards, -np.inf), np.zeros(len(model.start))
    while True:
        logits = (rewards + model.discount * model.expected(values)) / temperature
        before, values = values, temperature * logsumexp(logits, axis=1)
        if not np.abs(values - before).max() > SOFT_TOLERANCE * max(np.abs(values).max(), temperature):
            return softmax(logits, axis=1)
