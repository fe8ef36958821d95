"""PPO on the reward less a penalty. It has no multiplier, no cost critic and no survival weighting."""

from icrl.agents.critics import CostCritic
from icrl.agents.multipliers import Budget
from icrl.agents.ppo import PPO
from icrl.core.networks import RunningMoments
from icrl.core.types import Array, Metrics, Rollout, Spaces
from icrl.settings.schema import Settings


class FixedWeightPPO(PPO):
    def __init__(self, spaces: Spaces, cost_critic: CostCritic, cost_count: int, settings: Settings) -> None:
        super().__init__(spaces, cost_critic, cost_count, settings)
        self.penalty, self.reward_moments = settings.penalty, RunningMoments(1).to(settings.device)

    def learn(self, rollout: Rollout, costs: Array | None, budget: Budget, progress: float) -> Metrics:
        rewards = rollout.rewards
        if self.penalty.scale_reward:
            self.reward_moments.update(self._tensor(rewards).reshape(-1, 1))
            rewards = rewards / (self.reward_moments.variance.sqrt().item() or 1.0)
        if costs is not None:
            rewards = rewards - self.penalty.weight * costs.sum(axis=-1)
        return super().learn(rollout._replace(rewards=rewards), None, budget, progress)
