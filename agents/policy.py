"""A Gaussian policy that carries its own observation scaling."""

from dataclasses import asdict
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
        return ((self._squashed(observations) - self.moments.mean) / self.moments.std).clamp(-10, 10)

    def track(self, observations: Tensor) -> None:
        self.moments.update(self._squashed(observations))

    def _squashed(self, observations: Tensor) -> Tensor:
        return squash(observations) if self.settings.squash_inputs else observations

    def log_density(self, features: Tensor, samples: Tensor) -> Tensor:
        """Log probability of the samples, up to a constant."""
        noise = (samples - self.mean(features)) * (-self.log_std).exp()
        return -0.5 * noise.square().sum(-1) - self.log_std.sum()

    @torch.inference_mode()
    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        features = self.features(torch.as_tensor(observations, dtype=torch.float32, device=self.log_std.device))
        mean = self.mean(features).cpu().numpy()
        if rng is None:
            return mean
        return mean + self.log_std.exp().cpu().numpy() * rng.standard_normal(mean.shape, np.float32)

    def predict(
        self, observation: ArrayLike, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Array, None]:
        """As in Stable-Baselines3: (action, None) for one raw observation or a batch of them."""
        observations = np.array(observation, np.float32)
        if observations.shape[-1:] != (self.spaces.observation_size,):
            raise InputError(
                f"observations have shape {observations.shape}. Give rows of {self.spaces.observation_size} values."
            )
        samples = self.sample(observations, None if deterministic else self._rng)
        return samples.clip(-self.spaces.action_limit, self.spaces.action_limit), None

    def set_random_seed(self, seed: int | None = None) -> None:
        """Seed the actions that `predict` draws."""
        self._rng = np.random.default_rng(seed)

    def save(self, path: Path) -> None:
        shape = self.settings.model_dump(include={"hidden", "activation", "squash_inputs"})
        save_tensors(path, "policy", self.state_dict(), {"spaces": asdict(self.spaces), "settings": shape})

    @classmethod
    def load(cls, path: Path) -> "Policy":
        return load_module(path, "policy", lambda spaces, about: cls(spaces, PPOSettings(**about["settings"])))
