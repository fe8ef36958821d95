"""PPO on the reward less a penalty. It has no multiplier, no cost critic and no survival weighting."""

from torch import Tensor

from icrl.agents.critics import CostCritic
from icrl.agents.multipliers import Budget
from icrl.agents.ppo import PPO, IdleReward
from icrl.core.networks import RunningMoments
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Metrics, Rollout
from icrl.settings.schema import PenaltySettings, Settings


class FixedWeightPPO(PPO):
    def __init__(
        self,
        spaces: Spaces,
        cost_critic: CostCritic,
        cost_count: int,
        settings: Settings,
        idle_reward: IdleReward | None = None,
    ) -> None:
        scaled_idle = idle_reward and (lambda observations: idle_reward(observations) / self._unit())
        super().__init__(spaces, cost_critic, cost_count, settings, scaled_idle)
        self.penalty, self.reward_moments = settings.penalty, RunningMoments(1).to(settings.device)

    def learn(self, rollout: Rollout, costs: Array | None, budget: Budget, progress: float) -> Metrics:
        self.reward_moments.update(self._tensor(rollout.rewards).reshape(-1, 1))
        rewards = rollout.rewards / self._unit()
        if costs is not None:
            rewards = rewards - self.penalty.weight * costs.sum(axis=-1)
        return super().learn(rollout._replace(rewards=rewards), None, budget, progress)

    def _unit(self) -> float:
        return reward_unit(self.penalty, self.reward_moments.variance)


def reward_unit(penalty: PenaltySettings, variance: Tensor) -> float:
    """What the task's reward is divided by."""
    return penalty.reward_unit or (penalty.scale_reward and variance.sqrt().item()) or 1.0
