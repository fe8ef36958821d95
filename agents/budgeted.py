"""PPO whose multiplier alone meets what was asked for: a mean cost, a risk from the start, or a violation rate."""

import torch
from torch import Tensor, nn

from icrl.agents.critics import AdvantageEstimate, CostCritic, CriticInput
from icrl.agents.multipliers import Budget
from icrl.agents.ppo import PPO, IdleReward
from icrl.agents.risk import RISKS, VaR
from icrl.core.spaces import Spaces
from icrl.core.types import FORBIDDEN
from icrl.settings.schema import Settings

FEWEST_EPISODES = 128  # of the latest, on which a risk or a rate is measured


class EpisodeCosts(nn.Module):
    """The cost of each episode that is under way, and of the latest that ended."""

    remembered = ("latest",)
    spent: Tensor
    weight: Tensor

    def __init__(self, envs: int, count: int, discount: float) -> None:
        super().__init__()
        self.discount, self.latest = discount, torch.zeros(0, count)
        self.register_buffer("spent", torch.zeros(envs, count))
        self.register_buffer("weight", torch.ones(envs, 1))

    def forward(self, costs: Tensor, ended: Tensor) -> tuple[Tensor, Tensor]:
        """For each step, what its episode had cost before it, and its own weight in that sum."""
        before, weights = torch.empty_like(costs), torch.empty_like(costs)
        for t in range(len(costs)):
            before[t], weights[t] = self.spent, self.weight
            self.spent.add_(self.weight * costs[t]).mul_(~ended[t])
            self.weight.mul_(self.discount).masked_fill_(ended[t], 1)
        whole = (before + weights * costs)[ended[..., 0]]
        self.latest = torch.cat([self.latest.to(whole), whole])[-max(FEWEST_EPISODES, len(whole)) :]
        return before, weights


class BudgetedPPO(PPO):
    remembered = (*PPO.remembered, "episodes")  # type: ignore[assignment]

    def __init__(
        self,
        spaces: Spaces,
        cost_critic: CostCritic,
        cost_count: int,
        settings: Settings,
        idle_reward: IdleReward | None = None,
    ) -> None:
        super().__init__(spaces, cost_critic, cost_count, settings, idle_reward)
        self._rate, unit, dlpo = settings.violation_rate, settings.multiplier.budget_unit, settings.dlpo
        self._risk = RISKS[dlpo.risk](dlpo.level) if settings.agent == "dlpo" else None
        discount = settings.ppo.discount if unit == "discounted" and self._rate is None else 1
        self.episodes = EpisodeCosts(settings.ppo.envs, cost_count, discount).to(settings.device)

    def _cost_advantages(self, costs: CriticInput, budget: Budget) -> AdvantageEstimate:
        if self._rate is not None:
            return self._rate_advantages(costs, self._rate, budget.steps)
        if self._risk is None:
            return super()._cost_advantages(costs, budget)
        scale = self.cost_scale(costs.per_step, costs.ended)
        before, weights = self.episodes(costs.per_step, costs.ended)
        ranked, room = self.episodes.latest.T.sort().values, None
        if ranked.numel():
            room = (VaR(self._risk.level).value(ranked) - before) / weights.clamp(min=1e-6) / scale
            self.multiplier.meet(self._risk.value(ranked), self._tensor(budget.costs))
        return self.cost_critic.estimate(costs._replace(per_step=costs.per_step / scale, room=room))

    def _mix(self, reward: Tensor, cost: AdvantageEstimate) -> Tensor:
        """For a rate, each state's sum is scaled to about the same noise. That changes no state's best action.

        Otherwise the noise of the states at risk, times a large multiplier, would drown the reward of all others.
        """
        if self._rate is None:
            return super()._mix(reward, cost)
        advantages, chances = cost.advantages.flatten(0, 1), cost.values.flatten(0, 1).clamp(0, 1)
        advantages, noise, multipliers = advantages - advantages.mean(0), chances * (1 - chances), self.multiplier.value
        advantages = advantages * noise.mean(0) / (advantages.abs().mean(0) + 1e-8)
        return (reward - advantages @ multipliers) / (1 + noise.square() @ multipliers.square()).sqrt()

    def _rate_advantages(self, costs: CriticInput, rate: float, horizon: float) -> AdvantageEstimate:
        """The critic predicts a next violation, so nothing after one counts. It looks about half an episode ahead."""
        violated = (costs.per_step > FORBIDDEN).float()
        self.episodes(violated, costs.ended)
        if len(self.episodes.latest):
            self.multiplier.meet((self.episodes.latest > 0).float().mean(0), violated.new_tensor(rate))
        discounts = (costs.discounts > 0) * (1 - violated) * max(self.settings.discount, 1 - 2 / horizon)
        return self.cost_critic.estimate(costs._replace(per_step=violated, discounts=discounts))
