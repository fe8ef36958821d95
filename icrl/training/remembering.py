"""A task whose agent also sees what a rule's terms remember, and how near each is."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from icrl.core.arrays import on_device_of, on_host
from icrl.core.types import Array, Episode, Simulator, Step, Task
from icrl.language.memory import Memory


class MemorySimulator:
    """Each observation ends with the memory's state and margin features, which are of what the agent sensed."""

    remembered: ClassVar[tuple[str, ...]] = ("inner", "states", "seen")

    def __init__(self, inner: Simulator, memory: Memory, task: Task) -> None:
        self.inner, self.memory, self.task, self.size, self.rng = inner, memory, task, inner.size, inner.rng
        # A budget is for the episode, so nothing after its last step may count.
        self._last_step = task.horizon if memory.has_totals else np.inf
        self._acts = bool(memory.size or memory.limits)
        self.states, self.seen = np.zeros((self.size, memory.size)), np.zeros((self.size, task.spaces.observation_size))

    def reset(self, which: Array) -> Array:
        if not self._acts:
            return self._shown(self.inner.reset(which))
        self.states[which := on_host(which)] = 0
        return self._shown(self.inner.reset(which), which)

    def step(self, actions: Array) -> Step:
        if not self._acts:  # so nothing need leave the device
            step = self.inner.step(actions)
            return step._replace(observations=self._shown(step.observations))
        done = self.task.spaces.clipped(self.memory.limited(self.seen, self.states, on_host(actions)))
        step = self.inner.step(on_device_of(done.astype(self.task.spaces.dtype), actions))
        self.states = self.memory.after(self.states, np.concatenate([self.seen, done], axis=1))
        self.states[np.broadcast_to(step.idle, self.size)] = 0
        over = (self.states[:, :1] >= self._last_step).any(1)
        return step._replace(observations=self._shown(step.observations), terminated=on_host(step.terminated) | over)

    def _shown(self, observations: Array, which: Array | slice = slice(None)) -> Array:
        sensed = self.task.sense(observations, self.rng)
        if self._acts:
            self.seen[which] = on_host(sensed)[which]
        return self.memory.shown(sensed, on_device_of(self.states.astype(self.task.spaces.dtype), sensed))


def remembering(task: Task, memory: Memory) -> Task:
    if memory.is_idle:
        return task
    warp = task.on_warp
    return replace(
        task,
        spaces=memory.added_to(task.spaces),
        simulator=lambda _, size, rng, threads: MemorySimulator(task.simulate(size, rng, threads), memory, task),
        on_warp=warp and (lambda _, size, rng, device: MemorySimulator(warp(task, size, rng, device), memory, task)),
        obs_noise=0.0,
    )


def with_memory(episode: Episode, memory: Memory) -> Episode:
    """A recorded episode to clone. A clone that saw its last action would only repeat it, so that is scrambled.

    One that must wait between switches needs to see it.
    """
    states = memory.along(np.concatenate([episode.observations, episode.actions], axis=1))
    timed = {call.arguments[0] for call in memory.calls if call.operator in ("since", "elapsed")}
    for call, place in memory.places.items():
        if call.operator in ("change", "rate") and call not in timed:
            states[:, place] = np.random.default_rng(place.start).permutation(states[:, place])
    return episode._replace(observations=memory.shown(episode.observations, states))
