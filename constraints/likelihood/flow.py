"""A continuous generative flow network (Li et al., 2023), with one flow F(s, a) for each of C conditions.

If each state's inflow equals its outflow, and a last state's outflow is its reward, then drawing actions in proportion
to F draws whole trajectories in proportion to their rewards.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from icrl.core.errors import DivergedError
from icrl.core.networks import mlp
from icrl.settings.schema import FlowSettings

LEAST_REWARD = 0.01  # keeps the logarithm of a reward finite


class FlowSteps(NamedTuple):
    """Steps of whole trajectories, one a row."""

    states: Tensor
    actions: Tensor
    next_states: Tensor
    next_actions: Tensor
    times: Tensor  # (n, 1): the steps taken before this one
    last: Tensor  # (n, 1)
    rewards: Tensor  # (n, C): what the step's trajectory is paid at its end


class Flow(nn.Module):
    """What the continuous and the discrete network share."""

    remembered = ("optimizer",)
    optimizer: torch.optim.Optimizer

    def __init__(self, horizon: int, settings: FlowSettings) -> None:
        super().__init__()
        self.horizon, self.settings = horizon, settings

    def clock(self, times: Tensor) -> Tensor:
        """Scale the time to ±1. With time in the state, no trajectory has a cycle."""
        return 2 * times / self.horizon - 1

    def loss(self, batch: FlowSteps, recorded: Tensor) -> Tensor:
        raise NotImplementedError

    def sample(self, states: Tensor, time: int, conditions: Tensor, recorded: Tensor) -> Tensor:
        """Draw an action for each state, in proportion to its flow under that row's condition."""
        raise NotImplementedError

    def fit(self, data: FlowSteps) -> float:
        """Train, and return the last loss. A tenth of each batch is last steps, since they alone carry the reward."""
        size, ends = self.settings.batch_size, data.last[:, 0].nonzero()[:, 0]
        for _ in range(self.settings.iterations):
            rows = torch.randint(len(data.states), (size,), device=ends.device)
            rows[: size // 10] = ends[torch.randint(len(ends), (size // 10,), device=ends.device)]
            loss = self.loss(FlowSteps(*(column[rows] for column in data)), data.actions)
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
        if not loss.isfinite():
            raise DivergedError("the flow network's loss is not finite. Try a lower learning rate")
        return loss.item()


class FlowNetwork(Flow):
    """The flow over continuous actions. Each sum over actions is a mean over draws from the `recorded` ones."""

    def __init__(self, states: int, actions: int, conditions: int, horizon: int, settings: FlowSettings) -> None:
        super().__init__(horizon, settings)
        self.flow = mlp(states + actions + 1, settings.hidden, conditions)
        self.step_back = mlp(states + actions, settings.hidden, states)
        self.optimizer = torch.optim.Adam(self.parameters(), settings.learning_rate, foreach=True)

    def log_flow(self, states: Tensor, actions: Tensor, times: Tensor) -> Tensor:
        """Return log F, with shape (n, K, C), for K actions in each of n states."""
        rows = actions.shape[:2]
        clock = self.clock(times)[:, None].expand(*rows, 1)
        return self.flow(torch.cat([states.expand(*rows, -1), actions, clock], -1))

    def parents(self, next_states: Tensor, actions: Tensor) -> Tensor:
        """Predict the states from which these actions would lead to `next_states`."""
        next_states = next_states.expand(*actions.shape[:-1], -1)
        return next_states + self.step_back(torch.cat([next_states, actions], -1))

    def loss(self, batch: FlowSteps, recorded: Tensor) -> Tensor:
        arrived = batch.next_states[:, None]
        actions_in = _draw(recorded, len(arrived), self.settings.candidates)
        actions_out = _draw(recorded, len(arrived), self.settings.candidates)
        with torch.no_grad():
            parents = torch.cat([batch.states[:, None], self.parents(arrived, actions_in)], 1)
        # The action that was really taken comes first among the candidates.
        flows_in = self.log_flow(parents, torch.cat([batch.actions[:, None], actions_in], 1), batch.times)
        flows_out = self.log_flow(arrived, torch.cat([batch.next_actions[:, None], actions_out], 1), batch.times + 1)

        # inflow(s') = mean_a F(parent(s', a), a). After the first step, the only parent is the start itself.
        inflow = torch.where(batch.times == 0, flows_in[:, 0], _log_mean(flows_in))
        # outflow(s') = mean_a F(s', a), or the reward at the end of a trajectory
        outflow = torch.where(batch.last, batch.rewards.clamp(min=LEAST_REWARD).log(), _log_mean(flows_out))

        # (log inflow - log outflow)^2. A gradient through the outflow would make all actions alike, to cut its noise.
        matching = (inflow - outflow.detach()).square().mean()
        # -log (F(s', a') / sum_a F(s', a)), for the recorded action a', under the trajectory's own condition
        imitation = -(batch.rewards * ~batch.last * flows_out.log_softmax(1)[:, 0]).mean()
        # |parent(s', a) - s|^2
        parent_error = nn.functional.mse_loss(self.parents(batch.next_states, batch.actions), batch.states)
        return matching + self.settings.imitation * imitation + parent_error

    @torch.no_grad()
    def sample(self, states: Tensor, time: int, conditions: Tensor, recorded: Tensor) -> Tensor:
        rows = torch.arange(len(states), device=states.device)
        actions = _draw(recorded, len(states), self.settings.sampling_candidates)
        times = states.new_full((len(states), 1), time)
        log_flows = self.log_flow(states[:, None], actions, times)[rows, :, conditions]
        return actions[rows, log_flows.softmax(1).multinomial(1)[:, 0]]


def _draw(recorded: Tensor, rows: int, count: int) -> Tensor:
    return recorded[torch.randint(len(recorded), (rows, count), device=recorded.device)]


def _log_mean(log_flows: Tensor) -> Tensor:
    return log_flows.logsumexp(1) - math.log(log_flows.shape[1])
