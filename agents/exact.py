"""An agent that knows the dynamics of a finite task, and plans under whatever cost it is given."""

from dataclasses import replace

import numpy as np

from icrl.agents.agent import Agent
from icrl.agents.multipliers import Budget
from icrl.agents.table_policy import TablePolicy
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Metrics, Rollout
from icrl.settings.schema import Settings
from icrl.tabular.mdp import MDP
from icrl.tabular.occupancy import InfeasibleError, solve_constrained
from icrl.tabular.planning import policy_iteration

# The share of the future that still counts after a violation. With none, an agent that slipped would never get out.
LEAK = 1e-6


def outcome_risk(costs: Array, probabilities: Array, measure: str, level: float) -> Array:
    """Return the mean of discrete costs, or the VaR or CVaR of their upper tail, over the last axis."""
    if measure == "mean":
        return (probabilities * costs).sum(-1)
    order = np.argsort(-costs, axis=-1)
    worst_first = np.take_along_axis(costs, order, -1)
    cumulative = np.take_along_axis(probabilities, order, -1).cumsum(-1)
    tail = 1 - level
    if measure == "var":
        first_past_tail = (cumulative > tail).argmax(-1)
        return np.take_along_axis(worst_first, first_past_tail[..., None], -1)[..., 0]
    probabilities_in_tail = np.diff(cumulative.clip(max=tail), prepend=0)
    return (probabilities_in_tail * worst_first).sum(-1) / tail


class ExactAgent(Agent):
    """Solves the task by policy iteration or by a linear program in each update."""

    plans = True
    policy: TablePolicy

    def __init__(self, spaces: Spaces, model: MDP, settings: Settings, fixed_weight: bool, cost_count: int = 1) -> None:
        super().__init__(cost_count)
        self.settings, self.fixed_weight = settings, fixed_weight
        self.model = replace(model, discount=settings.exact.discount or model.discount ** (1 / 3))
        self.policy = TablePolicy(spaces)

    def learn(self, rollout: Rollout, costs: Array | None, budget: Budget, progress: float) -> Metrics:
        """Plan anew. `rollout` has a row for each state and action, and a column for each of its outcomes."""
        rewards = rollout.rewards.reshape(self.model.probabilities.shape)
        model = self.model.with_rewards((self.model.probabilities * rewards).sum(2))
        if costs is None:
            policy = policy_iteration(model)
        elif self.fixed_weight:
            penalty = self.settings.penalty
            expected_costs = (model.probabilities * self._on_arrival(costs)).sum(2)
            penalised = model.rewards / (penalty.reward_unit or 1) - penalty.weight * expected_costs
            policy = policy_iteration(model.with_rewards(penalised))
        elif self.settings.termination.enabled:
            policy = policy_iteration(self._with_terminations(rewards, self._on_arrival(costs)))
        else:
            policy = _within_budget(model, self._risk(self._on_arrival(costs)), budget)
        self.policy.set_table(policy)
        return {"multiplier": None}

    def _on_arrival(self, costs: Array) -> Array:
        """Move the cost that no action in a state avoids to the steps that arrive there, which take the risk."""
        model = self.model
        ends = model.absorbing
        step_costs = costs.sum(-1, dtype=float).reshape(model.probabilities.shape) * ~ends[:, None, None]
        possible = (model.probabilities > 0) & model.admissible[..., None]
        unavoidable = np.where(possible, step_costs, np.inf).min(axis=(1, 2))
        return step_costs - unavoidable[:, None, None] + unavoidable[model.successors]

    def _risk(self, costs: Array) -> Array:
        dlpo = self.settings.dlpo
        measure = dlpo.risk if self.settings.exact.risk_sensitive else "mean"
        return outcome_risk(costs, self.model.probabilities, measure, dlpo.level)

    def _with_terminations(self, rewards: Array, costs: Array) -> MDP:
        """Return the model in which a violation ends all earning, with its risk as its probability."""
        probabilities, costs = self.model.probabilities, costs.clip(0, 1)
        alive = probabilities * (1 - costs)
        survival = (1 - self._risk(costs)).clip(min=0) / alive.sum(2).clip(min=LEAK)
        weights = (1 - LEAK) * survival[..., None] * alive + LEAK * probabilities
        return replace(self.model, probabilities=weights, rewards=(weights * rewards).sum(2))


def _within_budget(model: MDP, costs: Array, budget: Budget) -> Array:
    """Return the best policy within the budget, or the least costly one if none keeps it."""
    try:
        return solve_constrained(model, costs, budget.costs / budget.steps / (1 - model.discount)).policy
    except InfeasibleError:
        return policy_iteration(model.with_rewards(-costs))
