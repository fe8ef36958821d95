"""The one PPO. With costs it is PPO-Lagrangian; without, plain PPO."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from operator import call

import torch
from torch import Tensor, nn

from icrl.agents.acceleration import compiles
from icrl.agents.agent import Agent
from icrl.agents.cloning import clone_behaviour
from icrl.agents.critics import AdvantageEstimate, CostCritic, Critic, CriticInput
from icrl.agents.lag import Lag
from icrl.agents.multipliers import MULTIPLIERS, Budget, mix_advantages
from icrl.agents.neural_policy import NeuralPolicy
from icrl.agents.returns import ConstraintsAsTerminations, ReturnScale
from icrl.agents.update import Batch, Update
from icrl.core.arrays import floats, library
from icrl.core.errors import DivergedError
from icrl.core.spaces import Spaces
from icrl.core.types import Actor, Array, Metrics, Rollout
from icrl.settings.schema import Settings

CRITICS_HEAD_START = 8  # updates
FADE = 3
MAX_LAG_WEIGHT = 3.0  # on the advantage of a step that the policy has since come to prefer

IdleReward = Callable[[Array], Array]  # what staying in each of these states would pay a step


class PPO(Agent):
    remembered = ("update", "multiplier", "cost_critic", "_actor_waits", "_lag", "_metrics")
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
        # Checkpoints hold its weights under this name.
        self.survival = ConstraintsAsTerminations(ppo.discount) if settings.termination.enabled else None
        self.to(settings.device)
        self._critic_weights = [*self.reward_critic.parameters(), *cost_critic.parameters()]
        self.update = Update(self.policy, (self.reward_critic, cost_critic), settings)
        self._lag, self._acts_on_device = Lag(self.policy) if ppo.overlap else None, settings.physics == "warp"
        # A spare core takes the critics, which no rollout needs, or with a lag the whole update.
        # Torch cannot compile on one thread while it trains on another.
        spare_core = (
            settings.device == "cpu" and (settings.threads or 1) > 1 and (ppo.overlap or not compiles(settings))
        )
        self._helper = ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(1,)) if spare_core else None
        self._running: Future[None] | None = None
        self._actor_waits = 0  # updates
        self._metrics: Metrics = {}

    @property
    def can_clone(self) -> bool:
        return self.update.cloning_data is None

    def clone(self, steps: Array, coefficient: float) -> None:
        """The actor then waits for the critics, whose first guesses would undo the cloning."""
        self.update.cloning_data, self.update.cloning_coefficient = clone_behaviour(self.policy, steps), coefficient
        self._actor_waits = CRITICS_HEAD_START

    def actor(self) -> Actor:
        return (self._lag.actor() if self._lag else self.policy).frozen(self._acts_on_device)

    def learn(self, rollout: Rollout, costs: Array | None, budget: Budget, progress: float) -> Metrics:
        """With a lag, the metrics are those of the update before."""
        self.wait()
        if self._lag is None:
            self._report(*self.improve(rollout, costs, budget, progress, self._start))
            return dict(self._metrics)
        own, step_costs = Rollout(*(library(rows).asarray(rows, copy=True) for rows in rollout)), None
        if costs is not None:
            step_costs = floats(costs, copy=True)
        metrics, acted = dict(self._metrics), self._lag.advance()
        self._start(lambda: self._report(*self.improve(own, step_costs, budget, progress, acted=acted)))
        return metrics

    def is_busy(self) -> bool:
        return self._running is not None and not self._running.done()

    def wait(self) -> None:
        if self._running is not None:
            self._running.result()
        check_finite(self._critic_weights, "critic")

    def improve(
        self,
        rollout: Rollout,
        costs: Array | None,
        budget: Budget,
        progress: float,
        start: Callable[[Callable[[], None]], None] = call,
        acted: NeuralPolicy | None = None,
    ) -> tuple[Tensor, bool]:
        """The whole update, which stays on the device. Gives the actor's loss and KL, and whether it had costs.

        `start` runs the critics' part. `acted` collected the rollout, if the policy itself did not.
        """
        self.update.set_rate(self.settings.learning_rate * (1 - progress * self.settings.anneal))
        if self._alive_bonus:
            rollout = rollout._replace(rewards=rollout.rewards + self._alive_bonus * max(0, 1 - 2 * progress))
        batch = self._batch(rollout, costs, budget, acted)
        orders, stops_early = self.update.orders(batch), self.settings.target_kl is not None
        if not stops_early:
            start(partial(self.update.critics, batch, orders))
        results = [] if self._actor_waits else self.update.actor(batch, orders)
        if stops_early:
            start(partial(self.update.critics, batch, orders[: len(results)] or orders))
        self._actor_waits = max(0, self._actor_waits - 1)
        if (final := self.settings.final_log_std) is not None:
            faded = progress**FADE  # late, since an update moves the mean by only a part of the noise
            self.policy.log_std.data.clamp_(max=(1 - faded) * self.settings.initial_log_std + faded * final)
        # Only now, so that a rollout and its update see the same scaling. A new scaling would undo a cloning.
        if self.update.cloning_data is None:
            self.policy.track(self.policy.raw(rollout.observations).flatten(0, 1))
        return results[-1] if results else torch.zeros(2), batch.cost_targets is not None

    def _report(self, result: Tensor, has_costs: bool) -> None:
        check_finite(list(self.policy.parameters()), "actor")
        self._metrics = dict(zip(("loss", "kl"), result.tolist(), strict=True)) | {
            "action_std": None if self.policy.spaces.choices else self.policy.log_std.detach().exp().mean().item(),
            "multiplier": self.multiplier.value.tolist() if has_costs else None,
        }

    def _start(self, work: Callable[[], None]) -> None:
        if self._helper is None:
            work()
        else:
            self._running = self._helper.submit(work)

    def _signals(self, rollout: Rollout, costs: Array | None) -> tuple[Tensor, Tensor | None]:
        """The reward and the costs that the critics are to predict."""
        return self._tensor(rollout.rewards)[..., None], None if costs is None else self._tensor(costs)

    @torch.no_grad()
    def _batch(self, rollout: Rollout, costs: Array | None, budget: Budget, acted: NeuralPolicy | None = None) -> Batch:
        observations, samples = self.policy.raw(rollout.observations), self._tensor(rollout.samples).flatten(0, 1)
        features = self.policy.features(observations)
        next_features = self.policy.features(self.policy.raw(rollout.next_observations))
        (rewards, step_costs), ended = self._signals(rollout, costs), self._tensor(rollout.ended).bool()[..., None]
        discounts = self.settings.discount * (1 - self._tensor(rollout.terminated)[..., None])

        idle, next_idle = self._idle_value(rollout.observations), self._idle_value(rollout.next_observations)
        scale, reward_discounts = self.reward_scale(rewards + discounts * next_idle - idle, ended), discounts
        if step_costs is not None and self.survival is not None:
            rewards, reward_discounts = self.survival(rewards, discounts, step_costs)
        rewards = rewards + reward_discounts * next_idle - idle
        reward = self.reward_critic.estimate(
            CriticInput(features, next_features, rewards / scale, reward_discounts, ended)
        )
        advantages = reward.advantages.flatten()
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)

        cost_targets = None
        if step_costs is not None:
            cost = self._cost_advantages(CriticInput(features, next_features, step_costs, discounts, ended), budget)
            advantages = self._mix(advantages, cost)
            cost_targets = cost.targets.flatten(0, 1)

        features = features.flatten(0, 1)
        log_densities = self.policy.log_density(features, samples)
        if acted is not None:
            # The clip stays around the newest policy, and a weight corrects for the lag (Hilton et al., 2022).
            drawn = acted.log_density(acted.features(observations).flatten(0, 1), samples)
            advantages = advantages * (log_densities - drawn).exp().clamp(max=MAX_LAG_WEIGHT)
        return Batch(features, samples, log_densities, advantages, reward.targets.flatten(0, 1), cost_targets)

    def _cost_advantages(self, costs: CriticInput, budget: Budget) -> AdvantageEstimate:
        """Judge a rollout's costs, and move the multiplier."""
        scale = self.cost_scale(costs.per_step, costs.ended)
        cost = self.cost_critic.estimate(costs._replace(per_step=costs.per_step / scale))
        self.multiplier.meet(cost.rate * scale * budget.steps, self._tensor(budget.costs))
        return cost

    def _mix(self, reward: Tensor, cost: AdvantageEstimate) -> Tensor:
        return mix_advantages(reward, cost.advantages.flatten(0, 1), self.multiplier.value)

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
        raise DivergedError(f"the {name}'s loss is not finite. Try a lower learning rate")
