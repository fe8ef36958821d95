"""A Gaussian policy that carries its own observation scaling."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from icrl.core.errors import InputError
from icrl.core.model_files import load_module, save_tensors
from icrl.core.networks import RunningMoments, mlp, squash
from icrl.core.types import Array, Spaces
from icrl.settings.schema import PPOSettings

CLIP = 10  # standard deviations


@dataclass(frozen=True)
class FrozenPolicy:
    """A policy's weights in NumPy, for acting. It steps a small batch faster than torch, and never waits for a GPU."""

    settings: PPOSettings
    centre: Array
    spread: Array
    layers: list[tuple[Array, Array]]
    action_std: Array

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        values = observations.astype(np.float32, copy=False)
        if self.settings.squash_inputs:
            values = np.copysign(np.log1p(np.abs(values)), values)
        values = ((values - self.centre) / self.spread).clip(-CLIP, CLIP)
        for index, (weight, bias) in enumerate(self.layers):
            if index:
                values = np.maximum(values, 0) if self.settings.activation == "relu" else np.tanh(values)
            values = values @ weight + bias
        return values if rng is None else values + self.action_std * rng.standard_normal(values.shape, np.float32)


class Policy(nn.Module):
    def __init__(self, spaces: Spaces, settings: PPOSettings) -> None:
        super().__init__()
        self.spaces, self.settings = spaces, settings
        self.moments = RunningMoments(spaces.observation_size)
        self.mean = mlp(spaces.observation_size, settings.hidden, spaces.action_size, settings.activation, 0.01)
        self.log_std = nn.Parameter(torch.full((spaces.action_size,), settings.initial_log_std))
        self._rng = np.random.default_rng(0)

    def features(self, observations: Tensor) -> Tensor:
        """What the actor and the critics see of raw observations."""
        return ((self._squashed(observations) - self.moments.mean) / self.moments.std).clamp(-CLIP, CLIP)

    def track(self, observations: Tensor) -> None:
        self.moments.update(self._squashed(observations))

    def _squashed(self, observations: Tensor) -> Tensor:
        return squash(observations) if self.settings.squash_inputs else observations

    def log_density(self, features: Tensor, samples: Tensor) -> Tensor:
        """Log probability of the samples, up to a constant."""
        noise = (samples - self.mean(features)) * (-self.log_std).exp()
        return -0.5 * noise.square().sum(-1) - self.log_std.sum()

    def frozen(self) -> FrozenPolicy:
        def copy(tensor: Tensor) -> Array:
            return tensor.detach().cpu().numpy().copy()

        layers = [(copy(layer.weight.T), copy(layer.bias)) for layer in self.mean if isinstance(layer, nn.Linear)]
        scaling = copy(self.moments.mean), copy(self.moments.std)
        return FrozenPolicy(self.settings, *scaling, layers, copy(self.log_std.exp()))

    def predict(
        self, observation: ArrayLike, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Array, None]:
        """As in Stable-Baselines3: (action, None) for one raw observation or a batch of them."""
        observations = np.array(observation, np.float32)
        if observations.shape[-1:] != (self.spaces.observation_size,):
            raise InputError(
                f"observations have shape {observations.shape}. Give rows of {self.spaces.observation_size} values."
            )
        samples = self.frozen().sample(observations, None if deterministic else self._rng)
        return samples.clip(-self.spaces.action_limit, self.spaces.action_limit), None

    def set_random_seed(self, seed: int | None = None) -> None:
        """Seed the actions that `predict` draws."""
        self._rng = np.random.default_rng(seed)

    def save(self, path: str | Path) -> None:
        shape = self.settings.model_dump(include={"hidden", "activation", "squash_inputs"})
        save_tensors(Path(path), "policy", self.state_dict(), {"spaces": asdict(self.spaces), "settings": shape})

    @classmethod
    def load(cls, path: Path) -> "Policy":
        return load_module(path, "policy", lambda spaces, about: cls(spaces, PPOSettings(**about["settings"])))
