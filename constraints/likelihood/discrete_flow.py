"""A flow network over discrete actions, trained by detailed balance (Bengio et al., 2023)."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from icrl.constraints.likelihood.flow import LEAST_REWARD, Flow, FlowSteps
from icrl.core.networks import mlp
from icrl.settings.schema import FlowSettings

SAME_STATE = 0.01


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

    def loss(self, batch: FlowSteps, recorded: Tensor) -> Tensor:
        rows = torch.arange(len(batch.states), device=batch.states.device)
        taken, next_taken = batch.actions[:, 0].long(), batch.next_actions[:, 0].long()
        here, _ = self.log_flows(batch.states, batch.times)
        onward, backward = self.log_flows(batch.next_states, batch.times + 1)
        arriving = torch.where(batch.last, batch.rewards.clamp(min=LEAST_REWARD).log(), onward.logsumexp(1))
        # Fitted to the recordings: left to the balance, it would send flow to parents that do not exist.
        way_in = backward[rows, taken]
        balance = here[rows, taken] - arriving - way_in.detach()
        # Balance says nothing of an action that no recording takes in a state, so its flow is pushed to zero.
        alike = torch.cdist(batch.states, batch.states) < SAME_STATE
        unrecorded = alike.float() @ one_hot(taken, self.shape[1]).float() == 0
        leak = here.logsumexp(1) - here.masked_fill(unrecorded[..., None], -torch.inf).logsumexp(1)
        likelihood = here.log_softmax(1)[rows, taken] + batch.last * onward.log_softmax(1)[rows, next_taken]
        return (balance.square() - way_in).mean() - self.settings.imitation * (batch.rewards * likelihood - leak).mean()

    @torch.no_grad()
    def sample(self, states: Tensor, time: int, conditions: Tensor, recorded: Tensor) -> Tensor:
        log_flows, _ = self.log_flows(states, states.new_full((len(states), 1), time))
        return (
            log_flows[torch.arange(len(states), device=states.device), :, conditions].softmax(1).multinomial(1).float()
        )
