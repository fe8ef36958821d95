"""Flow-based trajectory generation (FTG), which augments UAICRL's data with episodes played in the simulator."""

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

EXPERT, NOMINAL = 0, 1  # the flow network's two conditions

# Plays a batch of episodes side by side, about as many as asked, or none if the step budget has no room for them.
PlayEpisodes = Callable[[Actor, int], Sequence[Episode]]


class GeneratedSteps(NamedTuple):
    """The episodes that were generated under each condition."""

    expert_like: Sequence[Episode]
    nominal_like: Sequence[Episode]


class _FlowActor:
    """Acts for one batch of episodes that start together. The first half are expert-like."""

    def __init__(self, generator: "TrajectoryGenerator", recorded: Tensor) -> None:
        self.generator, self.recorded, self.clock = generator, recorded, count()

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        states = self.generator.states(observations)
        conditions = torch.where(torch.arange(len(states), device=states.device) < len(states) // 2, EXPERT, NOMINAL)
        return self.generator.network.sample(states, next(self.clock), conditions, self.recorded).cpu().numpy()


class TrajectoryGenerator:
    """Fits a flow network to the expert's and the agent's episodes, and plays new ones of both kinds."""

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
        self.spaces = spaces
        observed = slice(spaces.observation_size)
        self.encode = OneHot(spaces.input_levels[observed], spaces.input_firsts[observed]).to(device)
        self.in_units = InUnits(spaces.units[observed], spaces.double).to(device)
        kind = DiscreteFlowNetwork if spaces.choices else FlowNetwork
        self.network: Flow = kind(self.encode.width, spaces.choices or spaces.action_size, 2, horizon, settings)
        self.network.to(device)
        self.moments = RunningMoments(spaces.observation_size).to(device)

    def generate(self, nominal: Sequence[Episode]) -> GeneratedSteps:
        if not self.moments.count:
            observations = np.concatenate([episode.observations for episode in (*self.expert, *nominal)])
            self.moments.update(squash(self.in_units(torch.as_tensor(observations, device=self.device))))
        expert_steps, nominal_steps = self._transitions(self.expert, EXPERT), self._transitions(nominal, NOMINAL)
        # The smaller set is repeated, so that both have equal shares however few the demonstrations are.
        rows = torch.arange(max(len(expert_steps.states), len(nominal_steps.states)), device=self.device)
        expert_rows, nominal_rows = rows % len(expert_steps.states), rows % len(nominal_steps.states)
        columns = zip(expert_steps, nominal_steps, strict=True)
        data = FlowSteps(*(torch.cat([first[expert_rows], second[nominal_rows]]) for first, second in columns))
        self.network.fit(data)

        episodes = self.play(_FlowActor(self, data.actions), 2 * self.settings.trajectories)
        return GeneratedSteps(episodes[: len(episodes) // 2], episodes[len(episodes) // 2 :])

    def thinned(self, generated: Tensor, real_count: int) -> Tensor:
        """Return a random part of the generated steps, at most `flow.share` of the real ones."""
        order = torch.randperm(len(generated), device=generated.device)
        return generated[order[: int(self.settings.share * real_count)]]

    def states(self, observations: Array) -> Tensor:
        raw = torch.as_tensor(observations, device=self.device)
        scaled = (squash(self.in_units(raw)) - self.moments.mean) / self.moments.std.clamp(min=1e-3)
        return self.encode(self.encode.numbered(raw, scaled))

    def _transitions(self, episodes: Sequence[Episode], condition: int) -> FlowSteps:
        """The state after an episode's last action is not recorded, so each ends a step early."""
        lengths = [len(episode.rewards) for episode in episodes]
        times = np.concatenate([np.arange(length) for length in lengths])
        steps_left = np.repeat(lengths, lengths) - times - 1
        rows = np.flatnonzero((steps_left > 0) | (times == 0))
        following = np.where(steps_left[rows] > 0, rows + 1, rows)  # an episode of one step leads to itself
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
