"""PPO-Lagrangian: proximal policy optimisation (Schulman et al., 2017) with a Lagrange multiplier for each cost.

    maximise E[sum_t gamma^t r_t]   subject to   E[cost_k] <= budget_k   for each of K costs

Without costs it is plain PPO. `improve` is one whole update, `_batch` computes its advantages, and `update.py` takes
its gradient steps. docs/methods/ppo-lagrangian.md explains the method.
"""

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
from icrl.agents.lag import PolicyLag
from icrl.agents.multipliers import MULTIPLIERS, Budget, mix_advantages
from icrl.agents.neural_policy import NeuralPolicy
from icrl.agents.returns import ConstraintsAsTerminations, ReturnScale
from icrl.agents.update import Batch, Update
from icrl.core.arrays import floats, library
from icrl.core.errors import DivergedError
from icrl.core.spaces import Spaces
from icrl.core.types import Actor, Array, Metrics, Rollout
from icrl.settings.schema import Settings

CRITICS_HEAD_START = 8  # updates after behaviour cloning in which only the critics learn
NOISE_DECAY_POWER = 3  # the cap on the action noise falls with this power of the progress
MAX_LAG_WEIGHT = 3.0  # the largest importance weight of a step that an older policy took

IdleReward = Callable[[Array], Array]  # gives the reward of a step that stays in each of these states


