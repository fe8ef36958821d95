"""The constrained problem, as a linear program over the occupancy x(s, a) of each pair (Altman, 1999).

maximise x . r   subject to   x . c_k <= budget_k,   x >= 0,   sum_a x(s, a) = start(s) + gamma (P^T x)(s)
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult, linprog

from icrl.core.errors import DivergedError, InputError
from icrl.core.types import Array
from icrl.tabular.mdp import MDP
from icrl.tabular.planning import normalised, policy_iteration

TOLERANCE = 1e-9
# Past this, HiGHS slows sharply on the whole program, since a far state's visits are tiny.
MOST_PAIRS_DIRECT = 2_000

Solved = tuple[Array, Array]  # the visits to each pair, and the multipliers


class InfeasibleError(InputError):
    """No policy keeps the budgets. `least_budgets` are those with the least total excess that one does keep."""

    def __init__(self, budgets: Array, least_budgets: Array) -> None:
        asked, least = (", ".join(f"{amount:.6g}" for amount in one) for one in (budgets, least_budgets))
        super().__init__(f"no policy keeps a budget of {asked}. The least feasible one is {least}.")
        self.least_budgets = least_budgets


class OccupancySolution(NamedTuple):
    """The best policy within the budgets, and what it earns and costs."""

    policy: Array
    reward: float
    costs: Array  # (K,)
    multipliers: Array  # (K,): the reward that a unit more of each budget would buy; infinite for a ban


def solve_constrained(model: MDP, costs: ArrayLike, budgets: ArrayLike = 0.0) -> OccupancySolution:
    """Maximise the discounted reward within a budget on each cost. `costs` has shape (S, A) or (K, S, A)."""
    costs, budgets = _checked(model, costs, budgets)
    # A hard constraint takes its pairs out of the program, so that no rounding lets them in.
    hard = (budgets == 0) & (costs.min(axis=(1, 2)) >= 0)
    closed = _closed_pairs(model, (costs[hard] > 0).any(axis=0))
    solved = None
    can_start = not model.start[closed.all(1)].any()
    if can_start:
        program = model, closed, costs[~hard], budgets[~hard]
        solved = _solve_directly(*program) if closed.size <= MOST_PAIRS_DIRECT else _ColumnGeneration(*program).solve()
    if solved is None:
        raise InfeasibleError(
            budgets, budgets + _ColumnGeneration(model, ~model.admissible, costs, budgets).least_excess()
        )

    visits, multipliers = solved[0].clip(min=0), np.full(len(costs), np.inf)
    multipliers[~hard] = solved[1]
    # The program says nothing of states that are never reached. There the agent goes by the multipliers.
    lagrangian = model.with_rewards(model.rewards - np.tensordot(multipliers[~hard], costs[~hard], 1))
    fallback = policy_iteration(lagrangian, closed, least_gain=_least_gain(lagrangian))
    policy = normalised(np.where(visits.sum(1, keepdims=True) > TOLERANCE, visits, fallback))
    return OccupancySolution(
        policy, model.total(policy), np.array([model.total(policy, cost) for cost in costs]), multipliers
    )


def _checked(model: MDP, costs: ArrayLike, budgets: ArrayLike) -> tuple[Array, Array]:
    costs, budgets = np.array(costs, float, ndmin=3), np.array(budgets, float, ndmin=1)
    if costs.shape[1:] != model.rewards.shape or budgets.shape not in {(1,), (len(costs),)}:
        raise InputError(f"give costs of shape {model.rewards.shape}, or K of them, and one budget or K.")
    if not (np.isfinite(costs).all() and np.isfinite(budgets).all()):
        raise InputError("costs or budgets hold NaN or infinity. Give a hard constraint a budget of 0.")
    return costs, np.resize(budgets, len(costs))


def _least_gain(model: MDP) -> float:
    """Far from any cost, a policy can go on improving by amounts that no total shows."""
    return TOLERANCE * np.abs(model.rewards).max() * (1 - model.discount)


def _closed_pairs(model: MDP, banned: Array) -> Array:
    """The banned pairs, and those that may lead to a state with no other choice."""
    closed = banned | ~model.admissible
    while (risky := ~closed & (model.expected(closed.all(1)) > 0)).any():
        closed = closed | risky
    return closed


def _solve_directly(model: MDP, closed: Array, costs: Array, budgets: Array) -> Solved | None:
    """Solve the program with a variable for each open pair."""
    pairs = np.flatnonzero(~closed)
    rows, flow = costs.reshape(-1, closed.size)[:, pairs], model.shaping[pairs].T
    result = _minimise(-model.rewards.ravel()[pairs], rows, budgets, flow, model.start)
    if result is None:
        return None
    visits = np.zeros(closed.shape)
    visits.flat[pairs] = result.x
    return visits, -result.ineqlin.marginals


class _ColumnGeneration:
    """The same program with a variable for each of a few policies (Dantzig and Wolfe, 1960).

    Its multipliers ask policy iteration for the next policy, until none would improve the mixture.
    """

    def __init__(self, model: MDP, closed: Array, costs: Array, budgets: Array) -> None:
        self.model, self.closed, self.costs, self.budgets = model, closed, costs, budgets
        self.policy = policy_iteration(model, closed)
        self.visits = [model.visits(self.policy)]

    def least_excess(self) -> Array:
        return self._grow(0 * self.model.rewards, None).x[len(self.visits) :]

    def solve(self) -> Solved | None:
        if (self.least_excess() > TOLERANCE).any():
            return None
        result = self._grow(self.model.rewards, TOLERANCE)
        return np.tensordot(result.x[: len(self.visits)], self.visits, 1), -result.ineqlin.marginals

    def _grow(self, rewards: Array, most_excess: float | None) -> OptimizeResult:
        """Add policies until the mixture is optimal. With no `most_excess`, it minimises the excess over the budgets.

        The variables are the weight of each policy, and then the excess of each cost.
        """
        count = len(self.costs)
        while True:
            visits = np.reshape(self.visits, (len(self.visits), -1))
            objective = np.append(-visits @ rewards.ravel(), np.full(count, 1.0 if most_excess is None else 0.0))
            rows = np.hstack([self.costs.reshape(count, rewards.size) @ visits.T, -np.eye(count)])
            weights = np.append(np.ones(len(visits)), np.zeros(count))[None]
            bounds = [(0, None)] * len(visits) + [(0, most_excess)] * count
            result = _minimise(objective, rows, self.budgets, weights, np.ones(1), bounds)
            assert result is not None, "the excess is free, or known to be small"
            lagrangian = rewards + np.tensordot(result.ineqlin.marginals, self.costs, 1)
            model = self.model.with_rewards(lagrangian)
            self.policy = policy_iteration(model, self.closed, self.policy, _least_gain(model))
            new, best = self.model.visits(self.policy), (visits @ lagrangian.ravel()).max()
            if (new * lagrangian).sum() <= best + TOLERANCE * (new * np.abs(lagrangian)).sum():
                return result
            self.visits.append(new)


def _minimise(
    objective: Array, rows: Array, budgets: Array, equations: Any, totals: Array, bounds: Any = (0, None)
) -> OptimizeResult | None:
    """Solve a linear program with HiGHS, or return None if it is infeasible."""
    options = {"primal_feasibility_tolerance": TOLERANCE, "dual_feasibility_tolerance": TOLERANCE}
    result = linprog(objective, rows, budgets, equations, totals, bounds, method="highs", options=options)
    if result.status not in (0, 2):
        raise DivergedError(f"the linear program was not solved: {result.message}")
    return result if result.success else None
