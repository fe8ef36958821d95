"""Optimal policies of a finite MDP, by dynamic programming."""

import numpy as np
from scipy.special import entr, softmax

from icrl.core.errors import InputError
from icrl.core.types import Array
from icrl.tabular.mdp import MDP

MAX_IMPROVEMENTS = 1_000
SOFT_TOLERANCE = 1e-11  # of the largest value


def normalised(actions: Array) -> Array:
    """Return the policy that takes each state's actions in proportion to these weights or marks."""
    return actions / actions.sum(1, keepdims=True)


def _allowed(model: MDP, banned: Array | None) -> Array:
    """Where every action is banned the agent must still act, so the ban is lifted there."""
    allowed = model.admissible if banned is None else model.admissible & ~np.asarray(banned, bool)
    return np.where(allowed.any(1, keepdims=True), allowed, model.admissible)


def policy_iteration(
    model: MDP, banned: Array | None = None, initial: Array | None = None, least_gain: float = 0.0
) -> Array:
    """The best policy that takes no banned action. Equally good actions share the probability.

    It improves on `initial` until no action gains more than `least_gain`.
    """
    allowed = _allowed(model, banned)
    policy = normalised(allowed) if initial is None else initial
    for _ in range(MAX_IMPROVEMENTS):
        gains = np.where(allowed, model.advantages(policy), -np.inf)
        improvable = gains.max(1, keepdims=True) > least_gain
        best = normalised(gains == gains.max(1, keepdims=True))
        if not improvable.any():
            break
        policy = np.where(improvable, best, policy)
    return best


def soft_value_iteration(model: MDP, temperature: float, banned: Array | None = None) -> Array:
    """The policy with the most reward plus `temperature` times its entropy.

    After each soft backup the values jump to those of its policy, which saves thousands of backups at a high discount.
    """
    if not temperature > 0:
        raise InputError(f"bad value {temperature} for 'temperature'. Give more than 0, or use policy_iteration.")
    rewards, values = np.where(_allowed(model, banned), model.rewards, -np.inf), np.zeros(len(model.start))
    for _ in range(MAX_IMPROVEMENTS):
        # pi(a|s) is proportional to exp(Q(s, a) / temperature).
        policy = softmax((rewards + model.discount * model.expected(values)) / temperature, axis=1)
        bonus = temperature * entr(policy).sum(1, keepdims=True)
        before, values = values, model.values(policy, model.rewards + bonus)
        if not np.abs(values - before).max() > SOFT_TOLERANCE * max(np.abs(values).max(), temperature):
            break
    return softmax((rewards + model.discount * model.expected(values)) / temperature, axis=1)
