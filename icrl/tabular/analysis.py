"""When a correction stops being safe, and how far a cost carries over (Yue et al., 2025, section 5)."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import subspace_angles

from icrl.core.errors import InputError
from icrl.core.types import Array
from icrl.tabular.mdp import MDP
from icrl.tabular.planning import policy_iteration

LEAST_SCALE = 1e-6  # the factor on the reward at which a search for the least unsafe one begins
PAST_THE_TIE = 1 + 1e-6  # a factor at which two actions tie is raised by this, so that the new one wins
MAX_ANGLE_ENTRIES = 10_000_000  # pairs x states, of a dense matrix


def q_shift(source: MDP, target: MDP, expert: Array) -> Array:
    """Theorem 5.3's inverse(Y') [r' - r + (Y - Y') Q]: how the move changes the source expert's action values.

    Each model's reward includes the correction.
    """
    return target.q_values(expert) - source.q_values(expert)


def unsafe_states(source: MDP, target: MDP, expert: Array, unsafe: Array) -> Array:
    """Theorem 5.3: states where the expert is best in the source, and an unsafe action beats all others in the target.

    Each model's reward includes the correction. `unsafe` marks pairs.
    """
    shifted = source.q_values(expert) + q_shift(source, target, expert)
    is_unsafe = np.asarray(unsafe, bool)
    best_unsafe = np.where(target.admissible & is_unsafe, shifted, -np.inf).max(1)
    best_safe = np.where(target.admissible & ~is_unsafe, shifted, -np.inf).max(1)
    return (source.advantages(expert) <= 0).all(1) & (best_unsafe > best_safe)


def least_unsafe_scale(model: MDP, correction: Array, cost: Array, budget: float = 1e-9) -> float:
    """The least factor on the reward at which the best corrected policy exceeds the budget. Infinite if none.

    A policy stays the best until the growing reward outweighs the correction of some action, so only those factors
    need a look.
    """
    scale = LEAST_SCALE
    while math.isfinite(scale):
        policy = policy_iteration(model.with_rewards(PAST_THE_TIE * scale * model.rewards + correction))
        if model.total(policy, cost) > budget:
            break
        gains, fines = model.advantages(policy), -model.advantages(policy, correction)
        # An action overtakes the policy's at the factor where factor * gain = fine.
        tie_scales = fines[gains > 0] / gains[gains > 0]
        scale = float(tie_scales[tie_scales > PAST_THE_TIE * scale].min(initial=np.inf))
    return scale


def principal_angles(source: MDP, target: MDP) -> Array:
    """Return the angles between two dynamics' spaces of shaping terms, smallest first (Definition 5.6)."""
    if source.rewards.shape != target.rewards.shape or source.rewards.size * len(source.start) > MAX_ANGLE_ENTRIES:
        raise InputError(f"give two models of one size, with at most {MAX_ANGLE_ENTRIES:,} pairs x states.")
    pairs = np.flatnonzero(source.admissible & target.admissible)
    return subspace_angles(source.shaping[pairs].toarray(), target.shaping[pairs].toarray())[::-1]


class Regularity(NamedTuple):
    """The two constants of Theorem 5.7."""

    eta: float
    sigma: float


def regularity(
    model: MDP, temperature: float, least_occupancy: float, reward_bound: float, diameter: float
) -> Regularity:
    """The constants of Theorem 5.7, as its appendix prints them. `diameter` is that of the class of rewards."""
    if not 0 < temperature < 2 * diameter:
        raise InputError("the constants hold for a temperature between 0 and twice the diameter.")
    horizon, (states, actions) = 1 / (1 - model.discount), model.rewards.shape
    decay = math.exp(-2 * reward_bound * horizon / temperature - (2 + horizon) * math.log(actions))
    sigma = least_occupancy * (1 - temperature / (2 * diameter)) * decay / (diameter * states)
    return Regularity(temperature * least_occupancy / horizon**2, sigma)


def transfer_bound(
    cost_error: Array, multiplier: float, angle: float, source_gap: float, constants: Regularity
) -> float:
    """Theorem 5.7, corrected: a bound on the true expert's suboptimality in the target, under the learned cost.

    `cost_error` is the true cost less the learned one, and `angle` the largest principal angle. The printed bound
    drops the multiplier and halves the first term. Neither certifies that a policy is safe.
    """
    if source_gap and not constants.sigma:
        return math.inf
    # (lambda |c - c_hat| sin theta + sqrt(2 epsilon / sigma))^2 / (2 eta)
    from_dynamics = multiplier * float(np.linalg.norm(cost_error)) * math.sin(angle)
    from_source = math.sqrt(2 * source_gap / constants.sigma) if source_gap else 0.0
    return (from_dynamics + from_source) ** 2 / (2 * constants.eta)
