"""Stable-Baselines3's SAC, on a replay whose rewards always follow the current cost."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from stable_baselines3 import SAC
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.utils import ConstantSchedule
from torch import nn

from icrl.agents.sb3.shared import SB3Agent
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Rollout
from icrl.settings.schema import Settings

FIRST_ENTROPY_WEIGHT = 0.1
TARGET_ENTROPY = -0.5  # for each action. At the usual -1, actions settle on their bounds too soon.


class SB3SAC(SB3Agent):
    """The agent `sb3-sac`. It stands in for the algorithm's replay buffer, so that it can relabel the steps."""

    is_off_policy = True
    remembered = (*SB3Agent.remembered, "replay")  # type: ignore[assignment]

    def __init__(self, spaces: Spaces, cost_count: int, settings: Settings, fixed_weight: bool) -> None:
        super().__init__(spaces, cost_count, settings, fixed_weight, bounded=True)
        entropy = {"ent_coef": f"auto_{FIRST_ENTROPY_WEIGHT}", "target_entropy": TARGET_ENTROPY * spaces.action_size}
        self.model = model = self.build_algorithm(SAC, {}, buffer_size=1, tau=settings.sac.tau, **entropy)
        assert model.log_ent_coef is not None and model.ent_coef_optimizer is not None
        model.replay_buffer = self  # type: ignore[assignment]
        self.networks = model.policy
        self.register_buffer("log_entropy_weight", model.log_ent_coef.detach())
        self.optimizers = {
            "actor": model.actor.optimizer,
            "critic": model.critic.optimizer,
            "entropy": model.ent_coef_optimizer,
        }
        self.replay: list[Array] = []  # the columns of a rollout, and its costs, with the oldest steps first
        self._copy_actor()

    def train_on(self, rollout: Rollout, costs: Array | None, rate_factor: float) -> None:
        sac = self.settings.sac
        new = [*rollout, self._or_zeros(costs, rollout)]
        kept = max(1, sac.replay_steps // self.settings.ppo.envs)
        old = self.replay or [rows[:0] for rows in new]
        self.replay = [np.concatenate(pair)[-kept:] for pair in zip(old, new, strict=True)]
        self.policy.track(self.policy.raw(rollout.observations).flatten(0, 1))
        *columns, step_costs = self.replay
        self._replay_rewards = [
            rows.flatten() for rows in self.penalised_rewards(Rollout(*columns), None if costs is None else step_costs)
        ]
        self.model.lr_schedule = ConstantSchedule(sac.learning_rate * rate_factor)
        self.model.train(max(1, round(sac.updates_per_step * rollout.rewards.size)), sac.batch_size)
        self._copy_actor()

    def relabel(self, costs: Callable[[Rollout], Array | None]) -> None:
        if self.replay:
            steps = Rollout(*self.replay[:-1])
            self.replay[-1] = self._or_zeros(costs(steps), steps)

    def sample(self, size: int, env: Any = None) -> ReplayBufferSamples:
        """Draw a batch, as `SAC.train` asks of a replay buffer. The steps are stored raw, and scaled here."""
        steps, (rewards, continuing) = Rollout(*self.replay[:-1]), self._replay_rewards
        rows = np.random.randint(len(rewards), size=size)
        observations, next_observations, samples = (
            self.policy.raw(column.reshape(len(rewards), -1)[rows])
            for column in (steps.observations, steps.next_observations, steps.samples)
        )
        return ReplayBufferSamples(
            observations=self.policy.features(observations),
            actions=samples.float() / self.policy.spaces.action_limit,
            next_observations=self.policy.features(next_observations),
            dones=1 - continuing[rows, None],
            rewards=rewards[rows, None],
        )

    def _or_zeros(self, costs: Array | None, rollout: Rollout) -> Array:
        return np.zeros((*rollout.rewards.shape, self.cost_count), np.float32) if costs is None else costs

    @torch.no_grad()
    def _copy_actor(self) -> None:
        """Copy SAC's actor into our policy, whose last layer joins the heads of the mean and the noise."""
        actor = self.model.actor
        assert isinstance(actor.log_std, nn.Linear)
        heads = map(torch.cat, zip(actor.mu.parameters(), actor.log_std.parameters(), strict=True))
        for mine, theirs in zip(self.policy.mean.parameters(), [*actor.latent_pi.parameters(), *heads], strict=True):
            mine.copy_(theirs)
