"""Policies, as a network or as a table."""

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
from icrl.core.types import Actor, Array, Spaces
from icrl.settings.schema import PPOSettings

CLIP = 10  # standard deviations


@dataclass(frozen=True)
class FrozenPolicy:
    """A policy's weights in NumPy, for acting. It steps a small batch faster than torch, and never waits for a GPU."""

    settings: PPOSettings
    centre: Array
    spread: Array
    layers: list[tuple[Array, Array]]
    action_std: Array  # empty where actions are discrete

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        values = observations.astype(np.float32, copy=False)
        if self.settings.squash_inputs:
            values = np.copysign(np.log1p(np.abs(values)), values)
        values = ((values - self.centre) / self.spread).clip(-CLIP, CLIP)
        for index, (weight, bias) in enumerate(self.layers):
            if index:
                values = np.maximum(values, 0) if self.settings.activation == "relu" else np.tanh(values)
            values = values @ weight + bias
        if not self.action_std.size:
            return _choose(values, rng)
        return values if rng is None else values + self.action_std * rng.standard_normal(values.shape, np.float32)


@dataclass(frozen=True)
class FrozenTable:
    spaces: Spaces
    logits: Array

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        return _choose(self.logits[self.spaces.states(observations)], rng)


def _choose(logits: Array, rng: np.random.Generator | None) -> Array:
    """The index of an action, drawn in proportion to exp(logits), as one column."""
    noise = 0 if rng is None else rng.gumbel(size=logits.shape)
    return (logits + noise).argmax(-1, keepdims=True).astype(np.float32)


class Policy(nn.Module):
    """What users get from `load_policy`."""

    def __init__(self, spaces: Spaces) -> None:
        super().__init__()
        self.spaces, self._rng = spaces, np.random.default_rng(0)

    def frozen(self) -> Actor:
        raise NotImplementedError

    def describe(self) -> dict[str, Any]:
        """What its file needs, beside the spaces and the weights."""
        return {}

    def predict(
        self, observation: ArrayLike, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Array, None]:
        """As in Stable-Baselines3: (action, None) for one raw observation or a batch of them."""
        observations = np.array(observation, np.float32)
        if observations.shape[-1:] != (self.spaces.observation_size,):
            raise InputError(
                f"observations have shape {observations.shape}. Give rows of {self.spaces.observation_size} values."
            )
        self.spaces.check_discrete(observations)
        samples = self.frozen().sample(observations, None if deterministic else self._rng)
        if self.spaces.choices:
            return samples[..., 0].astype(np.int64), None
        return samples.clip(-self.spaces.action_limit, self.spaces.action_limit), None

    def set_random_seed(self, seed: int | None = None) -> None:
        """Seed the actions that `predict` draws."""
        self._rng = np.random.default_rng(seed)

    def save(self, path: str | Path) -> None:
        save_tensors(Path(path), "policy", self.state_dict(), {"spaces": asdict(self.spaces)} | self.describe())

    @staticmethod
    def load(path: Path) -> "Policy":
        def build(spaces: Spaces, about: dict[str, Any]) -> Policy:
            return (
                NeuralPolicy(spaces, PPOSettings(**about["settings"])) if "settings" in about else TablePolicy(spaces)
            )

        return load_module(path, "policy", build)


class TablePolicy(Policy):
    table: Tensor  # (S, A)

    def __init__(self, spaces: Spaces) -> None:
        super().__init__(spaces)
        self.register_buffer("table", torch.full((len(spaces.every_observation()), spaces.choices), 1 / spaces.choices))

    def set_table(self, probabilities: Array) -> None:
        self.table.copy_(torch.as_tensor(probabilities))

    def frozen(self) -> FrozenTable:
        return FrozenTable(self.spaces, self.table.log().numpy())


class NeuralPolicy(Policy):
    """Gaussian, or categorical where actions are discrete. It carries its own observation scaling."""

    def __init__(self, spaces: Spaces, settings: PPOSettings) -> None:
        super().__init__(spaces)
        self.settings, outputs = settings, spaces.choices or spaces.action_size
        self.moments = RunningMoments(spaces.observation_size)
        self.mean = mlp(spaces.observation_size, settings.hidden, outputs, settings.activation, 0.01)
        self.log_std = nn.Parameter(torch.full((0 if spaces.choices else outputs,), settings.initial_log_std))

    def features(self, observations: Tensor) -> Tensor:
        """What the actor and the critics see of raw observations."""
        return ((self._squashed(observations) - self.moments.mean) / self.moments.std).clamp(-CLIP, CLIP)

    def track(self, observations: Tensor) -> None:
        self.moments.update(self._squashed(observations))

    def _squashed(self, observations: Tensor) -> Tensor:
        return squash(observations) if self.settings.squash_inputs else observations

    def log_density(self, features: Tensor, samples: Tensor) -> Tensor:
        """Log probability of the samples, up to a constant."""
        if self.spaces.choices:
            return self.mean(features).log_softmax(-1).gather(-1, samples.long())[..., 0]
        noise = (samples - self.mean(features)) * (-self.log_std).exp()
        return -0.5 * noise.square().sum(-1) - self.log_std.sum()

    def entropy(self, features: Tensor) -> Tensor:
        """Its mean, up to a constant."""
        if not self.spaces.choices:
            return self.log_std.sum()
        log_shares = self.mean(features).log_softmax(-1)
        return -(log_shares.exp() * log_shares).sum(-1).mean()

    def frozen(self) -> FrozenPolicy:
        def copy(tensor: Tensor) -> Array:
            return tensor.detach().cpu().numpy().copy()

        layers = [(copy(layer.weight.T), copy(layer.bias)) for layer in self.mean if isinstance(layer, nn.Linear)]
        scaling = copy(self.moments.mean), copy(self.moments.std)
        return FrozenPolicy(self.settings, *scaling, layers, copy(self.log_std.exp()))

    def describe(self) -> dict[str, Any]:
        return {"settings": self.settings.model_dump(include={"hidden", "activation", "squash_inputs"})}
