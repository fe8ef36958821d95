"""PPO on the reward less a penalty. It has no multiplier, no cost critic and no terminations."""

from torch import Tensor

from icrl.agents.critics import CostCritic
from icrl.agents.ppo import PPO, IdleReward
from icrl.core.networks import RunningMoments
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Rollout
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
        super().__init__(spaces, cost_critic, cost_count, settings, idle_reward)
        self.penalty, self.reward_moments = settings.penalty, RunningMoments(1).to(settings.device)

    def _signals(self, rollout: Rollout, costs: Array | None) -> tuple[Tensor, Tensor | None]:
        rewards, step_costs = super()._signals(rollout, costs)
        self.reward_moments.update(rewards.reshape(-1, 1))
        rewards = rewards / self._unit()
        return rewards if step_costs is None else rewards - self.penalty.weight * step_costs.sum(-1, keepdim=True), None

    def _idle_value(self, observations: Array) -> Tensor | float:
        return super()._idle_value(observations) / self._unit()

    def _unit(self) -> Tensor | float:
        return reward_unit(self.penalty, self.reward_moments.variance)


def reward_unit(penalty: PenaltySettings, variance: Tensor) -> Tensor | float:
    """What the task's reward is divided by."""
    if penalty.reward_unit or not penalty.scale_reward:
        return penalty.reward_unit or 1.0
    return variance.where(variance > 0, 1.0).sqrt().squeeze()