class PPO(Agent):
    """The PPO-Lagrangian agent: a policy, a reward critic, a cost critic and the multipliers."""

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
        self.idle_reward = idle_reward
        self._alive_bonus = ppo.alive_bonus * settings.shift.reward_scale
        self.policy = NeuralPolicy(spaces, ppo)
        self.reward_critic = Critic(self.policy.feature_size, 1, ppo, ppo.gae_lambda)
        self.cost_critic = cost_critic
        self.reward_scale = ReturnScale(ppo.envs, 1, ppo.discount)
        self.cost_scale = ReturnScale(ppo.envs, cost_count, ppo.discount, ppo.cost_scale_fading)
        self.multiplier = MULTIPLIERS[settings.multiplier.kind](cost_count, settings.multiplier)
        # Checkpoints hold the state of the terminations under the name `survival`.
        self.survival = ConstraintsAsTerminations(ppo.discount) if settings.termination.enabled else None
        self.to(settings.device)
        self._critic_weights = [*self.reward_critic.parameters(), *cost_critic.parameters()]
        self.update = Update(self.policy, (self.reward_critic, cost_critic), settings)
        self._lag = PolicyLag(self.policy) if ppo.overlap else None
        self._acts_on_device = settings.physics == "warp"
        self._background = _background_thread(settings)
        self._running: Future[None] | None = None
        self._actor_waits = 0  # updates that are left of the critics' head start
        self._metrics: Metrics = {}

    @property
    def can_clone(self) -> bool:
        return self.update.cloning_data is None

    def clone(self, steps: Array, coefficient: float) -> None:
        """Clone the expert. The actor then waits for the critics, whose first guesses would undo the cloning."""
        self.update.cloning_data = clone_behaviour(self.policy, steps)
        self.update.cloning_coefficient = coefficient
        self._actor_waits = CRITICS_HEAD_START

    def actor(self) -> Actor:
        policy = self._lag.actor() if self._lag else self.policy
        return policy.frozen(self._acts_on_device)

    def learn(self, rollout: Rollout, costs: Array | None, budget: Budget, progress: float) -> Metrics:
        """Make one update. With `ppo.overlap` it runs in the background, and the metrics are the previous update's."""
        self.wait()
        if self._lag is None:
            self._report(*self.improve(rollout, costs, budget, progress, self._start))
            return dict(self._metrics)

        # The next rollout overwrites these arrays while the update still reads them.
        own_rollout = Rollout(*(library(column).asarray(column, copy=True) for column in rollout))
        own_costs = None if costs is None else floats(costs, copy=True)
        previous_metrics = dict(self._metrics)
        behaviour = self._lag.advance()
        self._start(lambda: self._report(*self.improve(own_rollout, own_costs, budget, progress, behaviour=behaviour)))
        return previous_metrics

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
        behaviour: NeuralPolicy | None = None,
    ) -> tuple[Tensor, bool]:
        """Run one whole update on the device. Return the actor's loss and KL, and whether there were costs.

        `start` runs the critics' gradient steps, here or on another thread. `behaviour` is the policy that collected
        the rollout, if that is not the current one.
        """
        settings = self.settings
        rate_factor = 1 - progress if settings.anneal else 1
        self.update.set_rate(settings.learning_rate * rate_factor)
        if self._alive_bonus:
            rollout = rollout._replace(rewards=rollout.rewards + self._alive_bonus * max(0, 1 - 2 * progress))

        batch = self._batch(rollout, costs, budget, behaviour)
        orders = self.update.orders(batch)

        # The critics take as many epochs as the actor. If its KL may stop it early, they must wait to learn how many.
        may_stop_early = settings.target_kl is not None
        if not may_stop_early:
            start(partial(self.update.critics, batch, orders))
        epoch_results = [] if self._actor_waits else self.update.actor(batch, orders)
        if may_stop_early:
            start(partial(self.update.critics, batch, orders[: len(epoch_results)] or orders))
        self._actor_waits = max(0, self._actor_waits - 1)

        if settings.final_log_std is not None:
            # The noise falls late, since an update moves the mean action by only a part of it.
            decay = progress**NOISE_DECAY_POWER
            self.policy.log_std.data.clamp_(max=(1 - decay) * settings.initial_log_std + decay * settings.final_log_std)
        # The input scaling changes last, so that a rollout and its update share it. A change would undo a cloning.
        if self.update.cloning_data is None:
            self.policy.track(self.policy.raw(rollout.observations).flatten(0, 1))
        loss_and_kl = epoch_results[-1] if epoch_results else torch.zeros(2)
        return loss_and_kl, batch.cost_targets is not None

    @torch.no_grad()
    def _batch(
        self, rollout: Rollout, costs: Array | None, budget: Budget, behaviour: NeuralPolicy | None = None
    ) -> Batch:
        """Compute each step's advantage and the critics' targets, and move the multipliers."""
        observations = self.policy.raw(rollout.observations)
        features = self.policy.features(observations)
        next_features = self.policy.features(self.policy.raw(rollout.next_observations))
        samples = self._tensor(rollout.samples).flatten(0, 1)
        rewards, step_costs = self._signals(rollout, costs)
        ended = self._tensor(rollout.ended).bool()[..., None]

        # gamma_t = gamma (1 - terminal_t)
        discounts = self.settings.discount * (1 - self._tensor(rollout.terminated)[..., None])

        # The unit of reward is the spread of the shaped return. The potential Phi is 0 without `ppo.idle_baseline`.
        potential, next_potential = self._potential(rollout.observations), self._potential(rollout.next_observations)
        scale = self.reward_scale(rewards + discounts * next_potential - potential, ended)

        # Constraints as terminations: r_t <- (1 - c_t) r_t + c_t V_worst, and gamma_t <- (1 - c_t) gamma_t
        reward_discounts = discounts
        if step_costs is not None and self.survival is not None:
            rewards, reward_discounts = self.survival(rewards, discounts, step_costs)

        # r_t <- r_t + gamma_t Phi(s_t+1) - Phi(s_t)
        rewards = rewards + reward_discounts * next_potential - potential

        # A_r = GAE(r), standardised
        reward = self.reward_critic.estimate(
            CriticInput(features, next_features, rewards / scale, reward_discounts, ended)
        )
        advantages = reward.advantages.flatten()
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)

        # A_k = GAE(c_k), and A = (A_r - sum_k lambda_k A_k) / (1 + sum_k lambda_k)
        cost_targets = None
        if step_costs is not None:
            cost = self._cost_advantages(CriticInput(features, next_features, step_costs, discounts, ended), budget)
            advantages = self._mix(advantages, cost)
            cost_targets = cost.targets.flatten(0, 1)

        features = features.flatten(0, 1)
        log_densities = self.policy.log_density(features, samples)
        if behaviour is not None:
            # A <- A pi(a|s) / pi_behaviour(a|s), and the clip stays around the newest policy (Hilton et al., 2022).
            behaviour_log_densities = behaviour.log_density(behaviour.features(observations).flatten(0, 1), samples)
            advantages = advantages * (log_densities - behaviour_log_densities).exp().clamp(max=MAX_LAG_WEIGHT)
        return Batch(features, samples, log_densities, advantages, reward.targets.flatten(0, 1), cost_targets)

    def _signals(self, rollout: Rollout, costs: Array | None) -> tuple[Tensor, Tensor | None]:
        """Return the rewards and the costs that the critics are to predict."""
        rewards = self._tensor(rollout.rewards)[..., None]
        return rewards, (None if costs is None else self._tensor(costs))

    def _cost_advantages(self, costs: CriticInput, budget: Budget) -> AdvantageEstimate:
        """Estimate the advantages of the costs, and move each multiplier by its cost's excess over the budget."""
        scale = self.cost_scale(costs.per_step, costs.ended)
        cost = self.cost_critic.estimate(costs._replace(per_step=costs.per_step / scale))
        self.multiplier.meet(cost.rate * scale * budget.steps, self._tensor(budget.costs))
        return cost

    def _mix(self, reward: Tensor, cost: AdvantageEstimate) -> Tensor:
        return mix_advantages(reward, cost.advantages.flatten(0, 1), self.multiplier.value)

    def _potential(self, observations: Array) -> Tensor | float:
        """Return the value of staying in each state. As a potential it changes no advantage (Ng et al., 1999)."""
        if self.idle_reward is None:
            return 0.0
        return self._tensor(self.idle_reward(observations))[..., None] / (1 - self.settings.discount)

    def _report(self, loss_and_kl: Tensor, has_costs: bool) -> None:
        check_finite(list(self.policy.parameters()), "actor")
        loss, kl = loss_and_kl.tolist()
        self._metrics = {
            "loss": loss,
            "kl": kl,
            "action_std": None if self.policy.spaces.choices else self.policy.log_std.detach().exp().mean().item(),
            "multiplier": self.multiplier.value.tolist() if has_costs else None,
        }

    def _start(self, work: Callable[[], None]) -> None:
        if self._background is None:
            work()
        else:
            self._running = self._background.submit(work)

    def _tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.policy.log_std.device)


def _background_thread(settings: Settings) -> ThreadPoolExecutor | None:
    """A spare core trains the critics, which no rollout needs. With `ppo.overlap` it takes the whole update."""
    has_spare_core = settings.device == "cpu" and (settings.threads or 1) > 1
    # Torch cannot compile on one thread while it trains on another.
    would_clash = compiles(settings) and not settings.ppo.overlap
    if not has_spare_core or would_clash:
        return None
    return ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(1,))


def check_finite(weights: Sequence[Tensor], name: str) -> None:
    """Raise if a weight is not finite, which shows that some loss was not."""
    if not nn.utils.get_total_norm(weights, foreach=True).isfinite():
        raise DivergedError(f"the {name}'s loss is not finite. Try a lower learning rate")
