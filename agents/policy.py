"""The interface that every policy offers its user."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from icrl.core.errors import InputError
from icrl.core.model_files import save_tensors
from icrl.core.spaces import Spaces
from icrl.core.types import LARGEST_VALUE, Actor, Array

CHUNK = 2**14  # rows that `predict` takes at a time


def choose(logits: Array, rng: np.random.Generator | None) -> Array:
    """Draw the index of an action in proportion to exp(logits), as one column. Without `rng`, take the likeliest."""
    noise = 0 if rng is None else rng.gumbel(size=logits.shape)
    return (logits + noise).argmax(-1, keepdims=True).astype(np.float32)


class Policy(nn.Module):
    """A trained policy, as `icrl.load_policy` returns it."""

    def __init__(self, spaces: Spaces) -> None:
        super().__init__()
        self.spaces, self._rng = spaces, np.random.default_rng(0)

    def frozen(self) -> Actor:
        """Return a copy that only acts, and that later training does not change."""
        raise NotImplementedError

    def likeliest(self, observations: Tensor) -> Tensor:
        """Return what `frozen().sample` gives without a generator, but in torch, so that it can be exported."""
        raise NotImplementedError

    def describe(self) -> dict[str, Any]:
        """Return what its file must hold beside the spaces and the weights."""
        return {}

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Array, Any]:
        """Return (action, None) for one raw observation or a batch of them, as Stable-Baselines3 does."""
        rows, actor = self.checked(observation), self.frozen()
        rng = None if deterministic else self._rng
        chunks = np.array_split(rows, 1 + len(rows) // CHUNK) if rows.ndim > 1 else [rows]
        samples = np.concatenate([actor.sample(chunk, rng) for chunk in chunks])
        return self.spaces.own_actions(self.spaces.executed(samples)), None

    def checked(self, observation: Any) -> Array:
        """Return a user's observations as an array, or raise if the policy cannot act on them."""
        observations = self.spaces.observation_rows(observation)
        if observations.shape[-1:] != (self.spaces.observation_size,):
            raise InputError(
                f"observations have shape {observations.shape}. Give rows of {self.spaces.observation_size} values."
            )
        if observations.size and not -LARGEST_VALUE <= observations.min() <= observations.max() <= LARGEST_VALUE:
            column = (np.abs(observations) <= LARGEST_VALUE).reshape(-1, observations.shape[-1]).all(0).argmin()
            name = self.spaces.observation_names[column]
            raise InputError(
                f"'{name}' is NaN, infinite or past {LARGEST_VALUE:g}, so there is no action. Check its source."
            )
        self.spaces.check_discrete(observations)
        return observations

    def set_random_seed(self, seed: int | None = None) -> None:
        """Seed the actions that `predict` draws."""
        self._rng = np.random.default_rng(seed)

    def save(self, path: str | Path) -> None:
        save_tensors(Path(path), "policy", self.state_dict(), {"spaces": asdict(self.spaces)} | self.describe())
