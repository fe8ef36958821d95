"""Exact solvers and analysis for finite problems. The names in `__all__` are public."""

from icrl.tabular.analysis import (
    Regularity,
    least_unsafe_scale,
    principal_angles,
    q_shift,
    regularity,
    transfer_bound,
    unsafe_states,
)
from icrl.tabular.estimation import estimates, icrl_radius, irc_radius
from icrl.tabular.feasible_sets import (
    correction_member,
    cost_member,
    infer_bans,
    infer_correction,
    is_feasible_correction,
    is_feasible_cost,
)
from icrl.tabular.grid_maps import load_grid
from icrl.tabular.mdp import MDP
from icrl.tabular.occupancy import InfeasibleError, solve_constrained
from icrl.tabular.planning import policy_iteration, soft_value_iteration

__all__ = [
    "MDP",
    "InfeasibleError",
    "Regularity",
    "correction_member",
    "cost_member",
    "estimates",
    "icrl_radius",
    "infer_bans",
    "infer_correction",
    "irc_radius",
    "is_feasible_correction",
    "is_feasible_cost",
    "least_unsafe_scale",
    "load_grid",
    "policy_iteration",
    "principal_angles",
    "q_shift",
    "regularity",
    "soft_value_iteration",
    "solve_constrained",
    "transfer_bound",
    "unsafe_states",
]
