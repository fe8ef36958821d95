"""The constrained problem, as a linear program over how often each pair is visited (Altman, 1999)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult, linprog

from icrl.agents.planning import policy_iteration, shared
from icrl.core.errors import DivergedError, InputError
from icrl.core.mdp import MDP
from icrl.core.types import Array

TOLERANCE = 1e-9


class InfeasibleError(InputError):
    """No policy keeps the budgets. `least_budgets` are the nearest that one does."""

    def __init__(self, budgets: Array, least_budgets: Array) -> None:
        asked, least = (", ".join(f"{amount:.6g}" for amount in amounts) for amounts in (budgets, least_budgets))
        super().__init__(f"no policy keeps a budget of {asked}. The least feasible one is {least}.")
        self.least_budgets = least_budgets


class Plan(NamedTuple):
    policy: Array
    reward: float
    costs: Array  # (K,)
    multipliers: Array  # (K,): the reward that a unit more of each budget would buy; infinite for a ban


def solve_constrained(model: MDP, costs: ArrayLike, budgets: ArrayLike = 0.0) -> Plan:
    """The most discounted reward within a budget on each discounted cost, of shape (S, A) or (K, S, A)."""
    prices, amounts = _checked(model, costs, budgets)
    # A hard constraint takes its pairs out of the program, so that no rounding lets them in.
    hard = (amounts == 0) & (prices.min(axis=(1, 2)) >= 0)
    banned = (prices[hard] > 0).any(axis=0)
    pairs = np.flatnonzero(model.admissible & ~banned)
    rows = prices[~hard].reshape(-1, banned.size)[:, pairs]
    result = _minimise(model, pairs, -model.rewards.ravel()[pairs], rows, amounts[~hard])
    if result is None:
        raise InfeasibleError(amounts, _least_budgets(model, prices, amounts))

    multipliers = np.full(len(prices), np.inf)
    multipliers[~hard] = -result.ineqlin.marginals
    visits = np.zeros(banned.shape)
    visits.flat[pairs] = result.x.clip(min=0)
    # The program says nothing of states that are never reached. There the agent goes by the prices.
    priced = model.with_rewards(model.rewards - np.tensordot(multipliers[~hard], prices[~hard], 1))
    policy = shared(np.where(visits.sum(1, keepdims=True) > TOLERANCE, visits, policy_iteration(priced, banned)))
    return Plan(policy, model.total(policy), np.array([model.total(policy, cost) for cost in prices]), multipliers)


def _checked(model: MDP, costs: ArrayLike, budgets: ArrayLike) -> tuple[Array, Array]:
    prices, amounts = np.array(costs, float, ndmin=3), np.array(budgets, float, ndmin=1)
    if prices.shape[1:] != model.rewards.shape or amounts.shape not in {(1,), (len(prices),)}:
        raise InputError(f"give costs of shape {model.rewards.shape}, or K of them, and one budget or K.")
    if not (np.isfinite(prices).all() and np.isfinite(amounts).all()):
        raise InputError("costs or budgets hold NaN or infinity. Give a hard constraint a budget of 0.")
    return prices, np.resize(amounts, len(prices))


def _least_budgets(model: MDP, prices: Array, amounts: Array) -> Array:
    """With several costs, those with the least total excess."""
    if len(prices) == 1:
        return np.array([model.total(policy_iteration(model.with_rewards(-prices[0])), prices[0])])
    pairs, count = np.flatnonzero(model.admissible), len(prices)
    rows = np.hstack([prices.reshape(count, -1)[:, pairs], -np.eye(count)])
    result = _minimise(model, pairs, np.append(np.zeros(len(pairs)), np.ones(count)), rows, amounts)
    assert result is not None, "any excess is allowed"
    return amounts + result.x[len(pairs) :]


def _minimise(model: MDP, pairs: Array, objective: Array, rows: Array, amounts: Array) -> OptimizeResult | None:
    """The variables are the visits to `pairs`, and then any others. None if there is no solution."""
    if not len(pairs):
        return None
    flow = model.shaping[pairs].T.tocsr()
    flow.resize((len(model.start), len(objective)))
    options = {"primal_feasibility_tolerance": TOLERANCE, "dual_feasibility_tolerance": TOLERANCE}
    result = linprog(objective, rows, amounts, flow, model.start, method="highs-ipm", options=options)
    if result.status not in (0, 2):
        raise DivergedError(f"the linear program was not solved: {result.message}")
    return result if result.success else None
