"""The one PPO. With costs it is PPO-Lagrangian; without, plain PPO."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from icrl.agents.agent import Agent
from icrl.agents.critics import CostCritic, Critic, Signal
from icrl.agents.imitation import Lesson, imitate, imitation_loss
from icrl.agents.multipliers import MULTIPLIERS, Budget, mix_advantages
from icrl.agents.neural_policy import NeuralPolicy
from icrl.agents.returns import ReturnScale, Survival
from icrl.core.errors import DivergedError
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Metrics, Rollout
from icrl.settings.schema import Settings

CRITICS_HEAD_START = 8  # updates

Epochs = Sequence[Sequence[Tensor]]  # the rows of each minibatch of each epoch
IdleReward = Callable[[Array], Array]  # what staying in each of these states would pay a step


class Batch(NamedTuple):
    """Steps to learn from, one a row."""

    features: Tensor
    samples: Tensor
    log_densities: Tensor
    advantages: Tensor
    reward_targets: Tensor
    cost_targets: Tensor | None


class PPO(Agent):
    remembered = ("optimizers", "multiplier", "cost_critic", "_actor_waits", "lesson", "_pull")
    policy: NeuralPolicy

    def __init__(
        self,
        spaces: Spaces,
        cost_critic: CostCritic,
        cost_count: int,
        settings: Settings,
        idle_reward: IdleReward | None = None,
    ) -> None:
        super().__init__(cost_count)
        self.settings = ppo = settings.ppo
        self.idle_reward, self._alive_bonus = idle_reward, ppo.alive_bonus * settings.shift.reward_scale
        self.policy = NeuralPolicy(spaces, ppo)
        self.reward_critic = Critic(self.policy.feature_size, 1, ppo, ppo.gae_lambda)
        self.cost_critic = cost_critic
        self.reward_scale = ReturnScale(ppo.envs, 1, ppo.discount)
        self.cost_scale = ReturnScale(ppo.envs, cost_count, ppo.discount, ppo.cost_scale_fading)
        self.multiplier = MULTIPLIERS[settings.multiplier.kind](cost_count, settings.multiplier)
        self.survival = Survival(ppo.discount) if settings.safeguards.survival else None
        self.to(settings.device)
        self._critic_weights = [*self.reward_critic.parameters(), *cost_critic.parameters()]
        self.optimizers = {
            name: torch.optim.Adam(weights, ppo.learning_rate, eps=1e-5, fused=True)
            for name, weights in (("actor", self.policy.parameters()), ("critics", self._critic_weights))
        }
        # A rollout needs no critic, so on a spare core they go on learning while the next one is collected.
        spare_core = settings.device == "cpu" and (settings.threads or 1) > 1
        self._helper = ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(1,)) if spare_core else None
        self._critics_learning: Future[None] | None = None
        self._actor_waits = 0  # updates
        self.lesson: Lesson | None = None
        self._pull = 0.0

    def imitate(self, steps: Array, pull: float) -> None:
        """The actor then waits for the critics, whose first guesses would undo the lesson."""
        self.lesson = imitate(self.policy, steps)
        self._actor_waits, self._pull = CRITICS_HEAD_START, pull

    def learn(self, rollout: Rollout, costs: Array | None, budget: Budget, progress: float) -> Metrics:
        self.settle()
        if self.settings.anneal:
            for optimizer in self.optimizers.values():
                optimizer.param_groups[0]["lr"] = self.settings.learning_rate * (1 - progress)
        if self._alive_bonus:
            rollout = rollout._replace(rewards=rollout.rewards + self._alive_bonus * max(0, 1 - 2 * progress))
        loss, kl = self.update(self._batch(rollout, costs, budget)).tolist()
        self._actor_waits = max(0, self._actor_waits - 1)
        check_finite(list(self.policy.parameters()), "actor")
        # Only now, so that a rollout and its update see the same scaling. A new scaling would undo an imitation.
        if self.lesson is None:
            self.policy.track(self._tensor(rollout.observations).flatten(0, 1))
        return {
            "loss": loss,
            "kl": kl,
            "action_std": None if self.policy.spaces.choices else self.policy.log_std.detach().exp().mean().item(),
            "multiplier": None if costs is None else self.multiplier.value.tolist(),
        }

    def settle(self) -> None:
        """Wait for the critics."""
        if self._critics_learning is not None:
            self._critics_learning.result()
        check_finite(self._critic_weights, "critic")

    def update(self, batch: Batch) -> Tensor:
        """Tensors in, tensors out: the actor's loss and KL in its last epoch. Only `target_kl` reads the device."""
        size, device = len(batch.features), batch.features.device
        parts = max(1, size // self.settings.minibatch)
        epochs = [torch.randperm(size, device=device).tensor_split(parts) for _ in range(self.settings.epochs)]
        if self._actor_waits:
            self._start(partial(self._update_critics, batch, epochs))
            return torch.zeros(2)
        if self.settings.target_kl is None:
            self._start(partial(self._update_critics, batch, epochs))
            return self._update_actor(batch, epochs)[-1]
        results = self._update_actor(batch, epochs)
        self._start(partial(self._update_critics, batch, epochs[: len(results)]))
        return results[-1]

    def _start(self, work: Callable[[], None]) -> None:
        if self._helper is None:
            work()
        else:
            self._critics_learning = self._helper.submit(work)

    def _update_actor(self, batch: Batch, epochs: Epochs) -> list[Tensor]:
        results = []
        for minibatches in epochs:
            results.append(torch.stack([self._actor_step(batch, rows) for rows in minibatches]).mean(0))
            if self.settings.target_kl is not None and results[-1][1] > 1.5 * self.settings.target_kl:
                break
        return results

    def _actor_step(self, batch: Batch, rows: Tensor) -> Tensor:
        features, samples, log_densities, gains = (column.index_select(0, rows) for column in batch[:4])
        log_ratio = self.policy.log_density(features, samples) - log_densities
        ratio = log_ratio.exp()
        clipped = ratio.clamp(1 - self.settings.clip, 1 + self.settings.clip)
        loss = -torch.minimum(ratio * gains, clipped * gains).mean()
        if self.settings.entropy_weight:
            loss = loss - self.settings.entropy_weight * self.policy.entropy(features)
        if self._pull and self.lesson is not None:
            loss = loss + self._pull * imitation_loss(self.policy, self.lesson)
        self._descend(self.optimizers["actor"], loss)
        return torch.stack([loss.detach(), (ratio.detach() - 1 - log_ratio.detach()).mean()])

    def _update_critics(self, batch: Batch, epochs: Epochs) -> None:
        for minibatches in epochs:
            for rows in minibatches:
                features = batch.features.index_select(0, rows)
                loss = self.reward_critic.loss(features, batch.reward_targets.index_select(0, rows))
                if batch.cost_targets is not None:
                    loss = loss + self.cost_critic.loss(features, batch.cost_targets.index_select(0, rows))
                self._descend(self.optimizers["critics"], 0.5 * loss)

    def _descend(self, optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], self.settings.max_gradient_norm, foreach=True)
        optimizer.step()

    @torch.no_grad()
    def _batch(self, rollout: Rollout, costs: Array | None, budget: Budget) -> Batch:
        features = self.policy.features(self._tensor(rollout.observations))
        next_features = self.policy.features(self._tensor(rollout.next_observations))
        rewards, ended = self._tensor(rollout.rewards)[..., None], self._tensor(rollout.ended).bool()[..., None]
        carry = self.settings.discount * (1 - self._tensor(rollout.terminated)[..., None])
        charged = None if costs is None else self._tensor(costs)

        idle, next_idle = self._idle_value(rollout.observations), self._idle_value(rollout.next_observations)
        scale, reward_carry = self.reward_scale(rewards + carry * next_idle - idle, ended), carry
        if charged is not None and self.survival is not None:
            rewards, reward_carry = self.survival(rewards, carry, charged)
        rewards = rewards + reward_carry * next_idle - idle
        reward = self.reward_critic.estimate(Signal(features, next_features, rewards / scale, reward_carry, ended))
        gains = reward.advantages.flatten()
        gains = (gains - gains.mean()) / (gains.std() + 1e-8)

        cost_targets = None
        if charged is not None:
            scale = self.cost_scale(charged, ended)
            cost = self.cost_critic.estimate(Signal(features, next_features, charged / scale, carry, ended))
            self.multiplier.update(cost.rate * scale * budget.steps - self._tensor(budget.amounts))
            gains = mix_advantages(gains, cost.advantages.flatten(0, 1), self.multiplier.value)
            cost_targets = cost.targets.flatten(0, 1)

        features, samples = features.flatten(0, 1), self._tensor(rollout.samples).flatten(0, 1)
        log_densities = self.policy.log_density(features, samples)
        return Batch(features, samples, log_densities, gains, reward.targets.flatten(0, 1), cost_targets)

    def _idle_value(self, observations: Array) -> Tensor | float:
        """A potential (Ng et al., 1999): it changes no advantage, and leaves the critic less to predict."""
        if self.idle_reward is None:
            return 0.0
        return self._tensor(self.idle_reward(observations))[..., None] / (1 - self.settings.discount)

    def _tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.policy.log_std.device)


def check_finite(weights: Sequence[Tensor], name: str) -> None:
    """A loss that is not finite leaves its mark on the weights."""
    if not nn.utils.get_total_norm(weights, foreach=True).isfinite():
        raise DivergedError(f"the {name}'s loss is not finite")
