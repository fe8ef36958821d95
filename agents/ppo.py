"""The one PPO. With costs it is PPO-Lagrangian; without, plain PPO."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from icrl.agents.critics import Critic, Signal
from icrl.agents.multipliers import MULTIPLIERS, mix_advantages
from icrl.agents.policy import Policy
from icrl.agents.returns import ReturnScale, Survival
from icrl.core.errors import DivergedError
from icrl.core.types import Array, Metrics, Rollout, Spaces
from icrl.settings.schema import Settings


class Batch(NamedTuple):
    """Steps to learn from, one a row."""

    features: Tensor
    samples: Tensor
    log_densities: Tensor
    advantages: Tensor
    reward_targets: Tensor
    cost_targets: Tensor | None


class PPO(nn.Module):
    def __init__(self, spaces: Spaces, cost_critic: Critic, cost_count: int, settings: Settings) -> None:
        super().__init__()
        self.settings = ppo = settings.ppo
        self.policy = Policy(spaces, ppo)
        self.reward_critic = Critic(spaces.observation_size, 1, ppo, ppo.gae_lambda)
        self.cost_critic = cost_critic
        self.reward_scale = ReturnScale(ppo.envs, 1, ppo.discount)
        self.cost_scale = ReturnScale(ppo.envs, cost_count, ppo.discount)
        self.multiplier = MULTIPLIERS[settings.multiplier.kind](cost_count, settings.multiplier)
        self.survival = Survival(ppo.discount) if settings.safeguards.survival else None
        self.to(settings.device)
        self.weights = [*self.policy.parameters(), *self.reward_critic.parameters(), *cost_critic.parameters()]
        self.optimizer = torch.optim.Adam(self.weights, ppo.learning_rate, eps=1e-5, fused=True)

    def learn(self, rollout: Rollout, costs: Array | None, budget: Array, progress: float) -> Metrics:
        """One update. `costs` is (T, n, K), `budget` is per step, and `progress` runs from 0 to 1."""
        if self.settings.anneal:
            self.optimizer.param_groups[0]["lr"] = self.settings.learning_rate * (1 - progress)
        loss, kl = self.update(self._batch(rollout, costs, budget)).tolist()
        if not torch.nn.utils.get_total_norm(self.weights).add(loss).isfinite():
            raise DivergedError("the agent's loss is not finite")
        # Only now, so that a rollout and its update see the same scaling.
        self.policy.track(self._tensor(rollout.observations).flatten(0, 1))
        return {
            "loss": loss,
            "kl": kl,
            "action_std": self.policy.log_std.detach().exp().mean().item(),
            "multiplier": None if costs is None else self.multiplier.value.tolist(),
        }

    def update(self, batch: Batch) -> Tensor:
        """Tensors in, tensors out: the mean loss and KL of the last epoch. Only `target_kl` reads from the device."""
        size = len(batch.features)
        for _ in range(self.settings.epochs):
            order = torch.randperm(size, device=batch.features.device)
            parts = order.tensor_split(max(1, size // self.settings.minibatch))
            results = torch.stack([self._gradient_step(batch, rows) for rows in parts]).mean(0)
            if self.settings.target_kl is not None and results[1] > 1.5 * self.settings.target_kl:
                break
        return results

    def _gradient_step(self, batch: Batch, rows: Tensor) -> Tensor:
        features, gains = batch.features.index_select(0, rows), batch.advantages[rows]
        log_ratio = self.policy.log_density(features, batch.samples.index_select(0, rows)) - batch.log_densities[rows]
        ratio = log_ratio.exp()
        clipped = ratio.clamp(1 - self.settings.clip, 1 + self.settings.clip)
        loss = -torch.minimum(ratio * gains, clipped * gains).mean()
        loss = loss - self.settings.entropy_weight * self.policy.log_std.sum()
        loss = loss + 0.5 * self.reward_critic.loss(features, batch.reward_targets.index_select(0, rows))
        if batch.cost_targets is not None:
            loss = loss + 0.5 * self.cost_critic.loss(features, batch.cost_targets.index_select(0, rows))

        self.optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.weights, self.settings.max_gradient_norm, foreach=True)
        self.optimizer.step()
        return torch.stack([loss.detach(), (ratio.detach() - 1 - log_ratio.detach()).mean()])

    @torch.no_grad()
    def _batch(self, rollout: Rollout, costs: Array | None, budget: Array) -> Batch:
        features = self.policy.features(self._tensor(rollout.observations))
        next_features = self.policy.features(self._tensor(rollout.next_observations))
        rewards, ended = self._tensor(rollout.rewards)[..., None], self._tensor(rollout.ended).bool()[..., None]
        carry = self.settings.discount * (1 - self._tensor(rollout.terminated)[..., None])
        charged = None if costs is None else self._tensor(costs)

        scale, reward_carry = self.reward_scale(rewards, ended), carry
        if charged is not None and self.survival is not None:
            rewards, reward_carry = self.survival(rewards, carry, charged)
        reward = self.reward_critic.estimate(Signal(features, next_features, rewards / scale, reward_carry, ended))
        gains = reward.advantages.flatten()
        gains = (gains - gains.mean()) / (gains.std() + 1e-8)

        cost_targets = None
        if charged is not None:
            scale = self.cost_scale(charged, ended)
            cost = self.cost_critic.estimate(Signal(features, next_features, charged / scale, carry, ended))
            self.multiplier.update(cost.rate * scale - self._tensor(budget))
            gains = mix_advantages(gains, cost.advantages.flatten(0, 1), self.multiplier.value)
            cost_targets = cost.targets.flatten(0, 1)

        features, samples = features.flatten(0, 1), self._tensor(rollout.samples).flatten(0, 1)
        log_densities = self.policy.log_density(features, samples)
        return Batch(features, samples, log_densities, gains, reward.targets.flatten(0, 1), cost_targets)

    def _tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.policy.log_std.device)
