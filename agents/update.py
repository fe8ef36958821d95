"""The gradient steps of PPO. Tensors go in and come out, in fixed shapes, and only `target_kl` reads one."""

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


class Batch(NamedTuple):
    """Steps to learn from, one a row."""

    features: Tensor
    samples: Tensor
    log_densities: Tensor
    advantages: Tensor
    reward_targets: Tensor
    cost_targets: Tensor | None
    unclipped: Tensor | None = None  # further advantages, outside the clip


class ActorLoss:
    """Apart from `Update`, so that no cycle of references keeps a replaced agent's CUDA graphs alive."""

    def __init__(self, policy: NeuralPolicy, settings: PPOSettings) -> None:
        self.policy, self.settings = policy, settings
        self.cloning_data: CloningData | None = None
        self.cloning_coefficient = 0.0

    def __call__(
        self,
        features: Tensor,
        samples: Tensor,
        log_densities: Tensor,
        advantages: Tensor,
        unclipped: Tensor | None = None,
    ) -> list[Tensor]:
        log_ratio = self.policy.log_density(features, samples) - log_densities
        ratio = log_ratio.exp()
        # The clipped objective: a step whose ratio has gone far enough in its own direction gives no gradient.
        beyond = (ratio.detach() - 1) * advantages.sign() > self.settings.clip
        loss = -(advantages * torch.where(beyond, 1 + self.settings.clip * advantages.sign(), ratio)).mean()
        if unclipped is not None:
            loss = loss - (unclipped * ratio).mean()
        if self.settings.entropy_weight:
            loss = loss - self.settings.entropy_weight * self.policy.entropy(features)
        if self.settings.bounds_weight and not self.policy.spaces.choices:
            outside = (self.policy.mean(features).abs() - self.policy.spaces.action_limit).relu()
            loss = loss + self.settings.bounds_weight * outside.square().sum(-1).mean()
        if self.cloning_coefficient and self.cloning_data is not None:
            loss = loss + self.cloning_coefficient * cloning_loss(self.policy, self.cloning_data)
        return [loss, (ratio.detach() - 1 - log_ratio.detach()).mean()]


class Update:
    remembered = ("optimisers", "cloning_data", "cloning_coefficient")
    stored_as: ClassVar = {"optimisers": "descents", "cloning_data": "lesson", "cloning_coefficient": "pull"}

    def __init__(self, policy: NeuralPolicy, critics: Sequence[CostCritic], settings: Settings) -> None:
        """The reward's critic comes first."""
        self.settings, self.loss = settings.ppo, ActorLoss(policy, settings.ppo)
        self.cloning_data: CloningData | None = None
        self.cloning_coefficient = 0.0
        networks = dict(zip(("actor", "reward", "cost"), (policy, *critics), strict=True))
        steps = settings.ppo.learning_rate, settings.ppo.max_gradient_norm, settings.ppo.input_sparsity
        self.optimisers = {name: Optimiser(network.parameters(), *steps) for name, network in networks.items()}
        self.epochs: dict[str, Callable[..., Tensor]] = {}
        losses: list[Callable[..., list[Tensor]]] = [self.loss, *map(_halved_loss, critics)]
        for name, loss in zip(networks, losses, strict=True):
            epoch = partial(
                _epoch, settings.ppo.minibatch, compiled(loss) if compiles(settings) else loss, self.optimisers[name]
            )
            self.epochs[name] = Graphed(epoch) if settings.device == "cuda" and settings.ppo.cuda_graphs else epoch

    def set_rate(self, rate: float) -> None:
        for optimiser in self.optimisers.values():
            optimiser.rate.fill_(rate)

    def orders(self, batch: Batch) -> list[Tensor]:
        """The order of the rows in each epoch."""
        return [torch.randperm(len(batch.features), device=batch.features.device) for _ in range(self.settings.epochs)]

    def actor(self, batch: Batch, orders: Sequence[Tensor]) -> list[Tensor]:
        """The loss and the KL of each epoch."""
        if self.cloning_data is not None:  # which a checkpoint gives back on the host
            self.cloning_data = self.cloning_data[0].to(batch.features), self.cloning_data[1].to(batch.features)
        self.loss.cloning_data, self.loss.cloning_coefficient, results = self.cloning_data, self.cloning_coefficient, []
        columns = batch[:4] if batch.unclipped is None else (*batch[:4], batch.unclipped)
        for order in orders:
            results.append(self.epochs["actor"](order, *columns))
            if self.settings.target_kl is not None and results[-1][1] > 1.5 * self.settings.target_kl:
                break
        return results

    def critics(self, batch: Batch, orders: Sequence[Tensor]) -> None:
        for order in orders:
            self.epochs["reward"](order, batch.features, batch.reward_targets)
        for order in () if batch.cost_targets is None else orders[: self.settings.cost_epochs]:
            self.epochs["cost"](order, batch.features, batch.cost_targets)


def _epoch(
    minibatch_size: int, loss: Callable[..., list[Tensor]], optimiser: Optimiser, order: Tensor, *columns: Tensor
) -> Tensor:
    """The means of what `loss` gives, which begins with the loss itself."""
    parts, results = max(1, len(order) // minibatch_size), []
    for minibatch in zip(*(column.index_select(0, order).tensor_split(parts) for column in columns), strict=True):
        values = loss(*minibatch)
        optimiser.step(values[0])
        results += [value.detach() for value in values]
    return torch.stack(results).view(parts, -1).mean(0)


def _halved_loss(critic: CostCritic) -> Callable[..., list[Tensor]]:
    return lambda features, targets: [0.5 * critic.loss(features, targets)]
