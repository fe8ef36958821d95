"""Flow-based trajectory generation: whole expert-like and nominal-like episodes, played in the task's simulator."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from icrl.constraints.likelihood.discrete_flow import DiscreteFlowNetwork
from icrl.constraints.likelihood.flow import Flow, FlowNetwork, FlowSteps
from icrl.core.networks import InUnits, OneHot, RunningMoments, squash
from icrl.core.spaces import Spaces
from icrl.core.types import Actor, Array, Episode
from icrl.settings.schema import FlowSettings

EXPERT, NOMINAL = 0, 1

# Plays a batch of episodes side by side, about as many as asked, or none if the step budget has no room for them.
PlayEpisodes = Callable[[Actor, int], Sequence[Episode]]


class GeneratedSteps(NamedTuple):
    expert_like: Sequence[Episode]
    nominal_like: Sequence[Episode]


class _FlowActor:
    """For one batch of episodes that start together. The first half are expert-like."""

    def __init__(self, generator: "TrajectoryGenerator", recorded: Tensor) -> None:
        self.generator, self.recorded, self.clock = generator, recorded, count()

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        states = self.generator.states(observations)
        conditions = torch.where(torch.arange(len(states), device=states.device) < len(states) // 2, EXPERT, NOMINAL)
        return self.generator.network.sample(states, next(self.clock), conditions, self.recorded).cpu().numpy()


class TrajectoryGenerator:
    remembered = ("network", "moments")

    def __init__(
        self,
        spaces: Spaces,
        horizon: int,
        expert: Sequence[Episode],
        play: PlayEpisodes,
        settings: FlowSettings,
        device: str,
    ) -> None:
        self.expert, self.play, self.settings, self.device = expert, play, settings, device
        self.spaces, seen = spaces, slice(spaces.observation_size)
        self.encode = OneHot(spaces.input_levels[seen], spaces.input_firsts[seen]).to(device)
        self.in_units = InUnits(spaces.units[seen], spaces.double).to(device)
        kind = DiscreteFlowNetwork if spaces.choices else FlowNetwork
        self.network: Flow = kind(self.encode.width, spaces.choices or spaces.action_size, 2, horizon, settings)
        self.network.to(device)
        self.moments = RunningMoments(spaces.observation_size).to(device)

    def generate(self, nominal: Sequence[Episode]) -> GeneratedSteps:
        if not self.moments.count:
            seen = np.concatenate([episode.observations for episode in (*self.expert, *nominal)])
            self.moments.update(squash(self.in_units(torch.as_tensor(seen, device=self.device))))
        sets = [self._transitions(self.expert, EXPERT), self._transitions(nominal, NOMINAL)]
        size = max(len(rows.states) for rows in sets)
        # Equal shares, however few the demonstrations.
        picks = [torch.arange(size, device=self.device) % len(rows.states) for rows in sets]
        data = FlowSteps(*(torch.cat([one[picks[0]], other[picks[1]]]) for one, other in zip(*sets, strict=True)))
        self.network.fit(data)

        episodes = self.play(_FlowActor(self, data.actions), 2 * self.settings.trajectories)
        return GeneratedSteps(episodes[: len(episodes) // 2], episodes[len(episodes) // 2 :])

    def thinned(self, generated: Tensor, real_count: int) -> Tensor:
        """Generated steps, cut down to their share of a set."""
        return generated[
            torch.randperm(len(generated), device=generated.device)[: int(self.settings.share * real_count)]
        ]

    def states(self, observations: Array) -> Tensor:
        raw = torch.as_tensor(observations, device=self.device)
        scaled = (squash(self.in_units(raw)) - self.moments.mean) / self.moments.std.clamp(min=1e-3)
        return self.encode(self.encode.numbered(raw, scaled))

    def _transitions(self, episodes: Sequence[Episode], condition: int) -> FlowSteps:
        """The state after an episode's last action is not recorded, so it ends a step early."""
        lengths = [len(episode.rewards) for episode in episodes]
        times = np.concatenate([np.arange(length) for length in lengths])
        steps_left = np.repeat(lengths, lengths) - times - 1
        rows = np.flatnonzero((steps_left > 0) | (times == 0))
        following = rows + (steps_left[rows] > 0)
        states = self.states(np.concatenate([episode.observations for episode in episodes]))
        actions = self._tensor(self.spaces.as_samples(np.concatenate([episode.actions for episode in episodes])))
        return FlowSteps(
            states[rows],
            actions[rows],
            states[following],
            actions[following],
            self._tensor(times[rows, None]),
            self._tensor(steps_left[rows, None] <= 1).bool(),
            torch.eye(2, device=self.device)[condition].expand(len(rows), 2),
        )

    def _tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.device)
