"""The gradient steps of PPO: epochs of minibatches for the actor and for each critic.

All tensors keep their shapes, and only `target_kl` reads one back to the host. So an epoch can be compiled, or replayed
as a CUDA graph.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from icrl.agents.acceleration import Graphed, compiled, compiles
from icrl.agents.cloning import CloningData, cloning_loss
from icrl.agents.critics import CostCritic
from icrl.agents.neural_policy import NeuralPolicy
from icrl.agents.optimiser import Optimiser
from icrl.settings.schema import PPOSettings, Settings

KL_TOLERANCE = 1.5  # the actor stops after an epoch whose KL exceeds `target_kl` by this factor


class Batch(NamedTuple):
    """The steps of a rollout, one in each row, with all that the losses need."""

    features: Tensor
    samples: Tensor
    log_densities: Tensor
    advantages: Tensor
    reward_targets: Tensor
    cost_targets: Tensor | None


class ActorLoss:
    """The actor's loss on a minibatch.

    It is a class apart from `Update`, so that no cycle of references keeps a replaced agent's CUDA graphs alive.
    """

    def __init__(self, policy: NeuralPolicy, settings: PPOSettings) -> None:
        self.policy, self.settings = policy, settings
        self.cloning_data: CloningData | None = None
        self.cloning_coefficient = 0.0

    def __call__(self, features: Tensor, samples: Tensor, log_densities: Tensor, advantages: Tensor) -> list[Tensor]:
        """Return the loss, and an estimate of the KL divergence from the policy before the update."""
        settings, policy = self.settings, self.policy

        # ratio = pi(a|s) / pi_old(a|s)
        log_ratio = policy.log_density(features, samples) - log_densities
        ratio = log_ratio.exp()

        # L = -mean min(ratio A, clip(ratio, 1 - eps, 1 + eps) A)
        # The minimum is the clipped term where the ratio has moved more than eps in the direction of A.
        is_clipped = (ratio.detach() - 1) * advantages.sign() > settings.clip
        loss = -(advantages * torch.where(is_clipped, 1 + settings.clip * advantages.sign(), ratio)).mean()

        if settings.entropy_weight:
            loss = loss - settings.entropy_weight * policy.entropy(features)
        if settings.bounds_weight and not policy.spaces.choices:
            beyond_limit = (policy.mean(features).abs() - policy.spaces.action_limit).relu()
            loss = loss + settings.bounds_weight * beyond_limit.square().sum(-1).mean()
        if self.cloning_coefficient and self.cloning_data is not None:
            loss = loss + self.cloning_coefficient * cloning_loss(policy, self.cloning_data)

        # KL(pi_old || pi) = mean (ratio - 1 - log ratio)
        kl = (ratio.detach() - 1 - log_ratio.detach()).mean()
        return [loss, kl]


class Update:
    """Trains the actor, the reward critic and the cost critic, each with its own optimiser."""

    remembered = ("optimisers", "cloning_data", "cloning_coefficient")
    stored_as: ClassVar = {"optimisers": "descents", "cloning_data": "lesson", "cloning_coefficient": "pull"}

    def __init__(self, policy: NeuralPolicy, critics: Sequence[CostCritic], settings: Settings) -> None:
        self.settings = ppo = settings.ppo
        self.loss = ActorLoss(policy, ppo)
        self.cloning_data: CloningData | None = None
        self.cloning_coefficient = 0.0
        reward_critic, cost_critic = critics
        networks = {"actor": policy, "reward": reward_critic, "cost": cost_critic}
        losses: dict[str, Callable[..., list[Tensor]]] = {
            "actor": self.loss,
            "reward": _halved_loss(reward_critic),
            "cost": _halved_loss(cost_critic),
        }
        self.optimisers = {
            name: Optimiser(network.parameters(), ppo.learning_rate, ppo.max_gradient_norm, ppo.input_sparsity)
            for name, network in networks.items()
        }
        self.epochs: dict[str, Callable[..., Tensor]] = {}
        for name, loss in losses.items():
            epoch = partial(
                _epoch, ppo.minibatch, compiled(loss) if compiles(settings) else loss, self.optimisers[name]
            )
            self.epochs[name] = Graphed(epoch) if settings.device == "cuda" and ppo.cuda_graphs else epoch

    def set_rate(self, rate: float) -> None:
        for optimiser in self.optimisers.values():
            optimiser.rate.fill_(rate)

    def orders(self, batch: Batch) -> list[Tensor]:
        """Draw the order of the rows for each epoch."""
        return [torch.randperm(len(batch.features), device=batch.features.device) for _ in range(self.settings.epochs)]

    def actor(self, batch: Batch, orders: Sequence[Tensor]) -> list[Tensor]:
        """Train the actor, and return the loss and the KL of each epoch that it took."""
        if self.cloning_data is not None:  # a checkpoint gives it back on the host
            self.cloning_data = self.cloning_data[0].to(batch.features), self.cloning_data[1].to(batch.features)
        self.loss.cloning_data, self.loss.cloning_coefficient = self.cloning_data, self.cloning_coefficient
        results = []
        for order in orders:
            result = self.epochs["actor"](order, batch.features, batch.samples, batch.log_densities, batch.advantages)
            results.append(result)
            if self.settings.target_kl is not None and result[1] > KL_TOLERANCE * self.settings.target_kl:
                break
        return results

    def critics(self, batch: Batch, orders: Sequence[Tensor]) -> None:
        for order in orders:
            self.epochs["reward"](order, batch.features, batch.reward_targets)
        if batch.cost_targets is not None:
            for order in orders[: self.settings.cost_epochs]:
                self.epochs["cost"](order, batch.features, batch.cost_targets)


def _epoch(
    minibatch_size: int, loss: Callable[..., list[Tensor]], optimiser: Optimiser, order: Tensor, *columns: Tensor
) -> Tensor:
    """Take a step on the first value of `loss` in each minibatch, and return the means of all its values."""
    parts = max(1, len(order) // minibatch_size)
    split_columns = [column.index_select(0, order).tensor_split(parts) for column in columns]
    results = []
    for part in range(parts):
        values = loss(*(column[part] for column in split_columns))
        optimiser.step(values[0])
        results += [value.detach() for value in values]
    return torch.stack(results).view(parts, -1).mean(0)


def _halved_loss(critic: CostCritic) -> Callable[..., list[Tensor]]:
    return lambda features, targets: [0.5 * critic.loss(features, targets)]
