"""Estimate the expert's rewards by regression on the agent's steps, where the recordings and the task give none."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from icrl.constraints.safeguards.pool import NominalBuffer
from icrl.core.arrays import fewer_if_wide
from icrl.core.networks import RunningMoments, mlp
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Episode, Task, step_count

POOL_STEPS = 50_000
LABELLED_STEPS = 50_000  # about this many of the expert's steps get a reward, in whole episodes
FIRST_FIT = 600  # gradient steps
BATCH = 512
LEARNING_RATE = 0.005


class RewardEstimate(nn.Module):
    """A linear model, which extrapolates to where no agent went, plus a network for its residual."""

    remembered = ("optimizer", "pool")

    def __init__(self, spaces: Spaces, horizon: int, expert: Sequence[Episode], rng: np.random.Generator) -> None:
        super().__init__()
        self.horizon, self.pool = horizon, NominalBuffer(fewer_if_wide(POOL_STEPS, len(spaces.input_names)), rng)
        self.expert = expert[:: 1 + step_count(expert) // LABELLED_STEPS]
        width = len(spaces.input_names) + spaces.observation_size + 2
        self._centre, self._size = np.array(spaces.units or [(0, 1)] * len(spaces.input_names), spaces.dtype).T
        self.moments = RunningMoments(width + 1)
        self.line, self.network = nn.Linear(width, 1), mlp(width, (64, 64), 1, output_gain=0.01)
        self.optimizer = torch.optim.Adam(self.parameters(), LEARNING_RATE, fused=True)

    def learn(self, episodes: Sequence[Episode], iterations: int) -> None:
        rows = np.concatenate([np.column_stack([self._features(one), one.rewards]) for one in episodes], dtype="f")
        if not self.pool:
            expert_rows = np.concatenate([self._features(episode) for episode in self.expert])
            self.moments.update(
                torch.as_tensor(np.concatenate([rows, np.insert(expert_rows, expert_rows.shape[1], 0, axis=1)]))
            )
            iterations = FIRST_FIT
        self.pool.add(rows)
        data = self._scaled(self.pool.steps())
        for iteration in range(iterations):
            self.optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - iteration / iterations)
            batch = data[torch.randint(len(data), (BATCH,))]
            self.optimizer.zero_grad()
            nn.functional.mse_loss(self(batch[:, :-1]), batch[:, -1]).backward()
            self.optimizer.step()

    def forward(self, features: Tensor) -> Tensor:
        return (self.line(features) + self.network(features))[:, 0]

    @torch.no_grad()
    def labelled(self) -> list[Episode]:
        """Return the demonstrations with estimated rewards."""

        def rewards(episode: Episode) -> Array:
            return (self(self._scaled(self._features(episode))) * self._spread[-1] + self.moments.mean[-1]).numpy()

        return [episode._replace(rewards=rewards(episode)) for episode in self.expert]

    @property
    def _spread(self) -> Tensor:
        return self.moments.std.clamp(min=1e-4)

    def _scaled(self, rows: Array) -> Tensor:
        return (torch.as_tensor(rows) - self.moments.mean[: rows.shape[1]]) / self._spread[: rows.shape[1]]

    def _features(self, episode: Episode) -> Array:
        """Return each step, the change after it, whether it is the last, and whether that is early."""
        inputs = (episode.inputs - self._centre) / self._size
        observations = inputs[:, : episode.observations.shape[1]]
        changes = np.diff(observations, axis=0, append=observations[-1:])
        changes[-1] = changes[max(0, len(changes) - 2)]
        is_last = np.arange(len(observations)) == len(observations) - 1
        return np.column_stack([inputs, changes, is_last, is_last & (len(observations) < self.horizon)]).astype(
            np.float32
        )


def with_estimated_rewards(
    task: Task, expert: Sequence[Episode], played: Sequence[Episode], seed: int
) -> list[Episode]:
    """Label the demonstrations from one fit to the `played` episodes, on random streams of its own."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        estimate = RewardEstimate(task.spaces, task.horizon, expert, np.random.default_rng(seed))
        estimate.learn(played, FIRST_FIT)
    estimate.expert = expert
    return estimate.labelled()
