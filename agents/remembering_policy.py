"""A policy for a rule about history. It also sees the rule's memory, such as a running total, and updates it itself."""

import warnings
from typing import Any

import numpy as np

from icrl.agents.policy import Policy
from icrl.core.errors import InputError
from icrl.core.spaces import Spaces
from icrl.core.types import Actor, Array
from icrl.language.memory import Memory

NO_STATE = (
    "this policy remembers the episode, and `predict` was given neither `state` nor `episode_start`. "
    "It takes all calls for one episode: pass episode_start=True at each reset."
)


class RememberingActor:
    """Acts for a batch of episodes that began together."""

    def __init__(self, actor: Actor, memory: Memory, spaces: Spaces) -> None:
        self.actor, self.memory, self.spaces = actor, memory, spaces
        self.states = np.zeros((0, memory.size))

    def begin(self, count: int) -> None:
        self.states = np.zeros((count, self.memory.size))

    def choose(self, observations: Array, rng: np.random.Generator | None) -> Array:
        """Draw samples within the rule's limits on actions, and leave the memory as it is."""
        if len(self.states) != len(observations):
            self.begin(len(observations))
        samples = self.actor.sample(self.memory.shown(observations, self.states), rng)
        return self.spaces.as_samples(self.memory.limited(observations, self.states, self.spaces.executed(samples)))

    def remember(self, observations: Array, samples: Array) -> None:
        inputs = np.concatenate([observations, self.spaces.executed(samples)], axis=1)
        self.states = self.memory.after(self.states, inputs)

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        samples = self.choose(observations, rng)
        self.remember(observations, samples)
        return samples


class RememberingPolicy(Policy):
    """Wraps a policy whose observations end with the memory's state and the rule's margin features."""

    def __init__(self, inner: Policy, memory: Memory, spaces: Spaces) -> None:
        super().__init__(spaces)
        self.inner, self.memory = inner, memory
        self._states = np.zeros((0, memory.size))  # for a caller who does not pass the state back
        self._caller_keeps_state = self._warned = False

    def frozen(self) -> RememberingActor:
        return RememberingActor(self.inner.frozen(), self.memory, self.spaces)

    def describe(self) -> dict[str, Any]:
        return self.inner.describe() | {"memory": self.memory.description}

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Array, Any]:
        """Act as Stable-Baselines3's recurrent policies do: pass the state back, or mark the starts."""
        observations, actor = self.checked(observation), self.frozen()
        rows = observations.reshape(-1, observations.shape[-1])
        actor.begin(len(rows))
        if not self.memory.size:
            return self._actions(actor, observations, deterministic), None
        self._caller_keeps_state |= state is not None
        if state is not None:
            if np.shape(state) != actor.states.shape:
                raise InputError(f"the state has shape {np.shape(state)}. Give the one that `predict` last gave.")
            actor.states = np.array(state, float)
        elif self._states.shape == actor.states.shape and not self._caller_keeps_state:
            actor.states = self._states
            if episode_start is None and not self._warned:
                warnings.warn(NO_STATE, stacklevel=2)
                self._warned = True
        if episode_start is not None:
            actor.states = np.where(np.reshape(episode_start, (-1, 1)), 0, actor.states)
            self._warned = True  # this caller marks the starts, and needs no warning
        actions = self._actions(actor, observations, deterministic)
        self._states = actor.states
        return actions, actor.states

    def _actions(self, actor: RememberingActor, observations: Array, deterministic: bool) -> Array:
        samples = actor.sample(observations.reshape(len(actor.states), -1), None if deterministic else self._rng)
        actions = self.spaces.executed(samples).astype(self.spaces.action_bounds.dtype)
        return self.spaces.own_actions(actions.reshape(*observations.shape[:-1], -1))
