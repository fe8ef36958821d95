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

# What is left of the future after a violation. With none, an agent that slipped would have no reason to get out.
AFTERLIFE = 1e-6


def outcome_risk(costs: Array, probabilities: Array, measure: str, level: float) -> Array:
    """The mean, VaR or CVaR of the upper tail, over the last axis."""
    if measure == "mean":
        return (probabilities * costs).sum(-1)
    order = np.argsort(-costs, axis=-1)
    worst, reached = np.take_along_axis(costs, order, -1), np.take_along_axis(probabilities, order, -1).cumsum(-1)
    if measure == "var":
        return np.take_along_axis(worst, (reached > 1 - level).argmax(-1)[..., None], -1)[..., 0]
    return (np.diff(reached.clip(max=1 - level), prepend=0) * worst).sum(-1) / (1 - level)


class ExactAgent(Agent):
    plans = True
    policy: TablePolicy

    def __init__(self, spaces: Spaces, model: MDP, settings: Settings, fixed_weight: bool, cost_count: int = 1) -> None:
        super().__init__(cost_count)
        self.settings, self.fixed_weight = settings, fixed_weight
        self.model = replace(model, discount=settings.exact.discount or model.discount ** (1 / 3))
        self.policy = TablePolicy(spaces)

    def learn(self, rollout: Rollout, costs: Array | None, budget: Budget, progress: float) -> Metrics:
        """`rollout` holds every transition: a row for each pair, and a column for each of its outcomes."""
        rewards = rollout.rewards.reshape(self.model.probabilities.shape)
        model = self.model.with_rewards((self.model.probabilities * rewards).sum(2))
        if costs is None:
            policy = policy_iteration(model)
        elif self.fixed_weight:
            penalty, charged = self.settings.penalty, (model.probabilities * self._on_arrival(costs)).sum(2)
            policy = policy_iteration(
                model.with_rewards(model.rewards / (penalty.reward_unit or 1) - penalty.weight * charged)
            )
        elif self.settings.termination.enabled:
            policy = policy_iteration(self._surviving(rewards, self._on_arrival(costs)))
        else:
            policy = _within_budget(model, self._risk(self._on_arrival(costs)), budget)
        self.policy.set_table(policy)
        return {"multiplier": None}

    def _on_arrival(self, costs: Array) -> Array:
        """What a state costs whatever is done there, moved to the step that arrives in it, where the risk is taken."""
        model = self.model
        ends = model.absorbing
        charged = costs.sum(-1, dtype=float).reshape(model.probabilities.shape) * ~ends[:, None, None]
        possible = (model.probabilities > 0) & model.admissible[..., None]
        unavoidable = np.where(possible, charged, np.inf).min(axis=(1, 2))
        return charged - unavoidable[:, None, None] + unavoidable[model.successors]

    def _risk(self, costs: Array) -> Array:
        dlpo = self.settings.dlpo
        measure = dlpo.risk if self.settings.exact.risk_sensitive else "mean"
        return outcome_risk(costs, self.model.probabilities, measure, dlpo.level)

    def _surviving(self, rewards: Array, costs: Array) -> MDP:
        """The model in which a violation ends all earning, and is as likely as the risk measure makes it look."""
        chances, costs = self.model.probabilities, costs.clip(0, 1)
        alive = chances * (1 - costs)
        survival = (1 - self._risk(costs)).clip(min=0) / alive.sum(2).clip(min=AFTERLIFE)
        weights = (1 - AFTERLIFE) * survival[..., None] * alive + AFTERLIFE * chances
        return replace(self.model, probabilities=weights, rewards=(weights * rewards).sum(2))


def _within_budget(model: MDP, costs: Array, budget: Budget) -> Array:
    try:
        return solve_constrained(model, costs, budget.costs / budget.steps / (1 - model.discount)).policy
    except InfeasibleError:
        return policy_iteration(model.with_rewards(-costs))
