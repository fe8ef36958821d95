"""A task whose agent also sees what a rule's terms remember."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from icrl.core.arrays import beside, library, on_host
from icrl.core.memory import Memory
from icrl.core.types import Array, Episode, Simulator, Step, Task


class Remembering:
    """Each observation ends with the memory's state."""

    remembered: ClassVar[tuple[str, ...]] = ("inner", "states", "seen")

    def __init__(self, inner: Simulator, memory: Memory, horizon: int) -> None:
        self.inner, self.memory, self.size, self.rng = inner, memory, inner.size, inner.rng
        # A budget is for the episode, so nothing after its last step may count.
        self._last_step = horizon if memory.has_totals else np.inf
        self.states, self.seen = np.zeros((self.size, memory.size)), np.zeros(0)

    def reset(self, which: Array) -> Array:
        self.states[which] = 0
        return self._shown(self.inner.reset(which))

    def step(self, actions: Array) -> Step:
        done = self.memory.limited(self.states, on_host(actions))
        step = self.inner.step(beside(done, actions))
        self.states = self.memory.after(self.states, np.concatenate([self.seen, done], axis=1))
        self.states[np.broadcast_to(step.idle, self.size)] = 0
        over = self.states[:, 0] >= self._last_step
        return step._replace(observations=self._shown(step.observations), terminated=step.terminated | over)

    def _shown(self, observations: Array) -> Array:
        self.seen = np.array(on_host(observations), float)
        return library(observations).concatenate([observations, beside(self.states, observations)], axis=1)


def remembering(task: Task, memory: Memory, units: Sequence[tuple[float, float]]) -> Task:
    if not memory.size:
        return task
    return replace(
        task,
        spaces=memory.added_to(task.spaces, units),
        simulator=lambda _, size, rng, threads: Remembering(task.simulate(size, rng, threads), memory, task.horizon),
    )


def with_memory(episode: Episode, memory: Memory) -> Episode:
    """A recorded episode to clone. A clone that saw its last action would only repeat it, so that is scrambled."""
    states = memory.along(np.concatenate([episode.observations, episode.actions], axis=1))
    for at, call in enumerate(memory.calls, 1):
        if call.startswith("change"):
            states[:, at] = np.random.default_rng(at).permutation(states[:, at])
    return episode._replace(observations=np.concatenate([episode.observations, states], axis=1))


def memory_units(memory: Memory, episodes: Sequence[Episode]) -> tuple[tuple[float, float], ...]:
    """The middle of each remembered value in these episodes, and half its range."""
    states = np.concatenate([memory.along(episode.inputs) for episode in episodes])
    low, high = states.min(0), states.max(0)
    return tuple(zip(((low + high) / 2).tolist(), np.where(high > low, (high - low) / 2, 1).tolist(), strict=True))
