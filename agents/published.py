"""PPO-Lagrangian as the code of Malik et al. (2021) and Liu et al. (2023) has it, for `--preset paper`.

It is slower than `ppo.py`, and keeps that code's faults. docs/methods/ppo-lagrangian.md lists the differences.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from operator import call
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from icrl.agents.critics import CostCritic, CriticInput
from icrl.agents.multipliers import Budget
from icrl.agents.neural_policy import CLIP, NeuralPolicy
from icrl.agents.optimiser import Optimiser
from icrl.agents.ppo import PPO
from icrl.agents.returns import ReturnScale
from icrl.core.arrays import on_device_of
from icrl.core.spaces import Spaces
from icrl.core.types import Actor, Array, Rollout
from icrl.settings.schema import Settings


class PublishedBatch(NamedTuple):
    """Steps to learn from, one a row. The advantages are not yet standardised."""

    features: Tensor
    samples: Tensor
    log_densities: Tensor
    reward_advantages: Tensor
    cost_advantages: Tensor
    reward_targets: Tensor
    cost_targets: Tensor


class TrackingActor:
    """A copy of a policy whose input scaling takes in each observation before it acts on it."""

    def __init__(self, policy: NeuralPolicy, on_device: bool) -> None:
        self._policy, self._frozen = deepcopy(policy), policy.frozen(on_device)

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        self._policy.track(self._policy.raw(observations))
        moments = self._policy.moments
        centre, spread = on_device_of(moments.mean, observations), on_device_of(moments.std, observations)
        return replace(self._frozen, centre=centre, spread=spread).sample(observations, rng)


def scaled_step_by_step(scale: ReturnScale, signal: Tensor, ended: Tensor) -> Tensor:
    """Divide each step's reward or costs by the spread of the returns up to that step."""
    steps = zip(signal.split(1), ended.split(1), strict=True)
    return torch.cat([step / scale(step, ends) for step, ends in steps]).clamp(-CLIP, CLIP)


def published_policy_loss(ratio: Tensor, reward: Tensor, cost: Tensor, multipliers: Tensor, clip: float) -> Tensor:
    """The advantages are standardised within the minibatch, and only the reward's is clipped."""
    reward = (reward - reward.mean()) / (reward.std() + 1e-8)
    penalty = (cost - cost.mean(0)) @ multipliers
    # L = (mean rho sum_k lambda_k A_k - mean min(rho A_r, clip(rho) A_r)) / (1 + sum_k lambda_k)
    clipped = torch.minimum(ratio * reward, ratio.clamp(1 - clip, 1 + clip) * reward)
    return (ratio * penalty - clipped).mean() / (1 + multipliers.sum())


class PublishedPPO(PPO):
    """The same networks and multipliers as `PPO`, with the published code's rollouts and update."""

    remembered = ("optimiser", "multiplier", "_metrics")  # type: ignore[assignment]
    restarts_each_round = True

    def __init__(self, spaces: Spaces, cost_critic: CostCritic, cost_count: int, settings: Settings) -> None:
        super().__init__(spaces, cost_critic, cost_count, settings)
        # One limit holds for the gradient of all three networks together.
        weights = [*self.policy.parameters(), *self._critic_weights]
        self.optimiser = Optimiser(weights, self.settings.learning_rate, self.settings.max_gradient_norm)

    @staticmethod
    def suits(settings: Settings) -> bool:
        """Whether the settings ask for it, and for nothing that the published code lacks."""
        ppo = settings.ppo
        additions = (
            *(settings.enforcement, settings.violation_rate is not None),
            *(settings.termination.enabled, settings.cloning.enabled),
            *(ppo.anneal, ppo.overlap, ppo.alive_bonus, ppo.idle_baseline, ppo.cost_scale_fading, ppo.cost_epochs),
            *(ppo.bounds_weight, ppo.input_sparsity, ppo.final_log_std is not None),
        )
        return ppo.published and settings.agent == "ppo-lag" and not any(additions)

    def actor(self) -> Actor:
        return TrackingActor(self.policy, self._acts_on_device)

    def improve(
        self,
        rollout: Rollout,
        costs: Array | None,
        budget: Budget,
        progress: float,
        start: Callable[[Callable[[], None]], None] = call,
        behaviour: NeuralPolicy | None = None,
    ) -> tuple[Tensor, bool]:
        has_costs = costs is not None
        step_costs = self._tensor(np.zeros((*rollout.rewards.shape, self.cost_count)) if costs is None else costs)
        batch = self.published_batch(rollout, step_costs)
        multipliers = self.multiplier.value * has_costs
        count, target_kl = len(batch.features), self.settings.target_kl

        for order in [torch.randperm(count, device=batch.features.device) for _ in range(self.settings.epochs)]:
            minibatches = order.tensor_split(max(1, count // self.settings.minibatch))
            results = [self._step(PublishedBatch(*(rows[part] for rows in batch)), multipliers) for part in minibatches]
            loss_and_kl = torch.stack(results).mean(0)
            if target_kl is not None and loss_and_kl[1] > 1.5 * target_kl:
                break

        # The multipliers move after the update, which therefore used those of the rollout before.
        if has_costs:
            self.multiplier.meet(step_costs.mean((0, 1)) * budget.steps, self._tensor(budget.costs))
        return loss_and_kl, has_costs

    @torch.no_grad()
    def published_batch(self, rollout: Rollout, costs: Tensor) -> PublishedBatch:
        """Estimate the advantages. The input scaling takes in the observations one step at a time, as the actor did."""
        policy, scaled_steps = self.policy, []
        for observations in policy.raw(rollout.observations):
            policy.track(observations)
            scaled_steps.append(policy.features(observations))
        features = torch.stack(scaled_steps)
        next_features = torch.cat([features[1:], policy.features(policy.raw(rollout.next_observations[-1:]))])

        # A time limit counts as a terminal state.
        ended = self._tensor(rollout.ended).bool()[..., None]
        discounts = self.settings.discount * ~ended
        rewards = scaled_step_by_step(self.reward_scale, self._tensor(rollout.rewards)[..., None], ended)
        costs = scaled_step_by_step(self.cost_scale, costs, ended)
        reward = self.reward_critic.estimate(CriticInput(features, next_features, rewards, discounts, ended))
        cost = self.cost_critic.estimate(CriticInput(features, next_features, costs, discounts, ended))

        samples = self._tensor(rollout.samples)
        columns = (features, samples, policy.log_density(features, samples), reward.advantages[..., 0], cost.advantages)
        return PublishedBatch(*(column.flatten(0, 1) for column in (*columns, reward.targets, cost.targets)))

    def _step(self, batch: PublishedBatch, multipliers: Tensor) -> Tensor:
        """Take one gradient step on all three networks. Return the policy's loss, and mean -log rho as its KL."""
        log_ratio = self.policy.log_density(batch.features, batch.samples) - batch.log_densities
        loss = published_policy_loss(
            log_ratio.exp(), batch.reward_advantages, batch.cost_advantages, multipliers, self.settings.clip
        )
        if self.settings.entropy_weight:
            loss = loss - self.settings.entropy_weight * self.policy.entropy(batch.features)
        reward_loss = self.reward_critic.loss(batch.features, batch.reward_targets)
        cost_loss = self.cost_critic.loss(batch.features, batch.cost_targets)
        self.optimiser.step(loss + 0.5 * (reward_loss + cost_loss))
        return torch.stack([loss, -log_ratio.mean()]).detach()
