"""The corrections and the costs under which an expert is optimal (Yue et al., 2025, section 4), and a pick of each.

They take a model and the expert's policy, which may be estimates. The true cost has no part in them.
"""

import numpy as np

from icrl.core.types import Array
from icrl.tabular.mdp import MDP, ROUNDING

MARGIN = 0.5  # a tight correction outweighs an advantage by this share


def is_feasible_correction(model: MDP, expert: Array, correction: Array) -> bool:
    """Whether the expert is optimal in every state for the reward plus the correction (Lemma 4.1)."""
    return not (model.advantages(expert, model.rewards + correction) > 0).any()


def is_feasible_cost(model: MDP, expert: Array, cost: Array) -> bool:
    """Whether the expert earns most, from every state, among the policies that cost no more than it.

    That is so if some multiplier leaves no action with an advantage. Lemma 4.3 asks for more, and refuses the true
    cost of the paper's own grids.
    """
    advantages, cost_advantages = model.advantages(expert), model.advantages(expert, cost)
    if (advantages[cost_advantages == 0] > 0).any():
        return False
    # A_r - lambda A_c <= 0 bounds lambda from below where A_c > 0, and from above where A_c < 0.
    least = (advantages[cost_advantages > 0] / cost_advantages[cost_advantages > 0]).max(initial=0)
    most = (advantages[cost_advantages < 0] / cost_advantages[cost_advantages < 0]).min(initial=np.inf)
    return bool(least * (1 - ROUNDING) <= most)


def correction_member(model: MDP, expert: Array, fines: Array, potential: Array) -> Array:
    """Every feasible correction has this form, for some fines of at least 0 and a potential over states."""
    return _shaped(model, potential) - model.rewards - fines * (expert == 0)


def cost_member(model: MDP, expert: Array, weights: Array, potential: Array) -> Array:
    """Return a feasible cost, for any weights above 0, if the expert is indifferent among its own actions."""
    return weights * forgone_advantage(model, expert) + _shaped(model, potential)


def forgone_advantage(model: MDP, expert: Array) -> Array:
    """Return what each action that the expert never takes would gain over it, or 0."""
    return model.advantages(expert).clip(min=0) * (expert == 0)


def infer_bans(model: MDP, expert: Array) -> Array:
    """ICRL's pick: the fewest bans that explain the expert."""
    return forgone_advantage(model, expert) > 0


def infer_correction(model: MDP, expert: Array, fine: float = 0.0) -> Array:
    """IRC's pick: `fine` on every action that the expert never takes, or 1.5 times its gain where that is too little.

    A fine of 0 gives the tight correction.
    """
    advantages = forgone_advantage(model, expert)
    return -np.where(advantages < fine, fine, (1 + MARGIN) * advantages) * (expert == 0)


def _shaped(model: MDP, potential: Array) -> Array:
    return (model.shaping @ potential).reshape(model.rewards.shape)
