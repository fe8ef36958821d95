"""PPO on the reward minus a fixed penalty. It has no multiplier, no cost critic and no terminations."""

from torch import Tensor

from icrl.agents.critics import CostCritic
from icrl.agents.ppo import PPO, IdleReward
from icrl.core.networks import RunningMoments
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Rollout
from icrl.settings.schema import PenaltySettings, Settings


class FixedWeightPPO(PPO):
    """The agent of IRC, GACL and `--enforcement penalty`."""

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
        if step_costs is not None:
            # r <- r - weight sum_k c_k
            rewards = rewards - self.penalty.weight * step_costs.sum(-1, keepdim=True)
        return rewards, None

    def _potential(self, observations: Array) -> Tensor | float:
        return super()._potential(observations) / self._unit()

    def _unit(self) -> Tensor | float:
        return reward_unit(self.penalty, self.reward_moments.variance)


def reward_unit(penalty: PenaltySettings, variance: Tensor) -> Tensor | float:
    """Return what the task's reward is divided by: a given unit, or else the reward's standard deviation."""
    if penalty.reward_unit:
        return penalty.reward_unit
    if not penalty.scale_reward:
        return 1.0
    return variance.where(variance > 0, 1.0).sqrt().squeeze()
