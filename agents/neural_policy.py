"""A policy as a network, which carries its own scaling of the observations."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from icrl.agents.policy import Policy, choose
from icrl.core.arrays import floats, library
from icrl.core.networks import InUnits, RunningMoments, mlp, squash
from icrl.core.spaces import Spaces
from icrl.core.types import Array
from icrl.settings.schema import PPOSettings

CLIP = 10  # scaled observations are clipped to this many standard deviations
LOG_STD_RANGE = (-20, 2)  # of a bounded policy, as in Stable-Baselines3's SAC


@dataclass(frozen=True)
class FrozenPolicy:
    """A copy of a policy's weights that only acts. It uses NumPy on the host, which is faster than torch."""

    settings: PPOSettings
    units: tuple[Array, Array]  # the centre and the size of each observation, or empty if the task has no units
    turns: Array  # 2 pi for each angle, and 0 for any other column. Empty where there is no angle.
    one_hot_columns: tuple[Array, Array]  # the column and the value of each one-hot feature
    centre: Array
    spread: Array
    layers: list[tuple[Array, Array]]
    action_std: Array  # empty where actions are discrete
    zero: Array  # on the same device as the weights
    bound: float = 0.0  # the action limit of a bounded policy (SAC's), whose samples pass through tanh

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        arrays = library(observations)
        raw = arrays.asarray(observations, dtype=self.units[0].dtype)
        values: Array = _within_a_turn(raw, self.turns)
        if len(self.units[0]):
            values = floats((values - self.units[0]) / self.units[1])
        if self.settings.squash_inputs:
            values = arrays.copysign(arrays.log1p(abs(values)), values)
        values = ((values - self.centre) / self.spread).clip(-CLIP, CLIP)
        if len(self.one_hot_columns[0]):
            values = arrays.concatenate([values, raw[..., self.one_hot_columns[0]] == self.one_hot_columns[1]], axis=-1)

        for index, (weight, bias) in enumerate(self.layers):
            if index > 0:
                values = (
                    arrays.maximum(values, self.zero) if self.settings.activation == "relu" else arrays.tanh(values)
                )
            values = values @ weight + bias

        if self.bound:
            mean, log_std = np.split(values, 2, axis=-1)
            noise = 0 if rng is None else rng.standard_normal(mean.shape, np.float32)
            return self.bound * np.tanh(mean + np.exp(log_std.clip(*LOG_STD_RANGE)) * noise)
        if not len(self.action_std):
            return choose(values, rng)
        return values if rng is None else values + self.action_std * rng.standard_normal(values.shape, np.float32)


def _within_a_turn(values: Any, turns: Any) -> Any:
    """Wrap the angles among these values to within half a turn of zero."""
    return values - turns * (values / math.tau).round() if len(turns) else values


def _one_hot_features(spaces: Spaces, settings: PPOSettings) -> list[tuple[int, int]]:
    columns = range(spaces.observation_size if settings.one_hot else 0)
    return [(column, value) for column in columns for value in spaces.values(column)]


def feature_size(spaces: Spaces, settings: PPOSettings) -> int:
    return spaces.observation_size + len(_one_hot_features(spaces, settings))


class NeuralPolicy(Policy):
    """A Gaussian policy, or a categorical one for discrete actions. A `bounded` one is SAC's, and only acts."""

    hot: Tensor
    turns: Tensor

    def __init__(self, spaces: Spaces, settings: PPOSettings, bounded: bool = False) -> None:
        super().__init__(spaces)
        self.settings, self.bounded = settings, bounded
        outputs = spaces.choices or spaces.action_size
        self.in_units = InUnits(spaces.units[: spaces.observation_size], spaces.double)
        hot = torch.tensor(_one_hot_features(spaces, settings), dtype=torch.long).reshape(-1, 2).T
        self.register_buffer("hot", hot, persistent=False)
        turns = []
        if settings.angles:
            turns = [math.tau if name in settings.angles else 0.0 for name in spaces.observation_names]
        self.register_buffer("turns", torch.tensor(turns), persistent=False)
        self.moments = RunningMoments(spaces.observation_size)
        self.feature_size = feature_size(spaces, settings)
        width = 2 * outputs if bounded else outputs  # a bounded policy's network also gives the log of its noise
        self.mean = mlp(self.feature_size, settings.hidden, width, settings.activation, 0.01)
        self.log_std = nn.Parameter(torch.full((0 if spaces.choices else outputs,), settings.initial_log_std))

    def features(self, observations: Tensor) -> Tensor:
        """Scale raw observations into the inputs of the actor and the critics."""
        scaled = ((self._squashed(observations) - self.moments.mean) / self.moments.std).clamp(-CLIP, CLIP)
        if not self.hot.numel():
            return scaled
        return torch.cat([scaled, (observations[..., self.hot[0]] == self.hot[1]).float()], -1)

    def raw(self, observations: Array) -> Tensor:
        """Make a tensor of observations, in the precision that the task needs."""
        return torch.as_tensor(observations, dtype=self.in_units.centre.dtype, device=self.log_std.device)

    def track(self, observations: Tensor) -> None:
        """Add these observations to the running mean and variance that scale the inputs."""
        self.moments.update(self._squashed(observations))

    def _squashed(self, observations: Tensor) -> Tensor:
        values = self.in_units(_within_a_turn(observations, self.turns))
        return squash(values) if self.settings.squash_inputs else values

    def likeliest(self, observations: Tensor) -> Tensor:
        outputs = self.mean(self.features(observations))
        if self.spaces.choices:
            return outputs.argmax(-1, keepdim=True).float()
        return self.spaces.action_limit * outputs[..., : self.spaces.action_size].tanh() if self.bounded else outputs

    def log_density(self, features: Tensor, samples: Tensor) -> Tensor:
        """Return log pi(sample | state), up to a constant."""
        if self.spaces.choices:
            return self.mean(features).log_softmax(-1).gather(-1, samples.long())[..., 0]
        noise = (samples - self.mean(features)) * (-self.log_std).exp()
        return -0.5 * noise.square().sum(-1) - self.log_std.sum()

    def entropy(self, features: Tensor) -> Tensor:
        """Return the mean entropy over these states, up to a constant."""
        if not self.spaces.choices:
            return self.log_std.sum()
        log_shares = self.mean(features).log_softmax(-1)
        return -(log_shares.exp() * log_shares).sum(-1).mean()

    def frozen(self, on_device: bool = False) -> FrozenPolicy:
        def copy(tensor: Tensor) -> Any:
            return tensor.detach().clone() if on_device else tensor.detach().cpu().numpy().copy()

        layers = [(copy(layer.weight.T), copy(layer.bias)) for layer in self.mean if isinstance(layer, nn.Linear)]
        return FrozenPolicy(
            settings=self.settings,
            units=(copy(self.in_units.centre), copy(self.in_units.size)),
            turns=copy(self.turns),
            one_hot_columns=(copy(self.hot[0]), copy(self.hot[1])),
            centre=copy(self.moments.mean),
            spread=copy(self.moments.std),
            layers=layers,
            action_std=copy(self.log_std.exp()),
            zero=copy(self.log_std.new_zeros(())),
            bound=self.spaces.action_limit if self.bounded else 0.0,
        )

    def describe(self) -> dict[str, Any]:
        shape = self.settings.model_dump(include={"hidden", "activation", "squash_inputs", "angles", "one_hot"})
        return {"settings": shape, "bounded": self.bounded}
