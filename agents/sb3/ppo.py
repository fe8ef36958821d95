"""Stable-Baselines3's PPO."""

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.utils import ConstantSchedule
from torch import nn

from icrl.agents.returns import ReturnScale, gae
from icrl.agents.sb3.shared import SB3Agent
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Rollout
from icrl.settings.schema import Settings


class SB3PPO(SB3Agent):
    """The agent `sb3-ppo`. Our policy shares its layers with the algorithm's actor."""

    def __init__(self, spaces: Spaces, cost_count: int, settings: Settings, fixed_weight: bool) -> None:
        super().__init__(spaces, cost_count, settings, fixed_weight, bounded=False)
        ppo = settings.ppo
        self.model = self.build_algorithm(
            PPO,
            {"log_std_init": ppo.initial_log_std},
            n_steps=ppo.rollout_steps,
            batch_size=ppo.minibatch,
            n_epochs=ppo.epochs,
            clip_range=ppo.clip,
            ent_coef=ppo.entropy_weight,
            max_grad_norm=ppo.max_gradient_norm,
            target_kl=ppo.target_kl,
        )
        self.networks = networks = self.model.policy
        self.optimizers = {"all": networks.optimizer}
        self.policy.mean = nn.Sequential(*networks.mlp_extractor.policy_net, networks.action_net)
        if not spaces.choices:
            self.policy.log_std = networks.log_std
        self.reward_scale = ReturnScale(ppo.envs, 1, ppo.discount).to(settings.device)

    def train_on(self, rollout: Rollout, costs: Array | None, rate_factor: float) -> None:
        self._fill(rollout, costs)
        self.model.lr_schedule = ConstantSchedule(self.settings.ppo.learning_rate * rate_factor)
        self.model.train()
        self.policy.track(self.policy.raw(rollout.observations).flatten(0, 1))

    @torch.no_grad()
    def _fill(self, rollout: Rollout, costs: Array | None) -> None:
        """Put a rollout, with its advantages and returns, into the algorithm's buffer."""
        ppo, shape = self.settings.ppo, (*rollout.rewards.shape, 1)
        features = self.policy.features(self.policy.raw(rollout.observations)).flatten(0, 1)
        next_features = self.policy.features(self.policy.raw(rollout.next_observations)).flatten(0, 1)
        samples = self.tensor(rollout.samples).flatten(0, 1)
        taken = samples[:, 0].long() if self.policy.spaces.choices else samples
        values, log_densities, _ = self.networks.evaluate_actions(features, taken)
        values, next_values = values.reshape(shape), self.networks.predict_values(next_features).reshape(shape)
        rewards, continuing = (rows[..., None] for rows in self.penalised_rewards(rollout, costs))
        ended = self.tensor(rollout.ended).bool()[..., None]
        rewards = rewards / self.reward_scale(rewards, ended)
        advantages = gae(rewards, values, next_values, ppo.discount * continuing, ended, ppo.gae_lambda)

        buffer = self.model.rollout_buffer
        buffer.reset()
        columns = {"observations": features, "actions": samples, "values": values, "log_probs": log_densities}
        for name, rows in (columns | {"advantages": advantages, "returns": advantages + values}).items():
            getattr(buffer, name)[:] = rows.cpu().numpy().reshape(getattr(buffer, name).shape)
        buffer.full = True
