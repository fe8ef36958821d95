"""A flow network over discrete actions, trained by detailed balance (Bengio et al., 2023)."""

import torch
from torch import Tensor

from icrl.constraints.flow import LEAST_REWARD, Flow, Transitions
from icrl.core.networks import mlp
from icrl.settings.schema import FlowSettings


class DiscreteFlowNetwork(Flow):
    """Sums over actions are exact. A backward policy splits each state's flow among the actions that lead to it."""

    def __init__(self, states: int, choices: int, conditions: int, horizon: int, settings: FlowSettings) -> None:
        super().__init__(horizon, settings)
        self.shape = (2, choices, conditions)
        self.edges = mlp(states + 1, settings.hidden, 2 * choices * conditions)
        self.optimizer = torch.optim.Adam(self.parameters(), settings.learning_rate, foreach=True)

    def log_flows(self, states: Tensor, times: Tensor) -> tuple[Tensor, Tensor]:
        """The log flow of each action out, and the log share of each action in, both (n, actions, C)."""
        outputs = self.edges(torch.cat([states, self.clock(times)], -1)).unflatten(-1, self.shape)
        return outputs[:, 0], outputs[:, 1].log_softmax(1)

    def loss(self, batch: Transitions, recorded: Tensor) -> Tensor:
        rows = torch.arange(len(batch.states), device=batch.states.device)
        taken, next_taken = batch.actions[:, 0].long(), batch.next_actions[:, 0].long()
        here, _ = self.log_flows(batch.states, batch.times)
        onward, backward = self.log_flows(batch.next_states, batch.times + 1)
        arriving = torch.where(batch.last, batch.rewards.clamp(min=LEAST_REWARD).log(), onward.logsumexp(1))
        # After the first step, the only parent is the start itself.
        balance = here[rows, taken] - arriving - torch.where(batch.times == 0, 0, backward[rows, taken])
        # Balance says nothing of the actions that no recording takes.
        likelihood = here.log_softmax(1)[rows, taken] + batch.last * onward.log_softmax(1)[rows, next_taken]
        return balance.square().mean() - self.settings.imitation * (batch.rewards * likelihood).mean()

    @torch.no_grad()
    def sample(self, states: Tensor, time: int, conditions: Tensor, recorded: Tensor) -> Tensor:
        log_flows, _ = self.log_flows(states, states.new_full((len(states), 1), time))
        return (
            log_flows[torch.arange(len(states), device=states.device), :, conditions].softmax(1).multinomial(1).float()
        )
