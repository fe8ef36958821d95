"""PPO that is held by its multiplier alone: to a mean cost, to the risk of a whole episode, or to a violation rate."""

import torch
from torch import Tensor, nn

from icrl.agents.critics import AdvantageEstimate, CostCritic, CriticInput
from icrl.agents.multipliers import Budget
from icrl.agents.ppo import PPO, IdleReward
from icrl.agents.risk import RISKS, VaR
from icrl.core.spaces import Spaces
from icrl.core.types import FORBIDDEN
from icrl.settings.schema import Settings

FEWEST_EPISODES = 128  # a risk or a rate is measured on at least this many of the latest episodes


class EpisodeCosts(nn.Module):
    """Adds up the discounted cost of each running episode, and keeps the totals of the latest that ended."""

    remembered = ("latest",)
    spent: Tensor
    weight: Tensor

    def __init__(self, envs: int, count: int, discount: float) -> None:
        super().__init__()
        self.discount, self.latest = discount, torch.zeros(0, count)
        self.register_buffer("spent", torch.zeros(envs, count))
        self.register_buffer("weight", torch.ones(envs, 1))

    def forward(self, costs: Tensor, ended: Tensor) -> tuple[Tensor, Tensor]:
        """Return what each step's episode had cost before that step, and the step's discount gamma^t."""
        before, weights = torch.empty_like(costs), torch.empty_like(costs)
        for t in range(len(costs)):
            before[t], weights[t] = self.spent, self.weight
            self.spent.add_(self.weight * costs[t]).mul_(~ended[t])
            self.weight.mul_(self.discount).masked_fill_(ended[t], 1)
        totals = (before + weights * costs)[ended[..., 0]]
        kept = max(FEWEST_EPISODES, len(totals))
        self.latest = torch.cat([self.latest.to(totals), totals])[-kept:]
        return before, weights


class BudgetedPPO(PPO):
    """The agent of `--enforcement multiplier`. For a mean cost it is plain PPO-Lagrangian."""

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
        self._rate = settings.violation_rate
        self._risk = RISKS[settings.dlpo.risk](settings.dlpo.level) if settings.agent == "dlpo" else None
        is_discounted = settings.multiplier.budget_unit == "discounted" and self._rate is None
        discount = settings.ppo.discount if is_discounted else 1
        self.episodes = EpisodeCosts(settings.ppo.envs, cost_count, discount).to(settings.device)

    def _cost_advantages(self, costs: CriticInput, budget: Budget) -> AdvantageEstimate:
        if self._rate is not None:
            return self._rate_advantages(costs, self._rate, budget.steps)
        if self._risk is None:
            return super()._cost_advantages(costs, budget)

        # DLPO: risk[Z] <= budget, where Z is the cost of a whole episode.
        scale = self.cost_scale(costs.per_step, costs.ended)
        before, weights = self.episodes(costs.per_step, costs.ended)
        ranked = self.episodes.latest.T.sort().values
        room = None
        if ranked.numel():
            # An episode is in the tail if its cost from step t on exceeds (VaR[Z] - cost before t) / gamma^t.
            room = (VaR(self._risk.level).value(ranked) - before) / weights.clamp(min=1e-6) / scale
            self.multiplier.meet(self._risk.value(ranked), self._tensor(budget.costs))
        return self.cost_critic.estimate(costs._replace(per_step=costs.per_step / scale, room=room))

    def _mix(self, reward: Tensor, cost: AdvantageEstimate) -> Tensor:
        """Combine the advantages. For a violation rate, each state's sum is scaled to about the same noise.

        That changes no state's best action. Without it, the noise of the states at risk, times a large multiplier,
        would drown the reward of all others.
        """
        if self._rate is None:
            return super()._mix(reward, cost)
        chances = cost.values.flatten(0, 1).clamp(0, 1)
        noise = chances * (1 - chances)

        # A_c is centred, and scaled so that its mean size is that of p (1 - p).
        advantages = cost.advantages.flatten(0, 1)
        advantages = advantages - advantages.mean(0)
        advantages = advantages * noise.mean(0) / (advantages.abs().mean(0) + 1e-8)

        # A = (A_r - lambda A_c) / sqrt(1 + (lambda p (1 - p))^2)
        multipliers = self.multiplier.value
        return (reward - advantages @ multipliers) / (1 + noise.square() @ multipliers.square()).sqrt()

    def _rate_advantages(self, costs: CriticInput, rate: float, horizon: float) -> AdvantageEstimate:
        """Estimate the advantages of the chance of a next violation, and steer the multiplier to `rate`."""
        violated = (costs.per_step > FORBIDDEN).float()
        self.episodes(violated, costs.ended)
        if len(self.episodes.latest):
            measured_rate = (self.episodes.latest > 0).float().mean(0)
            self.multiplier.meet(measured_rate, violated.new_tensor(rate))
        # The critic looks at least half an episode ahead. Nothing counts after a terminal state or a violation.
        discount = max(self.settings.discount, 1 - 2 / horizon)
        goes_on = (costs.discounts > 0) * (1 - violated)
        discounts = goes_on * discount
        return self.cost_critic.estimate(costs._replace(per_step=violated, discounts=discounts))
