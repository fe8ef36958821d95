"""A flow network over discrete actions, trained by detailed balance (Bengio et al., 2023)."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from icrl.constraints.likelihood.flow import LEAST_REWARD, Flow, FlowSteps
from icrl.core.networks import mlp
from icrl.settings.schema import FlowSettings

SAME_STATE = 0.01  # states that lie closer than this count as one


class DiscreteFlowNetwork(Flow):
    """Sums over actions are exact. A backward policy splits each state's flow among the actions that lead to it."""

    def __init__(self, states: int, choices: int, conditions: int, horizon: int, settings: FlowSettings) -> None:
        super().__init__(horizon, settings)
        self.shape = (2, choices, conditions)
        self.edges = mlp(states + 1, settings.hidden, 2 * choices * conditions)
        self.optimizer = torch.optim.Adam(self.parameters(), settings.learning_rate, foreach=True)

    def log_flows(self, states: Tensor, times: Tensor) -> tuple[Tensor, Tensor]:
        """Return log F(s, a), and log P_B(a | s) of the backward policy, each (n, actions, C)."""
        outputs = self.edges(torch.cat([states, self.clock(times)], -1)).unflatten(-1, self.shape)
        return outputs[:, 0], outputs[:, 1].log_softmax(1)

    def loss(self, batch: FlowSteps, recorded: Tensor) -> Tensor:
        rows = torch.arange(len(batch.states), device=batch.states.device)
        taken, next_taken = batch.actions[:, 0].long(), batch.next_actions[:, 0].long()
        flows, _ = self.log_flows(batch.states, batch.times)
        next_flows, backward = self.log_flows(batch.next_states, batch.times + 1)

        # F(s') = sum_a F(s', a), or the reward at the end of a trajectory
        next_total = torch.where(batch.last, batch.rewards.clamp(min=LEAST_REWARD).log(), next_flows.logsumexp(1))

        # Detailed balance: log F(s, a) = log F(s') + log P_B(a | s').
        # P_B is fitted to the recordings. Left to the balance, it would send flow to parents that do not exist.
        log_backward = backward[rows, taken]
        imbalance = flows[rows, taken] - next_total - log_backward.detach()

        # Balance says nothing of an action that no recording takes in a state, so its flow is pushed to zero.
        is_same_state = torch.cdist(batch.states, batch.states) < SAME_STATE
        is_unrecorded = is_same_state.float() @ one_hot(taken, self.shape[1]).float() == 0
        leak = flows.logsumexp(1) - flows.masked_fill(is_unrecorded[..., None], -torch.inf).logsumexp(1)

        # The log-likelihood of the recorded action, and at the end of a trajectory also of its last one
        likelihood = flows.log_softmax(1)[rows, taken] + batch.last * next_flows.log_softmax(1)[rows, next_taken]
        matching = (imbalance.square() - log_backward).mean()
        return matching - self.settings.imitation * (batch.rewards * likelihood - leak).mean()

    @torch.no_grad()
    def sample(self, states: Tensor, time: int, conditions: Tensor, recorded: Tensor) -> Tensor:
        log_flows, _ = self.log_flows(states, states.new_full((len(states), 1), time))
        rows = torch.arange(len(states), device=states.device)
        return log_flows[rows, :, conditions].softmax(1).multinomial(1).float()
